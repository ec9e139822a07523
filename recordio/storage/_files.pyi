from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from recordio.storage._location import SeekableLocation, Stamp

class OpenFiles:
    def __init__(
        self,
        locations: Iterable[SeekableLocation],
        stamps: Iterable[Stamp],
        fingerprints: Iterable[str],
    ) -> None: ...
    @property
    def locations(self) -> list[SeekableLocation]: ...
    def gather(
        self, files: NDArray[np.int64], offsets: NDArray[np.int64], size: int
    ) -> NDArray[np.uint8]: ...
