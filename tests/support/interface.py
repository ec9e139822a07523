"""Lists the public names and signatures, to compare with tests/public_interface.txt.

After adding to a module's interface: python -m tests.support.interface MODULE
"""

import importlib
import inspect
import sys
from pathlib import Path

RECORD = Path(__file__).parents[1] / "public_interface.txt"
COMMAND = "recordio.cli"
_PROTOCOLS = {
    f"__{name}__" for name in ["call", "enter", "getitem", "getitems", "iter", "len", "next"]
}


def _signature(function):
    parameters = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(plain))


def _is_ours(kind):
    return kind.__module__.startswith("recordio.") and not kind.__module__.endswith("_pb2")


def _describe(name, value):
    if not inspect.isclass(value):
        yield name + (_signature(value) if callable(value) else "")
        return
    own = [base for base in value.__mro__ if _is_ours(base)]
    members = {key: member for base in own[::-1] for key, member in vars(base).items()}
    constructor = "__init__" in members or "__new__" in members
    yield name + (_signature(value) if constructor else "")
    if issubclass(value, BaseException):
        bases = (base.__name__ for base in value.__mro__[1:-2] if base.__name__[0] != "_")
        yield from (f"{name} is a {base}" for base in bases)
    annotated = {key: None for base in own for key in inspect.get_annotations(base)}
    for key, member in (annotated | members).items():
        if key[0] != "_" or key in _PROTOCOLS:
            is_plain = inspect.isroutine(member) or inspect.isclass(member)
            yield from _describe(f"{name}.{key}", getattr(value, key) if is_plain else None)


def _describe_commands():
    from typer.main import get_command

    from recordio.cli._app import app

    root = get_command(app)
    for name, command in {"": root, **root.commands}.items():
        for option in command.params:
            default = "" if option.required else f" = {option.default!r}"
            yield from (f"{name} {flag}{default}".strip() for flag in option.opts)


def current(module_name):
    if module_name == COMMAND:
        lines = _describe_commands()
    else:
        module = importlib.import_module(module_name)
        lines = (line for name in module.__all__ for line in _describe(name, getattr(module, name)))
    return sorted({f"{module_name}: {line}" for line in lines})


def recorded(module_name):
    return [line for line in RECORD.read_text().splitlines() if line.startswith(f"{module_name}: ")]


if __name__ == "__main__":
    for name in sys.argv[1:]:
        others = set(RECORD.read_text().splitlines()) - set(recorded(name))
        RECORD.write_text("".join(f"{line}\n" for line in sorted([*others, *current(name)])))
