"""A covariate as the columns of a regression: indicators of its levels, or a natural cubic spline."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hawkesdl.scores.explanation.sample import Sample

_MOST_LEVELS, _FEW_NUMBERS = 30, 8
_REPORTED = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
_KNOTS = {0: 2, 200: 3, 1000: 4, 5000: 5}  # from this many events, so that few events get a straight line
_EVENTS_PER_SUBJECT = 4  # what a subject counts as, for a covariate that never changes within it
_MOST_COLUMNS, _EVENTS_PER_COLUMN = 120, 100  # of all the splines together
_DIGITS = 3  # of the range of the reported values
_MOST_ROWS = 50_000
_ROWS_AT_ONCE = 8000  # which stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Term:
    """values: those at which the effect is reported, against `values[reference]`. knots: None for levels.

    has_others: some rows have a missing value or a rare level, and those share one more column.
    """

    name: str
    values: pd.Index
    reference: int
    knots: np.ndarray | None
    has_others: bool
    of_subjects: bool

    def columns(self, values: pd.Series | pd.Index) -> np.ndarray:
        if self.knots is None:
            codes = self.values.get_indexer(pd.Index(values))
            columns, others = codes[:, None] == np.delete(np.arange(len(self.values)), self.reference), codes < 0
        else:
            numbers = values.to_numpy(float, na_value=np.nan)
            others = ~np.isfinite(numbers)
            columns = _natural_spline(np.where(others, self.knots[0], numbers), self.knots)
        if self.has_others:
            columns = np.column_stack([columns, others])
        return columns.astype(np.float32, copy=False)

    @property
    def contrasts(self) -> np.ndarray:
        """(values, columns): what the columns change by, from the reference to each value."""
        columns = self.columns(self.values).astype(float)
        return columns - columns[self.reference]


def terms_of(sample: Sample, names: list[str]) -> list[Term]:
    """A covariate that never varies has none."""
    most_knots = max(2, 1 + min(_MOST_COLUMNS, len(sample.events) // _EVENTS_PER_COLUMN) // max(1, len(names)))
    terms = (_term(sample, name, most_knots) for name in names)
    return [term for term in terms if term is not None and len(term.values) > 1]


def design_of(terms: list[Term], rows: pd.DataFrame) -> np.ndarray:
    """An intercept, and then each term's columns."""
    columns = [term.columns(rows[term.name]).T for term in terms]
    return np.vstack([np.ones(len(rows), np.float32), *columns]).T  # whole columns are quicker to scale than short rows


def _term(sample: Sample, name: str, most_knots: int) -> Term | None:
    column, of_subjects = sample.rows[name], sample.is_of_subjects(name)
    known = column.notna().to_numpy()
    if not known.any():
        return None
    at_risk = known & (sample.exposure > 0)
    # A covariate of marks is known only at the events.
    weights = sample.exposure * at_risk if at_risk.any() else known.astype(float)
    has_others = bool((~known[sample.events]).any() or (at_risk.any() and not known.all()))
    if column.dtype.kind not in "iuf":
        sizes = pd.Series(weights).groupby(column, observed=True).sum()
        levels = pd.Index(sorted(sizes.nlargest(_MOST_LEVELS).index, key=str))
        with_events = levels.isin(column.iloc[sample.events].unique())
        return Term(name, levels, int(with_events.argmax()), None, has_others or len(sizes) > len(levels), of_subjects)

    kept = np.flatnonzero(weights)
    kept = kept[:: 1 + len(kept) // _MOST_ROWS]
    numbers = column.to_numpy(float, na_value=np.nan)
    distinct = np.unique(numbers[known])

    def quantiles(shares: np.ndarray | tuple[float, ...]) -> np.ndarray:
        return np.unique(np.quantile(numbers[kept], shares, weights=weights[kept], method="inverted_cdf"))

    evidence = min(len(sample.events), _EVENTS_PER_SUBJECT * sample.subject_count if of_subjects else np.inf)
    size = min(most_knots, max(count for least, count in _KNOTS.items() if evidence >= least))
    knots = distinct if len(distinct) <= size else quantiles(np.linspace(0.05, 0.95, size))
    if len(knots) < 2:  # nearly all of the rows have one value
        knots = distinct[[0, -1]]
    if len(distinct) <= _FEW_NUMBERS:
        return Term(name, pd.Index(distinct), 0, knots, has_others, of_subjects)
    values, median = quantiles(_REPORTED), quantiles((0.5,))[0]
    values = values if len(values) > 1 else np.union1d(values, knots)
    digits = _DIGITS - int(np.ceil(np.log10(np.ptp(values))))
    values, median = np.unique(values.round(digits)) + 0.0, median.round(digits)  # adding 0.0 drops the sign of -0.0
    return Term(name, pd.Index(values), int(np.searchsorted(values, median)), knots, has_others, of_subjects)


def _natural_spline(numbers: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """A column for each knot but the first, which is 1 there and 0 at the others. It is straight beyond the knots."""

    def powers(points: np.ndarray) -> np.ndarray:
        """As (columns, points)."""
        scaled, places = ((x - knots[0]) / (knots[-1] - knots[0]) for x in (points, knots[:-1, None]))
        inner = np.maximum(np.minimum(scaled, 1) - places, 0)
        cubes = inner * inner * (inner + 3 * np.maximum(scaled - 1, 0)) / (1 - places)
        return np.vstack([scaled, cubes[:-1] - cubes[-1]])

    to_columns = np.linalg.inv(powers(knots[1:]))
    parts = np.array_split(numbers, 1 + len(numbers) // _ROWS_AT_ONCE)
    return np.hstack([(to_columns @ powers(part)).astype(np.float32) for part in parts]).T
