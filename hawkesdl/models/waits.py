"""The law of the next event after each given one, for a model whose rates depend on the past and the time alone.

    P(wait > s) = exp(-integral from 0 to s of the total rate)
    P(type i)   = integral of rate_i(s) * P(wait > s) ds

The rates are those with no further event. They are taken as constant between ages that grow geometrically.
On a clock, the wait is for the next tick that has an event.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hawkesdl.events.between.features import measured, nodes_at_once
from hawkesdl.events.between.quadrature import Nodes
from hawkesdl.events.decay import Past
from hawkesdl.events.table import EventTable
from hawkesdl.models.interface import IntensityModel, Model
from hawkesdl.models.level.filtered import FilteredLevel, intensities_at
from hawkesdl.models.wait_shortcut import Shortcut

QUANTILES = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}

_GROWTH = 1.2  # of the ages: a smooth rate then gives quantiles within 1%
_AGES, _AGES_AT_ONCE = 288, 24  # 22 decades, of which most events need a few
_NEGLIGIBLE = 9  # the integrated rate beyond which one wait in 8,000 lasts
_NO_RATE = 1e-300
_MOST_IN_FULL, _SAMPLE, _ROWS_IN_CACHE = 20_000, 1000, 4096  # rows
_MANY_CLASSES = 100  # with more, fewer rows are computed in full
_SHARES = np.array([0.15, 0.225, 0.25, 0.225, 0.15])  # of the waits, that are nearest in rank to each quantile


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
    model: IntensityModel, events: EventTable, rows: np.ndarray, level: FilteredLevel | None = None, types: bool = True
) -> NextEvent:
    """After each of `rows`, given every event of its window up to and at its time.

    Many rows take a `Shortcut` to the total rate. Their `types`, if wanted, are then taken at the quantiles alone.
    """
    times, windows = events.frame["time"].to_numpy(), events.window_positions()[rows]
    seen = Past.at_times(times, events.window_edges(), np.nextafter(times[rows], np.inf), windows).stop
    in_full = len(rows) * max(len(model.classes) / _MANY_CLASSES, 1) <= _MOST_IN_FULL
    origins = Nodes(times[rows], np.ones(len(rows)), windows, seen, seen)
    rates, tick = _Rates(model, events, level, origins, types and in_full), events.observed.tick
    spent, kinds = np.zeros(len(rows)), len(model.classes.types) if rates.by_type else 1
    law = NextEvent(np.zeros(len(rows)), np.full((len(rows), len(QUANTILES)), np.inf), np.zeros((len(rows), kinds)))
    ages = _ages(model, tick)
    for first in range(0, len(ages) - 1, _AGES_AT_ONCE):
        waiting, edges = np.flatnonzero(spent < _NEGLIGIBLE), ages[first : first + _AGES_AT_ONCE + 1]
        if in_full or len(waiting) < 3 * _SAMPLE:
            pieces = rates.in_pieces(waiting, _middles(edges, tick))
        else:
            pieces = rates.by_shortcut(waiting, edges, spent)
        for piece, of_piece in pieces:
            _integrate(law, spent, piece, of_piece, edges, tick)
    if tick:
        law = replace(law, quantiles=tick * np.ceil(law.quantiles / tick))
    if types and not in_full:
        law = replace(law, type_probabilities=_types_at(law.quantiles, replace(rates, by_type=True)))
    return law


def _types_at(quantiles: np.ndarray, rates: "_Rates") -> np.ndarray:
    """The probabilities of the types, from their shares of the rate at the quantiles of the wait."""
    weights = _SHARES * np.isfinite(quantiles)
    pieces = rates.in_pieces(np.arange(len(quantiles)), np.where(weights > 0, quantiles, 0))
    parts = [np.einsum("wq,wqt->wt", weights[rows] / part.sum(2).clip(_NO_RATE), part) for rows, part in pieces]
    return np.concatenate(parts)


def _integrate(
    law: NextEvent, spent: np.ndarray, rows: np.ndarray, rates: np.ndarray, edges: np.ndarray, tick: float
) -> None:
    """Add the cells between `edges` to these rows of the law and the integrated rate. rates: (rows, cells, types)."""
    total = rates.sum(2).clip(_NO_RATE)
    steps = total * np.diff(edges)
    ends = spent[rows, None] + steps.cumsum(1)
    starts = np.column_stack([spent[rows], ends[:, :-1]])
    chances = -np.exp(-starts) * np.expm1(-steps)  # that the wait ends in each cell
    law.mean_wait[rows] += (chances / (-np.expm1(-total * tick) / tick if tick else total)).sum(1)
    law.type_probabilities[rows] += np.einsum("wc,wct->wt", chances / total, rates)
    for column, hazard in enumerate(-np.log1p(-np.array([*QUANTILES.values()]))):
        row = np.flatnonzero((starts[:, 0] < hazard) & (hazard <= ends[:, -1]))
        cell = (ends[row] >= hazard).argmax(1)
        law.quantiles[rows[row], column] = edges[cell] + (hazard - starts[row, cell]) / total[row, cell]
    spent[rows] = ends[:, -1]


def _ages(model: IntensityModel, tick: float) -> np.ndarray:
    shortest = min(model.history.scales) / 100 if model.history is not None else 1e-6
    ages = np.append(0, max(shortest, tick) * _GROWTH ** np.arange(_AGES))
    return tick * np.unique(np.rint(ages / tick)) if tick else ages


def _middles(edges: np.ndarray, tick: float) -> np.ndarray:
    middles = (edges[1:] + edges[:-1]) / 2
    return tick * np.ceil(middles / tick + 0.25) if tick else middles


@dataclass(frozen=True, eq=False)
class _Rates:
    """The rates after the `origins`, as (rows, ages, types). Unless they are wanted `by_type`, all types are as one."""

    model: IntensityModel
    events: EventTable
    level: FilteredLevel | None
    origins: Nodes
    by_type: bool

    def in_pieces(self, rows: np.ndarray, ages: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of the rows at a time, and their rates. ages: the same for all rows, or a row for each."""
        ages, model = np.broadcast_to(ages, (len(rows), ages.shape[-1])), self.model
        size = max(nodes_at_once(self.events, len(model.classes), len(model.type_covariates)) // ages.shape[1], 1)
        for start in range(0, len(rows), size):
            part = slice(start, start + size)
            yield rows[part], self._at(rows[part], ages[part])

    def by_shortcut(
        self, rows: np.ndarray, edges: np.ndarray, spent: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """As `in_pieces`, in the cells between `edges`. Rows unlike those of the sample come last, and in full."""
        ages, sample = _middles(edges, self.events.observed.tick), rows[np.arange(_SAMPLE) * len(rows) // _SAMPLE]
        sampled = np.concatenate([rates[:, :, 0] for _, rates in self.in_pieces(sample, ages)])
        shortcut, unusual = Shortcut.of(sampled, np.diff(edges), spent[sample]), []
        for piece, known in self.in_pieces(rows, ages[shortcut.cells]):
            for start in range(0, len(piece), _ROWS_IN_CACHE):
                part = slice(start, start + _ROWS_IN_CACHE)
                usual, rates = shortcut.completed(known[part, :, 0])
                unusual.append(piece[part][~usual])
                yield piece[part][usual], rates[:, :, None]
        yield from self.in_pieces(np.concatenate(unusual), ages)

    def _at(self, rows: np.ndarray, ages: np.ndarray) -> np.ndarray:
        model, times = self.model, (self.origins.times[rows, None] + ages).ravel()
        nodes = replace(self.origins.take(rows.repeat(ages.shape[1])), times=times)
        rates = intensities_at(model, self.events, nodes, self.level, self.by_type) * model.baseline(times)[:, None]
        return (rates if self.by_type else rates.clip(_NO_RATE)).reshape(*ages.shape, -1)
