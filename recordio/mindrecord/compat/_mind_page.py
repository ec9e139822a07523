"""Reading the rows of one category, as MindSpore's `MindPage` does."""

from __future__ import annotations

import collections
import json
from collections.abc import Sequence
from typing import Any

from recordio.mindrecord._arguments import FileName, integer_in, paths_of
from recordio.mindrecord._errors import (
    MRMDefineCategoryError,
    MRMFetchDataError,
    MRMReadCategoryInfoError,
    ParamTypeError,
    ParamValueError,
)
from recordio.mindrecord._fields import Field
from recordio.mindrecord._shards import open_shards
from recordio.mindrecord.compat._lookup import Lookup


class MindPage:
    """Looks rows up by an index field. Each value of `category_field` is one category.

    Each row that the `.db` points to is checked against the data file, and a missing `.db` is built
    in memory. A row that a damaged index has moved out of its category goes unnoticed here, but
    `recordio verify` finds it.

    Args:
        file_name: The local path of any shard, which opens its whole set, or a list of exactly the
            files to read.
        num_consumer: Any positive number. It has no effect.

    Raises:
        FileNotFoundError: A shard is missing.
        CorruptRecordError: A header or an index is damaged.
    """

    def __init__(self, file_name: FileName | Sequence[FileName], num_consumer: int = 4) -> None:
        paths = paths_of(file_name)
        integer_in(num_consumer, "num_consumer", 1)
        shards = open_shards(paths)
        self._candidates = {
            field.name: field
            for field in shards[0][1].index_fields
            if all(field in header.index_fields for _, header in shards)
        }
        self._lookups = [Lookup(*shard) for shard in shards]
        self._field: Field | None = None
        self._counts: list[dict[str, int]] = []
        self._totals: collections.Counter[str] = collections.Counter()
        self._names: list[str] = []

    @property
    def candidate_fields(self) -> list[str]:
        """The index fields."""
        return list(self._candidates)

    @property
    def category_field(self) -> str | None:
        """The index field that rows are looked up by. Set it before reading."""
        return self._field.name if self._field else None

    @category_field.setter
    def category_field(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise ParamTypeError(f"category_field must be a field's name, found {name!r}")
        if name not in self._candidates:
            raise MRMDefineCategoryError(
                f"{name!r} is not an index field; those are {self.candidate_fields}"
            )
        self._counts = [lookup.counts(self._candidates[name]) for lookup in self._lookups]
        self._field = self._candidates[name]
        self._totals = collections.Counter()
        for counts in self._counts:
            self._totals.update(counts)
        self._names = sorted(self._totals)

    def read_category_info(self) -> str:
        """JSON with the `count`, `id` and `name` of each category, sorted by name as text."""
        key = f"{self._chosen_field().name}_0"
        categories = [
            {"count": self._totals[name], "id": number, "name": name}
            for number, name in enumerate(self._names)
        ]
        info = {"categories": categories, "key": key}
        return json.dumps(info, ensure_ascii=False, separators=(",", ":"))

    def read_at_page_by_id(self, category_id: int, page: int, num_row: int) -> list[dict[str, Any]]:
        """Like `read_at_page_by_name`, with the category's id from `read_category_info`."""
        number = integer_in(category_id, "category_id", 0)
        field = self._chosen_field()
        if number >= len(self._names):
            raise MRMFetchDataError(
                f"{field.name!r} has {len(self._names)} categories, so none has the id {number}"
            )
        return self.read_at_page_by_name(self._names[number], page, num_row)

    def read_at_page_by_name(
        self, category_name: str, page: int, num_row: int
    ) -> list[dict[str, Any]]:
        """Cut a category's rows into pages, and return one page as a list of dicts.

        Args:
            category_name: The field's value as text. A float's has 15 digits.
            page: Which page, counted from 0.
            num_row: The number of rows in a page.

        Raises:
            MRMFetchDataError: There is no such category or page.
        """
        if not isinstance(category_name, str):
            raise ParamValueError(f"category_name must be a str, found {category_name!r}")
        wanted = integer_in(num_row, "num_row", 1)
        skip = integer_in(page, "page", 0) * wanted
        field = self._chosen_field()
        if skip >= (total := self._totals[category_name]):
            raise MRMFetchDataError(
                f"{total} rows have {category_name!r} as {field.name!r}, so there is no page"
                f" {page} of {wanted} rows"
            )
        rows: list[dict[str, Any]] = []
        for lookup, counts in zip(self._lookups, self._counts, strict=True):
            here = counts.get(category_name, 0)
            if (count := min(here - skip, wanted - len(rows))) > 0:
                rows += lookup.rows(field, category_name, skip, count)
            skip = max(skip - here, 0)
        return rows

    def _chosen_field(self) -> Field:
        if self._field is None:
            raise MRMReadCategoryInfoError(
                f"set category_field first, to one of {self.candidate_fields}"
            )
        return self._field

    def close(self) -> None:
        """Free the indexes that were built in memory. No file is held open between calls."""
        for lookup in self._lookups:
            lookup.close()

    def __enter__(self) -> MindPage:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
