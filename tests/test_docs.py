import re

import pytest

from tests.support.manual import DOCS, PAGES, blocks, python_blocks, run_examples
from tests.support.resources import ROOT, run_script

# These need a peer, and run with its tests.
ELSEWHERE = {
    DOCS / "frameworks.md": "with_torch/test_manual.py",
    DOCS / "spark.md": "with_spark/test_writing.py",
}


def languages(page):
    return {language for language, _ in blocks(page.read_text())}


def name(page):
    return page.name


RUNNABLE = [page for page in PAGES if languages(page) & {"python", "console"}]


@pytest.mark.parametrize("page", [page for page in RUNNABLE if page not in ELSEWHERE], ids=name)
def test_the_examples_on_a_page_run(page, tmp_path):
    assert "Traceback" not in run_examples(page.read_text(), tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_no_example_is_left_unrun(page):
    text = page.read_text()
    fences = re.findall(r"^[ >]*(?:```|~~~)", text, re.MULTILINE)
    assert len(fences) == 2 * len(blocks(text)), "a block is indented, or oddly fenced"
    # `sh` is for installing and for make, and `text` for what is no example.
    assert languages(page) <= {"python", "console", "sh", "text"}
    for language, code in blocks(text):
        if language in ("sh", "text"):
            assert not re.search(r"^(\$ |recordio [a-z]|import |from \S+ import )", code, re.M)
    if page in ELSEWHERE:
        assert "console" not in languages(page)
        assert f'"{page.name}"' in (ROOT / "tests" / "interop" / ELSEWHERE[page]).read_text()


def test_a_wrong_console_example_fails(tmp_path):
    with pytest.raises(AssertionError, match="exited with 0, and printed"):
        run_examples("```console\n$ echo 1\n2\n```\n", tmp_path)


def test_the_readmes_first_example_prints_what_it_says(tmp_path):
    code = python_blocks(PAGES[0])[0]
    promised = re.search(r"print\(.*\)  # (.*)", code)[1]
    assert run_script(tmp_path, code, cwd=tmp_path).splitlines()[0] == promised


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists() and (not anchor or anchor in anchors(linked)), (target, anchor)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_demo(tmp_path):
    output = run_script(tmp_path, (ROOT / "examples" / "demo.py").read_text(), cwd=tmp_path)
    assert "10,000 records" in output and "skipped" in output


def test_the_written_pages_stay_under_20_000_words():
    assert sum(len(page.read_text().split()) for page in PAGES) < 20_000
