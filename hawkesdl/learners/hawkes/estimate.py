"""A point that the search has reached, with its penalised log-likelihood."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hawkesdl.learners.hawkes.likelihood import inverse_rates
from hawkesdl.learners.hawkes.parameters import ParameterLayout, Parameters
from hawkesdl.learners.hawkes.sample import Sample
from hawkesdl.learners.training.newton import Box, Matrix, solver


@dataclass(frozen=True, eq=False)
class Estimate:
    """The parameters `at`, and how well they fit `sample`.

    value: the log-likelihood, or -inf for a starting point. noise: a factor on the parameters' variances.
    """

    sample: Sample
    layout: ParameterLayout
    at: Parameters
    value: float = -np.inf
    information: Matrix = None
    box: Box | None = None
    converged: bool = False
    noise: float = 1.0

    @classmethod
    def poisson(cls, sample: Sample) -> "Estimate":
        outcomes, effects, design = len(sample.spreads), sample.regression[0], sample.design
        means = design.factors(effects).portions @ design.levels if design else np.ones(sample.size)
        at = Parameters(1 / (means * sample.mean_baseline), np.empty((0, 0)), np.empty(0), effects, np.zeros(outcomes))
        layout = ParameterLayout(sample.size, np.empty(0, np.intp), 0, outcomes, effects=effects.shape[1])
        return cls(sample, layout, at, sample.poisson_value)

    @cached_property
    def inverses(self) -> np.ndarray:
        return inverse_rates(self.sample, self.layout, self.at.packed())

    @cached_property
    def used(self) -> np.ndarray:
        """Which decays have some effect."""
        return self.at.branchings.sum(1 if self.layout.per_pair else 0) > 0

    @property
    def fastest(self) -> float:
        """The fastest decay in use, per tick."""
        return float(np.exp(self.at.log_decays[self.used]).max(initial=0) * self.sample.events.tick)

    @property
    def slowest(self) -> float:
        """The lower bound on the decays, per second, if one in use has stopped at it. Otherwise 0."""
        assert self.box is not None
        low = self.layout.unpacked(self.box.low).log_decays
        return float(np.exp(low[self.used & (self.at.log_decays <= low)]).max(initial=0))

    @property
    def free(self) -> np.ndarray:
        """Which parameters the data settle: those inside their bounds, less the decays with no effect."""
        assert self.box is not None
        vector = self.at.packed()
        free = (vector > self.box.low) & (vector < self.box.high)
        self.layout.unpacked(free).log_decays[~self.used] = False
        return free

    def covariance(self, chosen: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Of the `chosen` parameters, given all but the `free` ones. NaN if the information has no inverse."""
        if (solve := solver(self.information, free)) is None:
            return np.full((len(chosen),) * 2, np.nan)
        return solve(np.equal.outer(np.arange(len(free)), chosen).astype(float))[chosen]

    @property
    def branching_z(self) -> float:
        """The sum of all branchings, in its standard errors."""
        chosen = np.zeros(len(self.layout))
        self.layout.unpacked(chosen).branchings[:] = 1
        solve = solver(self.information, self.free)
        variance = float(chosen @ solve(chosen)) if solve else 0
        return float(self.at.branchings.sum() / np.sqrt(variance)) if variance > 0 else 0

    @property
    def penalty(self) -> float:
        """The penalty in nats: BIC's per decay, and AIC's per branching, as few kernels may need an exponential.

        The first and second exponentials pay BIC's twice, so that noise hardly ever gains either.
        """
        choices = self.used.sum() + min(self.used.sum(), 1 if self.layout.per_pair else 2)
        branchings = np.count_nonzero(self.at.branchings) + self.layout.pair_penalty * len(self.layout.pairs)
        return float(branchings + choices * np.log(len(self.sample)) / 2)

    @property
    def score(self) -> float:
        return self.value / self.sample.dispersion - self.penalty

    @property
    def shows_excitation(self) -> bool:
        return self.score > self.sample.poisson_value / self.sample.dispersion + 1e-6
