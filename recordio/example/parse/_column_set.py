"""Which columns a schema needs, and which specs may share a key."""

from __future__ import annotations

from recordio.errors import SchemaError
from recordio.example.parse._column_plan import ColumnPlan
from recordio.example.parse._finish import Source


class ColumnSet:
    """Plain specs must agree on how to read a key, as in TensorFlow, and then share its column.

    A codec or a lookup gives another view of the key, so it may have a column beside that one.
    """

    def __init__(self) -> None:
        self.plans: list[ColumnPlan] = []
        # For each key that plain specs read: its column, its first reader, and how that reads it.
        self._readers: dict[tuple[str, bool], tuple[int, str, str]] = {}
        self._views: dict[ColumnPlan, int] = {}
        self._taken: set[int] = set()

    def add(self, name: str, plan: ColumnPlan, usage: str | None = None) -> int:
        """Give the number of the column. Only a plain spec has a `usage`."""
        column = len(self.plans)
        if plan.form == "view":
            column = self._views.setdefault(plan, column)
        elif usage is not None:
            column, first_name, first_usage = self._readers.setdefault(
                (plan.key, plan.in_lists), (column, name, usage)
            )
            if usage != first_usage:
                raise SchemaError(
                    f"it reads the key {plan.key!r} as {usage}, but {first_name!r} reads that key"
                    f" as {first_usage}",
                    name,
                )
        if column == len(self.plans):
            self.plans.append(plan)
        return column

    def source(self, column: int) -> Source:
        source = Source(column, shared=column in self._taken)
        self._taken.add(column)
        return source
