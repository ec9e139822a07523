"""A Griffe extension that makes the sources read as users meet them, without private names."""

import re
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[2]
PUBLIC = set(re.findall(r": (\w+)", (ROOT / "tests" / "public_interface.txt").read_text()))


def _defined_in(parent):
    for member in parent.members.values():
        if not member.is_alias:
            yield member
            yield from _defined_in(member)


def _constant(function, default):
    """The value of a default that is written as a constant's name."""
    if isinstance(default, griffe.ExprName) and default.canonical_path.startswith("recordio."):
        named = function.modules_collection[default.canonical_path]
        return _constant(function, named.value) if named.is_attribute else default
    return default


def _public_bases(kind):
    """The nearest bases that are public, or are Python's own errors."""
    for base in kind.bases:
        name, path = base.canonical_name, base.canonical_path
        if not path.startswith("recordio."):
            yield from [name] if name.endswith(("Error", "Exception", "Warning")) else []
        elif name in PUBLIC:
            yield name
        else:
            yield from _public_bases(kind.modules_collection[path])


def _add_constructor(kind):
    """A named tuple's constructor takes its fields."""
    fields = [
        griffe.Parameter(name, kind=griffe.ParameterKind.positional_or_keyword, default=each.value)
        for name, each in kind.members.items()
        if each.is_attribute and "property" not in each.labels
    ]
    kind.set_member("__init__", griffe.Function("__init__", parameters=griffe.Parameters(*fields)))


def _describe_message(kind):
    """protoc writes no docstrings, so a message shows its definition."""
    text = (ROOT / "proto" / kind.module.name.replace("_pb2", ".proto")).read_text()
    definition = re.search(rf"^message {kind.name} {{(.*}}$|(?s:.*?)^}})", text, re.MULTILINE)[0]
    summary = f"The protobuf message that TensorFlow calls `tf.train.{kind.name}`."
    kind.docstring = griffe.Docstring(f"{summary}\n\n```protobuf\n{definition}\n```", parent=kind)
    for name in {*kind.members} - {"__init__"}:
        kind.del_member(name)
    for field in list(kind.parameters)[1:]:
        field.kind = griffe.ParameterKind.keyword_only  # The stubs do not say so.


def _name_bases(kind):
    if bases := " and ".join(f"`{base}`" for base in _public_bases(kind)):
        summary, gap, rest = kind.docstring.value.partition("\n\n")
        kind.docstring.value = f"{summary} It is a subclass of {bases}.{gap}{rest}"


class PublicView(griffe.Extension):
    def on_package(self, *, pkg, **_):
        griffe.DataclassesExtension().on_package(pkg=pkg)  # It goes by the annotations.
        for kind in [member for member in _defined_in(pkg) if member.is_class]:
            if kind.parent.name.endswith("_pb2"):
                _describe_message(kind)
            elif "NamedTuple" in map(str, kind.bases):
                _add_constructor(kind)
            elif "__new__" in kind.members and "__init__" not in kind.members:
                parameters = kind["__new__"].parameters
                kind.set_member("__init__", griffe.Function("__init__", parameters=parameters))
            if kind.name in PUBLIC and kind.docstring:
                _name_bases(kind)
        # Most annotations are `Any` or a private alias. The docstrings say what is meant.
        for member in _defined_in(pkg):
            if member.is_attribute and member.parent.is_class:
                member.annotation = member.value = None
            elif member.is_function:
                shown = [each for each in member.parameters if not each.name.startswith("_")]
                member.parameters, member.returns = griffe.Parameters(*shown), None
                for parameter in shown:
                    parameter.annotation = None
                    parameter.default = _constant(member, parameter.default)
