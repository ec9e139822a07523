from recordio.example._block import Block
from recordio.storage._damage import Damage
from recordio.storage._input import Input

class Scanner:
    def __init__(
        self,
        input: Input,
        name: str,
        file: int,
        salvage: bool,
        lazy: bool,
        stored: dict[int, int] | None,
        position: int = 0,
    ) -> None: ...
    def __iter__(self) -> Scanner: ...
    def __next__(self) -> tuple[Block, list[tuple[int, Damage]]]: ...
