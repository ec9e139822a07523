"""The real huggingface_hub, against a stand-in for the Hub."""

import pickle

import fsspec
import pytest

import recordio as rio
from tests.support.framing import framed
from tests.support.hub import Hub
from tests.support.numbered import ID, example, flat, ids

ROOT = "hf://datasets/o/d"


@pytest.fixture
def hub(web, monkeypatch):
    with Hub(web) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setitem(fsspec.config.conf, "hf", {"endpoint": server.url, "token": "dummy"})
        yield server


def numbered(first, count=400):
    return framed([example(number, 10_000) for number in range(first, first + count)])


@pytest.mark.parametrize("given", ["glob", "list"])
def test_many_shards_take_few_api_calls(hub, given):
    hub.page_size = 100
    hub.files = {f"many/t-{at:03}": framed([example(at, 600)]) for at in range(256)}
    paths = f"{ROOT}/many/t-*" if given == "glob" else [f"{ROOT}/{name}" for name in hub.files]
    loader = rio.Loader(paths, ID, shuffle=given == "list")
    assert sorted(flat(ids(loader))) == list(range(256))
    assert hub.api_calls < 10


def test_folders_and_what_is_missing(hub):
    hub.files = {"a": framed([b"1"]), "d e/b": framed([b"2"]), "d e/empty": b""}
    assert list(rio.TFRecordReader(f"{ROOT}/d e")) == [b"2"]
    assert list(rio.TFRecordReader(f"{ROOT}/**")) == [b"1", b"2"]
    with pytest.raises(FileNotFoundError):
        rio.TFRecordReader(f"{ROOT}/none")


def test_ranges_go_straight_to_the_network_without_the_token(hub, web, monkeypatch):
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", "0")
    tokens, reply = set(), web.reply
    web.reply = lambda to, headers: tokens.add(headers["Authorization"]) or reply(to, headers)
    hub.files["a"] = numbered(0)
    data = rio.Dataset(f"{ROOT}/a", ID)
    assert len(data) == 400
    web.answers.clear()
    downloads, wanted = hub.downloads, list(range(0, 400, 10))
    assert data[wanted]["id"].tolist() == wanted
    assert sum(len(answer.body) for answer in web.answers) < 1.2 * len(hub.files["a"]) / 10
    assert (hub.downloads, hub.tokens, tokens) == (downloads, {"Bearer dummy"}, {None})
    assert b"secret" not in pickle.dumps(data)

    web.files.clear()  # The link expires.
    hub.signature = "second"
    assert data[7]["id"] == 7
    web.files.clear()
    hub.files["a"] = numbered(1000)
    with pytest.raises(OSError, match="has changed"):
        data[8]


def test_a_new_commit_is_taken_up_at_the_next_epoch(hub):
    hub.files["a"] = numbered(1000)
    loader = rio.Loader(f"{ROOT}/a", ID, shuffle=True)
    assert sorted(flat(ids(loader))) == list(range(1000, 1400))
    hub.files["a"] = numbered(2000)
    assert sorted(flat(ids(loader))) == list(range(2000, 2400))


def test_the_rate_limits_window_is_waited_out(hub, clock):
    def limit(answer):
        if answer.status == 302 and clock.now < 280:
            answer.status, answer.headers["RateLimit"] = 429, '"resolvers";r=0;t=280'

    hub.files["a"], hub.spoil = framed([b"x"]), limit
    assert list(rio.TFRecordReader(f"{ROOT}/a")) == [b"x"]
    assert hub.downloads == 2
