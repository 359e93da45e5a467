"""Where the table is in a text file, judged from its first lines."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from statistics import mode

BLANK = ' \t,;|"\x1a'  # all that a row without values holds
_SEPARATORS = "\t;|,"  # in order of preference, as commas also turn up within cells
_SAMPLE_LINES = 60  # well more than titles take
_NUMBER_OR_TIME = re.compile(r"[-+\u2212($€£]*\.?\d[\d\s.:/'+\-eETZ%)$€£]*([AP]M|UTC|GMT)?", re.I)


@dataclass(frozen=True)
class TextLayout:
    separator: str
    skipped_lines: int  # all that come before the first row of values
    header: tuple[str, ...] | None
    rows: list[list[str]]  # the first few


def folded(name: object) -> str:
    """A column name without the differences that people do not mean: letter case, spaces and hyphens."""
    return re.sub(r"[\s_-]+", "_", str(name).strip()).casefold()


def find_layout(sample: str, expected: Collection[str]) -> TextLayout | None:
    """The layout of the file that starts with `sample`, or None if it is blank. Its header may hold `expected`."""
    lines = re.split(r"\r\n?|\n", sample, maxsplit=_SAMPLE_LINES)[:_SAMPLE_LINES]
    pieces = {number: _pieces(line) for number, line in enumerate(lines) if line.strip(BLANK)}
    if not pieces:
        return None
    top, is_header = _top_line(pieces, expected)
    separator = _separator(lines[top])
    reader = csv.reader([line for line in lines[top:] if line.strip(BLANK)], delimiter=separator, skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader]
    if not is_header:
        return TextLayout(separator, top, None, rows)
    width = mode(map(len, rows[1:] or rows))
    # A separator may end the header alone, or every line but the header.
    only_ends_differ = not any(cell for row in rows for cell in row[min(width, len(rows[0])) :])
    return TextLayout(separator, top + 1, tuple([*rows[0], ""][:width] if only_ends_differ else rows[0]), rows[1:])


def _pieces(line: str) -> list[str]:
    """A line cut at every separator, as titles do not show which one the table uses."""
    return [piece.strip(' "') for piece in re.split(f"[{_SEPARATORS}]", line)]


def _top_line(lines: dict[int, list[str]], expected: Collection[str]) -> tuple[int, bool]:
    """The number of the table's first line, and whether that is a header. Lines above it are titles."""
    numeric = {at: tuple(bool(_NUMBER_OR_TIME.fullmatch(piece)) for piece in line) for at, line in lines.items()}
    first, numbered = next(iter(lines.items()))
    if len(numbered) > 3 and ",".join(numbered).lstrip(",") == ",".join(map(str, range(sum(numeric[first])))):
        return first, True  # as pandas heads a table that had no names
    usual = mode([pattern for pattern in reversed(numeric.values()) if any(pattern)] or [()])
    headers = {}
    for at, line in lines.items():
        if numeric[at] == usual:
            break
        named, only_words = any(folded(piece) in expected for piece in line), not any(numeric[at])
        words = sum(map(bool, line)) - sum(numeric[at])
        wide = 2 * words >= sum(usual) and len(line) >= min(2, len(usual))  # a decimal comma makes two pieces
        if named or (only_words and wide):
            headers[at] = (named, only_words, words)
    if headers:
        return max(headers, key=headers.__getitem__), True
    return next(at for at in lines if 2 * sum(numeric[at]) >= sum(usual)), False


@lru_cache(maxsize=64)  # a file's first lines are looked at several times, and the sniffer is slow
def _separator(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(line, _SEPARATORS).delimiter
    except csv.Error:  # there is one column
        return ","
