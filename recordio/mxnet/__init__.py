"""MXNet's record files and data iterators, without MXNet."""

from recordio.mxnet._array_iter import NDArrayIter
from recordio.mxnet._prefetching_iter import PrefetchingIter
from recordio.mxnet._protocol import DataBatch, DataDesc, DataIter
from recordio.mxnet._record_iter import RecordIter
from recordio.mxnet._resize_iter import ResizeIter

__all__ = [
    "DataBatch",
    "DataDesc",
    "DataIter",
    "NDArrayIter",
    "PrefetchingIter",
    "RecordIter",
    "ResizeIter",
]
