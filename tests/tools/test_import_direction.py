import pytest

from tools.check_imports import violations


def check(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text)
    return violations(folder)


@pytest.mark.parametrize(
    ("file", "line", "allowed"),
    [
        ("loading/a.py", "from recordio.tfrecord._format import X", True),
        ("loading/a.py", "from recordio.sources import X", True),
        ("sources/a.py", "from recordio.mxnet import X", True),
        ("storage/a.pyx", "from recordio.errors import X", True),
        ("cli/a.py", "from recordio import __version__, loading as X", True),
        ("sources/a.py", "from recordio.loading.order import X", False),
        ("tfrecord/a.py", "from recordio.sources import X", False),
        ("storage/a.pyx", "from recordio.example.wire._block cimport Block", False),
        ("mxnet/a.py", "    from recordio.tfrecord import X", False),
        ("mxnet/a.py", "if TYPE_CHECKING:\n    from recordio.loading import X", False),
        ("example/a.py", "import recordio.loading", False),
        ("example/a.py", "import recordio", False),
        ("example/a.py", "from recordio import Loader", False),
        ("example/a.py", "from recordio import (\n    errors,\n    Loader,\n)", False),
        ("example/a.py", "from ..loading import X", False),
        ("errors.py", "from recordio.storage import X", False),
    ],
)
def test_the_check_tells_good_imports_from_bad(tmp_path, file, line, allowed):
    assert len(check(tmp_path, {file: line})) == (not allowed)


@pytest.mark.parametrize(
    ("file", "text", "closes"),
    [
        ("b.py", "from recordio.cli.a import X", True),
        ("b.py", "import recordio.cli.a as a", True),
        ("b.py", "from recordio.cli import (\n    c,  # Why.\n    a,\n)", True),
        ("b.py", "def later():\n    from recordio.cli.a import X", True),
        ("b.pxd", "from recordio.cli.a cimport X", True),
        ("b.py", "if TYPE_CHECKING:\n    pass\nelse:\n    from recordio.cli.a import X", True),
        ("b.py", "if TYPE_CHECKING:\n    import os\n\n    from recordio.cli.a import X", False),
        ("b.pyi", "from recordio.cli.a import X", False),
        ("b.py", "from recordio.cli import c as a", False),
    ],
)
def test_a_cycle_of_modules(tmp_path, file, text, closes):
    files = {"cli/a.py": "from recordio.cli.b import X", "cli/c.py": "", f"cli/{file}": text}
    assert len(check(tmp_path, files)) == closes


def test_a_cycle_through_a_packages_interface(tmp_path):
    files = {
        "cli/__init__.py": "from recordio.cli.a import X",
        "cli/a.py": "from recordio.cli import Y",
    }
    (found,) = check(tmp_path, files)
    assert "cli/__init__.py:1: imports cli.a" in found and "a.py:1: imports cli.__init__" in found


@pytest.mark.parametrize("other", ["two/b", "b"])
def test_a_cycle_of_subpackages_whose_modules_form_none(tmp_path, other):
    files = {"cli/one/a.py": f"from recordio.cli.{other.replace('/', '.')} import X"}
    assert check(tmp_path, files | {f"cli/{other}.py": "", "cli/one/c.py": ""}) == []
    (found,) = check(tmp_path, {f"cli/{other}.py": "\nfrom recordio.cli.one.c import X"})
    assert f"{other}.py:2: imports cli.one" in found


def test_each_cycle_is_reported(tmp_path):
    files = {
        f"cli/{a}.py": f"import recordio.cli.{b}" for a, b in zip("abcde", "badec", strict=True)
    }
    assert sorted(found.count("imports") for found in check(tmp_path, files)) == [2, 3]
