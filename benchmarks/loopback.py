"""Servers on the loopback interface that answer late, and count the bytes that they send."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import multiprocessing
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

LATENCY_SECONDS = 0.03
_SEAWEED_PARTS = ("master", "volume", "filer", "s3")
_PROCESSES = multiprocessing.get_context("spawn")


class Server(NamedTuple):
    url: str
    sent: Any
    """A shared integer."""


async def _serve_files(folder: Path, sent: Any, reader: Any, writer: Any) -> None:
    while True:
        request = (await reader.readuntil(b"\r\n\r\n")).decode()
        await asyncio.sleep(LATENCY_SECONDS)
        path = folder / request.split()[1].lstrip("/")
        if not path.is_file():
            names = sorted(each.name for each in path.iterdir()) if path.is_dir() else []
            page = "".join(f'<a href="{name}">a</a>' for name in names)
            head = f"HTTP/1.1 {200 if names else 404} -\r\nContent-Type: text/html\r\n"
            writer.write(f"{head}Content-Length: {len(page)}\r\n\r\n{page}".encode())
            continue
        status, wanted = path.stat(), re.search(r"bytes=(\d+)-(\d*)", request)
        assert wanted
        size = status.st_size
        start, stop = int(wanted[1]), min(int(wanted[2] or size) + 1, size)
        writer.write(
            f'HTTP/1.1 206 -\r\nETag: "{status.st_mtime_ns}"\r\nContent-Length: {stop - start}\r\n'
            f"Content-Range: bytes {start}-{stop - 1}/{size}\r\n\r\n".encode()
        )
        sent.value += stop - start
        with open(path, "rb") as file:
            await asyncio.get_running_loop().sendfile(writer.transport, file, start, stop - start)


async def _relay(port: int, sent: Any, reader: Any, writer: Any) -> None:
    """Stand before another server. Its headers count too."""
    answers, requests = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)

    async def ask() -> None:
        while data := await reader.read(1 << 20):
            await asyncio.sleep(LATENCY_SECONDS * data.startswith((b"GET ", b"HEAD ")))
            requests.write(data)
        requests.close()

    asking = asyncio.ensure_future(ask())
    try:
        while data := await answers.read(1 << 20):
            sent.value += len(data)
            writer.write(data)
            await writer.drain()
    finally:
        asking.cancel()
        requests.close()


def _run(handler: Any, behind: object, sent: Any, ports: Any) -> None:
    logging.disable(logging.CRITICAL)
    if behind is None:
        from moto.server import ThreadedMotoServer

        moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        moto.start()
        behind = moto.get_host_and_port()[1]

    async def handle(reader: Any, writer: Any) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, RuntimeError):
            await handler(behind, sent, reader, writer)

    async def main() -> None:
        server = await asyncio.start_server(handle, "127.0.0.1", 0, backlog=1024)
        ports.put(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(main())


@contextlib.contextmanager
def _serving(handler: Any, behind: object) -> Iterator[Server]:
    sent, ports = _PROCESSES.RawValue("q"), _PROCESSES.Queue()
    process = _PROCESSES.Process(target=_run, args=(handler, behind, sent, ports), daemon=True)
    process.start()
    try:
        yield Server(f"http://127.0.0.1:{ports.get(timeout=60)}", sent)
    finally:
        process.kill()
        process.join()


def http_server(folder: Path) -> contextlib.AbstractContextManager[Server]:
    return _serving(_serve_files, folder)


def moto_server() -> contextlib.AbstractContextManager[Server]:
    return _serving(_relay, None)


@contextlib.contextmanager
def seaweed_server(program: str, folder: Path) -> Iterator[Server]:
    """SeaweedFS's S3, with its data in `folder`."""
    names = [f"{part}.port{kind}" for part in _SEAWEED_PARTS for kind in ("", ".grpc")]
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        ports = {name: each.getsockname()[1] for name, each in zip(names, sockets, strict=True)}
    command = [
        *(program, "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-s3.port.iceberg=0", "-volume.max=64"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    process = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
    )
    try:
        while process.poll() is None:
            with contextlib.suppress(ConnectionError):
                socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
                break
            time.sleep(0.1)
        else:
            raise RuntimeError(f"{program} ended with status {process.returncode}")
        with _serving(_relay, ports["s3.port"]) as server:
            yield server
    finally:
        process.kill()
        process.wait()
