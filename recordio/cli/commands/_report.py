"""The findings of `inspect`, for people and as JSON."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recordio.cli._inputs import Inputs
from recordio.cli.commands import _tfds
from recordio.cli.commands._facts import Description, Span
from recordio.cli.output._json_values import to_json
from recordio.cli.output._terminal import byte_size, counted, padded, printable, say, width_of
from recordio.example._spec_bases import Spec
from recordio.example.infer._hints import decoding_spec
from recordio.example.infer._summary import FeatureSummary

_LOOKS = {"png": "PNG", "jpeg": "JPEG", "tensor": "TensorProto"}
_HEADINGS = ("feature", "type", "length", "present", "values")
_WIDEST_KEY = 60


@dataclasses.dataclass
class Report:
    paths: Sequence[str]
    inputs: Inputs
    compressions: Sequence[str]
    records: int
    is_sampled: bool
    record_sizes: Span
    damaged_ranges: int
    description: Description


def _lengths(feature: FeatureSummary) -> Span:
    if not feature.empties:
        return feature.counts
    return 0, feature.counts[1] if feature.counts else 0


def _present(feature: FeatureSummary) -> int:
    return feature.records - (0 if feature.is_sequence else feature.nulls)


def report_json(report: Report) -> Any:
    description, inputs = report.description, report.inputs
    return to_json(
        {
            "format": inputs.format.name,
            "compression": "mixed" if report.compressions[1:] else report.compressions[0],
            "records": report.records,
            "payload": description.payload,
            "files": len(inputs.files),
            "bytes": inputs.sizes and sum(inputs.sizes),
            "record_bytes": report.record_sizes,
            "sampled": report.is_sampled,
            "damaged_ranges": report.damaged_ranges,
            "other_payloads": description.strangers,
            "features": {
                name: _feature_json(feature, description.schema.get(name))
                for name, feature in description.features.items()
            },
            "schema": "".join(f"{line}\n" for line in schema_lines(description)),
            "tfds": inputs.tfds and _tfds.as_json(inputs.tfds),
        }
    )


def _feature_json(feature: FeatureSummary, spec: Spec | None) -> dict[str, Any]:
    tensor = {"dtype": feature.tensor_dtype, "shape": feature.tensor_shape}
    return {
        "type": " or ".join(feature.kinds) or None,
        "length": _lengths(feature),
        "steps": feature.steps,
        "present": _present(feature),
        "range": feature.range,
        "nans": feature.nans,
        "value_bytes": feature.sizes,
        "content": feature.looks,
        "tensor": tensor if "tensor" in feature.looks else None,
        "spec": spec and repr(spec),
    }


def schema_lines(description: Description) -> Iterator[str]:
    """Python that sets `features`."""
    schema = description.schema
    if not schema:
        yield "features = bytes"
        return
    names = {name for spec in schema.values() for name in re.findall(r"^\w+Feature", repr(spec))}
    names |= {"Schema"} if schema.sequence_features else set()
    yield f"from recordio import {', '.join(sorted(names))}"
    yield ""
    if not schema.sequence_features:
        yield "features = {"
        yield from _entries(description, False, "    ")
        yield "}"
        return
    yield "features = Schema("
    for is_sequence, opening in ((False, "{"), (True, "sequence_features={")):
        yield f"    {opening}"
        yield from _entries(description, is_sequence, "        ")
        yield "    },"
    yield ")"


def _entries(description: Description, is_sequence: bool, indent: str) -> Iterator[str]:
    for name, feature in description.features.items():
        if feature.is_sequence != is_sequence:
            continue
        if (spec := description.schema.get(name)) is not None:
            yield f"{indent}{name!r}: {spec!r},{_alternative(feature, spec)}"
        elif len(feature.kinds) > 1:
            yield f"{indent}# No spec reads {name!r}, which is {' or '.join(feature.kinds)}."


def _alternative(feature: FeatureSummary, spec: Spec) -> str:
    code = decoding_spec(feature, spec)
    return f"  # {code} decodes it" if code else ""


def print_report(report: Report) -> None:
    description, tfds = report.description, report.inputs.tfds
    for label, text in [*(_tfds.overview(tfds) if tfds else ()), *_overview(report)]:
        say((padded(label, 13), "bold"), text)
    if tfds:
        say()
        _print_table(_tfds.HEADINGS, [_tfds.row(feature) for feature in tfds.features])
    if description.features:
        say()
        examined = report.records - description.strangers
        headings = ("stored as", *_HEADINGS[1:]) if tfds else _HEADINGS
        _print_table(headings, [_row(*entry, examined) for entry in description.features.items()])
    if description.payload is None:
        return
    say()
    say((f"# For recordio.Loader({_source_code(report)}, features)", "dim"))
    for line in [*schema_lines(description), *(_tfds.code_lines(tfds) if tfds else ())]:
        say(line)


def _source_code(report: Report) -> str:
    if report.inputs.tfds:
        return "shards"
    code = repr(report.paths[0] if len(report.paths) == 1 else list(report.paths))
    # A URL may carry a password or a token.
    return "paths" if len(code) > 100 or "-" in report.paths or "://" in code else code


def _print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Nothing is cut or wrapped, so that a key can be copied and searched for."""
    widths = [
        min(max(map(width_of, column)), _WIDEST_KEY) for column in zip(headings, *rows, strict=True)
    ]
    for number, row in enumerate([headings, *rows]):
        cells = [padded(cell, width) for cell, width in zip(row, widths, strict=True)]
        first, rest = ("cyan", "") if number else ("bold", "bold")
        say((cells[0], first), (f"  {'  '.join(cells[1:])}".rstrip(), rest))


