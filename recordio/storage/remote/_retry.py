"""Which failures of a store are worth another try, and how they reach the caller."""

from __future__ import annotations

import contextlib
import datetime
import email.utils
import errno
import logging
import os
import re
import socket
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from recordio.storage.remote._url import public_name, scrubbed

Result = TypeVar("Result")

FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE = 80  # Times the first.
# A backend may retry by itself, or wait long for an answer. That must not be multiplied.
PATIENCE_SECONDS = 120.0
ATTEMPTS = 40  # Their pauses outlast the patience.
# The windows of Hugging Face's rate limits are five minutes long.
LONGEST_WAIT_SECONDS = 900.0
_QUIET_SECONDS = 10.0
# For a server that is just starting.
_OPENING_SECONDS = 2.0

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

_last_notice = -PATIENCE_SECONDS
_reached_hosts: set[str] = set()


class StatusError(Exception):
    def __init__(self, status: int, reason: str | None, headers: Mapping[str, str]) -> None:
        super().__init__(f"The server answered {status} {reason or ''}".rstrip())
        self.status, self.headers = status, headers


class GivenUp(OSError):
    """A failure that has had its attempts already."""


def _answer_of(error: BaseException) -> tuple[int | None, Mapping[str, Any]]:
    """The HTTP status and headers behind a failure. Each backend keeps them in its own way."""
    for each in (error, error.__cause__):
        if isinstance(answer := getattr(each, "response", None), dict):  # botocore
            details = answer.get("ResponseMetadata", {})
            return details.get("HTTPStatusCode"), details.get("HTTPHeaders", {})
    for holder in (error, getattr(error, "response", None)):
        for name in ("status", "status_code", "code"):
            if isinstance(status := getattr(holder, name, None), int) and status >= 300:
                return status, getattr(holder, "headers", None) or {}
    # gcsfs keeps nothing of a 403 but this word.
    return 403 if str(error).startswith("Forbidden: ") else None, {}


def _asked_pause(error: Exception) -> float:
    """The seconds that the server wants to be left alone for."""
    status, headers = _answer_of(error)
    lowered = {name.lower(): str(value).strip() for name, value in headers.items()}
    after = lowered.get("retry-after", "")
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", after):
        return float(after)
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        now = datetime.datetime.now(datetime.timezone.utc)
        if "date" in lowered:  # The two clocks may differ.
            now = email.utils.parsedate_to_datetime(lowered["date"])
        return (email.utils.parsedate_to_datetime(after) - now).total_seconds()
    reset = re.search(r";\s*t\s*=\s*([0-9]{1,12})", lowered.get("ratelimit", ""))
    return float(reset[1]) if reset and status == 429 else 0.0


def _lasting_errno(error: Exception) -> int | None:
    """The errno of a failure that would only happen again."""
    if isinstance(error, GivenUp):
        return errno.EIO
    status = _answer_of(error)[0] or 0
    if status in (408, 429) or (status >= 500 and status != 501):
        return None
    for kind, code in _ERRNO_OF_CLASS.items():
        if isinstance(error, kind):
            return code
    for word, code in _ERRNO_OF_CLASS_NAME.items():  # Backends share no exception classes.
        if word in type(error).__name__:
            return code
    if isinstance(error, OSError) and error.errno in _LASTING:
        return error.errno
    if isinstance(error, TimeoutError):  # S3 answers 400 to a request that came too slowly.
        return None
    return _ERRNO_OF_STATUS.get(status, errno.EIO) if status >= 300 else None


def _host_of(url: str) -> str:
    return public_name(url).rpartition("://")[2].partition("/")[0]


def _finds_nobody(error: BaseException | None) -> bool:
    """Whether the host has no address or refuses connections, however a backend wraps that."""
    for _ in range(16):
        if error is None:
            break
        if isinstance(error, OSError) and (
            isinstance(error, socket.gaierror) or error.errno == errno.ECONNREFUSED
        ):
            return True
        error = error.__cause__ or error.__context__
    return False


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
    is_opening: bool = False,
) -> Result:
    """Repeat `attempt` until it works. Only the failures since the last progress count.

    With `is_opening`, an absent host that has never answered is more likely mistyped than down.
    """
    failures, since, reached, waited = 0, time.monotonic(), progress(), 0.0
    while True:
        try:
            result = await attempt()
        except (ImportError, MemoryError):
            raise
        except Exception as error:
            if _lasting_errno(error) is not None:
                _reached_hosts.add(_host_of(url))
                failure = as_os_error(error, url)
                break
            if progress() > reached:
                failures, since, reached, waited = 0, time.monotonic(), progress(), 0.0
                continue
            failures += 1
            spent, asked = time.monotonic() - since, max(_asked_pause(error), 0)
            if asked > LONGEST_WAIT_SECONDS:
                failure = as_os_error(error, url, f"; it asks for a pause of {asked:.0f} seconds")
                break
            is_doubtful = is_opening and _host_of(url) not in _reached_hosts
            is_mistake = is_doubtful and spent > _OPENING_SECONDS and _finds_nobody(error)
            is_tired = spent - waited > PATIENCE_SECONDS or waited + asked > LONGEST_WAIT_SECONDS
            waited += asked  # A pause that the server asks for is no sign that it is down.
            if is_mistake or failures == ATTEMPTS or (failures > 1 and is_tired):
                remark = f"; gave up after {failures} attempts in {spent:.0f} seconds"
                failure = as_os_error(error, url, remark)
                break
            if spent + asked > _QUIET_SECONDS:
                _give_notice(as_os_error(error, url))
        else:
            _reached_hosts.add(_host_of(url))
            return result
        jitter = 0.5 + os.urandom(1)[0] / 512  # `random` belongs to the user, who may seed it.
        pause = FIRST_PAUSE_SECONDS * min(2 ** (failures - 1), _LONGEST_PAUSE) * jitter
        await sleep(asked + pause)
    raise failure


def _give_notice(failure: OSError) -> None:
    """A long wait must not look like a hang. One line stands for all requests."""
    global _last_notice
    if time.monotonic() - _last_notice >= PATIENCE_SECONDS:
        _last_notice = time.monotonic()
        log = logging.getLogger("recordio")
        log.warning("Still trying to reach %s: %s", failure.filename, failure.strerror)
