"""The life of a writer: who may write, when its files appear, and what happens if it is dropped."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Protocol

from recordio.storage.publish._atomic import AtomicFile


class Files(Protocol):
    """What a writer fills. The methods are those of `Output`."""

    @property
    def name(self) -> str: ...
    def finish(self) -> None: ...
    def publish(self) -> None: ...
    def undo(self) -> None: ...
    def release(self) -> None: ...
    def hidden_files(self) -> Sequence[AtomicFile]: ...


def _last_uncaught() -> object:
    return getattr(sys, "last_value", None)


def _failing_in_multiprocessing() -> bool:
    """Whether this is a child whose target has raised, which leaves no trace in `sys`."""
    frame: FrameType | None = sys._getframe()
    while frame:
        module = frame.f_globals.get("__name__")
        if module == "multiprocessing.process" and frame.f_locals.get("exitcode"):
            return True
        frame = frame.f_back
    return False


class Session:
    """Guards `files` on behalf of `owner`, and ends them if `owner` is dropped.

    Attributes:
        lock: Held around every use of the files.
        ready: Whether the files may be written now. If not, `refuse` says why.
    """

    def __init__(self, owner: object, files: Files) -> None:
        self.lock = threading.RLock()
        self.ready = True
        self.closed = False
        self._files = files
        self._kind = type(owner).__name__
        self._busy = False
        self._finished = False
        self._inherited = False
        self._failure: str | None = None
        self._errno = errno.EIO
        self._earlier_uncaught = _last_uncaught()
        self._finalizer = weakref.finalize(owner, self._drop)
        _sessions.add(self)

    def refuse(self) -> None:
        """Raise the reason why the files cannot be written."""
        name = self._files.name
        if self._inherited:
            raise RuntimeError(f"the writer of {name!r} belongs to the process that opened it")
        if self._busy:
            raise RuntimeError(f"the writer of {name!r} was called from inside one of its calls")
        if self.closed:
            raise ValueError(f"the writer of {name!r} is closed")
        raise self._earlier_failure()

    def _earlier_failure(self) -> OSError:
        reason = f"An earlier write failed ({self._failure}){self._remains()}"
        return OSError(self._errno, reason, self._files.name)

    def _remains(self) -> str:
        paths = [file.hidden_path for file in self._files.hidden_files()]
        if not paths:
            return ""
        others = f" and {len(paths) - 1} more beside it" if paths[1:] else ""
        return f"; what was written remains in {paths[0]!r}{others}"

    def run(self, action: Callable[..., object], *arguments: object) -> None:
        """Call something that writes. If it raises, nobody knows how much, so writing ends."""
        with self.lock:
            if not self.ready:
                self.refuse()
            try:
                self.ready, self._busy = False, True
                action(*arguments)
                self.ready = True
            except BaseException as error:
                self._failure = getattr(error, "strerror", None) or repr(error)
                self._errno = getattr(error, "errno", None) or errno.EIO
                self._files.undo()
                raise
            finally:
                self._busy = False

    def close(self, publish: bool = True) -> None:
        """Write what is buffered and close. If only publishing fails, it may be tried again."""
        with self.lock:
            if self._busy:
                self.refuse()
            if not self.closed:
                self._finish()
            if self._finished and publish:
                self._files.publish()
            self._finished = False

    def _finish(self) -> None:
        self._finalizer.detach()
        self._earlier_uncaught = None
        try:
            if self._failure is not None:
                raise self._earlier_failure()
            self.run(self._files.finish)
            self._finished = True
        finally:
            self.ready, self.closed = False, True
            self._files.release()

    def abandon(self) -> None:
        """Close without publishing, while another error is on its way to the caller."""
        with contextlib.suppress(Exception):
            self.close(publish=False)

    def _is_process_failing(self) -> bool:
        crashing = _last_uncaught() not in (None, self._earlier_uncaught)
        return crashing or _failing_in_multiprocessing()

    def _drop(self) -> None:
        failing = self._is_process_failing()
        outcome = ""
        # At exit a daemon thread may be stuck in a write, and would never give up the lock.
        if not self.lock.acquire(timeout=5):
            outcome = ", while another thread was writing"
        else:
            try:
                self._finish()
                if failing:
                    outcome = ", as the process was failing"
                elif any(file.replaces() for file in self._files.hidden_files()):
                    outcome = ", so the older file stays"
                else:
                    self._files.publish()
            except Exception as error:
                outcome = f", and is incomplete ({self._failure or error})"
            finally:
                self.lock.release()
        warnings.warn(
            f"the {self._kind} of {self._files.name!r} was never closed{outcome}{self._remains()}",
            RuntimeWarning,  # Python hides a ResourceWarning, and records may be missing.
            stacklevel=3,
        )

    def _disown(self) -> None:
        """In a forked child, leave the files and whatever is buffered to the parent."""
        self.lock = threading.RLock()
        self._finalizer.detach()
        self._busy = self._finished = self.ready = False
        if not self.closed:
            self._inherited = self.closed = True
            self._files.release()


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _disown_all() -> None:
    for session in list(_sessions):
        session._disown()


os.register_at_fork(after_in_child=_disown_all)
