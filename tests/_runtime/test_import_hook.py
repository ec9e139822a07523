import importlib
import importlib.util
import sys

import pytest

from recordio._runtime._import_hook import when_imported


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "awaited.py").write_text("value = 1")
    yield tmp_path / "awaited.py"
    sys.modules.pop("awaited", None)


def test_actions_run_once_after_the_import_and_not_for_a_search(source):
    seen = []
    for _ in range(2):
        when_imported("awaited", lambda: seen.append(sys.modules["awaited"].value))
    assert importlib.util.find_spec("awaited").origin == str(source) and not seen
    module = importlib.import_module("awaited")
    assert seen == [1, 1]
    assert type(module.__loader__) is importlib.machinery.SourceFileLoader
    importlib.reload(module)
    when_imported("awaited", lambda: seen.append("at once"))
    assert seen == [1, 1, "at once"]


def test_a_failed_import_leaves_the_action_waiting(source):
    seen = []
    when_imported("awaited", lambda: seen.append(True))
    source.write_text("raise ImportError('broken')")
    with pytest.raises(ImportError, match="broken"):
        importlib.import_module("awaited")
    source.write_text("")
    importlib.import_module("awaited")
    assert seen == [True]
