"""What a baseline is fitted to: the events that came, and those that were expected without it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hawkesdl.events.between.features import timed_rows
from hawkesdl.events.between.quadrature import spans
from hawkesdl.events.table import EventTable
from hawkesdl.models.baseline.factors import Baseline, phase_of
from hawkesdl.models.baseline.histogram import Axis, Cells, time_in_cells
from hawkesdl.models.baseline.local_clock import LocalClock

BINS = 672  # of a factor. Quarter hours fall on their borders, both in a day and in a week.


@dataclass(frozen=True, eq=False)
class Points:
    """Weighted times, in the table's order. The first `middle` belong to the earlier half of the table."""

    times: np.ndarray
    weights: np.ndarray | None
    middle: int

    @property
    def total(self) -> float:
        return len(self.times) if self.weights is None else float(self.weights.sum())

    def take(self, rows: np.ndarray) -> "Points":
        weights = None if self.weights is None else self.weights[rows]
        return Points(self.times[rows], weights, int(np.searchsorted(rows, self.middle)))

    def sums(self, axis: Axis) -> np.ndarray:
        return axis.sums(self.times, self.weights)

    def halves(self, axis: Axis) -> np.ndarray:
        """(2, bins)"""
        parts = slice(self.middle), slice(self.middle, None)
        return np.array([axis.sums(self.times[at], None if self.weights is None else self.weights[at]) for at in parts])


@dataclass(frozen=True, eq=False)
class BaselineTally:
    """observed: nodes that stand for the observed time. nodes: weigh in proportion to the events expected there.
    grid: that of `Cells`. types: the code of each event's type.
    nodes_by_type: the weights of the `nodes` as (nodes, types), unless all types are expected at the same times.
    """

    events: Points
    observed: Points
    nodes: Points
    grid: Axis
    tick: float
    types: np.ndarray
    clock: LocalClock | None
    nodes_by_type: np.ndarray | None = None

    @classmethod
    def of(
        cls, events: EventTable, states: bool, grid: Axis, types: np.ndarray, clock: LocalClock | None
    ) -> "BaselineTally":
        """At a constant rate, with a node in each cell. types: of all the table's events."""
        rows, (starts, ends), tick = timed_rows(events, states), spans(events, states), events.observed.tick
        times, middle = events.frame["time"].to_numpy(float)[rows], len(rows) // 2
        borders = starts.min() + grid.width * np.arange(grid.size + 1)
        # Regular nodes would beat against a cycle. The seed is fixed, as the choice must repeat.
        offsets = grid.width * np.random.default_rng(0).random(grid.size)
        at = borders[:-1] + (tick * (1 + np.floor(offsets / tick)) if tick else offsets)

        edges = np.searchsorted(rows, events.window_edges())
        window = int(np.searchsorted(edges, middle, side="right")) - 1
        cut, nearest = times[middle], int(np.abs(edges[:-1] - middle).argmin())
        if 2 * abs(edges[nearest] - middle) < middle:  # a busy window that was cut in two would make the halves differ
            window, middle, cut = nearest, int(edges[nearest]), starts[nearest]
        earlier = time_in_cells(starts[: window + 1], np.append(ends[:window], cut), borders)
        later = time_in_cells(np.append(cut, starts[window + 1 :]), ends[window:], borders)
        first, second = (seconds > 1e-6 * grid.width for seconds in (earlier, later))
        nodes = Points(np.append(at[first], at[second]), np.append(earlier[first], later[second]), int(first.sum()))
        return cls(Points(times, None, middle), nodes, nodes, grid, tick, types[rows], clock)

    def __len__(self) -> int:
        return len(self.events.times)

    @cached_property
    def cells(self) -> Cells:
        counts, expected = self.events.sums(self.grid), self.nodes.sums(self.grid)
        return Cells(self.grid, counts, expected * (counts.sum() / expected.sum()))

    def expecting(self, times: np.ndarray, expected: np.ndarray, middle: int) -> "BaselineTally":
        """With other nodes, at which these events are `expected`, as (nodes, 1) or (nodes, types)."""
        nodes = Points(times, expected.sum(1, dtype=float), middle)
        return replace(self, nodes=nodes, nodes_by_type=expected if expected.shape[1] > 1 else None)

    def of_types(self, codes: np.ndarray) -> "BaselineTally":
        rows, nodes = np.flatnonzero(np.isin(self.types, codes)), self.nodes
        if self.nodes_by_type is not None:
            nodes = replace(nodes, weights=self.nodes_by_type[:, codes].sum(1, dtype=float))
        return replace(self, events=self.events.take(rows), nodes=nodes, types=self.types[rows], nodes_by_type=None)

    def on(self, clock: LocalClock) -> "BaselineTally":
        """With the times that this clock shows."""
        parts = {name: getattr(self, name) for name in ("events", "observed", "nodes")}
        return replace(self, **{name: replace(part, times=clock.reading(part.times)) for name, part in parts.items()})

    def gain_of(self, factors: Callable[[np.ndarray], np.ndarray]) -> float:
        """The log-likelihood under these `factors` of the times, over that under none, each at its best level."""
        logs = np.average(np.log(factors(self.events.times)), weights=self.events.weights)
        mean = np.average(factors(self.nodes.times), weights=self.nodes.weights)
        return float(self.events.total * (logs - np.log(mean)))

    def mean_of(self, baseline: Baseline) -> float:
        """Over the observed time."""
        return float(np.average(baseline.at(self.observed.times), weights=self.observed.weights))

    def under(self, baseline: Baseline) -> "BaselineTally":
        """With the events expected under a `baseline` with no groups."""
        if not baseline:
            return self
        return replace(self, nodes=replace(self.nodes, weights=self.nodes.weights * baseline.at(self.nodes.times)))

    def axis(self, period: float | None, cyclic: bool) -> Axis:
        """The bins of a factor. On a clock, none is shorter than a tick, and the stamps keep clear of their borders."""
        low, length = self.grid.low, self.grid.width * self.grid.size
        if period is not None and cyclic:
            low, length = (low + self.tick / 2) % self.tick - self.tick / 2 if self.tick else 0.0, period
        elif period is not None:
            phases = phase_of(np.append(self.events.times, self.nodes.times), period)
            low, length = phases.min() - self.tick / 2, np.ptp(phases) + self.tick
        size = int(np.clip(round(length / self.tick), 2, BINS)) if self.tick else BINS
        return Axis(float(low), float(length / size), size, period, cyclic)
