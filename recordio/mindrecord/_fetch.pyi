import numpy as np
from numpy.typing import NDArray

from recordio.example.wire._block import Block
from recordio.storage._damage import Damage
from recordio.storage._files import OpenFiles

def find_records(files: OpenFiles, start: int, size: int, count: int) -> NDArray[np.uint32]: ...
def row_table(
    number: int, raw_start: int, raw: NDArray[np.uint32], blob_start: int, blob: NDArray[np.uint32]
) -> NDArray[np.int64]: ...
def fetch(
    files: OpenFiles, wanted: NDArray[np.int64], raw: bool, blob: bool, source: int = -1
) -> tuple[Block, list[tuple[int, Damage]]]: ...
