from collections.abc import Callable
from typing import Any

from recordio.example._dtypes import ValueType

class Rule:
    key: str
    name: bytes
    kind: int
    seen: int
    required: bool
    prepare: Callable[[Any], Any] | None
    def __init__(
        self,
        key: object,
        dtype: ValueType | None = None,
        *,
        shape: tuple[int, ...] | None = None,
        repeated: bool = False,
        optional: bool = False,
        required: bool = False,
        flat: bool = False,
        prepare: Callable[[Any], Any] | None = None,
    ) -> None: ...
    def check_shape(self, shape: tuple[int, ...]) -> int: ...

def settle(findings: list[tuple[Rule, int, int]]) -> None: ...
