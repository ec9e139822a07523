from collections.abc import Iterable

from recordio.example._block import Block

def first_among_lists(block: Block, keys: Iterable[str]) -> tuple[int, str] | None: ...
