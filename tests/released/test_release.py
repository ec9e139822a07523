"""What the first release delivered and stored. These answers are promises, and never change."""

import json
import pickle
import shutil

import pytest

import recordio as rio
from tests.released import cases
from tests.released.cases import STORED, STORED_COUNT, STORED_FILES, name_of
from tests.support.numbered import ID

pytestmark = pytest.mark.filterwarnings("ignore:compressed files and pipes")


def recorded(name):
    return json.loads((STORED / name).read_text())


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    return cases.write_sets(tmp_path_factory.mktemp("sets"))


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    """With other paths and times, as after a download."""
    return shutil.copytree(STORED, tmp_path_factory.mktemp("r") / "copy", copy_function=shutil.copy)


@pytest.mark.parametrize("order", cases.ORDERS)
@pytest.mark.parametrize("kind", cases.KINDS)
@pytest.mark.parametrize("size", cases.SIZES)
def test_the_order_of_two_epochs(sets, size, kind, order):
    start = name_of(size, kind, order)
    expected = {k: v for k, v in recorded("orders.json").items() if k.startswith(start)}
    found = {
        name_of(size, kind, *settings): cases.order_digest(sets[size, kind], size, *settings)
        for settings in cases.SETTINGS
        if settings[0] == order
    }
    assert found == expected


@pytest.mark.parametrize("kind", STORED_FILES)
def test_saved_states_resume_with_the_same_batches(copied, kind):
    saved = [entry for entry in recorded("states.json") if entry[0][0] == kind]
    assert len(saved) >= 12
    for settings, state, digest in saved:
        assert cases.resumed_digest(state, copied, *settings) == digest, (settings, state)


@pytest.mark.parametrize("kind", STORED_FILES)
def test_files_open_whole_by_their_stored_indexes(copied, kind, tmp_path, monkeypatch):
    monkeypatch.setenv("RECORDIO_CACHE", str(tmp_path))
    dataset = rio.Dataset(str(copied / STORED_FILES[kind]), ID)
    assert len(dataset) == STORED_COUNT
    ids = [int(row["id"]) for row in dataset]
    assert sorted(ids) == list(range(STORED_COUNT))
    if kind not in ("gzip", "zlib"):
        assert dataset[::-1]["id"].tolist() == ids[::-1]
    if kind != "mindrecord":  # It has no .rioidx.
        assert list(tmp_path.iterdir()) == [], "an index was built anew"


def test_pickled_specs_and_batches():
    schema, others, batch, parser = pickle.loads((STORED / "objects.pickle").read_bytes())
    assert (schema, others) == (cases.schema(), cases.other_specs())
    assert (repr(schema), hash(schema["image"])) == (
        repr(cases.schema()),
        hash(cases.schema()["image"]),
    )
    expected = recorded("batch.json")
    assert cases.plain(batch) == expected
    path = STORED / "rich.tfrecord"
    assert cases.plain(rio.Loader(path, schema, 4, last_batch="pad", seed=9).peek()) == expected
    records = list(rio.TFRecordReader(path))
    assert cases.plain(dict(parser([*records, records[0]]))) == expected[0]
