"""What a reader does about damaged data."""

from __future__ import annotations

import copy
import sys
import warnings
from typing import NamedTuple

from recordio.errors import CorruptRecordError, ParseError, Skipped, SkippedDataWarning

_MAX_WARNINGS = 20


class Damage(NamedTuple):
    """A range that cannot be delivered. The error says where it starts, and why."""

    error: CorruptRecordError | ParseError
    size: int | None
    is_doubtful: bool = False
    """The bytes in or after the range could be read in two ways, and the reason says how."""

    def as_skipped(self) -> Skipped:
        error = self.error
        key = getattr(error, "key", None)
        reason = error.reason if key is None else f"feature {key!r}: {error.reason}"
        return Skipped(error.path or "", error.offset or 0, self.size, reason)


class DamageLog:
    """Applies `on_corrupt`: raises, or warns and lists each loss once."""

    def __init__(self, on_corrupt: str) -> None:
        if on_corrupt not in ("raise", "skip"):
            raise ValueError(f"on_corrupt must be 'raise' or 'skip', found {on_corrupt!r}")
        self.skips = on_corrupt == "skip"
        self.skipped: list[Skipped] = []
        self._seen: dict[Skipped, object] = {}

    def report(self, damage: Damage) -> None:
        if not self.skips:
            # A copy, since an index keeps its errors and each raise lengthens the traceback.
            raise copy.copy(damage.error)
        self.note(damage.as_skipped())

    def inherit(self, other: DamageLog) -> None:
        """List what another has listed, and warned of."""
        self.skipped += (loss for loss in other.skipped if loss not in self._seen)
        self._seen |= other._seen

    def note(self, loss: Skipped) -> None:
        claim = object()
        if self._seen.setdefault(loss, claim) is not claim:  # One step, so one thread lists it.
            return
        self.skipped.append(loss)
        if len(self.skipped) <= _MAX_WARNINGS:
            last = len(self.skipped) == _MAX_WARNINGS
            rest = "; further losses are only listed in .skipped" if last else ""
            warn_user(f"{loss}{rest}", SkippedDataWarning)


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, and point at the line outside recordio that led here."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("recordio."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
