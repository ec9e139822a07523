from collections.abc import Sequence

from numpy.typing import DTypeLike

from recordio.example._dtypes import Array

class Refused(Exception):
    reason: str
    index: int
    def __init__(self, reason: str, index: int = 0) -> None: ...

class Changed(Refused):
    cause: str
    is_rounding: bool
    def __init__(self, value: complex, dtype: DTypeLike, index: int = 0) -> None: ...

def is_ordinary(numbers: Sequence[object]) -> bool: ...
def narrowed(numbers: Array, dtype: DTypeLike, rounds: bool) -> Array: ...
