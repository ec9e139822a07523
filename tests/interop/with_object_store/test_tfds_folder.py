from pathlib import Path

import pytest

import recordio as rio
from recordio.integrations import tfds
from recordio.integrations.tfds._folder import describe_folder
from tests.support.results import plain

FOLDER = Path(__file__).parents[2] / "data" / "tfds"
KEYS = ["label", "objects", "exact"]


def test_a_tfds_folder_is_read_from_a_url(web):
    web.files = {f"/mixed/{path.name}": path.read_bytes() for path in FOLDER.iterdir()}
    url, shard = f"{web.url}/mixed", "mixed-test.tfrecord-00000"
    remote, local = (tfds.load(folder, "train[3:]", KEYS) for folder in (url, FOLDER))
    assert remote.features == local.features
    assert plain(remote[6]) == plain(local[6])
    assert plain(rio.Loader(remote).peek()) == plain(local[:])
    assert describe_folder(f"{url}/{shard}") is None
    assert rio.infer_schema(f"{url}/{shard}") == rio.infer_schema(FOLDER / shard)
    with pytest.raises(rio.CorruptRecordError, match=r"tfds\.load"):
        rio.Loader(url)


def test_a_host_that_forbids_what_is_missing(web):
    web.files = {f"/mixed/{path.name}": path.read_bytes() for path in FOLDER.iterdir()}

    def forbid(answer):
        answer.status = 403 if answer.status == 404 else answer.status

    web.spoil = forbid
    assert tfds.load(f"{web.url}/mixed", "train").features == tfds.load(FOLDER, "train").features
    assert any(answer.status == 403 for answer in web.answers)