def _overview(report: Report) -> Iterator[tuple[str, str]]:
    inputs = report.inputs
    yield "Format", inputs.format.title
    yield "Compression", " and ".join(report.compressions)
    size = f" ({byte_size(sum(inputs.sizes))})" if inputs.sizes else ""
    yield "Files", f"{len(inputs.files):,}{size}"
    records = f"{report.records:,}" + " in the sample" * report.is_sampled
    if report.record_sizes:
        records += f" ({_span(report.record_sizes, byte_size)} each)"
    if report.damaged_ranges:
        records += f", and {counted(report.damaged_ranges, 'damaged range')}"
    yield "Records", records
    payload = report.description.payload
    yield (
        "Payload",
        "other (bytes of no kind that recordio knows)" if payload == "other" else payload or "none",
    )


def _span(span: Span, spell: Any = "{:,}".format) -> str:
    if span is None:
        return ""
    least, most = map(spell, span)
    if least == most:
        return str(most)
    unit = most.partition(" ")[2]
    return f"{least.removesuffix(' ' + unit)} to {most}"


def _row(name: str, feature: FeatureSummary, records: int) -> list[str]:
    length = _span(_lengths(feature))
    if feature.steps:
        steps = f"{_span(feature.steps)} step{'s' * (feature.steps != (1, 1))}"
        length = f"{steps} of {length}" if length else steps
    kinds = " or ".join(feature.kinds) or "no kind"
    return [printable(name), kinds, length, _share(_present(feature), records), _values(feature)]


def _share(part: int, whole: int) -> str:
    """Rounding must not hide that a few records differ."""
    if part in (0, whole):
        return "" if not whole else "100%" if part else "0%"
    return f"{min(max(part / whole, 0.001), 0.999):.1%}"


def _values(feature: FeatureSummary) -> str:
    is_single = [*feature.kinds] == ["float32"]
    parts = [_span(feature.range, lambda number: str(np.float32(number) if is_single else number))]
    if feature.nans:
        parts.append(f"{feature.nans:,} NaN")
    if feature.is_sequence and feature.nulls:
        parts.append(counted(feature.nulls, "null step"))
    total = sum(feature.looks.values())
    for look, count in sorted(feature.looks.items(), key=lambda entry: -entry[1]):
        name = _LOOKS.get(look, look)
        if look == "tensor":
            shape = "" if feature.tensor_shape is None else str(feature.tensor_shape)
            name = " ".join(filter(None, [name, feature.tensor_dtype, shape]))
        parts.append(name if count == total else f"{_share(count, total)} {name}")
    if feature.sizes and feature.sizes[1]:
        parts.append(_span(feature.sizes, byte_size))
    return ", ".join(filter(None, parts))
