"""A checked, immutable set of specs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, TypeAlias

from recordio.errors import SchemaError
from recordio.example._spec_arguments import feature_key
from recordio.example._spec_bases import Spec
from recordio.example._specs import as_spec

SpecMapping: TypeAlias = Mapping[str, Any]


def _checked(features: SpecMapping | None, name: str) -> dict[str, Spec]:
    if features is None:
        return {}
    if not isinstance(features, Mapping):
        raise SchemaError(f"{name} must map keys to specs, found {type(features).__name__}")
    return {feature_key(key): as_spec(key, spec) for key, spec in features.items()}


class Schema(Mapping[str, Spec]):
    """An immutable mapping of keys to specs, accepted wherever `features` is.

    Specs and schemas can be pickled, and their `repr` is the code that rebuilds them. TensorFlow's
    own specs are accepted too.

    Several specs may read one stored key in these cases: `RaggedFeature`s whose dtypes and split
    dtypes agree; `VarLenFeature`s and `SparseFeature`s whose dtypes agree; and a `RawFeature`,
    `TensorFeature`, `ImageFeature` or spec that gives ids, beside any other. Any other sharing is a
    `SchemaError` when the schema is used.

    Args:
        features: The specs of an Example's features, or of a SequenceExample's context. A context
            takes no `FixedLenSequenceFeature` or `SparseFeature`, and there a Feature with no kind
            does not take a default.
        sequence_features: The specs of a SequenceExample's feature lists. `FixedLenSequenceFeature`
            gives padded steps, and `VarLenFeature` and `RaggedFeature` give steps of any size.
            `RawFeature`, `TensorFeature` and `ImageFeature` decode each step's one bytes value.
            They give `[B, longest, *shape]` padded with zeros, or a `RaggedArray` of arrays if the
            shape has a None. A batch holds both parts in one dict, so their keys must differ,
            except in `parse_sequence_example` and `parse_single_sequence_example`.
    """

    __slots__ = ("_features", "_sequence_features")

    def __init__(
        self, features: SpecMapping | None, sequence_features: SpecMapping | None = None
    ) -> None:
        sequences = _checked(sequence_features, "sequence_features")
        if isinstance(features, Schema):
            sequences = {**features.sequence_features, **sequences}
            features = features.features
        self._features = _checked(features, "features")
        self._sequence_features = sequences

    @property
    def features(self) -> Mapping[str, Spec]:
        """The specs of an Example's features, or of a SequenceExample's context."""
        return MappingProxyType(self._features)

    @property
    def sequence_features(self) -> Mapping[str, Spec]:
        """The specs of a SequenceExample's feature lists. Empty for Examples."""
        return MappingProxyType(self._sequence_features)

    def __getitem__(self, key: str) -> Spec:
        return self._features[key] if key in self._features else self._sequence_features[key]

    def __iter__(self) -> Iterator[str]:
        return iter({**self._features, **self._sequence_features})

    def __len__(self) -> int:
        return len(self._features.keys() | self._sequence_features.keys())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Schema):
            return self.__reduce__() == other.__reduce__()
        return not self._sequence_features and self._features == other

    def __hash__(self) -> int:
        return hash((frozenset(self._features.items()), frozenset(self._sequence_features.items())))

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self._features, self._sequence_features)

    def __repr__(self) -> str:
        if self._sequence_features:
            return f"Schema({self._features!r}, sequence_features={self._sequence_features!r})"
        return f"Schema({self._features!r})"
