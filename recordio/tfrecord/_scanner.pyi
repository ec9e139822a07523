from recordio.example._block import Block
from recordio.storage._damage import Damage
from recordio.storage._input import FileInput, Input

BAD_PAYLOAD_REASON: str

def starts_with_header(head: bytes) -> bool: ...

class Scanner:
    def __init__(
        self,
        input: Input,
        name: str,
        file: int,
        max_size: int,
        salvage: bool,
        lazy: bool,
        position: int = 0,
    ) -> None: ...
    @property
    def hop_input(self) -> FileInput | None: ...
    def __iter__(self) -> Scanner: ...
    def __next__(self) -> tuple[Block, list[tuple[int, Damage]]]: ...
