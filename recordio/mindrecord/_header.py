"""What a shard's JSON header says, and how it says it."""

from __future__ import annotations

import dataclasses
import json
import reprlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from recordio.mindrecord._fields import Field, Layout, parse_fields

PREFIX = 8
"""The bytes of the length that precedes the header and each record."""
MAX_HEADER_SIZE = 1 << 27
MAX_PAGE_SIZE = 1 << 28
MAX_SHARDS = 1000


class Group(NamedTuple):
    """A run of rows. Their blob records fill one page, and their raw records part of another."""

    first_row: int
    rows: int
    blob_page: int
    blob_size: int
    raw_page: int
    raw_offset: int
    raw_size: int


@dataclasses.dataclass(frozen=True)
class Header:
    """One shard.

    Attributes:
        saved: The bytes that packing integers has saved in all shards.
        others: The keys that reading has no use for, which an append must keep.
    """

    layout: Layout
    index_fields: tuple[Field, ...]
    header_size: int
    page_size: int
    shard_names: tuple[str, ...]
    shard_id: int
    description: Any = ""
    version: str = "3.0"
    saved: int = 0
    groups: tuple[Group, ...] = ()
    page_count: int = 0
    others: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def rows(self) -> int:
        return self.groups[-1].first_row + self.groups[-1].rows if self.groups else 0

    def page_start(self, page: int) -> int:
        return self.header_size + page * self.page_size

    def raw_start(self, group: Group) -> int:
        return self.page_start(group.raw_page) + group.raw_offset

    def blob_start(self, group: Group) -> int:
        return self.page_start(group.blob_page)

    def data_end(self) -> int:
        """Where the last record ends, or 0 if there is none."""
        ends = (
            max(self.raw_start(group) + group.raw_size, self.blob_start(group) + group.blob_size)
            for group in self.groups
        )
        return max(ends, default=0)

    def serialize(self) -> bytes:
        """The JSON, spelt as MindSpore spells it."""
        index = [{"index_field": field.name, "schema_id": 0} for field in self.index_fields]
        schema = {
            "blob_fields": [field.name for field in self.layout.blobs],
            "desc": self.description,
            "schema": self.layout.as_json(),
        }
        content = {
            "header_size": self.header_size,
            "index_fields": index or None,
            "page": self._pages() or None,
            "page_size": self.page_size,
            "compression_size": max(self.saved, 0),
            "schema": [schema],
            "shard_addresses": self.shard_names,
            "shard_id": self.shard_id,
            "statistics": None,
            "version": self.version,
            **self.others,
        }
        text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="backslashreplace")

    def _pages(self) -> list[dict[str, Any]]:
        pages: list[dict[str, Any]] = [
            {
                "end_row_id": 0,
                "page_id": page,
                "page_size": 0,
                "page_type": "RAW_DATA",
                "page_type_id": 0,
                "row_group_ids": [],
                "shard_id": self.shard_id,
                "start_row_id": 0,
            }
            for page in range(self.page_count)
        ]
        for number, group in enumerate(self.groups):
            pages[group.blob_page].update(
                end_row_id=group.first_row + group.rows,
                page_size=group.blob_size,
                page_type="BLOB_DATA",
                page_type_id=number,
                row_group_ids=[{"id": 0, "offset": 0}],
                start_row_id=group.first_row,
            )
            raw = pages[group.raw_page]
            raw["page_size"] = group.raw_offset + group.raw_size
            raw["row_group_ids"].append({"id": number, "offset": group.raw_offset})
        type_id = 0
        for page in pages:
            if page["page_type"] == "RAW_DATA":
                page["page_type_id"], type_id = type_id, page["page_id"] + 1
        return pages


