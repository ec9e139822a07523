"""From a URL to its store.

HTTP, S3 and GCS are asked one level below fsspec's `cat_file`, which drops an answer's headers and
the part of a broken body that did arrive.
"""

from __future__ import annotations

import email.utils
import errno
import re
import time
from collections.abc import Mapping
from html.parser import HTMLParser
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

from recordio._runtime._platform import import_extra
from recordio.storage.remote._download import Address
from recordio.storage.remote._hub import HubStore
from recordio.storage.remote._retry import StatusError, as_os_error
from recordio.storage.remote._s3 import S3Store
from recordio.storage.remote._store import (
    SETTLING_SECONDS,
    Reply,
    Store,
    Version,
    parse_content_range,
    range_header,
    reply_of,
)
from recordio.storage.remote._url import is_http, is_url, public_name, scrubbed
from recordio.storage.remote._zip import ZipStore

_CONNECT_SECONDS = 30
SILENCE_SECONDS = 60.0


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (link := dict(attrs).get("href")):
            self.links.append(link)


class HttpStore(Store):
    async def _response(self, path: str, headers: Mapping[str, str], inflates: bool = False) -> Any:
        filesystem = self._shared_filesystem
        options = {**filesystem.kwargs, "auto_decompress": inflates}
        options["headers"] = {
            **options.get("headers", {}),
            "Accept-Encoding": "identity",
            **headers,
        }
        if "timeout" not in options and "timeout" not in filesystem.client_kwargs:
            options["timeout"] = _timeout()
        session = await filesystem.set_session()
        return await session.get(filesystem.encode_url(path), **options)

    async def get(self, path: str, start: int, stop: int | None, known: Version | None) -> Reply:
        wanted = {"Range": range_header(start, stop)} if start or stop is not None else {}
        response = await self._response(path, wanted)
        reply = _http_reply(response, start, known)
        return reply if known else reply._replace(is_settled=_is_settled(response.headers))

    async def _page(self, path: str) -> str:
        async with await self._response(path, {}, inflates=True) as response:
            if response.status != 200:
                raise StatusError(response.status, response.reason, response.headers)
            page: bytes = await response.read()
        if not (_shows_its_end(response) or b"</html>" in page.lower()):
            raise OSError(errno.ENOTSUP, "The index page has no size and no </html>, so may be cut")
        return page.decode(errors="replace")

    async def entries(self, folder: str) -> list[tuple[str, bool]]:
        """The links of an index page that lead one level down."""
        # fsspec's `ls` takes a relative link that starts with "http" for a URL, and drops it.
        folder = folder.rstrip("/") + "/"
        page = _Links()
        page.feed(await self._page(folder))
        inside = unquote(urlsplit(folder).path)
        found = set()
        for link in (urlsplit(urljoin(folder, each)) for each in page.links):
            path = unquote(link.path)
            if link.hostname != urlsplit(folder).hostname or not path.startswith(inside):
                continue
            name = path.removeprefix(inside).removesuffix("/")
            if name and "/" not in name and not (link.query or link.fragment):
                found.add((name, path.endswith("/")))
        return sorted(found)

    def join(self, folder: str, name: str) -> str:
        return super().join(folder, quote(name))

    def split(self, path: str) -> tuple[str, str]:
        folder, name = super().split(path)
        return folder, unquote(name)


def _is_settled(headers: Mapping[str, str]) -> bool:
    def moment(name: str) -> float:
        return email.utils.parsedate_to_datetime(headers[name]).timestamp()

    try:
        now = moment("Date") if "Date" in headers else time.time()
        return abs(now - moment("Last-Modified")) >= SETTLING_SECONDS
    except (KeyError, ValueError, TypeError, OverflowError):
        return True


def _shows_its_end(response: Any) -> bool:
    is_chunked = "chunked" in response.headers.get("Transfer-Encoding", "").lower()
    return is_chunked or response.content_length is not None


def _timeout() -> Any:
    import aiohttp

    return aiohttp.ClientTimeout(
        total=None, sock_connect=_CONNECT_SECONDS, sock_read=SILENCE_SECONDS
    )


def _http_reply(response: Any, asked_start: int, known: Version | None, tag: str = "") -> Reply:
    try:
        return _checked_reply(response, asked_start, known, tag)
    except BaseException:
        response.release()
        raise


