"""Record files as a PyTorch `IterableDataset`."""

from typing import TYPE_CHECKING

from recordio._runtime._platform import import_extra

if not TYPE_CHECKING:
    import_extra("torch", "torch")

from recordio.integrations.torch._dataset import RecordDataset
from recordio.integrations.torch._tensors import MaskedTensor

__all__ = ["MaskedTensor", "RecordDataset"]
