"""Proves that the package in use is an instrumented copy. It is also a pytest plugin."""

import os
import subprocess
import sys
from pathlib import Path

import recordio


def require_instrumented(*symbols):
    """The package must be the first on PYTHONPATH, and each extension must use `symbols`."""
    copy = Path(os.environ["PYTHONPATH"].split(os.pathsep)[0], "recordio").resolve()
    assert Path(recordio.__file__).resolve().parent == copy, f"imported {recordio.__file__}"
    extensions = list(copy.rglob("*.so"))
    assert extensions, f"{copy} has no extensions"
    for extension in extensions:
        content = extension.read_bytes()
        for symbol in symbols:
            assert symbol.encode() in content, f"{extension} does not use {symbol}"
    return copy


def pytest_addoption(parser):
    parser.addoption("--half", type=int, choices=[0, 1], help="run every other test")


def pytest_collection_modifyitems(config, items):
    if config.option.half is not None and len(items) > 1:
        items[:] = items[config.option.half :: 2]


def pytest_sessionstart():
    copy = require_instrumented("__asan_init", "__ubsan_handle")
    program = "from recordio.example.wire import _block; print(_block.__file__)"
    found = subprocess.check_output([sys.executable, "-c", program], text=True).strip()
    assert copy in Path(found).resolve().parents, f"a subprocess imported {found}"


def pytest_sessionfinish():
    loaded = [module for name, module in sys.modules.items() if name.startswith("recordio.")]
    strays = [each for each in loaded if not each.__file__.startswith(recordio.__path__[0])]
    assert not strays, f"imported from elsewhere: {strays}"
