import enum

import numpy as np
from numpy.typing import NDArray

from recordio.example.wire._block import Block

MAX_PIXELS: int
MAX_JPEG_SCANS: int

class Flaw(enum.IntEnum):
    NONE = 0
    TRUNCATED = 1
    UNSUPPORTED = 2
    WRONG_SIZE = 3
    TOO_SHORT = 4
    TOO_MANY_SCANS = 5

def jpeg_header(data: bytes) -> tuple[Flaw, dict[str, int]]: ...
def stated_shapes(files: Block) -> NDArray[np.int64]: ...
