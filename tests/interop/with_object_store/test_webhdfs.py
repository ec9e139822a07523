"""fsspec's client against a server that renames as Hadoop does: never onto a file."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

import recordio as rio


class NameNode(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        files, url = self.server.files, urlsplit(self.path)
        path, query = unquote(url.path).removeprefix("/webhdfs/v1"), dict(parse_qsl(url.query))
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        data, moment = files.get(path, (None, 0))
        match query["op"]:
            case "CREATE" | "APPEND" if "data" not in query:
                port = self.server.server_port
                self.reply(307, Location=f"http://127.0.0.1:{port}{self.path}&data=1")
            case "CREATE" | "APPEND":
                files[path] = (data if query["op"] == "APPEND" else b"") + sent, time.time_ns()
                self.reply(201)
            case "RENAME":
                done = path in files and query["destination"] not in files and self.server.renames
                if done:
                    files[query["destination"]] = files.pop(path)
                self.reply(200, {"boolean": done})
            case "MKDIRS":
                self.reply(200, {"boolean": True})
            case "DELETE":
                self.reply(200, {"boolean": bool(files.pop(path, None))})
            case _ if data is None:
                missing = {"exception": "FileNotFoundException", "message": path}
                self.reply(404, {"RemoteException": missing})
            case "OPEN":
                self.reply(200, data[int(query["offset"]) :][: int(query["length"])])
            case _:
                status = {"type": "FILE", "length": len(data), "modificationTime": moment}
                self.reply(200, {"FileStatus": status})

    do_PUT = do_POST = do_DELETE = do_GET


@pytest.fixture
def hdfs():
    with ThreadingHTTPServer(("127.0.0.1", 0), NameNode) as server:
        server.files, server.renames = {}, True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_overwriting_replaces_the_file_or_raises(hdfs):
    url = f"webhdfs://127.0.0.1:{hdfs.server_port}/data/a"

    def write(record):
        with rio.TFRecordWriter(url) as writer:
            writer.write(record)

    for record in (b"old", b"new"):
        write(record)
        assert list(rio.TFRecordReader(url)) == [record] and list(hdfs.files) == ["/data/a"]
    hdfs.renames = False
    with pytest.raises(OSError, match="refused to rename"):
        write(b"lost")
    assert list(rio.TFRecordReader(url)) == [b"new"]
