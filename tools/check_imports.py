"""Checks that imports point against the flow of data, in Python and Cython files alike."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A package may import itself and those of earlier layers, but none of its own layer.
LAYERS = [
    {"_runtime"},
    {"storage", "example"},
    {"containers"},
    {"tfrecord", "mindrecord", "mxnet"},
    {"sources"},
    {"loading"},
    {"integrations"},
    {"cli"},
]
LAYER_OF = {package: number for number, layer in enumerate(LAYERS) for package in layer}
SHARED = {"errors", "proto", "__version__"}
IMPORT = re.compile(
    r"^[ \t]*(?:from recordio c?import \(?\s*(\w+)|(?:from|c?import) recordio\b\.?(\w*)|from (\.))",
    re.MULTILINE,
)


def violations(package_folder: Path) -> Iterator[str]:
    for path in sorted(package_folder.rglob("*")):
        owner = path.relative_to(package_folder).parts[0]
        if path.suffix not in (".py", ".pyi", ".pyx", ".pxd") or owner.startswith("__"):
            continue
        text = path.read_text()
        for match in IMPORT.finditer(text):
            target = "".join(filter(None, match.groups()))
            if target == owner or target in SHARED:
                continue
            # A public name or a relative import would hide where it leads.
            if LAYER_OF.get(target, len(LAYERS)) >= LAYER_OF.get(owner, -1):
                line = text.count("\n", 0, match.start()) + 1
                yield f"{path}:{line}: {owner} must not import {target or 'recordio'!r}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path("recordio"))) or None)
