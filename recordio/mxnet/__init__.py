"""MXNet's record files and data iterators, without MXNet."""

import sys

from recordio.mxnet._packing import IRHeader, pack, unpack
from recordio.mxnet.compat._array_iter import NDArrayIter
from recordio.mxnet.compat._images import pack_img, unpack_img
from recordio.mxnet.compat._prefetching_iter import PrefetchingIter
from recordio.mxnet.compat._protocol import DataBatch, DataDesc, DataIter
from recordio.mxnet.compat._record_file import MXIndexedRecordIO, MXRecordIO
from recordio.mxnet.compat._record_iter import RecordIter
from recordio.mxnet.compat._resize_iter import ResizeIter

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
