"""The baseline of a recurrent fit. A cycle has the first claim, or it would be read as excitation."""

from dataclasses import replace

import numpy as np

from hawkesdl.events.between import at_nodes, measured, timed_rows
from hawkesdl.events.quadrature import Rule, place_nodes
from hawkesdl.events.table import EventTable
from hawkesdl.learners.recurrent.model import RecurrentIntensityModel, RecurrentModel
from hawkesdl.models.baseline.choice import Proposal, refit
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.baseline.tally import Points
from hawkesdl.models.settings import ModelSettings
from hawkesdl.seeds import stream


def first_baseline(proposal: Proposal | None) -> Baseline:
    """Without a course that windows share: they start with no past, so excitation alone gives them one."""
    factors = () if proposal is None else proposal.baseline.factors
    return Baseline(factors=tuple(factor for factor in factors if factor.after is None))


def refitted_baseline(
    fitted: RecurrentModel, events: EventTable, proposal: Proposal, model: ModelSettings, seed: int
) -> tuple[Baseline, float]:
    """The baseline given the `fitted` intensities, and its root mean square change."""
    assert isinstance(fitted, RecurrentIntensityModel)
    names, tally = fitted.type_covariates, proposal.tally
    states = bool(measured(names, fitted.history))
    nodes = place_nodes(events, Rule(1, len(events)), stream(seed, "training", "nodes"), fitted.history, states)
    expected = nodes.weights * np.exp(fitted.log_intensities(at_nodes(events, nodes, names, fitted.history))).sum(1)
    middle = int(np.searchsorted(nodes.seen, timed_rows(events, states)[tally.events.middle], side="right"))
    start = Baseline(factors=tuple(own if own.after is None else own.flat() for own in proposal.baseline.factors))
    baseline = refit(start, replace(tally, nodes=Points(nodes.times, expected, middle)))
    change = np.average((baseline.at(nodes.times) - start.at(nodes.times)) ** 2, weights=expected) ** 0.5
    return baseline.pruned() if model.baseline == "auto" else baseline, float(change)
