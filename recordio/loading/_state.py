"""The saved form of a loader's position."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from recordio._runtime._arguments import checked_int
from recordio.errors import LoaderStateError
from recordio.loading._pass import Position
from recordio.loading.order._settings import OrderSettings

VERSION = 1


def _identity(settings: OrderSettings, fingerprint: str) -> dict[str, Any]:
    identity = {"data": fingerprint, **settings._asdict()}
    del identity["rank"]  # One rank saves for all.
    return identity


def save_state(position: Position, settings: OrderSettings, fingerprint: str) -> dict[str, Any]:
    return {"version": VERSION, **vars(position), **_identity(settings, fingerprint)}


def restore_state(state: Mapping[str, Any], settings: OrderSettings, fingerprint: str) -> Position:
    if not isinstance(state, Mapping):
        raise LoaderStateError(f"expected a dict from state_dict(), found {type(state).__name__}")
    if state.get("version") != VERSION:
        raise LoaderStateError(
            f"expected a state of version {VERSION}, found version {state.get('version')!r};"
            " a later version needs a later recordio"
        )
    try:
        differences = [
            "other data" if name == "data" else f"{name}={state[name]!r}, not {value!r}"
            for name, value in _identity(settings, fingerprint).items()
            if state[name] != value
        ]
        position = Position(
            checked_int(state["epoch"], "epoch", 0),
            checked_int(state["step"], "step", 0),
            bool(state["started"]),
        )
    except KeyError as error:
        raise LoaderStateError(f"the state has no {error}") from None
    except (TypeError, ValueError) as error:
        raise LoaderStateError(f"the state is malformed: {error}") from None
    if differences:
        raise LoaderStateError(f"the state was saved with {'; '.join(differences)}")
    return position
