"""The level over a table of events, given at each time what came before it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hawkesdl.events.between.features import at_nodes, measured, unknown_between
from hawkesdl.events.between.quadrature import Nodes, nodes_at, nodes_at_events, tick_before
from hawkesdl.events.table import EventTable
from hawkesdl.models.interface import IntensityModel
from hawkesdl.models.level.chain import TELLING_SILENCE, after_silence, plausible, shares_at
from hawkesdl.models.level.exposure import Exposure
from hawkesdl.models.level.level import Level
from hawkesdl.models.level.reference import as_read_by, background_shares, integrated, rates_at
from hawkesdl.models.level.states import States


class _Rows(NamedTuple):
    """A row opens each window, and one follows for each of its events. exposures, shares: (chains, rows)."""

    times: np.ndarray
    opens: np.ndarray
    gaps: np.ndarray
    exposures: np.ndarray
    shares: np.ndarray


class _Layer(NamedTuple):
    """rows: as this layer sees them. centres: (chains, rows), the slower layers' level after each row.

    moments: (chains, rows, 2), the mean and the variance of its own.
    """

    states: States
    rows: _Rows
    centres: np.ndarray
    moments: np.ndarray


@dataclass(frozen=True, eq=False)
class FilteredLevel:
    level: Level
    events: EventTable

    def on_types(self, rates: np.ndarray, nodes: Nodes) -> np.ndarray:
        """The factors on the model's (nodes, types) `rates`. The reference says how much their total changes."""
        changed, whole, levelled = self._changes(nodes)
        factors = np.ones((len(nodes), len(self._type_edges) if len(changed) else 1))
        if len(changed):
            of_types, before = self._by_type(whole, levelled), rates[changed].astype(float).clip(1e-300)
            totals = levelled.sum(1) / whole.sum(1) * before.sum(1) / (before * of_types).sum(1)
            factors[changed] = of_types * totals[:, None]
        return factors

    def own_intensities(self, nodes: Nodes) -> np.ndarray:
        """The reference's, at the level, as (nodes, types)."""
        rates, background = rates_at(self.level.reference, self.events, nodes)
        background *= (self.means(nodes).T - 1)[self.level.groups if len(self.level.law.chains) > 1 else [0]].T
        return self._of_types(np.add(rates, background, out=rates))

    def on_total(self, nodes: Nodes) -> np.ndarray:
        """The factor on the sum of the model's rates."""
        factors, (changed, whole, levelled) = np.ones(len(nodes)), self._changes(nodes)
        factors[changed] = levelled.sum(1) / whole.sum(1)
        return factors

    def on_classes(self, logs: np.ndarray, nodes: Nodes) -> np.ndarray:
        """The model's (nodes, classes) log-probabilities, at the level."""
        if len(self.level.reference.classes) == 1 or not len((changes := self._changes(nodes))[0]):
            return logs
        (changed, whole, levelled), logs = changes, logs.copy(order="K")
        after = logs[changed] + np.log(levelled / whole)[:, self.level.in_reference]
        logs[changed] = after - np.log(np.exp(after).sum(1, keepdims=True))
        return logs

    def factors(self, nodes: Nodes) -> np.ndarray:
        """On the rate of each of the reference's types, as (nodes, types)."""
        factors, (changed, whole, levelled) = np.ones((len(nodes), len(self._type_edges))), self._changes(nodes)
        factors[changed] = self._by_type(whole, levelled)
        return factors

    def means(self, nodes: Nodes) -> np.ndarray:
        """Of the level itself, as (nodes, chains)."""
        rows = nodes.seen + nodes.windows
        layer = self._layers[-1]
        centres, (means, variances) = layer.centres[:, rows].T, layer.moments[:, rows].T
        unsure = np.flatnonzero(self._may_fall[rows])
        silent_until = nodes.times[unsure] - self.level.facts.tick  # a tick's own events are not seen yet
        exposures = self.exposures(nodes.windows[unsure], self._rows.times[rows[unsure]], silent_until)
        exposures *= centres[unsure] / self.level.law.dispersion
        means[unsure] = after_silence(means[unsure], variances[unsure], exposures)
        return centres * means

    def chances(self, window: int, times: np.ndarray, seen: np.ndarray) -> Iterator[np.ndarray]:
        """The (layers, chains, levels) law at these sorted times, by which the window's first `seen` events came."""
        lasts, layers, done = self._edges[window] + window + seen, self._layers, self._first_rows[window]
        chances, since = [np.empty(layer.states.opening.shape) for layer in layers], self._rows.times[lasts]
        exposures = self.exposures(np.full(len(times), window), since, times)
        for last, seconds, exposure in zip(lasts, (times - since).clip(0), exposures, strict=True):
            now = []
            for (states, rows, centres, _), of_layer in zip(layers, chances, strict=True):
                _follow(states, of_layer, rows, slice(done, last + 1))
                silence = np.exp(states.log_silence(exposure * centres[:, last]))
                now.append(states.on_grid(plausible(states.moved(of_layer, seconds) * silence)))
            done = last + 1
            yield np.array(now)

    def exposures(self, windows: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The background events expected at level 1 in these gaps, as (gaps, chains)."""
        level, events = self.level, self.events
        if self.is_blind or not len(starts):
            return np.zeros((len(starts), len(level.law.chains)))
        if level.facts.exposure_scales is not None:
            return self._exposure.between(windows, starts, ends) * level.facts.exposure_scales
        if not level.facts.needs_states:
            return level.reference.expected_backgrounds(starts, np.maximum(starts, ends), level.groups)

        def backgrounds(times: np.ndarray) -> np.ndarray:
            return rates_at(level.reference, events, nodes_at(events, times, windows))[1]

        return integrated(backgrounds, starts, ends, level.facts.tick) @ np.eye(len(level.law.chains))[level.groups]

    @property
    def total_exposures(self) -> np.ndarray:
        ends = np.maximum(self.events.windows["end"].to_numpy(float), self.origins)
        return self.exposures(np.arange(len(ends)), self.origins, ends).sum(0)

    @cached_property
    def origins(self) -> np.ndarray:
        """From when each window's events tell of its level."""
        origins, events = self.events.first_observed, self.events
        if self.is_blind or events.states is None or not self._reads_states:
            return origins
        changes = tick_before(events, events.states["time"].to_numpy(), events.window_positions(events.states))
        edges, changes = events.window_edges(events.states), np.append(changes, np.inf)
        known = np.where(np.diff(edges) > 0, -np.inf if events.states_sampled else changes[edges[:-1]], np.inf)
        return np.maximum(origins, np.minimum(known, events.windows["end"].to_numpy(float)))

    @cached_property
    def shares(self) -> np.ndarray:
        """For each event, the background's share of its rate at level 1. It is 0 for one that tells nothing."""
        events = self.events
        if self.is_blind:
            return np.zeros(len(events))
        counted = (events.frame["time"].to_numpy() > self.origins[events.window_positions()]) & (self._codes >= 0)
        return counted * background_shares(self.level.reference, events, nodes_at_events(events), self._codes)

    @property
    def groups(self) -> np.ndarray:
        """The chain of each event."""
        return self.level.groups[self._codes]

    @cached_property
    def _codes(self) -> np.ndarray:
        classes = self.level.reference.classes
        return classes.codes(as_read_by(classes, self.events).frame)

    @property
    def _reads_states(self) -> bool:
        model = self.level.model
        return self.level.facts.needs_states and bool(measured(model.type_covariates, model.history))

    @cached_property
    def is_blind(self) -> bool:
        """Without the covariates between events, nothing can be learned of the level."""
        model, states = self.level.model, self.events.states
        if not self._reads_states:
            return False
        return (
            states is None or states.empty or bool(unknown_between(self.events, model.type_covariates, model.history))
        )

    @cached_property
    def _exposure(self) -> Exposure:
        return Exposure.of(self.level, self.events, self.origins)

    @cached_property
    def _edges(self) -> np.ndarray:
        return self.events.window_edges()

    @cached_property
    def _type_edges(self) -> np.ndarray:
        return np.unique(self.level.reference.classes.type_index, return_index=True)[1]

    @cached_property
    def _first_rows(self) -> np.ndarray:
        """For each window, the row that opens its subject."""
        openings = self._edges[:-1] + np.arange(len(self.origins))
        return np.maximum.accumulate(openings * self._rows.opens[openings])

    @cached_property
    def _rows(self) -> _Rows:
        events, edges, each = self.events, self._edges[:-1], np.arange(len(self.origins))
        windows, openings = np.insert(events.window_positions(), edges, each), edges + each
        times = np.maximum(np.insert(events.frame["time"].to_numpy(float), edges, -np.inf), self.origins[windows])
        opens = np.insert(np.zeros(len(events), bool), edges, np.diff(events.subjects, prepend=-1) != 0)
        # The row that opens a subject's later window closes the one before it.
        owners, starts, ends = np.roll(windows, 1), np.roll(times, 1), times.copy()
        ends[openings] = np.where(opens[openings], starts[openings], np.roll(events.windows["end"].to_numpy(float), 1))
        exposures = np.ascontiguousarray(self.exposures(owners, starts, ends).T)
        of_chain = self.groups == np.arange(len(exposures))[:, None]
        return _Rows(times, opens, (times - starts).clip(0), exposures, np.insert(of_chain * self.shares, edges, 0, 1))

    @cached_property
    def _layers(self) -> list[_Layer]:
        layers, centres = [], np.ones(self._rows.shares.shape)
        for states in map(States.of, self.level.law.layers):
            rows, before = self._rows, np.roll(centres, 1, 1)
            rows = rows._replace(exposures=rows.exposures * before, shares=shares_at(before, rows.shares))
            moments = _follow(states, np.empty(states.opening.shape), rows, slice(None))
            layers.append(_Layer(states, rows, centres, moments))
            centres = centres * moments[..., 0]
        return layers

    @cached_property
    def _may_fall(self) -> np.ndarray:
        """For each row, whether the silence after it can change a mean. This only spares work."""
        _, rows, _, moments = self._layers[-1]
        means, variances = moments.T
        long_gap = (means * np.roll(rows.exposures, -1, 1).T > TELLING_SILENCE).any(1)
        ends_window = np.isin(np.arange(len(rows.times)), self._edges[1:] + np.arange(len(self.origins)))
        return variances.any(1) | long_gap | ends_window

    def _changes(self, nodes: Nodes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The nodes at which the level is not 1, and there the reference's rates without it and with it."""
        means = self.means(nodes)
        if not len(changed := np.flatnonzero((means != 1).any(1) & (not self.is_blind))):
            none = np.empty((0, len(self.level.groups)))
            return changed, none, none
        whole, background = rates_at(self.level.reference, self.events, nodes.take(changed))
        return changed, whole, whole + (means[changed][:, self.level.groups] - 1) * background

    def _by_type(self, whole: np.ndarray, levelled: np.ndarray) -> np.ndarray:
        return self._of_types(levelled) / self._of_types(whole)

    def _of_types(self, rates: np.ndarray) -> np.ndarray:
        return rates if rates.shape[1] == len(self._type_edges) else np.add.reduceat(rates, self._type_edges, 1)


def intensities_at(
    model: IntensityModel, events: EventTable, nodes: Nodes, level: FilteredLevel | None, by_type: bool = True
) -> np.ndarray:
    """At the level if there is one, and without the baseline, as (nodes, types) or else their sum as (nodes, 1)."""
    if level is not None and level.level.reference is model and not level.is_blind:
        values, level = level.own_intensities(nodes), None
    else:
        values = np.exp(model.log_intensities(at_nodes(events, nodes, model.type_covariates, model.history)))
    values = values if by_type else values.sum(1, keepdims=True)
    if level is None:
        return values
    return values * (level.on_types(values, nodes) if by_type else level.on_total(nodes)[:, None])


def _follow(states: States, chances: np.ndarray, rows: _Rows, part: slice) -> np.ndarray:
    """Carry the (chains, states) `chances` through a part of the rows. Returns their moments after each."""
    from hawkesdl.models.level.loops import follow  # numba is slow to load

    moments = np.empty((len(chances), len(rows.times[part]), 2))
    for at, chain in enumerate(states.law.chains):
        of_states = states.points, states.landing, states.opening[at], states.jumps[at], states.drifts[at]
        of_chain = chain.transitions, float(chain.moves), float(states.law.dispersion)
        events = rows.opens[part], rows.gaps[part], rows.exposures[at, part], rows.shares[at, part]
        follow(chances[at], of_states, of_chain, *events, moments[at], np.empty((3, len(states.points))))
    return moments
