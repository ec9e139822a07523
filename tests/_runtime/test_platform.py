import os

import pytest

from recordio._runtime import _platform


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def describe(bound=64, group="", **files):
        monkeypatch.setattr(_platform, "_ROOT", f"{tmp_path}/")
        _platform._limits.cache_clear()
        monkeypatch.setattr(os, "cpu_count", lambda: 64)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(bound), raising=False)
        texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in (texts | {"proc/self/cgroup": group}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    yield describe
    _platform._limits.cache_clear()


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("", {}, 64),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/a/b\n", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "max 100000"}, 4),
        ("0::/a/b\n", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "50000 100000"}, 1),
        ("4:cpu,cpuacct:/a\n3:cpuset:/\n", version_1("cpu,cpuacct/a", 600000), 6),
        ("4:cpu,cpuacct:/docker/1f\n", version_1("cpu,cpuacct", 200000), 2),
        ("4:cpuacct,cpu:/docker/1f\n", version_1("cpu", 200000), 2),
        ("4:cpu:/\n", version_1("cpu", -1), 64),
    ],
)
def test_a_quota_counts_wherever_it_is_set(machine, group, files, cores):
    machine(group=group, **files)
    assert _platform.usable_cores() == cores


@pytest.mark.parametrize(("bound", "cores"), [(64, 8), (8, 8), (4, 4), (32, 8)])
def test_ranks_that_are_bound_to_their_cores_do_not_divide_them_again(machine, bound, cores):
    machine(bound)
    assert _platform.usable_cores(sharers=8) == cores


@pytest.mark.parametrize(
    ("group", "name"), [("0::/a", "a/memory.max"), ("5:memory:/", "memory/memory.limit_in_bytes")]
)
def test_a_containers_memory_counts(machine, group, name):
    machine(group=group, **{name: "1000000\n"})
    assert _platform.usable_memory() == 1000000