def _checked_reply(response: Any, asked_start: int, known: Version | None, tag: str) -> Reply:
    headers, length = response.headers, response.content_length
    tag = tag or headers.get("ETag") or headers.get("Last-Modified", "")
    if response.status == 416:  # The object ends before the range starts.
        response.release()
        return reply_of(b"", Version(None if asked_start else 0, tag), asked_start)
    if response.status not in (200, 206):
        raise StatusError(response.status, response.reason, headers)
    if known is None and response.url.path.endswith("/") and response.content_type == "text/html":
        raise IsADirectoryError
    # Stores label gzip files so, and those bytes are recognised by their content.
    if (encoding := headers.get("Content-Encoding", "").lower()) not in ("", "identity", "gzip"):
        raise OSError(errno.ENOTSUP, f"The server insists on the Content-Encoding {encoding!r}")
    if response.status == 206:
        start, stop, size = parse_content_range(headers.get("Content-Range"))
        if length not in (None, stop - start):
            raise OSError(errno.EIO, f"The server sent {length} bytes as a range of {stop - start}")
        if encoding == "gzip" and length is None:
            raise OSError(errno.ENOTSUP, "The server applies a Content-Encoding to each range")
        version = Version(size, tag)
        return Reply(version, start, stop, True, response.content.readany, response.release)
    if not _shows_its_end(response):
        raise OSError(errno.ENOTSUP, "The server gives no size, so a cut would go unnoticed")
    return Reply(Version(length, tag), 0, length, False, response.content.readany, response.release)


class GcsStore(Store):
    lists_versions = True

    async def get(self, path: str, start: int, stop: int | None, known: Version | None) -> Reply:
        filesystem = self._shared_filesystem
        if not filesystem.split_path(path)[1]:
            raise IsADirectoryError
        await filesystem._set_session()
        # Unless gzip is accepted, an object that is labelled so is inflated, and loses its ranges.
        headers = {"Accept-Encoding": "gzip", "Range": range_header(start, stop)}
        response = await filesystem.session.get(
            filesystem.url(path),
            params=filesystem._get_params({}),
            headers=filesystem._get_headers(headers),
            timeout=filesystem.requests_timeout or _timeout(),
            auto_decompress=False,
        )
        if response.status in (400, 401):  # gcsfs knows zonal buckets, and renews tokens.
            response.release()
            return await super().get(path, start, stop, known)
        reply = _http_reply(response, start, known, response.headers.get("x-goog-generation", ""))
        if "x-goog-generation" in response.headers:
            return reply
        try:  # An emulator may not send it.
            return reply._replace(version=await self.version(path))
        except BaseException:
            reply.close()
            raise

    def tag_in(self, details: Mapping[str, Any]) -> object:
        return details.get("generation") or super().tag_in(details)


_KINDS: dict[str, type[Store]] = {
    "s3fs": S3Store,
    "gcsfs": GcsStore,
    "huggingface_hub": HubStore,
}


class Stores:
    """Finds the stores of URLs. URLs of one backend and one set of options share a store."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, Store]] = {}
        self._archives: dict[str, ZipStore] = {}

    def _archive_at(self, url: str) -> ZipStore:
        if url not in self._archives:
            self._archives[url] = ZipStore(Address(*self.resolve(url), url))
        return self._archives[url]

    def resolve(self, url: str) -> tuple[Store, str]:
        """The store, and the path within it."""
        zipped = re.fullmatch(r"zip://(.*?)::(?!file:|local:)(.+)", url)
        if zipped and is_url(zipped[2]):
            return self._archive_at(zipped[2]), zipped[1].strip("/")
        filesystem, path = _filesystem_of(url)
        if id(filesystem) not in self._known:
            package = type(filesystem).__module__.partition(".")[0]
            kind = HttpStore if is_http(url) else _KINDS.get(package, Store)
            self._known[id(filesystem)] = filesystem, kind(filesystem)
        return self._known[id(filesystem)][1], path


def _filesystem_of(url: str) -> tuple[Any, str]:
    fsspec = import_extra("fsspec", "remote")
    failure: Exception
    try:
        if is_http(url):  # fsspec would take the "::" of an IPv6 address for a chain of URLs.
            return fsspec.filesystem(url.partition(":")[0].lower()), url
        filesystem, path = fsspec.core.url_to_fs(url)
        return filesystem, path
    except ImportError as error:
        missing = getattr(error.__cause__ or error, "name", None)
        failure = ModuleNotFoundError(
            f"{public_name(url)!r} needs an fsspec backend that is not installed"
            f"{f' ({missing})' if missing else ''}: {scrubbed(str(error), url)}",
            name=missing,
        )
    except ValueError as error:
        failure = ValueError(f"cannot open {public_name(url)!r}: {scrubbed(str(error), url)}")
    except Exception as error:  # Some backends connect at once.
        failure = as_os_error(error, url)
    raise failure