def parse_header(text: bytes) -> Header:
    """Check everything that can be checked without the pages.

    Raises:
        ValueError: The text is no sound header. The message says why.
    """
    try:
        content = json.loads(text.decode())
    except RecursionError:
        raise ValueError("its JSON is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    version = _entry(content, "version", str)
    if version not in ("2.0", "3.0"):
        raise ValueError(f"expected the version 2.0 or 3.0, found {reprlib.repr(version)}")
    schemas = _entry(content, "schema", list)
    if len(schemas) != 1:
        raise ValueError(f"expected one schema, found {len(schemas)}")
    layout = _layout(schemas[0], packs=version == "3.0")
    page_size = _number(content, "page_size", PREFIX, MAX_PAGE_SIZE)
    names = _shard_names(_entry(content, "shard_addresses", list))
    pages = _list_or_null(content, "page")
    saved = content.pop("compression_size", 0)
    return Header(
        layout=layout,
        index_fields=_index_fields(_list_or_null(content, "index_fields"), layout),
        header_size=_number(content, "header_size", PREFIX + len(text), MAX_HEADER_SIZE),
        page_size=page_size,
        shard_names=names,
        shard_id=_number(content, "shard_id", 0, len(names) - 1),
        description=schemas[0].get("desc", ""),
        version=version,
        saved=saved if type(saved) is int and 0 <= saved < 2**63 else 0,
        groups=tuple(_groups(pages, page_size)),
        page_count=len(pages),
        others=content,
    )


def _entry(holder: Any, key: str, *kinds: type) -> Any:
    """Take a key out of a JSON object, so that only the unknown ones remain."""
    if not isinstance(holder, dict) or key not in holder:
        raise ValueError(f"expected an object with the key {key!r}, found {reprlib.repr(holder)}")
    value = holder.pop(key)
    if type(value) not in kinds:
        raise ValueError(f"expected {kinds[0].__name__} as {key!r}, found {reprlib.repr(value)}")
    return value


def _list_or_null(holder: Any, key: str) -> list[Any]:
    return _entry(holder, key, list, type(None)) or []


def _number(holder: Any, key: str, least: int, most: int) -> int:
    value: int = _entry(holder, key, int)
    if not least <= value <= most:
        allowed = least if least == most else f"from {least} to {most}"
        raise ValueError(f"expected {key!r} to be {allowed}, found {reprlib.repr(value)}")
    return value


def _layout(schema: Any, packs: bool) -> Layout:
    fields = parse_fields(_entry(schema, "schema", dict))
    blobs = {field.name: field for field in fields if field.is_blob}
    order = _list_or_null(schema, "blob_fields")
    if not all(isinstance(name, str) for name in order) or sorted(order) != list(blobs):
        raise ValueError(
            f"expected the blob fields {reprlib.repr(list(blobs))}, found {reprlib.repr(order)}"
        )
    scalars = [field for field in fields if not field.is_blob]
    return Layout.of([*scalars, *(blobs[name] for name in order)], packs)


def _index_fields(entries: list[Any], layout: Layout) -> tuple[Field, ...]:
    unused = {field.name: field for field in layout.scalars}
    fields = []
    for entry in entries:
        name = _entry(entry, "index_field", str)
        if name not in unused:
            raise ValueError(f"the index field {reprlib.repr(name)} is repeated or is no scalar")
        fields.append(unused.pop(name))
    return tuple(fields)


def _shard_names(addresses: list[Any]) -> tuple[str, ...]:
    # Only base names count, so that a header cannot lead out of its folder.
    names = [address.rpartition("/")[2] for address in addresses if isinstance(address, str)]
    if not 1 <= len(addresses) <= MAX_SHARDS or len(set(names)) != len(addresses):
        raise ValueError(
            f"expected 1 to {MAX_SHARDS} different shard names, found {reprlib.repr(addresses)}"
        )
    joined = "".join(names)
    if "\0" in joined or joined.encode(errors="ignore").decode() != joined:
        raise ValueError(f"a shard's name is no file name: {reprlib.repr(addresses)}")
    return tuple(names)


def _groups(pages: list[Any], page_size: int) -> Iterator[Group]:
    blobs: list[tuple[int, int, int, int]] = []
    raws: list[tuple[int, int, int]] = []
    row = 0
    for number, page in enumerate(pages):
        _number(page, "page_id", number, number)
        used = _number(page, "page_size", 0, page_size)
        kind = _entry(page, "page_type", str)
        if kind == "BLOB_DATA":
            _number(page, "page_type_id", len(blobs), len(blobs))
            _number(page, "start_row_id", row, row)
            end = _number(page, "end_row_id", row, row + used // PREFIX)
            blobs.append((row, end - row, number, used))
            row = end
        elif kind == "RAW_DATA":
            raws += _raw_ranges(page, number, used, len(raws))
        else:
            raise ValueError(f"page {number} has the unknown type {reprlib.repr(kind)}")
    if len(blobs) != len(raws):
        raise ValueError(f"it has {len(blobs)} blob pages for {len(raws)} row groups")
    return (Group(*blob, *raw) for blob, raw in zip(blobs, raws, strict=True))


def _raw_ranges(page: Any, number: int, used: int, first_group: int) -> list[tuple[int, int, int]]:
    offsets: list[int] = []
    for group, entry in enumerate(_list_or_null(page, "row_group_ids"), first_group):
        _number(entry, "id", group, group)
        least, most = (offsets[-1], used) if offsets else (0, 0)
        offsets.append(_number(entry, "offset", least, most))
    ends = [*offsets[1:], used]
    return [(number, start, end - start) for start, end in zip(offsets, ends, strict=False)]
