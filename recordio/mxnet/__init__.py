"""MXNet's record files and data iterators, without MXNet."""

import sys

from recordio.mxnet._array_iter import NDArrayIter
from recordio.mxnet._images import pack_img, unpack_img
from recordio.mxnet._packing import IRHeader, pack, unpack
from recordio.mxnet._prefetching_iter import PrefetchingIter
from recordio.mxnet._protocol import DataBatch, DataDesc, DataIter
from recordio.mxnet._record_file import MXIndexedRecordIO, MXRecordIO
from recordio.mxnet._record_iter import RecordIter
from recordio.mxnet._resize_iter import ResizeIter

__all__ = [
    "DataBatch",
    "DataDesc",
    "DataIter",
    "IRHeader",
    "MXIndexedRecordIO",
    "MXRecordIO",
    "NDArrayIter",
    "PrefetchingIter",
    "RecordIter",
    "ResizeIter",
    "pack",
    "pack_img",
    "unpack",
    "unpack_img",
]

# Most programs spell these names `mx.recordio.pack` and `mx.io.DataIter`.
io = recordio = sys.modules[__name__]
