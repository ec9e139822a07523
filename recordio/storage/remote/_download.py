"""One range of one version of an object, over as many connections as it takes."""

from __future__ import annotations

import errno
from typing import NamedTuple

from recordio.storage.remote._retry import retrying
from recordio.storage.remote._store import Reply, Store, Version


class Address(NamedTuple):
    """Where an object is. Both `path` and `url` may hold credentials."""

    store: Store
    path: str
    url: str

    def __repr__(self) -> str:
        return "<address>"


class Download:
    """The bytes from `start` up to `stop`, or up to the end if that is None or comes first.

    Attributes:
        version: What every answer must be of. If it is None, the first answer decides.
        ranged: Whether the last answer honoured the range.
        is_settled: As the last answer had it.
        is_opening: Whether a host that was never reached may be a mistake. See `retrying`.
    """

    def __init__(
        self, address: Address, version: Version | None, start: int, stop: int | None
    ) -> None:
        self.version = version
        self.ranged = self.is_settled = True
        self.is_opening = False
        self._address = address
        self._stop = stop
        self._position = start
        self._reply: Reply | None = None
        self._reply_position = 0
        self._parts: list[bytes] = []

    async def whole(self) -> bytes:
        try:
            return await self.take(None)
        finally:
            self.close()

    async def take(self, size: int | None) -> bytes:
        """About `size` more bytes, or all the rest. Empty at the end."""
        goal = None if size is None else self._position + size
        store, _, url = self._address
        await retrying(
            lambda: self._advance(goal), url, store.sleep, lambda: self._position, self.is_opening
        )
        parts, self._parts = self._parts, []
        return b"".join(parts)

    def close(self) -> None:
        reply, self._reply = self._reply, None
        if reply is not None:
            reply.close()

    async def _advance(self, goal: int | None) -> None:
        try:
            while goal is None or self._position < goal:
                arrived = self._stop is not None and self._position >= self._stop
                # A range is read to its end, which shows one that is too long.
                if arrived and not (self._reply and self.ranged):
                    return
                await (self._receive(self._reply) if self._reply else self._ask())
        except BaseException:
            self.close()
            raise

    async def _ask(self) -> None:
        store, path, _ = self._address
        reply = self._reply = await store.get(path, self._position, self._stop, self.version)
        known = self.version or reply.version
        if known.tag != reply.version.tag or known.size not in (None, reply.version.size):
            raise OSError(errno.ESTALE, "The object has changed since it was opened; open it again")
        self.version, self.ranged, self._reply_position = reply.version, reply.ranged, reply.start
        self.is_settled = reply.is_settled
        if (size := reply.version.size) is not None and self._stop is not None:
            self._stop = min(self._stop, size)
        if reply.ranged and reply.start != self._position:
            raise OSError(
                errno.EINVAL, f"Asked for byte {self._position}, and the server sent {reply.start}"
            )
        if reply.ranged and reply.stop == reply.start:
            if self._position < (size or 0):
                raise OSError(errno.EIO, "The server sent an empty range")
            self._stop = self._position

    async def _receive(self, reply: Reply) -> None:
        piece = await reply.read()
        start = self._reply_position
        self._reply_position += len(piece)
        if reply.stop is not None and self._reply_position > reply.stop:
            raise OSError(errno.EINVAL, "The server sent more bytes than it announced")
        if piece:
            piece = piece[self._position - start : self._stop and self._stop - start]
            if piece:
                self._parts.append(piece)
                self._position += len(piece)
            return
        if start < max(reply.stop or 0, 0 if reply.ranged else self._position):
            raise OSError(errno.EIO, "The connection ended before the last byte")
        if not reply.ranged or start == reply.version.size:
            self._stop = self._position
        self.close()
