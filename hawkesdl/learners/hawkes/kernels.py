"""A kernel: the rate that one event of a source class adds to a target class, as a sum of exponentials."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from hawkesdl.settings import Settings

_CLEAR = 4  # standard errors
Z_95 = 1.96


class Terms(NamedTuple):
    """Every exponential of every kernel."""

    targets: np.ndarray
    sources: np.ndarray
    branchings: np.ndarray
    decays: np.ndarray


class Kernel(Settings):
    """kernel(lag) = sum over k of branchings[k] * decays[k] * exp(-decays[k] * lag)"""

    target: int = Field(description="The class that is excited.")
    source: int = Field(description="The class that excites it.")
    branchings: tuple[float, ...] = Field(description="The events that one event triggers directly by each term.")
    decays: tuple[float, ...] = Field(description="How fast each term fades, per second. The fastest is first.")
    covariance: tuple[tuple[float, ...], ...] = Field(
        description="Of the branchings and then the decays. It is 0 for a parameter that was given, or is at a bound."
    )

    @property
    def errors(self) -> np.ndarray:
        """Of the branchings and of the decays, as two rows. NaN where there is none."""
        variances = np.diag(self.covariance).reshape(2, -1)
        return np.sqrt(np.where(variances > 0, variances, np.nan))

    @property
    def branching_error(self) -> float:
        """Of the sum of the branchings."""
        variance = np.array(self.covariance)[: len(self.decays), : len(self.decays)].sum()
        return float(np.sqrt(variance)) if variance > 0 else np.nan

    def widened(self, error: float) -> "Kernel":
        """With at least this `branching_error`. Its slowest term takes the difference."""
        covariance, slowest = np.array(self.covariance), len(self.decays) - 1
        covariance[slowest, slowest] += max(error**2 - np.nan_to_num(self.branching_error) ** 2, 0)
        return self.model_copy(update={"covariance": tuple(map(tuple, covariance.tolist()))})

    def is_clear(self, term: int) -> bool:
        """Whether that term's branching ratio is far from 0."""
        return not self.branchings[term] < _CLEAR * self.errors[0, term]

    def at(self, lags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its values, and their standard errors by the delta method."""
        ages = np.outer(lags, self.decays)
        densities = np.exp(-ages) * self.decays
        slopes = np.hstack([densities, np.exp(-ages) * (1 - ages) * self.branchings])
        return densities @ self.branchings, np.sqrt((slopes @ self.covariance * slopes).sum(1).clip(0))
