"""From what a user asks for to the decoder of some files."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence

from recordio.containers._scan import OnDamage, scan
from recordio.errors import SchemaError
from recordio.example._decoding import PAYLOAD_DECODER, Decoder, Features, example_decoder
from recordio.example._spec_arguments import feature_key
from recordio.sources._files import Files
from recordio.storage._damage import Damage

SAMPLE_BYTES = 2**26


def decoder_of(
    files: Files,
    features: Features,
    salvage: bool = False,
    max_bytes: int | None = SAMPLE_BYTES,
    on_damage: OnDamage | None = None,
    in_haste: bool = False,
) -> Decoder:
    """Examples that have no specs are decoded by a sample of `max_bytes`. See `Sampler.sample`."""
    if not files.container.holds_examples:
        with contextlib.closing(files.sampler.first_blocks()) as first_blocks:
            return files.container.decoder(features, first_blocks)
    if features is None or isinstance(features, (list, tuple)):
        return _by_sample(
            files, features, salvage, max_bytes, on_damage, in_haste and files.is_live
        )
    if features is bytes:
        return PAYLOAD_DECODER
    if not isinstance(features, Mapping):
        raise SchemaError(
            "features must be a dict of specs, a Schema, a list of keys, bytes or None, found"
            f" {features!r}"
        )
    return example_decoder(features)


def _by_sample(
    files: Files,
    keys: Sequence[str] | None,
    salvage: bool,
    max_bytes: int | None,
    on_damage: OnDamage | None,
    in_haste: bool,
) -> Decoder:
    """Without `on_damage`, damage waits for the pass, which first delivers what precedes it."""
    from recordio.example.infer._infer import inferred_decoder, stranger_error
    from recordio.example.infer._summary import Survey

    if keys is not None and not (keys := [feature_key(key) for key in keys]):
        raise SchemaError("expected at least one feature, found none")
    survey, names = Survey(keys or ()), [location.name for location in files.locations]
    met: list[Damage] = []
    for block in scan(files.sampler.sample(max_bytes, salvage, in_haste), on_damage or met.append):
        survey.add(block)
    if in_haste or (met and not salvage):
        seen = {feature.key for feature in survey.features()}
        if not seen or not seen.issuperset(keys or ()):  # They may lie further on.
            if in_haste:
                return _by_sample(files, keys, salvage, max_bytes, on_damage, in_haste=False)
            raise met[0].error
    decoder = inferred_decoder(survey, keys, names)
    if survey.others and on_damage is not None:
        error = stranger_error(survey, names)
        if not error._malformed:
            raise error
        on_damage(Damage(error, None))
    return decoder
