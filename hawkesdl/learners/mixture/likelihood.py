"""The likelihood of a mixture's two parts at each weight."""

from typing import Any

import numpy as np

from hawkesdl.events.between.features import at_events, at_nodes, measured, nodes_at_once, timed_rows
from hawkesdl.events.between.quadrature import Nodes, Rule, place_nodes
from hawkesdl.events.history import with_history
from hawkesdl.events.table import EventTable
from hawkesdl.learners.mixture.model import Mixture, log_sizes
from hawkesdl.learners.specification import Specification
from hawkesdl.seeds import stream

WEIGHTS = np.arange(11) / 10  # of the recurrent part
_NODES = Rule(strata=1, most_states=50_000)


def log_likelihoods(mixture: Mixture, events: EventTable, specification: Specification) -> np.ndarray:
    """Of each event and any wait before it, as (events, weights), up to terms that the weight does not change."""
    both, timed = Mixture.of(mixture.network, mixture.recurrent, 0.5), specification.model.of_intensities
    parts, shares = (both.network, both.recurrent), np.array([1 - WEIGHTS, WEIGHTS])
    frame = at_events(events, both.type_covariates, both.history) if timed else with_history(events.frame, both.history)
    sizes = np.exp([log_sizes(part, frame)[np.arange(len(frame)), both.classes.codes(frame)] for part in parts])
    logs = np.log((sizes.T @ shares).clip(np.finfo(float).tiny))
    if not timed:
        return logs
    states = bool(measured(both.type_covariates, both.history))
    nodes = place_nodes(events, _NODES, stream(specification.seed, "training", "mixture"), both.history, states)
    size = nodes_at_once(events, len(both.classes), len(both.type_covariates))
    blocks = (nodes.take(slice(first, first + size)) for first in range(0, len(nodes), size))
    expected = np.concatenate([_expected(both, events, block, specification) for block in blocks])
    logs *= np.isin(np.arange(len(events)), timed_rows(events, states))[:, None]
    np.subtract.at(logs, nodes.seen.clip(max=len(events) - 1), expected @ shares)
    return logs


def _expected(both: Any, events: EventTable, nodes: Nodes, specification: Specification) -> np.ndarray:
    """The events that each part expects at each node, as (nodes, parts)."""
    rows = at_nodes(events, nodes, both.type_covariates, both.history)
    offset = specification.offset(events, nodes) if specification.offset else 1
    rates = [(np.exp(part.log_intensities(rows)) * offset).sum(1) for part in (both.network, both.recurrent)]
    return (nodes.weights * both.baseline(nodes.times))[:, None] * np.column_stack(rates)
