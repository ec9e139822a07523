"""Sources and transforms that worker processes can import under any start method."""

import os
import random
import signal
import time

import numpy as np


class Rows:
    """A user's own source, whose row i has the id i."""

    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, row):
        return {"id": np.int64(row), "x": np.full(3, row, np.float32)}


class Through:
    """A user's own source that reads from something that is already open."""

    def __init__(self, opened):
        self.opened = opened

    def __len__(self):
        return len(self.opened)

    def __getitem__(self, row):
        return self.opened[row]


def add_pid(batch):
    return {**batch, "pid": np.full(len(batch["id"]), os.getpid())}


def add_noise(batch):
    draws = [np.random.random(), random.random(), batch.rng.random()]
    return {**batch, "noise": np.tile(draws, (len(batch["id"]), 1))}


def delay_first(batch):
    if batch["id"][0] == 0:
        time.sleep(0.1)
    return batch


def raise_at_8(batch):
    if 8 in batch["id"]:
        raise ZeroDivisionError("row 8")
    return batch


def die_at_8(batch):
    if 8 in batch["id"]:
        os.kill(os.getpid(), signal.SIGKILL)
    return batch
