"""What a saved state says of a mix: for each name its data, its share and its count of rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from recordio._runtime._arguments import checked_int
from recordio.errors import LoaderStateError
from recordio.loading.order._blend import Turns
from recordio.loading.order._position import Anchor, Position
from recordio.loading.order._settings import OrderSettings
from recordio.loading.order._steps import Origin
from recordio.sources._mix import Mixed


def _counted_to(position: Position, rows: int, settings: OrderSettings) -> Origin:
    """A bucketed run is consumed in no order of its sources, so it counts only once it is over."""
    origin = position.moved(rows, settings, settings).origin
    assert origin is not None
    if origin.run:
        return origin._replace(row=origin.run.start, held=(), run=None)
    return origin


def describe(position: Position, settings: OrderSettings, mixed: Mixed) -> dict[str, Any]:
    origin, first = _counted_to(position, mixed.count(), settings), position.epoch * mixed.count()
    turns = Turns(mixed.shares, position.anchor)
    _, counts, due = turns.before(first + origin.row, [first + place for place in origin.held])
    sources = {
        name: {"data": mixed.fingerprints[name], "share": str(share), "count": counts.get(name, 0)}
        for name, share in mixed.shares.items()
    }
    state = {"rows": mixed.count(), "sources": sources, "due": list(map(list, due))}
    if anchor := position.anchor:
        state["anchor"] = [anchor.place, dict(anchor.counts), list(map(list, anchor.due))]
    return state


def restore(
    state: Mapping[str, Any],
    position: Position,
    settings: OrderSettings,
    mixed: Mixed,
    strict: bool,
) -> Position:
    """`position` and `settings` are as they were saved."""
    sources, rows = dict(state["sources"]), checked_int(state["rows"], "rows", 1)
    for name in sorted(sources.keys() & mixed.shares.keys()):
        if sources[name]["data"] != mixed.fingerprints[name]:
            raise LoaderStateError(
                f"the state was saved with other data for the source {name!r}; to start that"
                " source over, give it a new name and pass strict=False"
            )
    before = {name: source["share"] for name, source in sources.items()}
    now = {name: str(share) for name, share in mixed.shares.items()}
    if (before, rows) == (now, mixed.count()):
        anchor = state.get("anchor")
        return dataclasses.replace(position, anchor=anchor and _anchor(mixed, *anchor))
    if strict:
        changes = (
            f"the shares {before}, not {now}"
            if before != now
            else f"rows={rows}, not {mixed.count()}"
        )
        raise LoaderStateError(
            f"the state was saved with {changes}; with strict=False, each known name goes on from"
            " its count"
        )
    origin = _counted_to(position, rows, settings)
    row = (
        mixed.count() if origin.ended else min(max(origin.row - len(origin.held), 0), mixed.count())
    )
    counts = {name: source["count"] for name, source in sources.items()}
    anchor = _anchor(mixed, position.epoch * mixed.count() + row, counts, state["due"])
    return dataclasses.replace(position, origin=origin._replace(row=row, held=()), anchor=anchor)


def _anchor(mixed: Mixed, place: Any, counts: Any, due: Any) -> Anchor:
    """Without the names that the mix no longer has."""
    return Anchor(
        checked_int(place, "a place", 0, 2**62),
        {
            name: checked_int(count, "a count", 0, 2**62)
            for name, count in dict(counts).items()
            if name in mixed.shares
        },
        tuple((name, checked_int(n, "a row", 0, 2**62)) for name, n in due if name in mixed.shares),
    )
