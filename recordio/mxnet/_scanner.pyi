from recordio.containers.framing._scanner import BlockScanner
from recordio.storage._input import Input

class Scanner(BlockScanner):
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
