"""The life of a writer: who may write, when its files appear, and what happens if it is dropped."""

from __future__ import annotations

import contextlib
import errno
import os
import shlex
import threading
import warnings
import weakref
from collections.abc import Callable

from recordio.storage.publish._atomic import AtomicFile, note_dropped_writer
from recordio.storage.publish._output import Files

_MOST_COMMANDS = 16


class Session:
    """Guards `files` on behalf of `owner`, and closes them if `owner` is dropped.

    A dropped writer cannot know whether its job succeeded, so it never publishes.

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
        self._path = os.path.realpath(files.name)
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
        files = [file for file in self._files.hidden_files() if os.path.exists(file.hidden_path)]
        if not files:
            return ""
        others = f" and {len(files) - 1} more beside it" if files[1:] else ""
        commands = " && ".join(map(_finishing_command, files[:_MOST_COMMANDS]))
        rest = ", and likewise for the others" if files[_MOST_COMMANDS:] else ""
        return (
            f"; what was written remains in {files[0].hidden_path!r}{others}; to keep it, run"
            f" `{commands}`{rest}"
        )

    def _name_remains(self, error: BaseException) -> None:
        if remains := self._remains():
            if isinstance(error, OSError) and error.strerror:
                error.strerror += remains
            else:
                self._add_note(error, remains)

    def _add_note(self, error: BaseException, remains: str) -> None:
        note = f"The {self._kind} of {self._files.name!r} was not published{remains}"
        error.__dict__.setdefault("__notes__", []).append(note)  # `add_note`, for Python 3.10.

    def _keep_one_attempt(self) -> None:
        files = self._files.hidden_files()
        has_data = any(_size_of(file.hidden_path) for file in files)
        for file in files:
            if has_data:
                file.set_aside()
            else:
                file.discard()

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
                self._keep_one_attempt()
                self._name_remains(error)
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
                try:
                    self._files.publish()
                except OSError as error:
                    self._name_remains(error)
                    raise
            self._finished = False

    def _finish(self) -> None:
        self._finalizer.detach()
        try:
            if self._failure is not None:
                raise self._earlier_failure()
            self.run(self._files.finish)
            self._finished = True
        finally:
            self.ready, self.closed = False, True
            self._files.release()

    def abandon(self, error: BaseException | None) -> None:
        """Close without publishing, while `error` is on its way to the caller."""
        was_writing = self.ready
        with contextlib.suppress(Exception):
            self.close(publish=False)
        if was_writing and error is not None and (remains := self._remains()):
            self._add_note(error, remains)

    def _drop(self) -> None:
        outcome = ""
        # At exit a daemon thread may be stuck in a write, and would never give up the lock.
        if not self.lock.acquire(timeout=5):
            outcome = ", while another thread was writing"
        else:
            try:
                self._finish()
                note_dropped_writer(self._path)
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


def _size_of(path: str) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0


def _finishing_command(file: AtomicFile) -> str:
    if file.is_index and file.is_local:
        return shlex.join(["mv", file.hidden_path, file.path])
    force = ["--force"] if (file.present() if file.is_local else file.older) else []
    return shlex.join(["recordio", "repair", file.hidden_path, file.path, *force])


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _disown_all() -> None:
    for session in list(_sessions):
        session._disown()


os.register_at_fork(after_in_child=_disown_all)
