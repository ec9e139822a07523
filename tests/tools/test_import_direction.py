import pytest

from tools.check_imports import violations


@pytest.mark.parametrize(
    ("file", "line", "allowed"),
    [
        ("loading/a.py", "from recordio.tfrecord._format import X", True),
        ("storage/a.pyx", "from recordio.errors import X", True),
        ("storage/a.pyx", "from recordio.example.wire._block cimport Block", False),
        ("mxnet/a.py", "    from recordio.tfrecord import X", False),
        ("example/a.py", "import recordio.loading", False),
        ("example/a.py", "from recordio import Loader", False),
        ("example/a.py", "from ..loading import X", False),
        ("errors.py", "from recordio.storage import X", False),
    ],
)
def test_the_check_tells_good_imports_from_bad(tmp_path, file, line, allowed):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(line)
    assert len(list(violations(tmp_path))) == (not allowed)
