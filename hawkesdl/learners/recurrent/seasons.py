"""The baseline of a recurrent fit. Cycles are fitted first, or they would be read as excitation."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hawkesdl.events.between.features import at_nodes, measured, timed_rows
from hawkesdl.events.between.quadrature import Rule, place_nodes
from hawkesdl.learners.recurrent.exposure import Exposure
from hawkesdl.learners.recurrent.fit_setup import FitSetup
from hawkesdl.learners.recurrent.linear_rate import gain_of_factors
from hawkesdl.learners.recurrent.model import RecurrentIntensityModel, RecurrentModel
from hawkesdl.learners.training.backfit import backfit
from hawkesdl.models.baseline.choice import propose_baseline
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.baseline.tally import BaselineTally, Points
from hawkesdl.models.settings import ModelSettings
from hawkesdl.seeds import stream

Train = Callable[[Baseline], RecurrentModel]


def fit_with_baseline(setup: FitSetup, model: ModelSettings, train: Train) -> RecurrentModel:
    """The first fit omits any time course that windows share, which excitation alone can cause."""
    proposal = propose_baseline(setup.events, model, bool(setup.heads[0].covariates)) if setup.timed else None
    if proposal is None:
        return train(Baseline())
    proposed = proposal.baseline.factors
    first = _without_idle_course(Baseline(factors=tuple(factor for factor in proposed if factor.after is None)), setup)
    rates = _RecurrentRates(first, setup, proposal.tally, train)
    if len(setup.events) < setup.recipe.settled_cycles or first != proposal.baseline:
        start = Baseline(factors=tuple(factor if factor in first.factors else factor.flat() for factor in proposed))
        prune = partial(_pruned, setup=setup) if model.baseline == "auto" else None
        backfit(rates, start, 1, setup.recipe.baseline_change, prune)
    return rates.fitted


class _RecurrentRates:
    def __init__(self, baseline: Baseline, setup: FitSetup, constant: BaselineTally, train: Train) -> None:
        """constant: the tally at a constant rate."""
        self._setup, self._constant, self._train = setup, constant, train
        self.fitted = train(baseline)

    def tally(self) -> BaselineTally:
        assert isinstance(self.fitted, RecurrentIntensityModel)
        events, names, history = self._setup.events, self.fitted.type_covariates, self.fitted.history
        states, rng = bool(measured(names, history)), stream(self._setup.seed, "training", "nodes")
        nodes = place_nodes(events, Rule(1, len(events)), rng, history, states)
        rates = np.exp(self.fitted.log_intensities(at_nodes(events, nodes, names, history))).sum(1)
        middle_event = timed_rows(events, states)[self._constant.events.middle]
        middle = int(np.searchsorted(nodes.seen, middle_event, side="right"))
        return replace(self._constant, nodes=Points(nodes.times, nodes.weights * rates, middle))

    def fit_under(self, baseline: Baseline) -> float:
        del self.fitted  # it holds its pass over the events
        self.fitted = self._train(baseline)
        return math.inf


def _pruned(baseline: Baseline, setup: FitSetup) -> Baseline:
    return _without_idle_course(baseline.pruned(), setup)


def _without_idle_course(baseline: Baseline, setup: FitSetup) -> Baseline:
    """Drop the baseline's trend unless it improves a model of the past, since long waits and bursts can mimic one."""
    course = Baseline(factors=tuple(factor for factor in baseline.factors if factor.period is None))
    if not course:
        return baseline
    events, features, rng = setup.events, setup.features([], course), stream(setup.seed, "training", "course")
    sequence = setup.sequence(features, setup.past())
    exposure = Exposure.of(events, events.frame, [], sequence, features.kernels, True, setup.recipe, rng)
    gain = gain_of_factors(sequence, exposure, course.at(exposure.middles), features.kernels, setup.recipe.linear, rng)
    if gain > setup.recipe.linear.price * course.terms:
        return baseline
    return Baseline(factors=tuple(factor for factor in baseline.factors if factor.period is not None))
