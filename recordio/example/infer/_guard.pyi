from collections.abc import Collection

from recordio.example.wire._block import Block

class Guard:
    def __init__(self, keys: tuple[Collection[str], Collection[str]]) -> None: ...
    def first_unexpected(self, block: Block) -> int: ...
