"""Passes objects between two processes, with their arrays in shared memory."""

from __future__ import annotations

import os
import pickle
from multiprocessing import connection, reduction
from typing import Any

import numpy as np

from recordio._runtime._descriptors import nameless_file, write_at


class Channel:
    """One end. The two ends take turns: each sends once, and then receives.

    The memory is a file with no name, so nothing is left behind however a process dies. The
    receiver copies out of it: mapping would cost as much in page faults, and would tie a
    descriptor to each batch that the user keeps.
    """

    def __init__(self, link: connection.Connection, memory: int) -> None:
        self.link = link
        self._memory = memory

    @classmethod
    def offer(cls, link: connection.Connection, pid: int) -> Channel:
        memory = nameless_file()
        channel = cls(link, memory)
        try:
            reduction.send_handle(link, memory, pid)
        except BaseException:
            channel.close()
            raise
        return channel

    @classmethod
    def accept(cls, link: connection.Connection) -> Channel:
        return cls(link, reduction.recv_handle(link))

    def send(self, value: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        data = pickle.dumps(value, 5, buffer_callback=buffers.append)
        parts = [memoryview(data), *(buffer.raw() for buffer in buffers)]
        offset = 0
        for part in parts:
            write_at(self._memory, part, offset)
            offset += len(part)
        self.link.send([len(part) for part in parts])

    def receive(self) -> Any:
        parts = [np.empty(size, np.uint8).data for size in self.link.recv()]
        offset = 0
        for part in parts:
            while part:
                got = os.preadv(self._memory, [part[: 1 << 30]], offset)
                if not got:
                    raise EOFError
                part, offset = part[got:], offset + got
        return pickle.loads(parts[0], buffers=parts[1:])

    def close(self) -> None:
        self.link.close()
        if self._memory >= 0:
            os.close(self._memory)
            self._memory = -1
