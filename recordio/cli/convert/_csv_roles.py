"""Signs that a CSV's first row is no header, or that its last row is no record."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence

from recordio.cli.convert._csv_cells import is_number, is_plain

Cells = Sequence[str]

TOTAL = re.compile(
    r"(?i)(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal|somme|suma|razem|итого|всего"
    r"|合计|总计|合計|합계):?"
).fullmatch
_YEAR = re.compile(r"(?:19|20)[0-9]{2}").fullmatch
_LOOK = re.compile(
    r"(?s)(?P<bool>(?i:true|false))|(?P<list>\[.*\])|(?P<url>\w+://.+)|(?P<mail>[^@\s]+@\S+)"
    r"|(?P<hash>[0-9a-fA-F-]{16,})|(?P<digits>[0-9][-0-9:./ TZ+]*)"
    r"|.+(?P<suffix>\.[A-Za-z][A-Za-z0-9]{1,4})|(?P<sentence>(?:\S+ ){3}.*[.!])"
).fullmatch


def _look(cell: str) -> str:
    """What the values of one column tend to share, and a name does not."""
    if is_number(cell):
        return "<year>" if _YEAR(cell) else "<number>"
    if match := _LOOK(cell[:200]):
        return (match["suffix"] or f"<{match.lastgroup}>").lower()
    return re.sub("[0-9]+", "0", cell)


def _mostly(cells: Cells, test: Callable[[str], object]) -> bool:
    return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)


def _columns(rows: Sequence[Cells], width: int) -> list[list[str]]:
    return [[cell for row in rows if (cell := row[place].strip())] for place in range(width)]


def is_proven_header(first: Cells, rows: Sequence[Cells]) -> bool:
    """Whether it has a word where the others have numbers, bools or lists."""
    pairs = zip(first, _columns(rows, len(first)), strict=True)
    return any(
        is_plain(name) and _look(name) != "<digits>" and _mostly(cells, lambda c: not is_plain(c))
        for name, cells in pairs
    )


def value_in_header(first: Cells, rows: Sequence[Cells]) -> str | None:
    """A cell of the first row that is like those below it."""
    numbers = [int(cell) for cell in first if cell.isdecimal() and len(cell) < 9]
    is_counted = len(numbers) > 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    is_counted = is_counted and (len(numbers) > 2 or numbers[0] == 0 or numbers[0] > 1900)
    for name, cells in zip(first, _columns(rows, len(first)), strict=True):
        if name and not (is_counted and name.isdecimal()):
            looks = list(map(_look, cells))
            if name in cells or _mostly(looks, _look(name).__eq__):
                return name
    return None


def _value(cell: str, mark: str) -> float:
    """Whatever unit or grouping it has, or 0 for text."""
    try:
        return float(re.sub(rf"[^-\w{mark}]", "", cell).replace(",", "."))
    except ValueError:
        return 0.0


def is_footer(last: Cells, sample: Sequence[Cells], above: Callable[[], Iterable[Cells]]) -> bool:
    """Whether it holds totals or a remark. `above` gives every other row, and `sample` some."""
    if not sample or len(last) < 2:
        return False
    last, columns = [cell.strip() for cell in last], _columns(sample, len(last))
    label = next(filter(None, last), "")
    has_number = any(_value(cell, ".") or is_number(cell) for cell in last)
    if TOTAL(label) and not label.islower() and has_number:
        return True
    # A word in place of a number, with a gap beside it, or a label that only a footer has.
    has_word = any(
        cell == label and is_plain(cell) and cells and all(map(is_number, cells))
        for cell, cells in zip(last, columns, strict=True)
    )
    has_gap = any(not cell and len(c) == len(sample) for cell, c in zip(last, columns, strict=True))
    is_remark = not any(last[1:]) and (has_word or label.startswith("#") or ": " in label)
    if (has_word and TOTAL(label)) or (has_gap and is_remark):
        return True
    if not (has_word or has_gap or TOTAL(label)):
        return False
    # Small numbers add up by chance.
    totals = {
        (place, mark): total
        for place, cells in enumerate(columns)
        for mark in ".,"
        if (total := _value(last[place], mark)) > max([3, *(_value(cell, mark) for cell in cells)])
    }
    sums = dict.fromkeys(totals, 0.0)
    for row in above():
        sums = {
            (place, mark): so_far + _value(row[place], mark)
            for (place, mark), so_far in sums.items()
            if so_far <= 2 * totals[place, mark]
        }
        if not sums:  # This saves most files the rest of a pass.
            break
    return any(math.isclose(sums[key], totals[key], rel_tol=1e-6) for key in sums)
