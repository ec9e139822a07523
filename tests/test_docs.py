import re

import pytest

from tests.support.manual import PAGES, python_blocks, run_page
from tests.support.resources import ROOT, run_script

# These need a peer, and run with its tests.
ELSEWHERE = ("frameworks.md", "spark.md")
RUNNABLE = [page for page in PAGES if python_blocks(page) and page.name not in ELSEWHERE]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path):
    assert "Traceback" not in run_page(page, tmp_path)


def test_the_readmes_first_example_prints_what_it_says(tmp_path):
    code = python_blocks(PAGES[0])[0]
    promised = re.search(r"print\(.*\)  # (.*)", code)[1]
    assert run_script(tmp_path, code, cwd=tmp_path).splitlines()[0] == promised


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists() and (not anchor or anchor in anchors(linked)), (target, anchor)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_demo(tmp_path):
    output = run_script(tmp_path, (ROOT / "examples" / "demo.py").read_text(), cwd=tmp_path)
    assert "10,000 records" in output and "skipped" in output
