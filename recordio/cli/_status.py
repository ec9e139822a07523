"""From the way a command ends to its message and exit status."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator

from recordio.cli.output._terminal import note
from recordio.errors import NotSeekableError, RecordIOError

FAULT = 1
USAGE = 2
# What a shell reports for a program that SIGINT or SIGPIPE has ended.
INTERRUPTED = 130
PIPE_CLOSED = 141

_WRONG_PATH = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError)


class UsageError(Exception):
    """The command line asks for something that cannot be done."""


class Exit(Exception):
    """Ends a command that has already said what there is to say."""

    def __init__(self, status: int) -> None:
        self.status = status


class _Signalled(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.status = 128 + number


@contextlib.contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Treat a request to stop like Ctrl-C, so that a command removes its hidden files."""

    def unwind(number: int, _: object) -> None:
        raise _Signalled(number)

    with contextlib.ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            is_main = threading.current_thread() is threading.main_thread()
            if is_main and signal.getsignal(number) == signal.SIG_DFL:  # `nohup` ignores one.
                stack.callback(signal.signal, number, signal.signal(number, unwind))
        yield


def exit_status(command: Callable[[], object]) -> int:
    """Run `command`, and say in one line on stderr why it failed."""
    try:
        with _unwinding_on_signals(), warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)  # They are part of the report.
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            try:
                command()
            finally:
                if sys.stdout is not None:
                    sys.stdout.flush()
    except Exit as ending:
        return ending.status
    except _Signalled as signalled:
        return signalled.status
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _drop_unwritten()
        return PIPE_CLOSED
    except Exception as error:
        if os.environ.get("RECORDIO_TRACEBACK"):
            raise
        _drop_unwritten()
        with contextlib.suppress(OSError):
            note(f"error: {message_of(error)}")
        return _status_of(error)
    return 0


def message_of(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        name = error.filename
        return f"{os.fsdecode(name)}: {error.strerror}" if name else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, (RecordIOError, UsageError, OSError, ImportError, ValueError)):
        return str(error)
    return f"{type(error).__name__}: {error}; set RECORDIO_TRACEBACK=1 to see where it arose"


def _status_of(error: Exception) -> int:
    if isinstance(error, (UsageError, NotSeekableError, ImportError)):
        return USAGE
    is_wrong_path = isinstance(error, _WRONG_PATH) and not isinstance(error, RecordIOError)
    return USAGE if is_wrong_path else FAULT


def _drop_unwritten() -> None:
    """Python flushes once more at exit, and would report the same failure with a traceback."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, stream.fileno())
            os.close(nowhere)
