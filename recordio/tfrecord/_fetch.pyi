from recordio.containers.framing._reading import Deferred
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.storage._damage import Damage
from recordio.storage._files import OpenFiles

class Unchecked(Deferred):
    def load(self) -> tuple[Block, list[tuple[int, Damage]]]: ...

def fetch(files: OpenFiles, wanted: Array) -> tuple[Block, list[tuple[int, Damage]]]: ...
