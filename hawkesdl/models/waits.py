"""The law of the next event after each given one, for a model whose rates depend on the past and the time alone.

    P(wait > s) = exp(-integral from 0 to s of the total rate)
    P(type i)   = integral of rate_i(s) * P(wait > s) ds

The rates are those with no further event. They are taken as constant between ages that grow geometrically.
On a clock, the wait is for the next tick that has an event.
"""

from dataclasses import dataclass

import numpy as np

from hawkesdl.events.between.features import at_nodes, measured
from hawkesdl.events.between.quadrature import Nodes
from hawkesdl.events.decay import Past
from hawkesdl.events.table import EventTable
from hawkesdl.models.interface import IntensityModel, Model
from hawkesdl.models.level.filtered import FilteredLevel

QUANTILES = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}

_GROWTH = 1.2  # of the ages: a smooth rate then gives quantiles within 1%
_AGES, _AGES_AT_ONCE = 288, 24  # 22 decades, of which most events need a few
_NEGLIGIBLE = 9  # the integrated rate beyond which one wait in 8,000 lasts
_QUERIES_AT_ONCE, _RATES_AT_ONCE = 500_000, 20_000_000


@dataclass(frozen=True, eq=False)
class NextEvent:
    """One row per event. quantiles: of the wait, as in QUANTILES; infinite where it may never end."""

    mean_wait: np.ndarray
    quantiles: np.ndarray
    type_probabilities: np.ndarray


def knows_waits(model: Model) -> bool:
    """A wait that depends on how covariates will move needs a forecast."""
    return isinstance(model, IntensityModel) and not measured(model.type_covariates, model.history)


def next_event(
    model: IntensityModel, events: EventTable, rows: np.ndarray, level: FilteredLevel | None = None
) -> NextEvent:
    """After each of `rows`, given every event of its window up to and at its time."""
    times, windows = events.frame["time"].to_numpy(), events.window_positions()[rows]
    seen = Past.at_times(times, events.window_edges(), np.nextafter(times[rows], np.inf), windows).stop
    origins = Nodes(times[rows], np.ones(len(rows)), windows, seen, seen)
    queries = min(_QUERIES_AT_ONCE, _RATES_AT_ONCE // len(model.classes))
    size = max(queries, len(events)) // _AGES_AT_ONCE  # each piece goes over the whole history
    pieces = (origins.take(slice(start, start + size)) for start in range(0, len(rows), size))
    parts = [_after(model, events, piece, level) for piece in pieces]
    return NextEvent(*map(np.concatenate, zip(*parts, strict=True)))


def _after(
    model: IntensityModel, events: EventTable, origins: Nodes, level: FilteredLevel | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    tick, hazards = events.observed.tick, -np.log1p(-np.array([*QUANTILES.values()]))
    spent, means = np.zeros(len(origins)), np.zeros(len(origins))
    quantiles, types = np.full((len(origins), len(hazards)), np.inf), np.zeros((len(origins), len(model.classes.types)))
    ages = _ages(model, tick)
    for first in range(0, len(ages) - 1, _AGES_AT_ONCE):
        if not len(waiting := np.flatnonzero(spent < _NEGLIGIBLE)):
            break
        edges = ages[first : first + _AGES_AT_ONCE + 1]
        rates = _rates(model, events, origins.take(waiting), edges, level)  # (waiting, cells, types)
        total = rates.sum(2).clip(1e-300)
        steps = total * np.diff(edges)
        ends = spent[waiting, None] + steps.cumsum(1)
        starts = np.column_stack([spent[waiting], ends[:, :-1]])
        chances = -np.exp(-starts) * np.expm1(-steps)  # that the wait ends in each cell
        means[waiting] += (chances / (-np.expm1(-total * tick) / tick if tick else total)).sum(1)
        types[waiting] += np.einsum("wc,wct->wt", chances / total, rates)
        for column, hazard in enumerate(hazards):
            row, cell = np.nonzero((starts < hazard) & (hazard <= ends))
            quantiles[waiting[row], column] = edges[cell] + (hazard - starts[row, cell]) / total[row, cell]
        spent[waiting] = ends[:, -1]
    return means, tick * np.ceil(quantiles / tick) if tick else quantiles, types


def _ages(model: IntensityModel, tick: float) -> np.ndarray:
    shortest = min(model.history.scales) / 100 if model.history is not None else 1e-6
    ages = np.append(0, max(shortest, tick) * _GROWTH ** np.arange(_AGES))
    return tick * np.unique(np.rint(ages / tick)) if tick else ages


def _rates(
    model: IntensityModel, events: EventTable, origins: Nodes, edges: np.ndarray, level: FilteredLevel | None
) -> np.ndarray:
    """In the middle of each cell between `edges`, after each of `origins`."""
    middles, tick = (edges[1:] + edges[:-1]) / 2, events.observed.tick
    if tick:
        middles = tick * np.ceil(middles / tick + 0.25)
    times = (origins.times[:, None] + middles).ravel()
    repeated = origins.take(np.arange(len(origins)).repeat(len(middles)))
    nodes = Nodes(times, repeated.weights, repeated.windows, repeated.seen, repeated.state)
    rates = np.exp(model.log_intensities(at_nodes(events, nodes, (), model.history))) * model.baseline(times)[:, None]
    if level is not None:
        rates *= level.on_types(rates, nodes)
    return rates.reshape(len(origins), len(middles), -1)
