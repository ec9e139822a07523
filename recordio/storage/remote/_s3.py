"""S3, through s3fs's client.

botocore spends ten times as long on making a request and parsing its answer as it takes to send
it. So an object's first request is signed without its range, and then sent again with others.
"""

from __future__ import annotations

import contextvars
import copy
import dataclasses
import errno
import functools
import os
import time
from typing import Any

from recordio.storage.remote._retry import StatusError
from recordio.storage.remote._store import (
    Reply,
    Store,
    Version,
    parse_content_range,
    range_header,
    reply_of,
)

_CONNECTIONS = 64
_PIECE_SIZE = 1 << 20
# S3 accepts a signature for 15 minutes, and botocore renews credentials 10 before they end.
_SIGNATURE_SECONDS = 60.0


@dataclasses.dataclass
class _Call:
    """A call of the client that is under way, and the request that it last sent."""

    wanted: str
    sent: Any = None


# The client may be the user's too, whose calls must stay as they are.
_call: contextvars.ContextVar[_Call | None] = contextvars.ContextVar("call", default=None)


def _before_signing(request: Any, **others: Any) -> None:
    if _call.get():
        del request.headers["Range"]


def _before_sending(request: Any, **others: Any) -> None:
    if call := _call.get():
        request.headers["Range"], call.sent = call.wanted, request


class S3Store(Store):
    lists_versions = True

    def __init__(self, filesystem: Any) -> None:
        super().__init__(filesystem)
        chosen = self._options.get("config_kwargs") or {}
        self._options["config_kwargs"] = {"max_pool_connections": _CONNECTIONS, **chosen}
        self._signed: dict[tuple[int, float], dict[str, tuple[Any, Any]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_signed": {}}

    def _recent(self) -> dict[str, tuple[Any, Any]]:
        """By path, a request whose signature still holds, and the session that sent it."""
        period = os.getpid(), time.monotonic() // _SIGNATURE_SECONDS
        if period not in self._signed:
            self._signed = {period: {}}
        return self._signed[period]

    async def get(self, path: str, start: int, stop: int | None, known: Version | None) -> Reply:
        recent, wanted = self._recent(), range_header(start, stop)
        if path in recent:
            reply = None
            try:
                reply = await _repeated(*recent[path], wanted)
            finally:
                if reply is None:
                    recent.pop(path, None)
            if reply is not None:
                return reply
        filesystem = self._shared_filesystem
        bucket, key, version_id = filesystem.split_path(path)
        if not key:
            raise IsADirectoryError
        options = {**filesystem.req_kw, **({"VersionId": version_id} if version_id else {})}
        await filesystem.set_session()
        client = await filesystem.get_s3(bucket)
        if not hasattr(client.meta, "recordio_hooks"):
            client.meta.recordio_hooks = True
            client.meta.events.register_first("before-sign.s3.GetObject", _before_signing)
            client.meta.events.register_first("before-send.s3.GetObject", _before_sending)
        _call.set(call := _Call(wanted))
        try:
            answer = await filesystem._call_s3(
                "get_object", Bucket=bucket, Key=key, Range=wanted, **options
            )
        except OSError as error:
            if error.errno == errno.EINVAL or "InvalidRange" in str(error.__cause__):
                version = await self.version(path)
                if start >= (version.size or 0):
                    return reply_of(b"", version, start)
            raise
        finally:
            _call.set(None)
        body, tag, length = answer["Body"], answer.get("ETag", ""), answer["ContentLength"]
        ranged = "ContentRange" in answer
        # A mock may have answered in place of the network.
        is_real = getattr(body, "raw_stream", body).__class__.__module__.startswith("aiohttp.")
        if ranged and is_real and call.sent:
            recent[path] = client._endpoint.http_session, call.sent
        first, end, size = (
            parse_content_range(answer["ContentRange"]) if ranged else (0, length, length)
        )
        read = functools.partial(body.read, _PIECE_SIZE)
        return Reply(Version(size, tag.strip('"')), first, end, ranged, read, body.close)


async def _repeated(session: Any, signed: Any, wanted: str) -> Reply | None:
    """None for an answer that the client knows more about, such as a redirect or a refusal."""
    request = copy.copy(signed)
    request.headers = {**signed.headers, "Range": wanted}
    response = (await session.send(request)).raw
    try:
        if response.status == 206:
            first, end, size = parse_content_range(response.headers.get("Content-Range"))
            version = Version(size, response.headers.get("ETag", "").strip('"'))
            return Reply(version, first, end, True, response.content.readany, response.release)
        if response.status == 429 or response.status >= 500:
            raise StatusError(response.status, response.reason, response.headers)
    except BaseException:
        response.release()
        raise
    response.release()
    return None
