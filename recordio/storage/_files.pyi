from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from recordio.storage._location import SeekableLocation

class OpenFiles:
    def __init__(self, locations: Iterable[SeekableLocation]) -> None: ...
    @property
    def locations(self) -> list[SeekableLocation]: ...
    def watch(self, files: NDArray[np.int64]) -> None: ...
    def gather(
        self, files: NDArray[np.int64], offsets: NDArray[np.int64], size: int
    ) -> NDArray[np.uint8]: ...
