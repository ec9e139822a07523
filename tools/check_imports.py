"""Checks that imports point against the flow of data and form no cycle, in Python and Cython."""

import graphlib
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# A package may import itself and those of earlier layers, but none of its own layer.
LAYERS = [
    {"_runtime"},
    {"storage", "example"},
    {"containers"},
    {"tfrecord", "mindrecord", "mxnet", "arrayrecord"},
    {"sources"},
    {"loading"},
    {"integrations"},
    {"cli"},
]
LAYER_OF = {package: number for number, layer in enumerate(LAYERS) for package in layer}
SHARED = {"errors", "proto", "__version__"}
SUFFIXES = (".py", ".pyi", ".pyx", ".pxd")
IMPORT = re.compile(
    r"^[ \t]*(?:from (?P<module>\.[\w.]*|recordio\b[\w.]*) c?import (?P<names>\([^)]*|.*)"
    r"|c?import (?P<whole>recordio\b[\w.]*))",
    re.MULTILINE,
)
FOR_TYPES = re.compile(r"^( *)if (?:typing\.)?TYPE_CHECKING:.*\n(?:\1 .*\n?|\n)*", re.MULTILINE)


class Import(NamedTuple):
    place: str
    # Paths below the package, without a suffix, such as ("storage", "remote", "__init__").
    source: tuple[str, ...]
    target: tuple[str, ...]
    is_for_types: bool


def targets(package: Path, statement: re.Match[str]) -> Iterator[tuple[str, ...]]:
    module = statement["module"] or statement["whole"]
    if module.startswith("."):
        yield (module,)
        return
    parts = tuple(module.split(".")[1:])
    names = re.sub(r"#.*|\bas \w+", "", statement["names"] or "")
    for name in re.findall(r"\w+", names) or ["__init__"]:
        path = package.joinpath(*parts, name)
        if parts and not path.parent.is_dir():
            yield parts
        elif path.is_dir():
            yield (*parts, name, "__init__")
        elif not parts or any(path.with_suffix(suffix).exists() for suffix in SUFFIXES):
            yield (*parts, name)
        else:
            yield (*parts, "__init__")


def imports(package: Path) -> Iterator[Import]:
    """Every import from the package itself, those inside functions too."""
    for path in sorted(package.rglob("*")):
        source = path.relative_to(package).with_suffix("").parts
        if path.suffix not in SUFFIXES or source[0].startswith("__"):
            continue
        text = path.read_text()
        blocks = [range(*block.span()) for block in FOR_TYPES.finditer(text)]
        for statement in IMPORT.finditer(text):
            start = statement.start()
            line = text.count("\n", 0, start) + 1
            is_for_types = path.suffix == ".pyi" or any(start in block for block in blocks)
            for target in dict.fromkeys(targets(package, statement)):
                yield Import(f"{path}:{line}", source, target, is_for_types)


def against_the_layers(found: list[Import]) -> Iterator[str]:
    for each in found:
        owner, target = each.source[0], each.target[0]
        if target == owner or target in SHARED:
            continue
        # A public name or a relative import is in no layer: it would hide where it leads.
        if LAYER_OF.get(target, len(LAYERS)) >= LAYER_OF.get(owner, -1):
            yield f"{each.place}: {owner} must not import {target!r}"


def cycles(found: list[Import]) -> Iterator[str]:
    """Cycles among the entries of a folder, where a subfolder counts as one entry.

    A cycle of modules anywhere is such a cycle in the deepest folder that holds them all.
    """
    places: dict[str, dict[str, str]] = defaultdict(dict)
    for each in found:
        for depth, (ours, theirs) in enumerate(zip(each.source, each.target, strict=False), 1):
            if ours != theirs and not each.is_for_types:
                source, target = ".".join(each.source[:depth]), ".".join(each.target[:depth])
                places[source].setdefault(target, each.place)
                break
    while True:
        try:
            graphlib.TopologicalSorter(places).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
        # Taking these imports out lets the next round find another cycle.
        steps = [f"  {places[a].pop(b)}: imports {b}" for a, b in itertools.pairwise(cycle)]
        yield "\n".join([f"import cycle: {' -> '.join(cycle)}", *steps])


def violations(package: Path) -> list[str]:
    found = list(imports(package))
    return [*against_the_layers(found), *cycles(found)]


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path("recordio"))) or None)
