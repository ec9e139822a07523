"""An HTTP server on the loopback interface, whose answers a test can spoil."""

import contextlib
import dataclasses
import functools
import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit


@dataclasses.dataclass
class Answer:
    status: int
    headers: dict
    body: bytes = b""
    start: int = 0
    drop_after: int | None = None


@functools.lru_cache(8)
def _digest(data):
    return hashlib.sha1(data).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        answer = self.server.reply(self.path, self.headers)
        self.server.answers.append(answer)
        self.server.spoil(answer)
        self.send_response_only(answer.status)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        self.end_headers()
        body = answer.body
        if "Transfer-Encoding" in answer.headers:
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        elif "Content-Length" not in answer.headers:
            self.close_connection = True
        self.wfile.write(body[: answer.drop_after])
        self.close_connection |= answer.drop_after is not None


class WebServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.answers = []
        self.ranges = True
        self.spoil = lambda answer: None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def reply(self, target, headers):
        return self.answer(unquote(urlsplit(target).path), headers["Range"])

    def answer(self, path, wanted):
        if path not in self.files:
            return self._index(path)
        data = self.files[path]
        headers = {"ETag": f'"{_digest(data)}"', "Content-Length": len(data)}
        if not (wanted and self.ranges):
            return Answer(200, headers, data)
        first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", wanted).groups()
        start, stop = int(first), min(int(last or len(data)) + 1, len(data))
        if start >= len(data):
            return Answer(416, {"Content-Range": f"bytes */{len(data)}", "Content-Length": 0})
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(data)}"
        return Answer(206, {**headers, "Content-Length": stop - start}, data[start:stop], start)

    def _index(self, path):
        folder = path.rstrip("/") + "/"
        below = [name.removeprefix(folder) for name in self.files if name.startswith(folder)]
        if not below:
            return Answer(404, {"Content-Length": 0})
        if path != folder:
            return Answer(301, {"Location": quote(folder), "Content-Length": 0})
        links = {"../", "?C=N", *(quote("".join(name.partition("/")[:2])) for name in below)}
        page = "\n".join(f'<a href="{link}">link</a>' for link in links).encode()
        return Answer(200, {"Content-Type": "text/html", "Content-Length": len(page)}, page)
