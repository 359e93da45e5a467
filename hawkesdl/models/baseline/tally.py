"""What a baseline is fitted to: the events that came, and those that were expected without it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hawkesdl.events.between import timed_rows
from hawkesdl.events.quadrature import spans
from hawkesdl.events.table import EventTable
from hawkesdl.models.baseline.factors import Baseline, phase_of

BINS = 672  # of a factor. Quarter hours fall on their borders, both in a day and in a week.
_FEWEST_CELLS, _CHEAP_CELLS, _MOST_CELLS = 2**14, 2**16, 2**21
_EVENTS_PER_CELL = 3  # in a long table, so that a cycle of six events still shows
_CELLS_PER_EVENT = 4  # in a short one


@dataclass(frozen=True)
class Axis:
    """`size` equal bins from `low`, of the time or of its phase in `period`. If `cyclic`, they span the period."""

    low: float
    width: float
    size: int
    period: float | None = None
    cyclic: bool = False

    @property
    def centres(self) -> np.ndarray:
        return self.low + self.width * (np.arange(self.size) + 0.5)

    def sums(self, times: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        if self.period is None:
            places = times - self.low
        else:
            places = phase_of(times - self.low, self.period) if self.cyclic else phase_of(times, self.period) - self.low
        places *= 1 / self.width
        return np.bincount(places.astype(np.intp).clip(0, self.size - 1), weights, self.size).astype(float)


@dataclass(frozen=True, eq=False)
class Points:
    """Weighted times, in the table's order. The first `middle` belong to the earlier half of the table."""

    times: np.ndarray
    weights: np.ndarray | None
    middle: int

    def sums(self, axis: Axis) -> np.ndarray:
        return axis.sums(self.times, self.weights)

    def halves(self, axis: Axis) -> np.ndarray:
        """(2, bins)"""
        parts = slice(self.middle), slice(self.middle, None)
        return np.array([axis.sums(self.times[at], None if self.weights is None else self.weights[at]) for at in parts])


@dataclass(frozen=True, eq=False)
class Tally:
    """observed: nodes that stand for the observed time. nodes: weigh in proportion to the events expected there.
    grid: fine cells over all of that time. On a clock, each is a whole number of ticks.
    """

    events: Points
    observed: Points
    nodes: Points
    grid: Axis
    tick: float

    @classmethod
    def of(cls, events: EventTable, states: bool, finest: bool = False) -> "Tally":
        """At a constant rate, with a node in each cell. `finest` spends time on cells shorter than a mean wait."""
        rows, (starts, ends), tick = timed_rows(events, states), spans(events, states), events.observed.tick
        times, middle = events.frame["time"].to_numpy(float)[rows], len(rows) // 2
        cells = _CELLS_PER_EVENT * len(rows)
        if not finest:
            cells = max(min(cells, _CHEAP_CELLS), len(rows) // _EVENTS_PER_CELL)
        start, length = starts.min(), ends.max() - starts.min()
        width = length / np.clip(cells, _FEWEST_CELLS, _MOST_CELLS)
        if tick:
            width = tick * np.ceil(width / tick)
        size = int(np.ceil(length / width - 1e-6))
        borders = start + width * np.arange(size + 1)
        # Regular nodes would beat against a cycle. The seed is fixed, as the choice must repeat.
        offsets = width * np.random.default_rng(0).random(size)
        at = borders[:-1] + (tick * (1 + np.floor(offsets / tick)) if tick else offsets)

        window = int(np.searchsorted(events.window_edges(), rows[middle], side="right")) - 1
        earlier = _time_in_cells(starts[: window + 1], np.append(ends[:window], times[middle]), borders)
        later = _time_in_cells(np.append(times[middle], starts[window + 1 :]), ends[window:], borders)
        first, second = (seconds > 1e-6 * width for seconds in (earlier, later))
        nodes = Points(np.append(at[first], at[second]), np.append(earlier[first], later[second]), int(first.sum()))
        return cls(Points(times, None, middle), nodes, nodes, Axis(start + tick / 2, width, size), tick)

    def __len__(self) -> int:
        return len(self.events.times)

    @property
    def length(self) -> float:
        """From the first start to the last end."""
        return self.grid.width * self.grid.size

    @cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The counts in the grid's cells, and those expected, with the same total."""
        counts, expected = self.events.sums(self.grid), self.nodes.sums(self.grid)
        return counts, expected * (counts.sum() / expected.sum())

    def blocks(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The same in at most `size` blocks of cells, each with about as much observed time."""
        counts, expected = self.cells
        observed = np.flatnonzero(expected)
        firsts = np.unique(observed[np.arange(size) * len(observed) // size])
        return np.add.reduceat(counts, firsts), np.add.reduceat(expected, firsts)

    def mean_of(self, baseline: Baseline) -> float:
        """Over the observed time."""
        return float(np.average(baseline.at(self.observed.times), weights=self.observed.weights))

    def under(self, baseline: Baseline) -> "Tally":
        """With the events expected under `baseline`."""
        if not baseline:
            return self
        return replace(self, nodes=replace(self.nodes, weights=self.nodes.weights * baseline.at(self.nodes.times)))

    def axis(self, period: float | None, cyclic: bool) -> Axis:
        """The bins of a factor. On a clock, none is shorter than a tick, and the stamps keep clear of their borders."""
        low, length = self.grid.low, self.length
        if period is not None and cyclic:
            low, length = (low + self.tick / 2) % self.tick - self.tick / 2 if self.tick else 0.0, period
        elif period is not None:
            phases = phase_of(np.append(self.events.times, self.nodes.times), period)
            low, length = phases.min() - self.tick / 2, np.ptp(phases) + self.tick
        size = int(np.clip(round(length / self.tick), 2, BINS)) if self.tick else BINS
        return Axis(float(low), float(length / size), size, period, cyclic)


def _time_in_cells(starts: np.ndarray, ends: np.ndarray, borders: np.ndarray) -> np.ndarray:
    """How long the windows, which may overlap, were open between each two borders."""
    knots = np.append(starts, ends)
    order = np.argsort(knots, kind="stable")
    open_windows = np.where(order < len(starts), 1, -1).cumsum()[:-1]
    elapsed = np.append(0, np.cumsum(open_windows * np.diff(knots[order])))
    return np.diff(np.interp(borders, knots[order], elapsed))
