"""A MkDocs hook that adds the files outside docs/ that pages link to, such as the changelog.

The Markdown can then keep the relative links that work in the repository.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).parents[2]
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
# From the repository's paths to the site's, where the two differ by more than "docs/".
_added = {}


def _target(link, page_path):
    return posixpath.normpath(posixpath.join(posixpath.dirname(page_path), link))


def _as_page(path):
    text = (ROOT / path).read_text()
    if path.endswith(".md"):
        return text
    return f"# {path}\n\n````{'python' if path.endswith('.py') else 'text'}\n{text}````\n"


def on_files(files, config):
    _added.clear()
    unread = [f"docs/{file.src_uri}" for file in files.documentation_pages()]
    while unread:
        page_path = unread.pop()
        for link in LINK.findall((ROOT / page_path).read_text()):
            path = _target(link, page_path)
            if path.startswith("docs/") or path in _added or not (ROOT / path).is_file():
                continue
            _added[path] = name = f"project/{path.removesuffix('.md').lower()}.md"
            listed = InclusionLevel.NOT_IN_NAV
            files.append(File.generated(config, name, content=_as_page(path), inclusion=listed))
            if path.endswith(".md"):
                unread.append(path)


def on_page_markdown(markdown, page, **_):
    name = page.file.src_uri
    page_path = {site: path for path, site in _added.items()}.get(name, f"docs/{name}")

    def in_site(link):
        path = _target(link[0], page_path)
        if path not in _added and not path.startswith("docs/"):
            return link[0]  # MkDocs reports it, unless it is code that only looks like a link.
        there = _added.get(path, path.removeprefix("docs/"))
        return posixpath.relpath(there, posixpath.dirname(name) or ".")

    # The odd parts are code.
    parts = re.split(r"(^```.*?^```|`[^`\n]*`)", markdown, flags=re.DOTALL | re.MULTILINE)
    parts[::2] = [LINK.sub(in_site, prose) for prose in parts[::2]]
    return "".join(parts)
