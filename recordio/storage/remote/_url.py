"""Telling URLs from paths, and naming them without their credentials."""

from __future__ import annotations

import errno
import os
import re

_URL = r"(?:[a-z]+::)*[A-Za-z][A-Za-z0-9+._-]+://"
# A password may hold a slash, but digits after the colon are a port. Azure's URLs have the name
# of the container before the "@".
_USER = r"(?<!abfs)(?<!abfss)://([^/\s]*|[^/:\s\[]+:(?![0-9]*/|:)[^@\s]*)@"
# Outside HTTP, a question mark is a wildcard unless parameters follow it.
_QUERY = r"(?i)(https?://[^?#]*)[?#](.*)|\?([^/?]*=.*)"
# The parameters of signed URLs of S3, CloudFront, GCS and Azure.
_SIGNING = (
    r"(?i)x-(amz|goog)-.*|(aws|google)access(key)?id|signature|expires|policy|key-pair-id"
    r"|sig|s[teprv]|spr|sk(oid|tid|[tesv])"
)
_SIGNATURE = r"(?i)(x-(amz|goog)-)?signature|sig"


def is_url(path: str) -> bool:
    return "://" in path and bool(re.match(_URL, path)) and not os.path.lexists(path)


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def without_file_scheme(path: str) -> str:
    """Turn a file:// URL into the path that it stands for, and leave anything else alone.

    Raises:
        FileNotFoundError: It is a garbled URL, whose credentials a path's errors would show.
    """
    if not path.lower().startswith("file://"):
        if ":/" in path and not is_url(path):
            _refuse_garbled(path)
        return path
    from urllib.parse import unquote

    path = re.sub(r"(?i)^file://(localhost(?=/))?", "", path)
    # `Path.as_uri` escapes characters, and fsspec does not.
    return path if os.path.lexists(path) else unquote(path, errors="surrogateescape")


def _refuse_garbled(path: str) -> None:
    scheme = re.search(r"(?<![A-Za-z0-9+._-])([A-Za-z][A-Za-z0-9+._-]+):/+", path)
    if scheme and not os.path.isdir(path[: scheme.end()]):
        raise FileNotFoundError(
            errno.ENOENT,
            "No such file; a URL must be a str with nothing before it, and Path drops one of its"
            " two slashes",
            public_name(f"{scheme[1]}://{path[scheme.end() :]}"),
        )


def with_shard_glob(path: str) -> str:
    """Turn `name@64.gz` into the glob of `name-00000-of-00064.gz` and its set."""
    if not (match := re.fullmatch(r"(.*[^/])@(\d{1,5})(\.[^/]*)?", path)):
        return path
    return f"{match[1]}-{'[0-9]' * 5}-of-{int(match[2]):05d}{match[3] or ''}"


def without_caches(url: str) -> str:
    """Drop fsspec's caches from a chain. They fetch once for each connection, and mix versions."""
    return re.sub(r"(?:^|(?<=::))(?:simplecache|filecache|blockcache|cached)(?:://)?::", "", url)


def has_query(url: str) -> bool:
    return bool(re.search(_QUERY, url))


def public_name(path: str) -> str:
    """A URL without its user, password and query. A local path stays as it is."""
    if not is_url(path):
        return path
    return re.sub(_QUERY, lambda match: match[1] or "", re.sub(_USER, "://", path))


def lasting_name(url: str) -> str:
    """What tells an object from others: its URL without a password or what only signs it."""
    query = re.search(_QUERY, url)
    parts = (query[2] or query[3] or "").split("&") if query else []
    telling = parts
    # Without a signature, names such as `policy` and `sr` mean something else.
    if any(re.fullmatch(_SIGNATURE, part.partition("=")[0]) for part in parts):
        telling = [part for part in parts if not re.fullmatch(_SIGNING, part.partition("=")[0])]
    users = [user.partition(":")[0] for user in re.findall(_USER, url)]
    return " ".join([public_name(url), *users, *telling])


def scrubbed(text: str, url: str) -> str:
    """Take the credentials of `url`, and of any URL that it led to, out of a library's message."""
    secrets = [part for user in re.findall(_USER, url) for part in (user, user.partition(":")[2])]
    if query := re.search(_QUERY, url):
        secrets.append(query[2] or query[3])
    for secret in filter(None, secrets):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
    return re.sub(r"\?[^\s'\"]*=[^\s'\"]*", "", re.sub(_USER, "://", text))


def url_of(other: str, path: str, url: str) -> str:
    """The URL of the path `other`, in the store where `path` has `url`."""
    if is_http(url):
        return other
    old, new = path.strip("/"), other.strip("/")
    links = url.split("::")  # Of a chain such as zip://member::s3://bucket/archive.
    at = next((at for at, link in enumerate(links) if "://" in link), 0)
    before, found, after = links[at].rpartition(old) if old else ("", "", "")
    links[at] = (
        before + new + after.lstrip("/") if found else f"{links[at].removesuffix('/')}/{new}"
    )
    return "::".join(links)
