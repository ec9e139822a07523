from recordio.example._dtypes import Array
from recordio.example._packed import PackedStrings
from recordio.example.wire._block import Block

class Fields:
    data: Block
    label: Array
    splits: Array
    id: Array
    id2: Array
    width: int
    def __init__(self, block: Block) -> None: ...

def strings(values: Block, text: bool, packed: bool) -> Array | PackedStrings: ...
def pack_rows(data: Block, labels: Array, scalar: bool, ids: Array, ids2: Array) -> Block: ...
