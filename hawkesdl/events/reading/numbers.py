"""Numbers as people write them: decimal commas, thousands marks, currency signs, and words for a missing value."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hawkesdl.errors import DataError

_MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "--", "\u2014", ".", "?"}
)

_THOUSANDS = {".": ",", ",": "."}  # by the decimal mark
_NUMBER = {
    mark: re.compile(
        rf"[-+]?((([0-9]+|[1-9][0-9]{{0,2}}([{thousands}][0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"([eE][-+]?[0-9]+)?%?|inf|infinity)"
    )
    for mark, thousands in _THOUSANDS.items()
}
_DECORATION = "[\\s\u00a0\u202f\u2009'\u2019$€£¥]"
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_PROBE = 1000
DECIMAL_REMEDY = (
    "Save it with commas between cells, a decimal point and no thousands marks. For an event table, it is enough to "
    "set table.decimal to '.' or ','."
)


def cell_error(place: str, values: pd.Series, row: int, problem: str) -> DataError:
    """The error for one cell. Rows count from 1, below the header."""
    value = values.iloc[row]
    shown = "a missing value" if pd.isna(value) else repr(str(value)[:60])
    return DataError(f"{place}, column {values.name!r}, row {row + 1:,}: {shown} {problem}")


def check_cells(place: str, values: pd.Series, valid: np.ndarray | pd.Series, problem: str) -> None:
    if not valid.all():
        raise cell_error(place, values, int(valid.argmin()), problem)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that `cells` show, or None if they could be read either way, as 1,234 can."""
    readings = {tuple(mark for mark in ".," if _NUMBER[mark].fullmatch(cell)) for cell in cells if not cell.isalnum()}
    shown = [marks[0] for marks in readings if len(marks) == 1]
    return shown[0] if len(shown) == 1 else None


def may_be_thousands(cells: Sequence[str]) -> bool:
    """Whether a column looks like 763, 4.837, 1.020: whole numbers beside others with always three digits more."""
    pointed = {cell for cell in cells if "." in cell}
    whole = {cell for cell in cells if re.fullmatch(r"-?[1-9]\d{0,2}", cell)}
    return len(whole) > 1 and len(pointed) > 2 and all(map(_NUMBER[","].fullmatch, pointed))


def parse_numbers(values: pd.Series, place: str, decimal: str | None = None) -> pd.Series:
    """`values` as numbers if all of them are numbers or missing, and otherwise as they are.

    `decimal` settles a column that could be read either way.
    """
    if values.dtype != "str" or any(map(_cannot_be_a_number, values.iloc[:_PROBE].dropna().unique())):
        return values
    text = _plain(values)
    marks = [mark for mark in ".," if _matches(text, mark).all()]
    if not marks:
        return values
    if len(marks) == 2 and decimal is None and (commas := text.str.contains(",", regex=False)).any():
        problem = f"may hold a decimal comma or a thousands mark. {DECIMAL_REMEDY}"
        raise cell_error(place, values, int(commas.argmax()), problem)
    mark = decimal if decimal in marks else marks[0]
    percent = text.str.endswith("%")
    text = text.str.replace(_THOUSANDS[mark], "").str.replace(",", ".").str.removeprefix("+").str.removesuffix("%")
    whole = text.str.fullmatch(r"-?\d{1,18}|[1-8]\d{18}").all()
    numbers = pc.cast(pa.array(text), pa.int64() if whole else pa.float64()).to_numpy(zero_copy_only=False)
    return pd.Series(
        np.where(percent, numbers / 100, numbers) if percent.any() else numbers, values.index, name=values.name
    )


def stray_word(values: pd.Series) -> int | None:
    """The first row that spoils a text column of mostly numbers. None for a column of words."""
    probe = _plain(values.iloc[:: 1 + len(values) // _PROBE]).dropna()
    if 2 * (_matches(probe, ".") | _matches(probe, ",")).sum() <= len(probe):
        return None
    text = _plain(values)
    return int(max((_matches(text, mark) for mark in ".,"), key=np.sum).argmin())


def require_numbers(values: pd.Series, place: str) -> np.ndarray:
    """A column that can only hold numbers, with NaN where one is missing."""
    if values.dtype.kind not in "iufb":
        values = parse_numbers(values.astype("str"), place)
    if values.dtype.kind not in "iufb":
        raise cell_error(place, values, int(_matches(_plain(values), ".").argmin()), "is not a number. Fix the row.")
    return values.to_numpy()


def _cannot_be_a_number(cell: str) -> bool:
    """A quick test that spares most columns of words and dates the full one."""
    word = cell.strip().lower()
    return word not in _MISSING and "inf" not in word and bool(re.search(r"[a-df-z:/]|^\D*$|\d-\d", word))


def _plain(values: pd.Series) -> pd.Series:
    if not values.str.isascii().all():
        values = values.str.translate(_FULL_WIDTH)
    text = values.str.strip().str.lower()
    text = text.mask(text.isin(_MISSING)).str.replace(_DECORATION, "", regex=True).str.replace("\u2212", "-")
    return text.str.replace(r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True)  # accountants' negatives


def _matches(text: pd.Series, mark: str) -> np.ndarray:
    return (text.str.fullmatch(_NUMBER[mark].pattern) | text.isna()).to_numpy()
