"""Signs that a CSV's first row is no header, or that its last row is no record."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from recordio.cli.convert._csv_cells import IS_MISSING, is_number, is_plain

Cells = Sequence[str]
Reading = tuple[int, str]  # A column's place, and a decimal mark.

_TOTAL = (
    "(?:grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal|somme|suma|razem|итого|всего"
    "|合计|总计|合計|합계"
)
TOTAL = re.compile(f"(?i)(?:{_TOTAL}):?").fullmatch
_MENTIONS_TOTAL = re.compile(rf"(?i)\b(?:{_TOTAL}|all|overall|combined)\b").search
_USUAL_NAME = re.compile(
    "(?i)(?:.*[ _])?(?:.*name|id|index|key|value|label|class|category|type|text|title|word|file"
    "|path|image|source|target|input|output|question|answer|user|author|item|product|city|country"
    "|state|region|address|code|color|date|description|first|last)s?"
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
    return any(_mostly(cells, lambda c: not is_plain(c)) for _, cells in _under_words(first, rows))


def cannot_be_record(first: Cells, rows: Sequence[Cells]) -> bool:
    """Whether it has a word where all others have numbers, dates, file names or the like."""
    return any(
        any(map(str.isalpha, name))
        and not _LOOK(name[:200])
        and all(not is_plain(cell) or _look(cell)[0] in "<." for cell in cells)
        for name, cells in _under_words(first, rows)
    )


def _under_words(first: Cells, rows: Sequence[Cells]) -> Iterator[tuple[str, list[str]]]:
    for name, cells in zip(first, _columns(rows, len(first)), strict=True):
        values = [cell for cell in cells if not IS_MISSING(cell)]
        if values and is_plain(name) and _look(name) != "<digits>":
            yield name, values


def is_numbered(first: Cells, rows: Sequence[Cells]) -> bool:
    """Whether it counts the columns, as pandas does, and something shows that this is no chance."""
    columns = _columns(rows, len(first))
    below = [c for name, c in zip(first, columns, strict=True) if name.isdecimal() and c]
    run = [int(name[:9]) for name in first if name.isdecimal()]
    if len(run) < 2 or run != list(range(run[0], run[0] + len(run))):
        return False
    has_index = not first[0] and len(set(columns[0])) == len(rows)
    if has_index or any(_USUAL_NAME(name[:200]) for name in first):
        return len(run) > 2 or run[0] == 0 or run[0] > 1900
    # A longer run is no chance above fractions either.
    is_unlike = is_plain if len(run) <= 3 else lambda cell: not cell.lstrip("-").isdecimal()
    return run[0] <= 1 and any(all(is_unlike(c) and not c.isdecimal() for c in cs) for cs in below)


def value_in_header(first: Cells, rows: Sequence[Cells]) -> str | None:
    """A cell of the first row that is like those below it."""
    columns, skips_numbers = _columns(rows, len(first)), is_numbered(first, rows)
    for name, cells in zip(first, columns, strict=True):
        if name and not (skips_numbers and name.isdecimal()):
            looks = list(map(_look, cells))
            if name in cells or _mostly(looks, _look(name).__eq__):
                return name
    return _word_among_words(first, columns)


def _word_among_words(first: Cells, columns: Sequence[Cells]) -> str | None:
    """Names and values look alike here, so only a word's place in the data gives it away."""
    for name, cells in zip(first, columns, strict=True):
        cases = {(cell.islower(), cell.isupper()) for cell in (name, *cells)}
        if len(name) < 3 or len(cases) > 1 or _USUAL_NAME(name[:200]):
            return None
    words = [cell.casefold() for cell in (first[0], *columns[0])]
    is_sorted = len(words) > 2 and words == sorted(words)
    # A name may sort before the values by chance, but seldom right before them.
    if is_sorted and first[0].isalpha() and ord(words[1][0]) - ord(words[0][0]) <= 1:
        return first[0]
    values = {cell for cells in columns for cell in cells}
    return next((name for name in first if name in values), None)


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
    names = [cell for cell in last if _MENTIONS_TOTAL(cell[:200])]
    totals = {
        (place, mark): total
        for place, cell in enumerate(last)
        for mark in ".,"
        if (total := _value(cell, mark)) and math.isfinite(total)
    }
    is_marked = bool(names or has_word or (has_gap and not last[0]))
    needed = 1 if is_marked else len({place for place, _ in totals}) / 2
    found = _sums(totals, columns, above(), needed, bool(names))
    if is_marked:  # Small numbers add up by chance.
        least = 0 if any(not name.islower() for name in names) else 3
        return any(abs(totals[key]) > least for key in found)
    # So do round ones, a few, and steps such as 12, 24, 36. These are rough odds against chance.
    odds = {
        place: int(re.sub("[^0-9]", "", last[place]).strip("0")[:9] or 1) * (count - 1)
        for (place, mark), count in found.items()
        if count > 2
        or not any(math.isclose(3 * _value(c, mark), totals[place, mark]) for c in columns[place])
    }
    is_enough = len(odds) >= needed and (len(odds) > 1 or max(found.values(), default=0) > 2)
    return is_enough and math.prod(odds.values()) >= (20 if has_gap else 100)


def _sums(
    totals: dict[Reading, float],
    sample: Sequence[Cells],
    rows: Iterable[Cells],
    needed: float,
    reads_all: bool,
) -> dict[Reading, int]:
    """The totals that are the sum of several numbers in their column, and of how many."""
    # Giving up on a sum that has strayed saves most files the rest of a pass.
    bounds = {
        (place, mark): 2 * abs(total) + sum(abs(_value(cell, mark)) for cell in sample[place][:9])
        for (place, mark), total in totals.items()
    }
    sums = dict.fromkeys(totals, (0.0, 0))
    for row in rows:
        sums = {
            key: (so_far + (value := _value(row[key[0]], key[1])), count + bool(value))
            for key, (so_far, count) in sums.items()
            if reads_all or abs(so_far) <= bounds[key]
        }
        if not sums or len({place for place, _ in sums}) < needed:
            return {}
    return {
        key: count
        for key, (found, count) in sums.items()
        if count > 1 and math.isclose(found, totals[key], rel_tol=1e-6)
    }
