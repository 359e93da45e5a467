"""A Hawkes process, one event at a time. The past holds a decayed count for each source and decay.

On a clock, an event came at any time in its tick, so it counts for what is left of it, on average, at its stamp.
"""

from typing import NamedTuple

import numpy as np

from hawkesdl.events.classes import Classes
from hawkesdl.learners.hawkes import shares
from hawkesdl.learners.hawkes.drivers import Drivers
from hawkesdl.learners.hawkes.kernels import Terms
from hawkesdl.learners.hawkes.weights import Weights
from hawkesdl.learners.training.scaling import blurred, scaled
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.forward.columns import Column, weighing_column
from hawkesdl.models.forward.interface import Reads
from hawkesdl.models.level.reference import ReferenceStep
from hawkesdl.models.step import LONG_AGO, Answer, Event
from hawkesdl.models.tracing.traced import lookup


class _Past(NamedTuple):
    time: np.ndarray
    counts: np.ndarray


class HawkesStep(ReferenceStep):
    """columns: the covariates that it is given, which include those of the `drivers`. cascade: the model's."""

    strict = True

    def __init__(
        self,
        classes: Classes,
        backgrounds: np.ndarray,
        background_baseline: Baseline,
        terms: Terms,
        weights: Weights | None,
        drivers: Drivers | None,
        columns: tuple[Column, ...],
        tick: float = 0,
        cascade: np.ndarray | None = None,
    ) -> None:
        powers = weights.powers if weights else ()
        self.reads = Reads(classes, columns, tuple(weighing_column(power.outcome, power.weighting) for power in powers))
        self.backgrounds, self.background_baseline, self.weights = backgrounds, background_baseline, weights
        self.parts = background_baseline.part_of(classes.type_index)
        self.terms, self.tick, self.cascade = terms, tick, cascade
        self.drivers, self.blurred = drivers, blurred(drivers.scalings) if drivers else ()
        inhibitions = drivers.inhibitions if drivers else ()
        sources = np.array([*terms.sources, *(inhibition.source for inhibition in inhibitions)], np.intp)
        decays = np.append(terms.decays, [inhibition.decay for inhibition in inhibitions])
        self.decays, fading = np.unique(decays, return_inverse=True)
        counts, places = np.unique(sources * len(self.decays) + fading, return_inverse=True)
        self.count_of_term, self.inhibiting = np.split(places, [len(terms.decays)])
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
        counts = self._counts(past, time) * self.left
        factors = self._baselines(time)
        rates = self._backgrounds(factors, past, time, covariates) + counts @ self.effects
        if self.cascade is not None:
            rates = rates @ self.cascade.T
            return Answer(rates.sum(keepdims=True), rates)
        if self.drivers:
            return Answer(rates.sum(keepdims=True), rates)
        background = (factors * np.bincount(self.parts, self.backgrounds, len(factors))).sum(keepdims=True)
        return Answer(background + counts @ self.effects.sum(1, keepdims=True), rates)

    def background(self, past: _Past, time: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        backgrounds = self._backgrounds(self._baselines(time), past, time, covariates)
        return backgrounds if self.cascade is None else backgrounds @ self.cascade.T

    def _backgrounds(self, baselines: np.ndarray, past: _Past, time: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        backgrounds = baselines[self.parts] * self.backgrounds
        if self.drivers is None:
            return backgrounds
        inputs = scaled(self.drivers.scalings, self.reads.covariates, covariates).values()
        counts = [self._counts(past, time)[place : place + 1] / self.left[place] for place in self.inhibiting]
        return backgrounds * self.drivers.factors(inputs, counts)[0]

    def _baselines(self, time: np.ndarray) -> np.ndarray:
        return np.concatenate([part.at(time) for part in self.background_baseline.parts])

    def _counts(self, past: _Past, time: np.ndarray) -> np.ndarray:
        age = np.maximum(time - self.tick - past.time, 0) if self.tick else time - past.time
        return self._faded(past.counts.clip(0), age)

    def _faded(self, counts: np.ndarray, age: np.ndarray) -> np.ndarray:
        return counts * np.exp(-self.decays * age)[self.fading]

    def _weight(self, event: Event) -> np.ndarray | float:
        if self.weights is None:
            return 1.0
        return np.exp(self.weights.log_product(event.outcomes) - lookup(np.array(self.weights.offsets), event.code))
