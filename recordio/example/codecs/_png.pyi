from typing import final

@final
class Zlib:
    def __init__(self, module: bytes) -> None: ...
