"""Where the table is in a text file: its separator, header and decimal mark, judged from the first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from hawkesdl.events.numbers import MISSING, decimal_mark, may_be_thousands

_SEPARATORS = ("\t", ";", "|", ",")
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 1000
_LEAST_ROWS = 80  # more than twice as many as titles take
_NUMBER_OR_TIME = re.compile(r"[-+\u2212($€£]*[.,]?\d[\d\s.,:/'+\-eETZ%)$€£]*([AP]M|UTC|GMT)?|[-+]?inf(inity)?", re.I)


@dataclass(frozen=True)
class Layout:
    separator: str
    skipped_lines: int  # all that come before the first row of values
    header: tuple[str, ...] | None
    first_row: tuple[str, ...]
    decimal: str | None  # None where the sample leaves it open
    doubtful: tuple[int, ...]  # columns whose points may mark thousands


def folded(name: object) -> str:
    """A column name without the differences that people do not mean: letter case, spaces and hyphens."""
    return re.sub(r"[\s_-]+", "_", str(name).strip()).casefold()


def find_layout(sample: str, expected: Collection[str]) -> Layout | None:
    """The layout of the file that starts with the whole lines `sample`, or None if they are blank.

    `expected` are names that its header is likely to hold.
    """
    splits = {separator: _rows(sample, separator) for separator in _SEPARATORS if separator in sample + ","}
    sampled = min(map(len, splits.values()))  # fewer rows are read where they are wide, which must not count against it
    separator = max(splits, key=lambda candidate: _regularity(splits[candidate][: max(sampled, _LEAST_ROWS)]))
    if not _regularity(splits[separator]):
        separator = "\t" if _width(splits[","]) == 1 and "\t" in sample else ","
    rows = splits[separator]
    if not rows:
        return None
    width = _width(rows)
    rows = [(lines, cells) for lines, cells in rows if _spans(cells, width, rows[-1][1])]
    table = [(cells + [""] * width)[:width] for _, cells in rows]
    numeric = [column for column in range(width) if _mostly_numbers([cells[column] for cells in table[-20:]])]
    header = _header_row(table, numeric, {folded(name) for name in expected})
    if header is None:
        first = next((index for index, cells in enumerate(table) if any(_is_number(cell) for cell in cells)), 0)
    else:
        first = header + 1
    values = table[first:]
    decimal = decimal_mark([cell for cells in values for cell in cells], separator)
    may_group = separator != "," and decimal != ","
    return Layout(
        separator=separator,
        skipped_lines=rows[first][0].start if header is None else rows[header][0].stop,
        header=None if header is None else tuple(table[header]),
        first_row=tuple(values[0]) if values else (),
        decimal=decimal,
        doubtful=tuple(at for at in numeric if may_group and may_be_thousands([cells[at] for cells in values])),
    )


def _rows(sample: str, separator: str) -> list[tuple[range, list[str]]]:
    """The lines and cells of each of the first rows that hold something."""
    reader = csv.reader(io.StringIO(sample, newline=None), delimiter=separator, skipinitialspace=True)
    rows, start = [], 0
    for cells in reader:
        if any(cell.strip(" \t,;|") for cell in cells):
            rows.append((range(start, reader.line_num), [cell.strip() for cell in cells]))
        start = reader.line_num
        if len(rows) == _SAMPLE_ROWS or (len(rows) > _LEAST_ROWS and len(rows) * len(cells) > _SAMPLE_CELLS):
            break
    return rows


def _width(rows: list[tuple[range, list[str]]]) -> int:
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _regularity(rows: list[tuple[range, list[str]]]) -> int:
    """How many rows a separator splits into the usual number of cells."""
    width = _width(rows)
    return sum(len(cells) == width for _, cells in rows) if width > 1 else 0


def _spans(cells: list[str], width: int, last_row: list[str]) -> bool:
    """Whether a row is as wide as the table, give or take a separator at the end of lines."""
    return (len(cells) >= width and not any(cells[width:])) or (len(cells) == width - 1 and not last_row[-1])


def _header_row(table: list[list[str]], numeric: list[int], expected: set[str]) -> int | None:
    """Among the rows above the first one of numbers, the one most like a header. The others are titles."""
    numbered = table[0][not table[0][0] :]  # as pandas heads a table that had no names
    if len(numbered) > 3 and numbered == [str(position) for position in range(len(numbered))]:
        return 0
    best, best_score = None, (0, 0)
    for index, cells in enumerate(table):
        known = sum(folded(cell) in expected for cell in cells)
        words = sum(_is_word(cells[column]) for column in numeric)
        if (
            not words
            and any(_is_number(cells[column]) for column in numeric)
            and 2 * sum(map(bool, cells)) > len(cells)
        ):
            break
        score = (known, sum(map(_is_word, cells)))
        is_title = not known and len(cells) > 2 and score[1] < 2
        if (known or not numeric or 2 * words >= len(numeric)) and not is_title and score > best_score:
            best, best_score = index, score
    return best


def _is_number(cell: str) -> bool:
    return _NUMBER_OR_TIME.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return cell.casefold() not in MISSING and not _is_number(cell)


def _mostly_numbers(cells: list[str]) -> bool:
    return 0 < sum(map(_is_number, cells)) >= sum(map(_is_word, cells))
