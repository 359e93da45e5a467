"""Covariates and outcomes as rows of floats, which is how compiled loops read them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError, suggestion
from hawkesdl.events.settings import Weighting

_LARGEST = float(np.finfo(float).max)
_WEIGHING_RANGES = {"exp": (-1e300, math.log(1e25)), "log": (0, 1e300)}


@dataclass(frozen=True)
class Column:
    """levels: of a category, which is held as its position. One past the last stands for any unknown level.

    low, high: the range of a number. optional: it was missing in some training events.
    late: an outcome that is known only after its event, and so never joins the past.
    """

    name: str
    levels: tuple[str | None, ...] = ()
    low: float = -_LARGEST
    high: float = _LARGEST
    optional: bool = False
    late: bool = False

    def encode(self, values: pd.Series) -> np.ndarray:
        if self.levels:
            codes, found = pd.factorize(values, use_na_sentinel=False)
            return np.array([self.position(level) for level in found], float)[codes]
        if values.dtype.kind not in "biuf" and values.notna().any():
            raise self.refusal(values.dropna().iloc[0])
        numbers = values.to_numpy(float, na_value=np.nan)
        if (outside := (numbers < self.low) | (numbers > self.high)).any():
            raise self.refusal(numbers[outside][0])
        if (self.low, self.high) != (-_LARGEST, _LARGEST) and not self.optional and np.isnan(numbers).any():
            raise self.refusal(np.nan)  # a weight, for which no typical value can stand in
        return numbers

    def number(self, value: Any) -> float:
        """One value from a live feed, where an unknown level is more likely a slip than news."""
        if self.levels:
            if (position := self.position(value)) == len(self.levels):
                raise DataError(
                    f"The model knows no level {value!r} of {self.name!r}. {suggestion(value, self.levels)}"
                )
            return position
        try:
            number = math.nan if value is None or value is pd.NA else float(value)
        except (TypeError, ValueError, OverflowError):
            raise self.refusal(value) from None
        if self.low <= number <= self.high or (self.optional and math.isnan(number)):
            return number
        raise self.refusal(value)

    def decode(self, values: np.ndarray) -> np.ndarray | pd.api.extensions.ExtensionArray:
        return pd.array([*self.levels, None], dtype="str").take(values.astype(np.intp)) if self.levels else values

    def position(self, level: object) -> int:
        labels = (None,) if pd.isna(level) else (str(level), label_of(level))
        return next((self.levels.index(label) for label in labels if label in self.levels), len(self.levels))

    def refusal(self, value: object) -> DataError:
        rule = "a finite number" if self.high == _LARGEST else f"a number from {self.low:.4g} to {self.high:.4g}"
        shown = repr(value) if isinstance(value, str) else value
        return DataError(f"{self.name!r} is {shown}, but the model needs {rule}.")


def weighing_column(outcome: str, weighting: Weighting) -> Column:
    """An outcome of `history.weights`, with the values that give a valid weight."""
    return Column(outcome, (), *_WEIGHING_RANGES.get(weighting, (0, 1e25)))


def label_of(value: object) -> str:
    """A row of numbers holds the label 1 as 1.0."""
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value)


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
    values = {column.name: column.decode(numbers) for column, numbers in zip(columns, table.T, strict=True)}
    return pd.DataFrame(values, index=pd.RangeIndex(len(table)))
