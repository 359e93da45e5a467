"""The background events that a model expects by its own rates, and so by any covariates between events."""

from dataclasses import dataclass, replace

import numpy as np

from hawkesdl.events.between.features import at_nodes, measured, nodes_at_once
from hawkesdl.events.between.quadrature import Nodes, nodes_at, tick_before
from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.events.table import EventTable
from hawkesdl.models.level.level import Level
from hawkesdl.models.level.reference import rates_at

_STRIDE = (1 + 5**0.5) / 2  # mean waits between regular cuts, which follow the baseline. No cycle is in step with it.
_AGES = np.array([0, 1 / 16, 1 / 4, 3 / 4])  # in mean waits. They follow the rate as it falls after an event.
_MOST_CUTS = 2_000_000


@dataclass(frozen=True, eq=False)
class Exposure:
    """Each chain's rate on each piece of time in which no event comes and no state changes.

    keys: window + i * start, of the pieces. before: the events expected in all earlier ones.
    """

    keys: np.ndarray
    rates: np.ndarray
    before: np.ndarray

    @classmethod
    def of(cls, level: Level, events: EventTable, origins: np.ndarray) -> "Exposure":
        """A piece has the rate of a set time after its start, so that nothing depends on when it ends."""
        model, wait = level.model, level.facts.wait
        tick, times = events.observed.tick, events.frame["time"].to_numpy(float)
        ends = np.maximum(events.windows["end"].to_numpy(float), origins)
        stride = max(_STRIDE * wait, tick, (ends - origins).sum() / _MOST_CUTS)
        ages = np.unique(tick * np.floor(wait * _AGES / tick)) if tick else wait * _AGES
        cuts = [
            _regular_cuts(origins, ends, stride),
            _cuts_after_events(events, ages if model.history else np.zeros(1)),
        ]
        if events.states is not None and measured(model.type_covariates, model.history):
            owners = events.window_positions(events.states)
            cuts.append(owners + 1j * tick_before(events, events.states["time"].to_numpy(), owners))
        keys = np.sort(np.concatenate(cuts), kind="stable")
        windows = keys.real.astype(np.intp)
        inside = (keys.imag >= origins[windows]) & (keys.imag <= ends[windows])
        keys = keys[np.append(True, np.diff(keys) != 0) & inside]

        windows, starts = keys.real.astype(np.intp), keys.imag
        nodes = nodes_at(events, np.nextafter(starts, np.inf), windows)
        if tick:  # a whole tick has the state that its events meet
            read_at = tick_before(events, starts, windows) + tick * (1 - STATE_LAG)
            nodes = replace(nodes, state=nodes_at(events, read_at, windows).state)
        latest = np.append(times, -np.inf)[np.where(nodes.seen > events.window_edges()[windows], nodes.seen - 1, -1)]
        since = starts - latest
        ahead = np.clip(0.7 * since, wait * _AGES[1] / 2, stride / 2)
        nodes = replace(nodes, times=starts + (tick * np.ceil(ahead / tick) if tick else ahead))
        size = nodes_at_once(events, len(model.classes.types), len(model.type_covariates))
        parts = (nodes.take(slice(first, first + size)) for first in range(0, len(nodes), size))
        rates = np.concatenate([_backgrounds(level, events, part) for part in parts])
        expected = rates[:-1] * (np.diff(starts) * (np.diff(windows) == 0))[:, None]
        return cls(keys, rates, np.vstack([0 * rates[:1], expected.cumsum(0)]))

    def between(self, windows: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return (self._until(windows, ends) - self._until(windows, starts)).clip(0)

    def _until(self, windows: np.ndarray, times: np.ndarray) -> np.ndarray:
        firsts = np.searchsorted(self.keys.real, windows)
        pieces = np.maximum(np.searchsorted(self.keys, windows + 1j * times) - 1, firsts)
        return self.before[pieces] + self.rates[pieces] * (times - self.keys.imag[pieces]).clip(0)[:, None]


def _regular_cuts(origins: np.ndarray, ends: np.ndarray, stride: float) -> np.ndarray:
    counts = ((ends - origins) // stride).astype(np.intp) + 1
    windows = np.arange(len(origins)).repeat(counts)
    return windows + 1j * (origins[windows] + stride * (np.arange(len(windows)) - (counts.cumsum() - counts)[windows]))


def _cuts_after_events(events: EventTable, ages: np.ndarray) -> np.ndarray:
    """At these ages of the latest event."""
    keys = events.window_positions() + 1j * events.frame["time"].to_numpy(float)
    gaps = np.append(np.where(np.diff(keys.real) == 0, np.diff(keys.imag), np.inf), np.inf)[: len(keys)]
    return (keys[:, None] + 1j * ages)[ages < gaps[:, None]]


def _backgrounds(level: Level, events: EventTable, nodes: Nodes) -> np.ndarray:
    """As (nodes, chains)."""
    model, (whole, backgrounds) = level.model, rates_at(level.reference, events, nodes)
    if model is not level.reference:
        rates = np.exp(model.log_intensities(at_nodes(events, nodes, model.type_covariates, model.history)))
        rates = rates if len(level.groups) > 1 else rates.sum(1, keepdims=True)
        backgrounds = rates * model.baseline(nodes.times)[:, None] * backgrounds / whole
    return backgrounds @ np.eye(len(level.law.chains))[level.groups]
