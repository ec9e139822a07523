"""From a sample of TFRecord files to their decoder, whatever damage the sample met."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from recordio.errors import SchemaError
from recordio.example._decoding import Decoder
from recordio.example._spec_arguments import feature_key
from recordio.example.infer._infer import inferred_decoder, stranger_error
from recordio.example.infer._summary import Survey
from recordio.example.wire._block import Block
from recordio.storage._damage import Damage


def decoder_by_sample(
    sample: Iterator[Block | Damage],
    keys: Sequence[str] | None,
    files: Sequence[str],
    salvage: bool,
    on_damage: Callable[[Damage], None] | None,
) -> Decoder:
    """Without `on_damage`, damage waits for the pass, which first delivers what precedes it."""
    if keys is not None and not (keys := [feature_key(key) for key in keys]):
        raise SchemaError("expected at least one feature, found none")
    survey = Survey(keys or ())
    first_damage = None
    for item in sample:
        if not isinstance(item, Damage):
            survey.add(item)
        elif on_damage is not None:
            on_damage(item)
        elif first_damage is None:
            first_damage = item
    if first_damage is not None and not salvage:
        seen = {feature.key for feature in survey.features()}
        if not seen or not seen.issuperset(keys or ()):  # They may lie behind the damage.
            raise first_damage.error
    decoder = inferred_decoder(survey, keys, files)
    if survey.others and on_damage is not None:
        error = stranger_error(survey, files)
        if not error._malformed:
            raise error
        on_damage(Damage(error, None))
    return decoder
