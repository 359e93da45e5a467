"""Numeric covariates that hold their values between changes, and their means over any stretch of time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hawkesdl.events.decay import Past


@dataclass(frozen=True, eq=False)
class StatePath:
    """Row r of `values` holds from just after `times[r]`, and window w has the rows `edges[w]:edges[w + 1]`.

    Before its first row, a window is taken to have stood as that row does.
    """

    times: np.ndarray
    edges: np.ndarray
    values: np.ndarray  # (rows, covariates)

    @classmethod
    def of_one_window(cls, times: np.ndarray, values: np.ndarray) -> "StatePath":
        return cls(times, np.array([0, len(times)]), values)

    @cached_property
    def windows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.edges) - 1), np.diff(self.edges))

    @cached_property
    def changes(self) -> np.ndarray:
        """(rows, covariates): whether the value differs from the one before, or opens its window."""
        earlier, later = self.values[:-1], self.values[1:]
        changes = np.ones(self.values.shape, bool)
        changes[1:] = (later != earlier) & ~(np.isnan(later) & np.isnan(earlier))
        changes[self.edges[self.edges < len(changes)]] = True
        return changes

    @cached_property
    def changed_at(self) -> np.ndarray:
        """For each row, the time of the latest change of any covariate."""
        return self.times[np.maximum.accumulate(np.arange(len(self.times)) * self.changes.any(1))]

    def held_until(self, ends: np.ndarray) -> np.ndarray:
        """When each row stops holding, if the windows have these ends."""
        last = self.edges[1:][self.windows] == np.arange(1, len(self.times) + 1)
        return np.where(last, ends[self.windows], np.roll(self.times, -1))

    def rows_at(self, times: np.ndarray, windows: np.ndarray) -> np.ndarray:
        past = Past.at_times(self.times, self.edges, times, windows)
        return np.maximum(past.stop - 1, past.first)

    def means(
        self, covariate: int, lows: np.ndarray, highs: np.ndarray, windows: np.ndarray, slack: float
    ) -> np.ndarray:
        """Of the known values from `lows` to `highs`. A change within `slack` of either counts as lying on it."""
        firsts, lasts = self.rows_at(lows + slack, windows), self.rows_at(highs - slack, windows)
        means = self.values[lasts, covariate]
        # Where one value held throughout, it stays free of the integrals' rounding.
        mixed = self._runs[firsts, covariate] != self._runs[lasts, covariate]
        later = self.integrals(highs[mixed], lasts[mixed], covariate)
        total, known = later - self.integrals(lows[mixed], firsts[mixed], covariate)
        means[mixed] = np.divide(total, known, out=np.full(len(total), np.nan), where=known > slack)
        return means

    def integrals(self, times: np.ndarray, rows: np.ndarray, covariates: int | slice = slice(None)) -> np.ndarray:
        """(covariates, 2, times): of the values and of their being known, up to times at which these `rows` hold."""
        totals, integrands = self._totals[covariates], self._integrands[covariates]
        return totals.take(rows, -1) + integrands.take(rows, -1) * (times - self.times[rows])

    @cached_property
    def _runs(self) -> np.ndarray:
        return self.changes.cumsum(0)

    @cached_property
    def _integrands(self) -> np.ndarray:
        known = np.isfinite(self.values.T)
        return np.stack([np.where(known, self.values.T, 0), known], axis=1)

    @cached_property
    def _totals(self) -> np.ndarray:
        totals = np.zeros(self._integrands.shape)
        holds = np.diff(self.times) * (np.diff(self.windows) == 0)
        np.cumsum(self._integrands[..., :-1] * holds, axis=-1, out=totals[..., 1:])
        return totals
