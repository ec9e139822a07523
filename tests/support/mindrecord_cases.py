"""Checks every reader against the rows that MindSpore reads from a file."""

import recordio
from recordio.mindrecord import FileReader
from tests.support.mindrecord import as_declared, exact, rows_of


def assert_reads_as_expected(opened, expected):
    with FileReader(opened) as reader:
        rows = list(reader.get_next())
        assert reader.len() == len(expected["rows"])
        assert reader.schema() == expected["schema"]
    assert exact(rows) == exact(expected["rows"])
    schema = expected["schema"]
    rows = exact(as_declared(expected["rows"], schema))
    with recordio.Loader(opened, batch_size=7) as loader:
        assert exact(rows_of(loader, schema)) == rows
    with recordio.Dataset(opened) as dataset:
        assert len(dataset) == len(rows)
        assert exact(rows_of([dataset[::-1]], schema)) == rows[::-1]
        with recordio.Loader(opened, dataset.features, 5) as loader:
            assert exact(rows_of(loader, schema)) == rows
