from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from recordio.example.parse._column_plan import ColumnPlan, Result
from recordio.example.parse._wariness import Wariness
from recordio.example.wire._block import Block

_Mapping = TypeVar("_Mapping", bound=dict[Any, Any])

class Leftover(Exception): ...

class BlockDecoder:
    def __init__(
        self,
        columns: Sequence[ColumnPlan],
        results: Sequence[Result],
        single: bool,
        wariness: Wariness | None = None,
    ) -> None: ...
    def decode(
        self,
        block: Block,
        sizes: Iterable[int],
        mapping: type[_Mapping],
        strict: bool = False,
        seeds: Any = None,
    ) -> list[_Mapping]: ...
