import gc
import itertools
import multiprocessing
import os
import re
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Seeded, so that a failure repeats. RECORDIO_EXAMPLES=5000 makes a longer search.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("RECORDIO_EXAMPLES", "100")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the subprocesses that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Python 3.14 starts processes from a server, and each would import these anew.
multiprocessing.set_forkserver_preload(["numpy", "pytest", "hypothesis"])


def pytest_make_parametrize_id(val, argname):
    # xdist's workers must agree on the names, and protobuf orders a map anew in each process.
    return argname if isinstance(val, bytes) else None


def pytest_collection_finish():
    # Every full collection would walk the modules and the tests again, and many tests ask for one.
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _private_index_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECORDIO_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


_folder_numbers = itertools.count()


@pytest.fixture
def tmp_path(request, tmp_path_factory):
    """pytest's own finds a free number by listing the folders of all earlier tests."""
    name = re.sub(r"\W", "_", request.node.name)[:30]
    return tmp_path_factory.mktemp(f"{name}_{next(_folder_numbers)}", numbered=False)


@pytest.fixture
def forking():
    """Start processes by forking, which needs no pickles and is not every Python's default."""
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("fork", force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


@pytest.fixture(scope="session")
def corpus():
    """The folder of outside files that RECORDIO_CORPUS names."""
    folder = os.environ.get("RECORDIO_CORPUS", "")
    if not folder or not Path(folder).is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("RECORDIO_CORPUS names no folder")
    return Path(folder)
