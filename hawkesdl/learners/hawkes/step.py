"""A Hawkes process, one event at a time. The past holds a decayed count for each source and decay.

On a clock, an event came at any time in its tick, so it counts for what is left of it, on average, at its stamp.
"""

from typing import NamedTuple

import numpy as np

from hawkesdl.events.classes import Classes
from hawkesdl.learners.hawkes import shares
from hawkesdl.learners.hawkes.kernels import Terms
from hawkesdl.learners.hawkes.weights import Weights
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.forward.columns import weighing_column
from hawkesdl.models.forward.interface import Reads
from hawkesdl.models.step import LONG_AGO, Answer, Event, Step
from hawkesdl.models.tracing.traced import lookup


class _Past(NamedTuple):
    time: np.ndarray
    counts: np.ndarray


class HawkesStep(Step):
    """cascade: on a clock, that of the model."""

    strict = True

    def __init__(
        self,
        classes: Classes,
        backgrounds: np.ndarray,
        background_baseline: Baseline,
        terms: Terms,
        weights: Weights | None,
        tick: float = 0,
        cascade: np.ndarray | None = None,
    ) -> None:
        powers = weights.powers if weights else ()
        self.reads = Reads(classes, (), tuple(weighing_column(power.outcome, power.weighting) for power in powers))
        self.backgrounds, self.background_baseline, self.weights = backgrounds, background_baseline, weights
        self.parts = background_baseline.part_of(classes.type_index)
        self.terms, self.tick, self.cascade = terms, tick, cascade
        self.decays, fading = np.unique(terms.decays, return_inverse=True)
        counts, self.count_of_term = np.unique(terms.sources * len(self.decays) + fading, return_inverse=True)
        self.sources, self.fading = np.divmod(counts, max(len(self.decays), 1))
        self.left = shares.of(self.decays, tick).later[0][self.fading]
        self.effects = np.zeros((len(counts), len(classes)))
        np.add.at(self.effects, (self.count_of_term, terms.targets), terms.branchings * terms.decays)

    def start(self) -> _Past:
        return _Past(np.array([LONG_AGO]), np.zeros(len(self.sources)))

    def update(self, seen: _Past, whole: _Past, event: Event) -> _Past:
        jumps = (event.code == self.sources) * self.left * self._weight(event)
        return _Past(event.time, self._faded(whole.counts, event.time - whole.time) + jumps)

    def read(self, past: _Past, time: np.ndarray, covariates: np.ndarray) -> Answer:
        age = np.maximum(time - self.tick - past.time, 0) if self.tick else time - past.time
        counts = self._faded(past.counts.clip(0), age) * self.left
        factors = np.concatenate([part.at(time) for part in self.background_baseline.parts])
        rates = factors[self.parts] * self.backgrounds + counts @ self.effects
        if self.cascade is not None:
            rates = rates @ self.cascade.T
            return Answer(rates.sum(keepdims=True), rates)
        background = (factors * np.bincount(self.parts, self.backgrounds, len(factors))).sum(keepdims=True)
        return Answer(background + counts @ self.effects.sum(1, keepdims=True), rates)

    def _faded(self, counts: np.ndarray, age: np.ndarray) -> np.ndarray:
        return counts * np.exp(-self.decays * age)[self.fading]

    def _weight(self, event: Event) -> np.ndarray | float:
        if self.weights is None:
            return 1.0
        return np.exp(self.weights.log_product(event.outcomes) - lookup(np.array(self.weights.offsets), event.code))
