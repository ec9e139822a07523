from collections.abc import Iterable, Sequence
from typing import Any

from recordio.example.wire._block import Block
from recordio.mindrecord._fields import Layout

class ColumnDecoder:
    def __init__(self, layout: Layout, plans: Iterable[Any]) -> None: ...
    def decode(self, block: Block, sizes: Sequence[int], packed: bool) -> list[list[Any]]: ...
