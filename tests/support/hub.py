"""A stand-in for Hugging Face's Hub: listings in pages, and downloads from another host."""

import hashlib
import json
from urllib.parse import parse_qs, unquote, urlsplit

from tests.support.web_server import Answer, WebServer


def _answer(status, content, **headers):
    body = json.dumps(content).encode()
    return Answer(status, {"Content-Length": len(body), **headers}, body)


class Hub(WebServer):
    """`files` are those of the repository `datasets/o/d`, and `network` serves their bytes."""

    page_size = 1000

    def __init__(self, network):
        super().__init__()
        self.network = network
        self.api_calls = self.downloads = 0
        self.tokens = set()
        self.signature = "first"

    def reply(self, target, headers):
        self.tokens.add(headers["Authorization"])
        parts = urlsplit(target)
        path = unquote(parts.path)
        if "/resolve/main/" in path:
            self.downloads += 1
            return self._download(path.partition("/resolve/main/")[2])
        self.api_calls += 1
        if "/tree/main" not in path:
            return _answer(200, {"id": "o/d", "sha": "0"})
        if not (rows := self._listing(path.partition("/tree/main")[2].strip("/"))):
            return _answer(404, {}, **{"X-Error-Code": "EntryNotFound"})
        start = int(parse_qs(parts.query).get("cursor", [0])[0])
        stop = start + self.page_size
        link = {"Link": f'<{self.url}{parts.path}?cursor={stop}>; rel="next"'}
        return _answer(200, rows[start:stop], **(link if rows[stop:] else {}))

    def _download(self, name):
        if name not in self.files:
            return _answer(404, {}, **{"X-Error-Code": "EntryNotFound"})
        digest = hashlib.sha256(self.files[name]).hexdigest()
        self.network.files[f"/{self.signature}/{digest}"] = self.files[name]
        location = f"{self.network.url}/{self.signature}/{digest}?Signature=secret"
        return _answer(302, {}, **{"Location": location, "X-Linked-Etag": f'"{digest}"'})

    def _listing(self, folder):
        prefix, rows = folder and f"{folder}/", {}
        for name, data in self.files.items():
            if name.startswith(prefix):
                first, slash, _ = name.removeprefix(prefix).partition("/")
                kind = "directory" if slash else "file"
                rows[first] = {"type": kind, "path": prefix + first, "size": len(data), "oid": "1"}
        return list(rows.values())
