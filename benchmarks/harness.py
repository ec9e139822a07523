"""Times contenders in turn, and prints Markdown tables."""

from __future__ import annotations

import gc
import operator
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KEPT = ROOT / "build" / "bench"
"""Where input files stay between runs."""

ROUNDS = int(os.environ.get("RECORDIO_BENCH_ROUNDS", "5"))
# A quick contender repeats within its turn, so that one scheduling hiccup does not decide.
_TURN_SECONDS = 0.1


def race(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int = ROUNDS,
    before: Callable[[], object] = lambda: None,
) -> dict[str, float]:
    """The median seconds for one call of each. They take turns, so drift hits all alike.

    Each round is scaled to the typical one, or two medians could come from a slow and a fast spell.
    Each is called once first to warm up. `before` runs ahead of every call, and is not timed.
    """

    def timed(contender: Callable[[], object]) -> float:
        before()
        start = time.perf_counter()
        contender()
        return time.perf_counter() - start

    for contender in contenders.values():
        timed(contender)
    turns: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            gc.collect()
            calls = [timed(contender)]
            while sum(calls) < _TURN_SECONDS and len(calls) < 50:
                calls.append(timed(contender))
            turns[name].append(statistics.mean(calls))
    paces = list(map(statistics.geometric_mean, zip(*turns.values(), strict=True)))
    return {
        name: statistics.median(paces) * statistics.median(map(operator.truediv, seconds, paces))
        for name, seconds in turns.items()
    }


def drain(items: Iterable[object]) -> None:
    for _ in items:
        pass


def evict(path: Path) -> None:
    """Drop a file from this machine's page cache."""
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cached_afresh(path: Path) -> Path:
    """Bring a file into the page cache by one read in order.

    How it came there decides the size of its pages, and with that the speed of every reader.
    """
    if hasattr(os, "posix_fadvise"):
        evict(path)
    with open(path, "rb", buffering=0) as file:
        drain(iter(lambda: file.read(1 << 20), b""))
    return path


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder on the same disk as the kept files."""
    KEPT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=KEPT) as folder:
        yield Path(folder)


def in_new_process(code: str, *arguments: object) -> list[float]:
    """Run code in a fresh interpreter. Return the numbers it prints, and then its peak MB."""
    peak = (
        "\nimport sys\n"
        # On Linux, ru_maxrss would start from the parent's peak.
        "if sys.platform == 'linux':\n"
        "    status = open('/proc/self/status').read()\n"
        "    print(int(status.split('VmHWM:')[1].split()[0]) * 1024 / 1e6)\n"
        "else:\n"
        "    import resource\n"
        "    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)\n"
    )
    command = [sys.executable, "-c", code + peak, *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=ROOT).stdout
    return [float(word) for word in output.split()]


def rate(count: float, seconds: float) -> str:
    """Items a second, such as 402k or 4.8M."""
    speed = count / seconds
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if speed >= 0.9995 * size:
            return f"{speed / size:.3g}{unit}"
    return f"{speed:.0f}"


def times(peer_seconds: float, our_seconds: float, floor: float | None = None) -> str:
    """How many times as fast as the peer, marked if that is under its floor."""
    ratio = peer_seconds / our_seconds
    text = f"{ratio:.0f}x" if ratio >= 20 else f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2f}x"
    return text if floor is None or ratio >= floor else f"{text} (UNDER {floor}x)"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is measured."""
    print(f"\n### {title}\n")
    for cells in (header, ["---", *["---:"] * (len(header) - 1)]):
        print("|", " | ".join(cells), "|")
    for cells in rows:
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def describe_machine(*peers: str) -> None:
    processor = platform.processor() or platform.machine()
    if (info := Path("/proc/cpuinfo")).exists():
        names = [line for line in info.read_text().splitlines() if line.startswith("model name")]
        processor = names[0].partition(":")[2].strip() if names else processor
    facts = [processor, f"{os.cpu_count()} cores", f"Python {platform.python_version()}", *peers]
    print(f"\n{', '.join(facts)}. Rates are records a second.", flush=True)
