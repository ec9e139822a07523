from recordio.example._dtypes import Array
from recordio.example.wire._block import Block

OVERHEAD: int

class Gatherer:
    loose: list[bytes]
    room: int
    missing: int
    def offer(self, payload: bytes) -> bool: ...

def pack(block: Block, group_size: int, kind: int, level: int) -> Array: ...
def lay_out(packed: Array | bytes, offset: int) -> tuple[bytes, Array]: ...
def messages(numbers: Array) -> Block: ...
