"""The baseline of a recurrent fit. Cycles are fitted first, or they would be read as excitation."""

from dataclasses import replace

import numpy as np

from hawkesdl.events.between.features import at_nodes, measured, timed_rows
from hawkesdl.events.between.quadrature import Rule, place_nodes
from hawkesdl.learners.recurrent.exposure import Exposure
from hawkesdl.learners.recurrent.fit_setup import FitSetup
from hawkesdl.learners.recurrent.linear_rate import gain_of_factors
from hawkesdl.learners.recurrent.model import RecurrentIntensityModel, RecurrentModel
from hawkesdl.models.baseline.choice import Proposal, refit
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.baseline.tally import Points
from hawkesdl.seeds import stream


def first_baseline(proposal: Proposal | None, setup: FitSetup) -> Baseline:
    """The baseline to start from. It omits any time course that windows share, which excitation alone can cause."""
    factors = () if proposal is None else proposal.baseline.factors
    return without_idle_course(Baseline(factors=tuple(factor for factor in factors if factor.after is None)), setup)


def without_idle_course(baseline: Baseline, setup: FitSetup) -> Baseline:
    """Drop the baseline's trend unless it improves a model of the past, since long waits and bursts can mimic one."""
    course = Baseline(factors=tuple(factor for factor in baseline.factors if factor.period is None))
    if not course:
        return baseline
    events, features, rng = setup.events, setup.features([], course), stream(setup.seed, "training", "course")
    steps = setup.steps(features, setup.past())
    exposure = Exposure.of(events, events.frame, [], steps, features.kernels, True, setup.recipe, rng)
    gain = gain_of_factors(steps, exposure, course.at(exposure.middles), features.kernels, setup.recipe.linear, rng)
    if gain > setup.recipe.linear.price * course.terms:
        return baseline
    return Baseline(factors=tuple(factor for factor in baseline.factors if factor.period is not None))


def refitted_baseline(
    fitted: RecurrentModel, setup: FitSetup, proposal: Proposal, optional: bool
) -> tuple[Baseline, float]:
    """The baseline given the `fitted` intensities, and its root mean square change."""
    assert isinstance(fitted, RecurrentIntensityModel)
    events, names, tally = setup.events, fitted.type_covariates, proposal.tally
    states = bool(measured(names, fitted.history))
    nodes = place_nodes(events, Rule(1, len(events)), stream(setup.seed, "training", "nodes"), fitted.history, states)
    expected = nodes.weights * np.exp(fitted.log_intensities(at_nodes(events, nodes, names, fitted.history))).sum(1)
    middle = int(np.searchsorted(nodes.seen, timed_rows(events, states)[tally.events.middle], side="right"))
    kept = fitted.description.baseline.factors
    start = Baseline(factors=tuple(own if own in kept else own.flat() for own in proposal.baseline.factors))
    baseline = refit(start, replace(tally, nodes=Points(nodes.times, expected, middle)))
    if optional:
        baseline = without_idle_course(baseline.pruned(), setup)
    changes = baseline.at(nodes.times) - fitted.baseline(nodes.times)
    return baseline, float(np.average(changes**2, weights=expected) ** 0.5)
