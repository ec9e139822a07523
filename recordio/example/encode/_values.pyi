from typing import Any

from recordio.example._dtypes import Array
from recordio.example.encode._rule import Rule

def gather(
    rows: Any, start: int, rule: Rule, depth: int, budget: int
) -> tuple[Array | list[bytes | str], list[Array], Array | None, int]: ...
