from recordio.example._dtypes import Array
from recordio.example.wire._block import Block

def payload_array(block: Block, start: int, stop: int) -> Array: ...
