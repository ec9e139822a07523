"""Hugging Face's Hub, which allows far fewer calls of its API than downloads.

So the API only lists folders. A download tells the file's size and version itself, and where the
Hub sends it on to a delivery network, later ranges go straight there.
"""

from __future__ import annotations

import contextlib
import errno
import os
import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from recordio.storage.remote._retry import StatusError
from recordio.storage.remote._store import (
    Reply,
    Store,
    Version,
    parse_content_range,
    range_header,
    reply_of,
)

_SILENCE_SECONDS = 60.0
_MOST_REDIRECTS = 10


class HubStore(Store):
    def __init__(self, filesystem: Any) -> None:
        super().__init__(filesystem)
        self._links: dict[tuple[str, str], str] = {}
        self._doubted: set[str] = set()
        self._locks: dict[int, threading.Lock] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_links": {}, "_locks": {}}

    @contextlib.contextmanager
    def _blocking_filesystem(self) -> Iterator[Any]:
        """All threads share one, since each would ask whether the repository exists."""
        yield self._shared_filesystem

    def _download_url(self, path: str) -> str:
        from huggingface_hub import hf_hub_url

        with self._locks.setdefault(os.getpid(), threading.Lock()):
            filesystem = self._shared_filesystem
            found = filesystem.resolve_path(path)
        if bucket := getattr(found, "bucket_id", None):
            name = found.path
            url = f"{filesystem.endpoint}/buckets/{bucket}/resolve/{quote(name)}"
        else:
            name = found.path_in_repo
            place = {"repo_type": found.repo_type, "revision": found.revision}
            url = hf_hub_url(found.repo_id, name, endpoint=filesystem.endpoint, **place)
        if not name:
            raise IsADirectoryError
        return url

    async def get(self, path: str, start: int, stop: int | None, known: Version | None) -> Reply:
        url, wanted = self._download_url(path), range_header(start, stop)
        response, tag = None, known.tag if known else ""
        if link := self._links.get((path, tag)) if known else None:
            response = self._ask(link, wanted, url)
        if response is None or response.status_code in (400, 401, 403, 404, 410):  # It expired.
            try:
                response, link, tag = self._follow(url, wanted)
            except Exception:
                if known is None and path not in self._doubted:
                    self._doubted.add(path)  # Once, for the API's limit.
                    await self.version(path)  # A file that is not there is not worth waiting for.
                raise
            if tag and urlsplit(link).netloc != urlsplit(url).netloc:
                self._links[path, tag] = link
        status, headers, data = response.status_code, response.headers, response.content
        if status == 416:  # The file ends before the range starts.
            return reply_of(b"", Version(None if start else 0, tag), start)
        if status not in (200, 206):
            raise StatusError(status, headers.get("X-Error-Message"), headers)
        if status == 200:
            return reply_of(data, Version(len(data), tag), 0)._replace(ranged=False)
        first, end, size = parse_content_range(headers.get("Content-Range"))
        return reply_of(data, Version(size, tag), first)._replace(stop=end)

    def _follow(self, url: str, wanted: str) -> tuple[Any, str, str]:
        """The last answer, its URL, and the file's version."""
        link, tag = url, ""
        for _ in range(_MOST_REDIRECTS):
            response = self._ask(link, wanted, url)
            tag = tag or response.headers.get("X-Linked-Etag", "")
            if not (300 <= response.status_code < 400 and "Location" in response.headers):
                tag = tag or response.headers.get("ETag", "")
                return response, link, tag.removeprefix("W/").strip('"')
            link = urljoin(link, response.headers["Location"])
        raise OSError(errno.EINVAL, "The Hub redirects without end")

    def _ask(self, link: str, wanted: str, hub: str) -> Any:
        from huggingface_hub.utils import build_hf_headers, get_session

        headers = {"Range": wanted, "Accept-Encoding": "identity"}
        if urlsplit(link)[:2] == urlsplit(hub)[:2]:  # The token is for the Hub alone.
            headers |= build_hf_headers(token=self._shared_filesystem.token)
        session = get_session()
        # It is one of httpx, or before huggingface_hub 1.0 one of requests.
        option = "follow_redirects" if hasattr(session, "follow_redirects") else "allow_redirects"
        return session.get(link, headers=headers, timeout=_SILENCE_SECONDS, **{option: False})
