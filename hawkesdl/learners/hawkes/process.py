"""A fitted Hawkes process over (type, mark) classes:

rate_i(t) = backgrounds[i] * background_baseline_i(t) * drivers_i(t)
            + sum over earlier events, of class j at time s with weight w, of
              w * sum over the terms from j to i of branching * decay * exp(-decay * (t - s))

Those are the rates at a level of 1. On a clock, the rate at a stamp is the count expected in its tick, given the
earlier ticks, divided by the tick.
"""

from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from hawkesdl.cores import one_blas_thread
from hawkesdl.events.classes import Classes, Label
from hawkesdl.learners.hawkes import shares
from hawkesdl.learners.hawkes.drivers import Drivers, Inhibition
from hawkesdl.learners.hawkes.kernels import Kernel, Terms
from hawkesdl.learners.hawkes.parameters import FASTEST
from hawkesdl.learners.hawkes.weights import Weights
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.level.chain import LevelLaw
from hawkesdl.settings import Settings

_WITHIN_LIMIT = 0.99  # of the fastest decay that the search tries, so that one which stopped there is beyond it
DecayStructure = Literal["fixed", "shared", "pair", "sum"]


class HawkesProcess(Settings):
    """The parameters that a fit saves, and what follows from them alone."""

    types: tuple[Label, ...] = Field(description="The event types.")
    marks: tuple[tuple[Label, ...], ...] | None = Field(description="Each type's marks.")
    backgrounds: tuple[float, ...] = Field(description="Each class's rate with no history, per second.")
    background_errors: tuple[float | None, ...] = Field(description="Their standard errors. None at a bound.")
    background_baseline: Baseline = Field(Baseline(), description="The factor of mean 1 on the backgrounds.")
    drivers: Drivers | None = Field(None, description="The factor of mean 1 from covariates and inhibition.")
    allowed_pairs: int | None = Field(None, description="How many pairs could have a kernel, unless all could.")
    kernels: tuple[Kernel, ...] = Field(description="Those that are not 0.")
    errors_at_zero: tuple[tuple[int, int, float], ...] = Field(
        (), description="For pairs with no kernel: the target, the source, and the error of that branching ratio of 0."
    )
    weights: Weights | None = Field(None, description="How outcomes weigh their events, if they do.")
    decay_structure: DecayStructure = Field(description="Given, one for all, one for each pair, or several for all.")
    training_log_likelihood: float = Field(description="The maximum that the fit reached.")
    converged: bool = Field(description="False if the search stopped at its step limit.")
    tick: float = Field(0, description="The step of the clock that it was fitted on, or 0.")
    slowest_resolved: float = Field(0, description="The lower limit at which a decay stopped, or 0 if none did.")
    level: LevelLaw | None = Field(None, description="The hidden factor on the backgrounds, if there is one.")
    tells_background: bool = Field(False, description="Whether predictions have those columns, unlike old runs.")
    rival_spectral_radius: float | None = Field(
        None, description="That of a fit with a level if this has none, or the reverse, if it is nearly as good."
    )

    @cached_property
    def classes(self) -> Classes:
        return Classes(self.types, self.marks)

    @property
    def inhibitions(self) -> tuple[Inhibition, ...]:
        return self.drivers.inhibitions if self.drivers else ()

    @property
    def terms(self) -> Terms:
        rows = [
            (kernel.target, kernel.source, *term)
            for kernel in self.kernels
            for term in zip(kernel.branchings, kernel.decays, strict=True)
        ]
        targets, sources, branchings, decays = np.array(rows, float).reshape(-1, 4).T.copy()
        return Terms(targets.astype(np.intp), sources.astype(np.intp), branchings, decays)

    @property
    def branchings(self) -> np.ndarray:
        """[i, j]: the events of class i that one event of class j triggers directly."""
        return self._matrix(self.terms.branchings)

    @property
    def branching_errors(self) -> np.ndarray:
        """Their standard errors, or NaN."""
        errors = np.full((len(self.classes),) * 2, np.nan)
        for target, source, error in self.errors_at_zero:
            errors[target, source] = error
        for kernel in self.kernels:
            errors[kernel.target, kernel.source] = kernel.branching_error
        return errors

    @property
    def spectral_radius(self) -> float:
        """Under 1 for a stationary process. The fit does not force it to be."""
        with one_blas_thread():
            return float(np.abs(np.linalg.eigvals(self.branchings)).max())

    @property
    def fastest_resolved(self) -> float:
        """The times cannot show the shape of a faster decay, or the search cannot reach it."""
        if self.decay_structure == "fixed":
            return np.inf
        return min(shares.RESOLVED / self.tick if self.tick else np.inf, _WITHIN_LIMIT * FASTEST)

    @property
    def too_fast(self) -> list[Kernel]:
        """The kernels with a term that is clearly there, but fades too fast for the clock."""
        return [kernel for kernel in self.kernels if kernel.decays[0] > self.fastest_resolved and kernel.is_clear(0)]

    @property
    def too_slow(self) -> list[Kernel]:
        """The kernels with a term that hardly fades within a window, so that most of its area is never seen."""
        return [kernel for kernel in self.kernels if kernel.decays[-1] <= self.slowest_resolved and kernel.is_clear(-1)]

    @property
    def cascade(self) -> np.ndarray:
        """[i, j]: on a clock, an event of class j with the children of class i that it has in its tick, and theirs."""
        terms = self.terms
        within = self._matrix(terms.branchings * shares.of(terms.decays, self.tick).within[0])
        return np.linalg.inv(np.eye(len(within)) - within)

    def _matrix(self, of_terms: np.ndarray) -> np.ndarray:
        matrix = np.zeros((len(self.classes),) * 2)
        np.add.at(matrix, self.terms[:2], of_terms)
        return matrix
