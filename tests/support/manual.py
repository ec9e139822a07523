"""Runs the code in the README and the docs."""

import re

from tests.support.resources import ROOT, run_script

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def run_page(page, folder):
    """Run a page's blocks as one program, in an empty folder, and return what it prints."""
    (empty := folder / "empty").mkdir()
    code = "import warnings\nwarnings.simplefilter('ignore', UserWarning)\n"
    return run_script(folder, code + "\n".join(python_blocks(page)), cwd=empty)
