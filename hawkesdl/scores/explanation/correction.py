"""A small regression with a fit as its offset, which measures what the fit has missed along some columns.

    rates:    the expected events in row r are  exp(offset_r + x_r b)
    ratios:   the log-odds of one class against another are  offset_r + x_r b

The prior on b is too wide to move an estimate that the events determine. It only keeps the others finite.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from hawkesdl.models.clustered import clustered
from hawkesdl.scores.explanation.sample import cluster_slices

_PRIOR_PRECISION = 0.01
_MOST_PRIOR_SHARE = 0.05  # of an estimate's variance. With more, the events do not determine it.
_FEW_DEGREES = 3
_MOST_STEPS, _MOST_HALVINGS, _TOLERANCE = 40, 30, 1e-3


@dataclass(frozen=True, eq=False)
class Correction:
    """design: (rows, columns). happened: whether each row is an event of the target. of_rates: else of a ratio."""

    design: np.ndarray
    offset: np.ndarray
    happened: np.ndarray
    of_rates: bool

    def estimates(self, contrasts: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each contrast, its error and its degrees of freedom. It is NaN if the events do not determine it."""
        weights, scores, parts = self._maximum(cluster_slices(clusters))
        information = parts.sum(0) + _PRIOR_PRECISION * np.eye(len(weights))
        directions = np.linalg.solve(information, contrasts.T)
        variances = (directions * contrasts.T).sum(0)
        determined = _PRIOR_PRECISION * np.square(directions).sum(0) <= _MOST_PRIOR_SHARE * variances
        errors = clustered(scores, information, parts, contrasts)
        # So few clusters may agree by chance, or be fitted exactly. The events' own noise is then the least error.
        least = np.sqrt(variances.clip(0)) * (errors.degrees_of_freedom < _FEW_DEGREES)
        estimates = np.where(determined, contrasts @ weights, np.nan)
        return estimates, np.maximum(errors.standard_errors, least), errors.degrees_of_freedom

    def weights(self) -> np.ndarray:
        return self._maximum(cluster_slices(np.arange(len(self.design)) // 20_000))[0]

    def _maximum(self, clusters: list[slice]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By Newton's method. Also each cluster's score and information there."""
        size = self.design.shape[1]
        weights, shifts = np.zeros(size), np.zeros(len(self.design))
        for _ in range(_MOST_STEPS):
            scores, parts = self._derivatives(shifts, clusters)
            gradient = scores.sum(0) - _PRIOR_PRECISION * weights
            step = np.linalg.solve(parts.sum(0) + _PRIOR_PRECISION * np.eye(size), gradient)
            if step @ gradient < _TOLERANCE:
                return weights + step, scores - parts @ step, parts
            change, before = self.design @ step.astype(np.float32), self._objective(weights, shifts)
            for _ in range(_MOST_HALVINGS):
                if self._objective(weights + step, shifts + change) > before:
                    break
                step, change = step / 2, change / 2
            weights, shifts = weights + step, shifts + change
        return weights, scores, parts

    def _objective(self, weights: np.ndarray, shifts: np.ndarray) -> float:
        with np.errstate(over="ignore"):
            expected = np.exp(self.offset + shifts) if self.of_rates else np.logaddexp(0, self.offset + shifts)
        return float(shifts[self.happened].sum() - expected.sum() - _PRIOR_PRECISION * weights @ weights / 2)

    def _derivatives(self, shifts: np.ndarray, clusters: list[slice]) -> tuple[np.ndarray, np.ndarray]:
        means = (np.exp if self.of_rates else expit)(self.offset + shifts)
        deviations, residuals = np.sqrt(means if self.of_rates else means * (1 - means)), self.happened - means
        scores, parts = [], []
        for rows in clusters:
            scaled = self.design[rows] * deviations[rows, None]
            scores.append(residuals[rows] @ self.design[rows])
            parts.append(scaled.T @ scaled)
        return np.array(scores), np.array(parts)


def rate_offset(expected: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """The log of the `expected` events, scaled to add up to those that came, so that Newton's method starts near."""
    with np.errstate(divide="ignore"):
        return np.log(expected * (happened.sum() / expected.sum()))
