from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from recordio.example.codecs._png import Zlib
from recordio.example.wire._block import Block

VECTORISED: bool

def reduction_for(
    size: tuple[int, int], box: NDArray[np.float64], target: tuple[int, int]
) -> int: ...
def resize_into(
    pixels: NDArray[Any],
    size: tuple[int, int],
    reduction: int,
    box: NDArray[np.float64],
    target: NDArray[Any],
    nearest: bool,
) -> None: ...

@final
class Libjpeg:
    def __init__(self, module: bytes) -> None: ...
    def decode(self, data: bytes, reduction: int, target: NDArray[np.uint8]) -> str | None: ...

@final
class Painter:
    def __init__(
        self,
        libraries: tuple[Libjpeg | None, Zlib | None],
        files: Block,
        batch: NDArray[Any],
        boxes: NDArray[np.float64] | None,
        labels: bool,
    ) -> None: ...
    def paint_from(self, row: int) -> int: ...
