"""MindRecord files that other people's programs wrote."""

import pytest

from tests.support.mindrecord import copy_case
from tests.support.mindrecord_cases import assert_reads_as_expected


@pytest.mark.parametrize("name", ["graph_sns", "graph_testdata", "version2_arrays"])
def test_every_reader_gives_the_expected_rows(corpus, tmp_path, name):
    assert_reads_as_expected(*copy_case(corpus / "mindrecord" / "public" / name, tmp_path))
