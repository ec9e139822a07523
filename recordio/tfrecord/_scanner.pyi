from recordio.containers.framing._scanner import BlockScanner
from recordio.storage._input import Input

BAD_PAYLOAD_REASON: str

def starts_with_header(head: bytes) -> bool: ...

class Scanner(BlockScanner):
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
