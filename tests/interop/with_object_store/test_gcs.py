"""The real gcsfs, against a stand-in for the JSON API of Google Cloud Storage."""

import gzip
import json
import zlib
from urllib.parse import parse_qs, unquote, urlsplit

import fsspec
import pytest

import recordio as rio
from tests.support.framing import framed
from tests.support.numbered import ID, example, flat, ids
from tests.support.web_server import Answer, WebServer


def _json(status, content):
    body = json.dumps(content).encode()
    return Answer(status, {"Content-Length": len(body)}, body)


class Gcs(WebServer):
    """One bucket, listed two objects to a page. Names with "label" have a `Content-Encoding`."""

    def reply(self, target, headers):
        parts = urlsplit(target)
        query, name = parse_qs(parts.query), unquote(parts.path.partition("/o/")[2])
        if "/b/secret" in parts.path:
            return _json(403, {"error": {"code": 403, "message": "no storage.objects.get access"}})
        if not name:
            return self._page(query.get("prefix", [""])[0], int(query.get("pageToken", [0])[0]))
        if name not in self.files:
            return _json(404, {"error": {"code": 404, "message": "No such object"}})
        if "alt" not in query:
            return _json(200, self._described(name))
        answer = self.answer(name, headers["Range"])
        if "label" in name and "gzip" in headers["Accept-Encoding"]:
            answer.headers["Content-Encoding"] = "gzip"
        elif "label" in name:
            answer = Answer(
                200, {"Transfer-Encoding": "chunked"}, gzip.decompress(self.files[name])
            )
        answer.headers["x-goog-generation"] = self._described(name)["generation"]
        return answer

    def _described(self, name):
        size, generation = str(len(self.files[name])), str(zlib.crc32(self.files[name]))
        return {"name": name, "bucket": "b", "size": size, "generation": generation}

    def _page(self, prefix, start):
        items = [self._described(name) for name in sorted(self.files) if name.startswith(prefix)]
        more = {"nextPageToken": str(start + 2)} if items[start + 2 :] else {}
        return _json(200, {"kind": "storage#objects", "items": items[start : start + 2], **more})


@pytest.fixture
def gcs(monkeypatch):
    with Gcs() as server:
        options = {"endpoint_url": server.url, "token": "anon", "project": "dummy"}
        for protocol in ("gs", "gcs"):
            monkeypatch.setitem(fsspec.config.conf, protocol, options)
        yield server


def numbered(first, compression=None):
    return framed([example(number, 50) for number in range(first, first + 500)], compression)


def test_a_folder_of_several_pages_and_a_new_generation(gcs):
    gcs.files = {f"d/{at}": numbered(500 * at) for at in range(5)}
    loader = rio.Loader("gs://b/d", ID, shuffle=True)
    assert sorted(flat(ids(loader))) == list(range(2500))
    gcs.files["d/4"] = numbered(9000)
    assert sorted(flat(ids(loader))) == [*range(2000), *range(9000, 9500)]


def test_an_object_that_is_labelled_as_encoded(gcs):
    gcs.files["label.gz"] = numbered(0, "gzip")
    assert flat(ids(rio.Loader("gs://b/label.gz", ID))) == list(range(500))


@pytest.mark.parametrize("path", ["a", "d/*"])
def test_a_refusal_is_not_retried(gcs, path):
    with pytest.raises(PermissionError):
        rio.Loader(f"gs://secret/{path}", ID)
    assert len(gcs.answers) < 6
