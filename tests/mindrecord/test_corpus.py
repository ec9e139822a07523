"""Files that MindSpore wrote give the rows that it reads from them."""

import pytest

import recordio
from recordio.mindrecord import FileReader
from tests.support.mindrecord import CASES, unpack_case
from tests.support.mindrecord_cases import assert_reads_as_expected

PLAIN = sorted({path.name.split(".")[0] for path in CASES.glob("*.tar.xz")} - {"encrypted"})


@pytest.mark.parametrize("name", PLAIN)
def test_every_reader_gives_the_expected_rows(tmp_path, name):
    assert_reads_as_expected(*unpack_case(name, tmp_path))


@pytest.mark.parametrize("read", [FileReader, recordio.Loader, recordio.Dataset])
def test_an_encrypted_file_is_refused(tmp_path, read):
    opened, _ = unpack_case("encrypted", tmp_path)
    with pytest.raises(recordio.CorruptRecordError, match="is encrypted") as caught:
        read(opened)
    assert caught.value.path == opened
    assert isinstance(caught.value, RuntimeError)
