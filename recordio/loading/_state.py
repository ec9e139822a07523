"""The saved form of a loader's position.

The rows consumed are the steps of the saved `batch_size` and `world_size`, after those of an
`origin`. So saving needs no count of the records. Version 1 had no `origin` and no `bucket`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from recordio._runtime._arguments import checked_int
from recordio.errors import LoaderStateError
from recordio.loading.order._planning import streams
from recordio.loading.order._position import Position
from recordio.loading.order._settings import OrderSettings
from recordio.loading.order._steps import Origin, Run
from recordio.sources._source import Source

if TYPE_CHECKING:
    from recordio.sources._mix import Mixed

VERSION = 2
_MAY_CHANGE = ("batch_size", "world_size")


def _identity(settings: OrderSettings, source: Source) -> dict[str, Any]:
    identity = {"data": source.fingerprint(), **settings._asdict()}
    del identity["rank"]  # One rank saves for all.
    return identity


def save_state(position: Position, settings: OrderSettings, source: Source) -> dict[str, Any]:
    state = {"epoch": position.epoch, "step": position.step, "started": position.started}
    saved: dict[str, Any] = {"version": VERSION, **state, **_identity(settings, source)}
    if origin := position.origin:
        lists = {"held": list(origin.held), "run": list(origin.run or ())}
        saved["origin"] = origin._asdict() | lists
    if source.is_mix:
        from recordio.loading import _mix_state

        saved |= _mix_state.describe(position, settings, cast("Mixed", source))
    return saved


def restore_state(
    state: Mapping[str, Any], settings: OrderSettings, source: Source, strict: bool
) -> Position:
    """The position in steps of `settings`."""
    if not isinstance(state, Mapping):
        raise LoaderStateError(f"expected a dict from state_dict(), found {type(state).__name__}")
    if state.get("version") not in (1, VERSION):
        raise LoaderStateError(
            f"expected a state of version 1 or {VERSION}, found version {state.get('version')!r};"
            " a later version needs a later recordio"
        )
    if state["version"] == 1:
        state = {"bucket": None, **state}
    with _reading():
        if (
            source.is_mix
            and not strict
            and None in (state["shuffle_buffer"], settings.shuffle_buffer)
        ):
            # The only compressed source has come or gone.
            state = {**state, "shuffle_buffer": settings.shuffle_buffer}
        differences = {
            name: "other data" if name == "data" else f"{name}={state[name]!r}, not {value!r}"
            for name, value in _identity(settings, source).items()
            if state[name] != value
        }
        before = settings._replace(rank=0, **{name: state[name] for name in _MAY_CHANGE}).checked()
        position = _position_in(state)
    if fixed := [text for name, text in differences.items() if name not in _MAY_CHANGE]:
        raise LoaderStateError(f"the state was saved with {'; '.join(fixed)}")
    if (differences or position.origin) and streams(source, settings):
        raise LoaderStateError(
            f"the state was saved with {'; '.join(differences.values()) or 'other steps'}, and this"
            " loader streams: each rank reads its own range of the files, so the rows consumed are"
            " no start of one order. Resume as it was saved, or load no state and call set_epoch;"
            " uncompressed files without shuffle_buffer allow the change"
        )
    if source.is_mix:
        from recordio.loading import _mix_state

        with _reading():
            _check_within(
                position, checked_int(state["rows"], "rows", 1), before, "worker" in state
            )
            position = _mix_state.restore(state, position, before, cast("Mixed", source), strict)
    elif differences or position.origin:
        _check_within(position, source.count(), before, is_worker="worker" in state)
    return position.moved(source.count(), before, settings) if differences else position


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except LoaderStateError:
        raise
    except KeyError as error:
        raise LoaderStateError(f"the state has no {error}") from None
    except (TypeError, ValueError) as error:
        raise LoaderStateError(f"the state is malformed: {error}") from None


def _position_in(state: Mapping[str, Any]) -> Position:
    epoch, step = (checked_int(state[name], name, 0) for name in ("epoch", "step"))
    position = Position(epoch, step, bool(state["started"]))
    if (saved := state.get("origin")) is not None:
        position.origin = Origin(
            checked_int(saved["epoch"], "the origin's epoch", 0, epoch),
            checked_int(saved["step"], "the origin's step", 0),
            checked_int(saved["row"], "the origin's row", -(2**62)),
            tuple(checked_int(place, "a held row", 0, saved["row"] - 1) for place in saved["held"]),
            bool(saved["ended"]),
            Run(*(checked_int(n, "a run", -(2**62)) for n in saved["run"]))
            if saved["run"]
            else None,
        )
    return position


def _check_within(position: Position, count: int, settings: OrderSettings, is_worker: bool) -> None:
    """A worker's next step may lie past the end."""
    if (origin := position.origin) and origin.epoch == position.epoch:
        least = -(2**62) if settings.last_batch == "roll_over" else 0
        start, stop, size = origin.run or Run(0, 1, 1)
        is_run = size > 0 and least <= start < stop <= max(count, 1) and not (stop - start) % size
        if not (is_run and least <= origin.row <= count):
            raise LoaderStateError(f"the state is malformed: {origin} is not within {count} rows")
    steps = position.steps(count, settings)
    if position.step < steps.first or (position.step > steps.stop and not is_worker):
        raise LoaderStateError(f"the state is at step {position.step} of only {steps.stop}")
