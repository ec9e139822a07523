from recordio.example._dtypes import Array
from recordio.example._packed import PackedStrings
from recordio.example.encode._rule import Rule
from recordio.example.wire._block import Block

class Lists:
    rule: Rule
    rows: int
    first: int
    kind: int
    bound: int
    size: int
    held: int
    def __init__(
        self,
        rule: Rule,
        rows: int,
        values: Array | PackedStrings | list[bytes | str],
        splits: Array | None = None,
        steps: Array | None = None,
        absent: Array | None = None,
    ) -> None: ...

class Rows:
    count: int
    row_size: int
    def __init__(
        self, parts: list[tuple[Lists, int]], count: int, sequences: bool, margin: int
    ) -> None: ...
    def encode(self, start: int, stop: int, expected: int) -> Block: ...
