from typing import Any

import numpy as np

from recordio.example._dtypes import Array
from recordio.example.wire._block import Block

class Documents:
    def rows(
        self, picks: Array, cuts: Array | None, splits: Array, length: int
    ) -> list[Array] | int: ...

class Decoded(Documents):
    def __init__(self, values: Array, bounds: Array) -> None: ...

class Encoded(Documents):
    def __init__(self, block: Block, key: Any, dtype: np.dtype[Any], length: int) -> None: ...
