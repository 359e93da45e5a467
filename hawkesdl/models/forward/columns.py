"""Covariates and outcomes as rows of floats, which is how compiled loops read them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError, suggestion

_LARGEST = float(np.finfo(float).max)


@dataclass(frozen=True)
class Column:
    """levels: of a category, which is held as its position. One past the last stands for any unknown level.

    low, high: the range of a number. optional: it was missing in some training events.
    """

    name: str
    levels: tuple[str | None, ...] = ()
    low: float = -_LARGEST
    high: float = _LARGEST
    optional: bool = False

    def encode(self, values: pd.Series) -> np.ndarray:
        if self.levels:
            codes, found = pd.factorize(values, use_na_sentinel=False)
            return np.array([self.position(level) for level in found], float)[codes]
        if values.dtype.kind not in "biuf" and values.notna().any():
            raise self.refusal(values.dropna().iloc[0])
        numbers = values.to_numpy(float, na_value=np.nan)
        if (outside := (numbers < self.low) | (numbers > self.high)).any():
            raise self.refusal(numbers[outside][0])
        if (self.low, self.high) != (-_LARGEST, _LARGEST) and np.isnan(numbers).any():
            raise self.refusal(np.nan)  # a weight, for which no typical value can stand in
        return numbers

    def decode(self, values: np.ndarray) -> np.ndarray | pd.api.extensions.ExtensionArray:
        return pd.array([*self.levels, None], dtype="str").take(values.astype(np.intp)) if self.levels else values

    def position(self, level: object) -> int:
        label = None if pd.isna(level) else str(level)
        return self.levels.index(label) if label in self.levels else len(self.levels)

    def refusal(self, value: object) -> DataError:
        rule = "a finite number" if self.high == _LARGEST else f"a number from {self.low:.4g} to {self.high:.4g}"
        shown = repr(value) if isinstance(value, str) else value
        return DataError(f"{self.name!r} is {shown}, but the model needs {rule}.")


def as_floats(columns: Sequence[Column], rows: pd.DataFrame, place: str = "The events") -> np.ndarray:
    """(rows, columns)"""
    table = np.empty((len(rows), len(columns)))
    for position, column in enumerate(columns):
        if column.name not in rows:
            raise DataError(
                f"{place} lack {column.name!r}, which the model reads. {suggestion(column.name, rows.columns)}"
            )
        table[:, position] = column.encode(rows[column.name])
    return table


def as_frame(columns: Sequence[Column], table: np.ndarray) -> pd.DataFrame:
    values = {column.name: column.decode(own) for column, own in zip(columns, table.T, strict=True)}
    return pd.DataFrame(values, index=pd.RangeIndex(len(table)))
