"""A recorded line may gain optional arguments. Any other change to one breaks users' programs."""

from pathlib import Path

import pytest

import recordio
from tests.support.interface import COMMAND, RECORD, current, recorded

# These import their peer, and are checked with its tests.
ELSEWHERE = {"recordio.integrations.torch", "recordio.integrations.spark"}
MODULES = {line.partition(":")[0] for line in RECORD.read_text().splitlines()}


@pytest.mark.parametrize("module", sorted(MODULES - ELSEWHERE))
def test_names_and_signatures_are_as_recorded(module):
    assert current(module) == recorded(module)


def test_every_public_module_is_recorded():
    package = Path(recordio.__file__).parent
    public = {COMMAND}
    for path in package.rglob("*.py"):
        parts = path.relative_to(package.parent).with_suffix("").parts
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        is_subpackage = path.name == "__init__.py" and len(parts) > 2
        is_subpackage = is_subpackage and parts[-1] not in recordio.integrations._MODULES
        if not (is_subpackage or any(part.startswith("_") or part == "proto" for part in parts)):
            assert path.name == "__init__.py" or "__all__" in path.read_text(), path
            public |= {".".join(parts)} if "__all__" in path.read_text() else set()
    assert public == MODULES
