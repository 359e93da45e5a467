"""A vendor's table, with each column checked as it is taken."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.reading.delimited import Delimited
from hawkesdl.events.reading.files import read_header, read_table
from hawkesdl.events.reading.formats import typed_columns
from hawkesdl.events.reading.layout import folded
from hawkesdl.events.reading.numbers import cell_error, require_numbers
from hawkesdl.events.reading.times import Spelling, parse_times
from hawkesdl.markets.feed import DAY_LENGTH
from hawkesdl.markets.settings import Column, ColumnMap

_NO_MAP = ColumnMap()
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?!\d)")


def day_in_name(path: Path) -> str | None:
    """The first date in a file's name, such as 2024-01-31 or 20240131."""
    for year, _, month, day in _DATE.findall(path.name):
        try:
            return date(int(year), int(month), int(day)).isoformat()
        except ValueError:
            continue
    return None


def header_of(path: Path) -> tuple[str, ...]:
    """The column names in lower case; none if there is no header."""
    return tuple(folded(name) for name in read_header(path) or ())


def first_row(path: Path) -> Sequence[str]:
    """The cells of a text file's first row of values. Of a typed file, its column names."""
    with typed_columns(path) as typed:
        return typed[0].names if typed else next(iter(Delimited.of(path, set()).layout.rows), ())


@dataclass(frozen=True, eq=False)
class VendorTable:
    path: Path
    frame: pd.DataFrame

    @classmethod
    def read(
        cls, path: Path, columns: Sequence[Column], optional: Sequence[str] = (), text: Sequence[Column] = ()
    ) -> "VendorTable":
        """Columns are names, or positions counted from 1. Those in `text` are never read as numbers."""
        positions = [column for column in columns if isinstance(column, int)]
        header = header_of(path) if 0 < len(positions) < len(columns) else ()
        names = [*header, *(f"column {number + 1}" for number in range(len(header), max(positions, default=0)))]

        def named(column: Column) -> str:
            return names[column - 1] if isinstance(column, int) else column

        wanted = {column: named(column) for column in (*columns, *optional)}
        required = [wanted[column] for column in columns]
        frame = read_table(path, required, optional=optional, names=names or None, text=list(map(named, text)))
        found = {str(column): frame[name] for column, name in wanted.items() if name in frame}
        return cls(path, pd.DataFrame(found, copy=False))

    def reversed(self) -> "VendorTable":
        return VendorTable(self.path, self.frame.iloc[::-1].reset_index(drop=True))

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: Column | None) -> bool:
        return str(column) in self.frame

    def __getitem__(self, column: Column) -> pd.Series:
        return self.frame[str(column)]

    def numbers(self, column: Column, gap: float | None = None, within: tuple[int, int] | None = None) -> np.ndarray:
        """An empty cell counts as `gap`. Without one, it is an error, and so is an infinite value."""
        values = require_numbers(self[column], str(self.path))
        if values.dtype == np.float32:  # through its shortest digits, so that 0.1 stays 0.1
            codes, distinct = pd.factorize(values, use_na_sentinel=False)
            values = distinct.astype(str).astype(float)[codes]
        if values.dtype.kind == "f" and (empty := np.isnan(values)).any():
            if gap is None:
                raise self._error(
                    column, empty, "is not a number. Fix the row; if it is the last, the file is cut short."
                )
            values = np.where(empty, gap, values)
        if gap is None and values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
            raise self._error(column, infinite, "is infinite. Fix the row, or remove it.")
        if within and (outside := (values < within[0]) | (values > within[1])).any():
            raise self._error(column, outside, f"is not between {within[0]} and {within[1]}. Check the column order.")
        return values

    def labels(self, column: Column) -> pd.Categorical:
        codes, values = pd.factorize(self[column])
        decimals = ".0" if values.dtype.kind == "f" else ""  # whole numbers turn into floats beside an empty cell
        return pd.Categorical.from_codes(codes, [str(value).removesuffix(decimals) for value in values], validate=False)

    def where(self, column: Column, test: Callable[[str], bool]) -> np.ndarray:
        """Which rows have a label that passes, in capitals. An empty cell is the label ""."""
        labels = self.labels(column)
        return np.array([test(label.upper()) for label in (*labels.categories, "")]).take(labels.codes)

    def depths(self, deeper: Mapping[str, Sequence[Column]]) -> dict[str, np.ndarray]:
        """For each side, the total of those of its columns of sizes that the table has."""
        found = {side: [column for column in columns if column in self] for side, columns in deeper.items()}
        return {
            f"{side}_depth": np.sum([self.numbers(column, gap=0) for column in columns], axis=0, dtype=float)
            for side, columns in found.items()
            if columns
        }

    def labels_of(self, **columns: Column | None) -> dict[str, pd.Categorical]:
        """Those of the columns that the table has, and that are not all empty, under new names."""
        found = {name: self.labels(column) for name, column in columns.items() if column and column in self}
        return {name: labels for name, labels in found.items() if len(labels.categories)}

    def coded(self, column: Column, meanings: dict[str, int], remedy: str = "Fix the row.") -> np.ndarray:
        """What each label means, whatever its letter case. An empty cell is the label ""."""
        labels, unknown = self.labels(column), np.iinfo(np.int8).min
        lookup = [meanings.get(label.lower(), unknown) for label in (*labels.categories, "")]
        codes = np.array(lookup, np.int8).take(labels.codes)
        if (codes == unknown).any():
            raise self._error(column, codes == unknown, f"is none of {', '.join(filter(None, meanings))}. {remedy}")
        return codes

    def times(
        self, column: Column, date: Column | None = None, columns: ColumnMap = _NO_MAP
    ) -> tuple[np.ndarray, bool]:
        """Nanoseconds since 1970, and whether in UTC. Times of day take their day from `date` or the file's name."""
        if not len(self):
            return np.empty(0, np.int64), True
        dates = None if date is None else self[date]
        spelling = Spelling(
            columns.time_unit, columns.time_format, columns.date_order, columns.time_zone, "ingest.columns"
        )
        times = parse_times(self[column], str(self.path), spelling, dates)
        if times.kind != "elapsed":
            return times.nanoseconds, times.kind == "utc"
        day = day_in_name(self.path)
        if (outside := (times.nanoseconds < 0) | (times.nanoseconds > DAY_LENGTH)).any():
            raise self._error(
                column, outside, "is neither a Unix time nor a time of day. Set ingest.columns.time_unit."
            )
        if day is None:
            raise DataError(
                f"{self.path} has times of day but no date. Put one such as 2024-01-31 in the file's name, or name a "
                "column of dates in ingest.columns."
            )
        clock = pd.Series((pd.Timestamp(day).value + times.nanoseconds).view("M8[ns]"), name=column)
        times = parse_times(clock, str(self.path), spelling)
        return times.nanoseconds, times.kind == "utc"

    def _error(self, column: Column, bad: np.ndarray, problem: str) -> DataError:
        rows = self.frame.index  # some may have been left out
        return cell_error(str(self.path), self[column].reindex(range(rows[-1] + 1)), rows[bad.argmax()], problem)
