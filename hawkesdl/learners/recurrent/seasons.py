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
from hawkesdl.models.baseline.tally import BaselineTally
from hawkesdl.models.settings import ModelSettings
from hawkesdl.seeds import stream

_LINEAR_ROUNDS = 10

Train = Callable[[Baseline, FitSetup], RecurrentModel]


def fit_with_baseline(setup: FitSetup, model: ModelSettings, train: Train) -> RecurrentModel:
    """The first fit omits any time course that windows share, which excitation alone can cause."""
    states = bool(setup.heads[0].covariates)
    proposal = propose_baseline(setup.events, model, states, setup.classes) if setup.timed else None
    if proposal is None:
        return train(Baseline(), setup)
    first = _without_idle_course(proposal.baseline.without_settling(), setup)
    with_courses = proposal.baseline
    if first.has_response:
        first = with_courses = _beside_linear_models(first, setup, proposal.tally, train)
    rates = _RecurrentRates(first, setup, proposal.tally, train)
    if len(setup.events) < setup.recipe.settled_cycles or first != proposal.baseline or setup.offset is not None:
        prune = partial(_without_idle_course, setup=setup) if model.baseline == "auto" else None
        backfit(rates, first, 1, setup.recipe.baseline_change, prune, with_courses)
    return rates.fitted


def _beside_linear_models(baseline: Baseline, setup: FitSetup, constant: BaselineTally, train: Train) -> Baseline:
    """Take the excitation's part out of a response. That needs many rounds, which are cheap with no networks."""
    no_networks = replace(
        setup.recipe.ensemble, least_steps=2 * len(setup.events) + len(setup.events.windows), required=False
    )
    linear = _RecurrentRates(
        baseline, replace(setup, recipe=replace(setup.recipe, ensemble=no_networks)), constant, train
    )
    return backfit(linear, baseline, _LINEAR_ROUNDS, setup.recipe.baseline_change)


class _RecurrentRates:
    def __init__(self, baseline: Baseline, setup: FitSetup, constant: BaselineTally, train: Train) -> None:
        """constant: the tally at a constant rate."""
        self._setup, self._constant, self._train = setup, constant, train
        self._by_type = bool(baseline.groups)
        self.fitted = train(baseline.pruned(), setup)

    def tally(self) -> BaselineTally:
        assert isinstance(self.fitted, RecurrentIntensityModel)
        events, names, history = self._setup.events, self.fitted.type_covariates, self.fitted.history
        states, rng = bool(measured(names, history)), stream(self._setup.seed, "training", "nodes")
        nodes = place_nodes(events, Rule(1, len(events)), rng, history, states)
        rates = np.exp(self.fitted.log_intensities(at_nodes(events, nodes, names, history)))
        rates *= nodes.weights[:, None] / self.fitted.description.baseline.relative(nodes.times)
        if self._setup.offset is not None:
            rates *= self._setup.offset(nodes)
        middle_event = timed_rows(events, states)[self._constant.events.middle]
        middle = int(np.searchsorted(nodes.seen, middle_event, side="right"))
        return self._constant.expecting(nodes.times, rates if self._by_type else rates.sum(1, keepdims=True), middle)

    def fit_under(self, baseline: Baseline) -> float:
        del self.fitted  # it holds its pass over the events
        self.fitted = self._train(baseline.pruned(), self._setup)
        return math.inf


def _without_idle_course(baseline: Baseline, setup: FitSetup) -> Baseline:
    """Flatten the baseline's trend unless it improves a model of the past, as long waits and bursts can mimic one."""
    course = Baseline(factors=tuple(factor for factor in baseline.factors if factor.period is None))
    if not course.terms or course.has_response:
        return baseline
    events, features, rng = setup.events, setup.features([], course), stream(setup.seed, "training", "course")
    sequence = setup.sequence(features, setup.past())
    exposure = Exposure.of(setup, events.frame, [], sequence, features.kernels, True, rng)
    gain = gain_of_factors(sequence, exposure, course.at(exposure.middles), features.kernels, setup.recipe.linear, rng)
    if gain > setup.recipe.linear.price * course.terms:
        return baseline
    return baseline.flat_where(lambda factor: factor.period is None)
