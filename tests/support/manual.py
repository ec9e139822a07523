"""Runs the examples in the README and the docs.

A page's `python` and `console` blocks run in order, as one program. What a `console` block shows
under a command must be what it prints, where `...` stands for any text.
"""

import doctest
import re
import subprocess
import sys

from tests.support.resources import ROOT, run_script

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted({*DOCS.rglob("*.md")} - {*DOCS.glob("reference/*")})]


def blocks(text):
    """The language and the content of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def python_blocks(page):
    return [code for language, code in blocks(page.read_text()) if language == "python"]


def run_session(session):
    for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", session, re.M):
        script = f'recordio() {{ "$0" -m recordio "$@"; }}; exec 2>&1; {command}'
        done = subprocess.run(["sh", "-c", script, sys.executable], capture_output=True, text=True)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        if shown:  # It may show a fault in the data, for which the status is 1.
            is_right = doctest.OutputChecker().check_output(shown, done.stdout, flags)
        else:
            is_right = done.returncode == 0
        assert is_right, f"$ {command}exited with {done.returncode}, and printed:\n{done.stdout}"


def run_examples(text, folder):
    """Run the examples of a page's text in an empty folder, and return what they print."""
    (empty := folder / "empty").mkdir()
    parts = [
        "import warnings\nwarnings.simplefilter('ignore', UserWarning)",
        "from tests.support.manual import run_session",
    ]
    for language, code in blocks(text):
        parts += {"python": [code], "console": [f"run_session({code!r})"]}.get(language, [])
    return run_script(folder, "\n".join(parts), cwd=empty)
