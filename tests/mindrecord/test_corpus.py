"""Files that MindSpore wrote give the rows that it reads from them."""

import pytest

import recordio
from recordio.mindrecord import FileReader
from tests.support.mindrecord import CASES, as_declared, copy_case, exact, rows_of, unpack_case

PLAIN = sorted({path.name.split(".")[0] for path in CASES.glob("*.tar.xz")} - {"encrypted"})
PUBLIC = ["graph_sns", "graph_testdata", "version2_arrays"]


@pytest.fixture(params=PLAIN + PUBLIC)
def case(request, tmp_path):
    if request.param in PLAIN:
        return unpack_case(request.param, tmp_path)
    public = request.getfixturevalue("corpus") / "mindrecord" / "public"
    return copy_case(public / request.param, tmp_path)


def test_file_reader(case):
    opened, expected = case
    with FileReader(opened) as reader:
        rows = list(reader.get_next())
        assert reader.len() == len(expected["rows"])
        assert reader.schema() == expected["schema"]
    assert exact(rows) == exact(expected["rows"])


def test_loader_and_dataset(case):
    opened, expected = case
    schema = expected["schema"]
    rows = exact(as_declared(expected["rows"], schema))
    with recordio.Loader(opened, batch_size=7) as loader:
        assert exact(rows_of(loader, schema)) == rows
    with recordio.Dataset(opened) as dataset:
        assert len(dataset) == len(rows)
        assert exact(rows_of([dataset[::-1]], schema)) == rows[::-1]
        with recordio.Loader(opened, dataset.features, 5) as loader:
            assert exact(rows_of(loader, schema)) == rows


@pytest.mark.parametrize("read", [FileReader, recordio.Loader, recordio.Dataset])
def test_an_encrypted_file_is_refused(tmp_path, read):
    opened, _ = unpack_case("encrypted", tmp_path)
    with pytest.raises(recordio.CorruptRecordError, match="is encrypted") as caught:
        read(opened)
    assert caught.value.path == opened
    assert isinstance(caught.value, RuntimeError)
