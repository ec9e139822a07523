from recordio.storage._input import Input

class Window:
    def __init__(self, input: Input) -> None: ...
