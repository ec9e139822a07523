"""Makes the result types JAX pytrees, once the user has imported JAX."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from recordio._runtime._import_hook import when_imported


def register_fields(kind: type, fields: tuple[str, ...]) -> None:
    """Register a class that is nothing but these attributes."""

    def flatten(node: Any) -> tuple[list[Any], None]:
        return [(_attribute_key(field), getattr(node, field)) for field in fields], None

    def unflatten(_: None, children: Sequence[Any]) -> Any:
        node: Any = object.__new__(kind)  # JAX puts any object in a leaf's place.
        for field, child in zip(fields, children, strict=True):
            setattr(node, field, child)
        return node

    _register(kind, flatten, unflatten)


def register_batch(kind: Any) -> None:
    """Register `Batch`, whose children are its values, by sorted key, and then its lengths."""

    def flatten(batch: Any) -> tuple[list[Any], _Outline]:
        keys, attributes = tuple(sorted(batch)), dict(vars(batch))
        children = [(sys.modules["jax"].tree_util.DictKey(key), batch[key]) for key in keys]
        children.append((_attribute_key("lengths"), attributes.pop("lengths", {})))
        return children, _Outline(keys, attributes, batch._shapes() if "pad" in attributes else {})

    def unflatten(outline: _Outline, children: Sequence[Any]) -> Any:
        *values, lengths = children
        batch = kind._of(zip(outline.keys, values, strict=True))
        if _may_be_traced(children):
            # What a traced function sees or returns is cached, and replayed for other batches.
            batch._forget("traced", "pad", "rng")
        else:
            vars(batch).update(outline.attributes)
            if outline.shapes and batch.pad and _has_other_rows(batch, outline.shapes):
                batch._forget("resized", "pad")
        if lengths or "lengths" not in batch._unknown:
            batch.lengths = lengths
        return batch

    _register(kind, flatten, unflatten)


def _has_other_rows(batch: Any, shapes: dict[str, tuple[int, ...]]) -> bool:
    """A new axis, as for several devices, leaves the rows as they are."""
    pairs = ((getattr(batch[key], "shape", ()), old) for key, old in shapes.items())
    return any(len(new) == len(old) and new[:1] != old[:1] for new, old in pairs)


class _Outline:
    """A batch without its arrays. Only the keys count, or `jit` would compile for each batch."""

    def __init__(
        self, keys: tuple[str, ...], attributes: dict[str, Any], shapes: dict[str, tuple[int, ...]]
    ) -> None:
        self.keys = keys
        self.attributes = attributes
        self.shapes = shapes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Outline) and self.keys == other.keys

    def __hash__(self) -> int:
        return hash(self.keys)

    def __repr__(self) -> str:
        return repr(self.keys)


def _may_be_traced(children: Sequence[Any]) -> bool:
    jax = sys.modules["jax"]
    leaves = jax.tree_util.tree_leaves(children)
    return not leaves or any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)


def _attribute_key(name: str) -> Any:
    return sys.modules["jax"].tree_util.GetAttrKey(name)


def _register(kind: type, flatten: Any, unflatten: Any) -> None:
    def register() -> None:
        # The import only waits, in case another thread is still loading JAX.
        tree_util = getattr(__import__("jax"), "tree_util", None)
        if tree_util is not None and hasattr(tree_util, "register_pytree_with_keys"):
            tree_util.register_pytree_with_keys(kind, flatten, unflatten)

    when_imported("jax", register)
