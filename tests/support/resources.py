"""What this process holds, to see that nothing is left behind."""

import multiprocessing
import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def open_files():
    return len(os.listdir("/dev/fd"))


def workers():
    threads = [each for each in threading.enumerate() if each.name.startswith("recordio")]
    return threads + multiprocessing.active_children()


def start_script(folder, code, *arguments, env=None, **options):
    """Start code as a script, so that it also works under the spawn start method."""
    script = Path(folder) / "script.py"
    script.write_text(textwrap.dedent(code))
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)])
    return subprocess.Popen(
        [sys.executable, script, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(paths), **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def run_script(folder, code, *arguments, **options):
    """Return what the script prints. It must succeed without a word on stderr."""
    with start_script(folder, code, *arguments, **options) as process:
        output, errors = process.communicate(timeout=280)
    assert (process.returncode, errors) == (0, ""), errors
    return output
