from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from recordio.storage._location import SeekableLocation

class OpenFiles:
    def __init__(self, locations: Iterable[SeekableLocation], at_random: bool = False) -> None: ...
    @property
    def locations(self) -> list[SeekableLocation]: ...
    def watch(self, wanted: NDArray[np.int64]) -> None: ...
