"""Worker processes. Each is driven by one of the loader's threads."""

from __future__ import annotations

import atexit
import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from multiprocessing import connection
from typing import Any

from recordio.errors import RecordIOError, WorkerError
from recordio.loading.workers._channel import Channel
from recordio.loading.workers._worker import Worker
from recordio.sources._task import Outcome, Task

# How long idle workers get to flush their output and exit.
_GRACE_SECONDS = 0.5

# The collector finalises a cycle in any order, and a `Connection` that it has closed still looks
# open. Its crew would then write to that descriptor and close it, whoever has it by now.
_open_crews: set[Crew] = set()


class WorkerProcess:
    def __init__(self, worker: Worker) -> None:
        context = multiprocessing.get_context()
        link, far_end = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(worker, far_end), name="recordio-worker", daemon=True
        )
        self._lock = threading.Lock()  # Held while the process works.
        try:
            self._process.start()
        except BaseException:
            link.close()
            raise
        finally:
            far_end.close()
        self._link = link
        self._channel: Channel | None = None
        self._is_stopped = False

    def run(self, epoch: int, task: Task) -> Outcome:
        with self._lock:
            if self._is_stopped:  # A task would overwrite the request to stop.
                raise WorkerError("the worker processes were stopped")
            try:
                if self._channel is None:
                    self._channel = Channel.offer(self._link, self._process.pid or 0)
                self._channel.send((epoch, task))
                if self._link not in connection.wait([self._link, self._process.sentinel]):
                    raise EOFError
                reply: tuple[Outcome, str] = self._channel.receive()
            except (EOFError, ConnectionError):
                raise WorkerError(f"a worker process {self._fate()}") from None
        outcome, trace = reply
        if outcome.error is not None and trace:
            outcome.error.__cause__ = WorkerTraceback(trace)
        return outcome

    def _fate(self) -> str:
        self._process.join(1)
        code = self._process.exitcode
        if code is None or code >= 0:
            return f"ended unexpectedly with exit code {code}"
        hint = "; the system may be out of memory" if -code == signal.SIGKILL else ""
        return f"was killed by signal {-code} ({signal.strsignal(-code)}){hint}"

    def ask_to_stop(self) -> None:
        self._is_stopped = True
        if self._channel is None or not self._lock.acquire(blocking=False):
            self._process.kill()
            return
        try:
            with contextlib.suppress(OSError):
                self._channel.send(None)
        finally:
            self._lock.release()

    def reap(self, deadline: float) -> None:
        self._process.join(max(deadline - time.monotonic(), 0))
        self._process.kill()
        self._process.join()
        if self._lock.acquire(timeout=_GRACE_SECONDS):  # Its thread has seen it die.
            (self._channel or self._link).close()
            self._process.close()
            self._lock.release()


class Crew:
    """Processes that can serve one pass after another. The owner must call `close`."""

    def __init__(self, worker: Worker, size: int) -> None:
        self._pid = os.getpid()
        self.members: list[WorkerProcess] = []
        _open_crews.add(self)
        try:
            for _ in range(size):
                self.members.append(WorkerProcess(worker))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        members, self.members = self.members, []
        _open_crews.discard(self)
        if self._pid == os.getpid():
            for member in members:
                member.ask_to_stop()
            deadline = time.monotonic() + _GRACE_SECONDS
            for member in members:
                member.reap(deadline)


@atexit.register
def _close_all() -> None:
    """Later the collector takes `_open_crews` too, and without the GIL its links go first."""
    for crew in list(_open_crews):
        crew.close()


class WorkerTraceback(Exception):
    def __str__(self) -> str:
        return f"in a worker process:\n{self.args[0]}"


def _serve(worker: Worker, link: connection.Connection) -> None:
    # Ctrl-C reaches the whole process group. The parent decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if (torch := sys.modules.get("torch")) is not None:
        torch.set_num_threads(1)  # A thread pool that was copied by a fork would hang.
    with contextlib.suppress(EOFError, ConnectionError):
        channel = Channel.accept(link)
        while (request := channel.receive()) is not None:
            try:
                channel.send(_reply(worker.run(*request, owns_process=True)))
            except BaseException as error:
                channel.send(_reply(Outcome([], error=error)))


def _reply(outcome: Outcome) -> tuple[Outcome, str]:
    error: Any = outcome.error
    if error is None:
        return outcome, ""
    try:
        if isinstance(error, StopIteration):  # It must not pass for the end of the epoch.
            raise TypeError
        pickle.loads(pickle.dumps(error))
    except Exception:
        outcome.error = WorkerError(f"a worker process raised {type(error).__name__}: {error}")
    is_about_data = isinstance(error, RecordIOError)
    return outcome, "" if is_about_data else "".join(traceback.format_exception(error))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    first_parent = os.getppid()
    # Forked siblings hold the parent's end of the sentinel open, so also watch the parent's id.
    while parent.is_alive() and os.getppid() == first_parent:
        parent.join(0.2)
    os._exit(1)
