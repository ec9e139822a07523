"""Runs each fuzz target without the fuzzer: on what it has found, and on its seeds."""

import importlib
import random
from pathlib import Path

import pytest

from fuzz._mutate import mutate
from tests.support.protos import needs_native_protobuf
from tests.support.resources import ROOT
from tests.support.schemas import damaged

TARGETS = sorted(path.stem for path in (ROOT / "fuzz").glob("[!_]*.py"))

pytestmark = pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=needs_native_protobuf) if "example" in n else n for n in TARGETS]
)
def test_the_seeds_the_findings_and_their_mutations_pass(name):
    target, rng = importlib.import_module(f"fuzz.{name}"), random.Random(0)
    seeds = list(target.seeds())
    assert len(seeds) > 20
    seeds += map(Path.read_bytes, sorted((ROOT / "fuzz" / "findings" / name).glob("*")))
    for seed in seeds:
        target.run(seed)
        target.run(mutate(seed, rng, lambda data, _: damaged(rng, data), target.IS_PROTOBUF))
