"""Which failures of a store are worth another try, and how they reach the caller."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from recordio.storage.remote._url import public_name, scrubbed

Result = TypeVar("Result")

ATTEMPTS = 8
FIRST_PAUSE_SECONDS = 0.1
# A backend may retry by itself, or wait long for an answer. That must not be multiplied.
PATIENCE_SECONDS = 120.0

_ERRNO_OF_STATUS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}
_ERRNO_OF_CLASS = {
    FileNotFoundError: errno.ENOENT,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
    NotADirectoryError: errno.ENOTDIR,
    FileExistsError: errno.EEXIST,
    NotImplementedError: errno.ENOTSUP,
    ValueError: errno.EINVAL,
    TypeError: errno.EINVAL,
    LookupError: errno.EINVAL,
    AttributeError: errno.EINVAL,
}
_ERRNO_OF_CLASS_NAME = {
    "Credential": errno.EACCES,
    "Authentication": errno.EACCES,
    "Certificate": errno.EACCES,
    "Validation": errno.EINVAL,
    "TooManyRedirects": errno.ELOOP,
}
_LASTING = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.ENOSPC, errno.EROFS, errno.ESTALE)


class StatusError(Exception):
    def __init__(self, status: int, reason: str | None) -> None:
        super().__init__(f"The server answered {status} {reason or ''}".rstrip())
        self.status = status


def _lasting_errno(error: Exception) -> int | None:
    """The errno of a failure that would only happen again."""
    for kind, code in _ERRNO_OF_CLASS.items():
        if isinstance(error, kind):
            return code
    for word, code in _ERRNO_OF_CLASS_NAME.items():  # Backends share no exception classes.
        if word in type(error).__name__:
            return code
    status = getattr(error, "status", None) or getattr(error, "code", None)
    if isinstance(status, int) and 300 <= status < 500 and status not in (408, 429):
        return _ERRNO_OF_STATUS.get(status, errno.EIO)
    return error.errno if isinstance(error, OSError) and error.errno in _LASTING else None


def as_os_error(error: Exception, url: str, remark: str = "") -> OSError:
    """Raise this outside the `except` block: the original may show credentials."""
    code = _lasting_errno(error) or errno.EIO
    text = getattr(error, "strerror", None) or str(error)
    if code in (errno.ENOENT, errno.EISDIR) and not isinstance(error, StatusError):
        text = os.strerror(code) + (f" ({text})" if " " in text and code == errno.ENOENT else "")
    elif not isinstance(error, (OSError, StatusError)) or not text:
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return OSError(code, scrubbed(text, url) + remark, public_name(url))


async def retrying(
    attempt: Callable[[], Awaitable[Result]],
    url: str,
    sleep: Callable[[float], Awaitable[None]],
    progress: Callable[[], int] = lambda: 0,
) -> Result:
    """Repeat `attempt` until it works. Only the failures since the last progress count."""
    failures, since, reached = 0, time.monotonic(), progress()
    while True:
        try:
            return await attempt()
        except (ImportError, MemoryError):
            raise
        except Exception as error:
            if _lasting_errno(error) is not None:
                failure = as_os_error(error, url)
                break
            if progress() > reached:
                failures, since, reached = 0, time.monotonic(), progress()
                continue
            failures += 1
            overdue = failures > 1 and time.monotonic() - since > PATIENCE_SECONDS
            if failures == ATTEMPTS or overdue:
                failure = as_os_error(error, url, f"; gave up after {failures} attempts")
                break
        jitter = 0.5 + os.urandom(1)[0] / 512  # `random` belongs to the user, who may seed it.
        await sleep(FIRST_PAUSE_SECONDS * 2 ** (failures - 1) * jitter)
    raise failure
