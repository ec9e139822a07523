import io
import os
import pty
import select
import sys
import time

import pytest

import recordio as rio
from recordio._runtime import _progress
from recordio._runtime._descriptors import try_lock
from recordio._runtime._progress import ProgressBar
from recordio.tfrecord._format import TFRecordFiles
from tests.support.numbered import ID, write_numbered


@pytest.fixture(autouse=True)
def _at_once(monkeypatch):
    monkeypatch.setattr(_progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(_progress, "REDRAW_SECONDS", 0.001)
    monkeypatch.setenv("TERM", "xterm")
    for name in (*_progress._RANK_VARIABLES, "RECORDIO_PROGRESS"):
        monkeypatch.delenv(name, raising=False)


class Terminal:
    def __init__(self):
        self.screen, own = pty.openpty()
        self.stream = os.fdopen(own, "w")

    def wait_for(self, text):
        shown = b""
        while text not in shown:
            assert select.select([self.screen], [], [], 20)[0], shown
            shown += os.read(self.screen, 4096)

    def is_blank(self):
        return not select.select([self.screen], [], [], 0)[0]


@pytest.fixture
def terminal():
    made = Terminal()
    yield made
    made.stream.close()
    os.close(made.screen)


def _run_until_it_draws_or_declines():
    with ProgressBar("Indexing", 1) as bar:
        if bar._thread is not None:
            bar._thread.join(0.2)


def test_indexing_shows_its_share_and_then_nothing(terminal, tmp_path, monkeypatch):
    paths, locate = write_numbered(tmp_path, [100]), TFRecordFiles.locate

    def slowly(self, file):
        (rows,) = locate(self, file)
        yield rows[:51]
        terminal.wait_for(b"Indexing [##########          ]  5")
        yield rows[51:]

    monkeypatch.setattr(TFRecordFiles, "locate", slowly)
    monkeypatch.setattr(sys, "stderr", terminal.stream)
    assert len(rio.Dataset(paths, ID)) == 100
    terminal.wait_for(b" " * 30 + b"\r")


@pytest.mark.parametrize("why", ["RANK", "SLURM_PROCID", "off", "quick", "another rank"])
def test_a_terminal_stays_blank(terminal, monkeypatch, why):
    if why == "quick":
        monkeypatch.setattr(_progress, "DELAY_SECONDS", 1000)
    elif why == "another rank":
        assert try_lock(terminal.stream.fileno())
    else:
        monkeypatch.setenv(*(("RECORDIO_PROGRESS", "0") if why == "off" else (why, "1")))
    monkeypatch.setattr(sys, "stderr", terminal.stream)
    _run_until_it_draws_or_declines()
    assert terminal.is_blank()


def test_a_log_stays_blank(monkeypatch):
    monkeypatch.setattr(sys, "stderr", log := io.StringIO())
    _run_until_it_draws_or_declines()
    assert not log.getvalue()


def test_a_notebook_gets_the_bar(monkeypatch):
    cell = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stderr", cell)
    with ProgressBar("Indexing", 4) as bar:
        bar.advance(1)
        while "25%" not in cell.getvalue():
            assert bar._thread.is_alive()
            time.sleep(0.001)
    assert cell.getvalue().endswith(" \r")
