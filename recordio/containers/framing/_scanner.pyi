from collections.abc import Iterator

from recordio.example.wire._block import Block
from recordio.storage._damage import Damage
from recordio.storage._input import FileInput

class BlockScanner:
    bold: bool
    @property
    def hop_input(self) -> FileInput | None: ...
    def __iter__(self) -> Iterator[Block | Damage]: ...
