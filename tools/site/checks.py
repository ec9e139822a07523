"""A MkDocs hook that holds the built site against tests/public_interface.txt.

Each warning fails a strict build.
"""

import html
import logging
import re
from pathlib import Path

INTERFACE = Path(__file__).parents[2] / "tests" / "public_interface.txt"
log = logging.getLogger("mkdocs.hooks.checks")


def _text(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def _entries(pages):
    """The markup under each heading of the reference, by the name that it documents."""
    parts = re.split(r'<h\d id="(recordio[^"]*)".*?</h\d>', pages, flags=re.DOTALL)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def _arguments(signature):
    return re.findall(
        r"[(,]\s*(\*{0,2}[^\W_]\w*|\*)(?=[=,)\s])", re.sub(r"=\(.*?\)", "=", signature)
    )


def _fault(path, signature, entries):
    owner, _, name = path.rpartition(".")
    if path not in entries:
        if name.startswith("__"):
            return None  # A protocol needs an entry only if there is more to say than its name.
        of_owner = _text(entries.get(owner, ""))
        if not signature and re.search(rf"\b{name}\b", of_owner):
            return None  # An attribute that its class describes, or takes as an argument.
        if base := re.search(r"It is a subclass of (\w+)", of_owner):
            return _fault(f"{owner.rpartition('.')[0]}.{base[1]}.{name}", signature, entries)
        return "is not in the reference: list it in docs/reference/, and give it a docstring"
    if "<p>" not in entries[path]:
        return "has no docstring"
    shown = re.search(r'class="[^"]*doc-signature.*?</div>', entries[path], re.DOTALL)
    if signature and _arguments(_text(shown[0]) if shown else "") != _arguments(signature):
        return f"is not shown with its signature, {signature}"
    return None


def on_post_build(config):
    site = Path(config.site_dir)
    pages = "".join(page.read_text() for page in site.glob("reference/*.html"))
    entries = _entries(pages)
    for line in INTERFACE.read_text().splitlines():
        module, name, signature = re.match(r"(\S+): ([\w.]*)(\(.*)?", line).groups()
        if module == "recordio.cli":
            continue  # That page is made from the commands themselves.
        path = f"{module.removesuffix('.errors')}.{name}"
        if " is a " not in line and (fault := _fault(path, signature, entries)):
            log.warning("%s %s", path, fault)
    for private in set(re.findall(r"recordio(?:\.\w+)*\._[a-z][\w.]*", pages)):
        log.warning("the reference shows the private path %s", private)
    for page in site.rglob("*.html"):
        for url in re.findall(
            r'<(?:script|link|img)\b[^>]*"((?:https?:)?//[^"]*)', page.read_text()
        ):
            log.warning("%s fetches %s from another host", page.relative_to(site), url)
