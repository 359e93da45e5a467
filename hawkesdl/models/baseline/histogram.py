"""Events counted in fine cells over the whole observed time. They show at little cost whether there is any pattern."""

from dataclasses import dataclass

import numpy as np

from hawkesdl.models.baseline.factors import phase_of

_FEWEST_CELLS, _CHEAP_CELLS, _MOST_CELLS = 2**14, 2**15, 2**21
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
        return np.bincount(places.clip(0, self.size - 1, out=places).astype(np.intp), weights, self.size).astype(float)


@dataclass(frozen=True, eq=False)
class Cells:
    """The counts in each cell of `grid`, and those expected, which have the same total.

    On a clock, a cell is a whole number of ticks, so that the clock itself makes no pattern.
    """

    grid: Axis
    counts: np.ndarray
    expected: np.ndarray

    @classmethod
    def of(cls, times: np.ndarray, starts: np.ndarray, ends: np.ndarray, tick: float, finest: bool) -> "Cells":
        """At a constant rate. `finest` spends time on cells shorter than a mean wait, however many events there are."""
        size = _CELLS_PER_EVENT * len(times)
        if not finest:
            size = max(min(size, _CHEAP_CELLS), len(times) // _EVENTS_PER_CELL)
        start, length = starts.min(), ends.max() - starts.min()
        width = length / np.clip(size, _FEWEST_CELLS, _MOST_CELLS)
        if tick:
            width = tick * np.ceil(width / tick)
        grid = Axis(start + tick / 2, width, int(np.ceil(length / width - 1e-6)))
        seconds = time_in_cells(starts, ends, start + width * np.arange(grid.size + 1))
        return cls(grid, grid.sums(times, None), seconds * (len(times) / seconds.sum()))

    def of_some(self, times: np.ndarray) -> "Cells":
        """The cells of some of the events, were they expected at the same times as all. Fewer get wider cells."""
        size = max(
            np.clip(_CELLS_PER_EVENT * len(times), _FEWEST_CELLS // 8, _FEWEST_CELLS // 2),
            len(times) // _EVENTS_PER_CELL,
        )
        merged = max(1, self.grid.size // int(size))
        expected = np.add.reduceat(self.expected, np.arange(0, self.grid.size, merged))
        grid = Axis(self.grid.low, self.grid.width * merged, len(expected))
        return Cells(grid, grid.sums(times, None), expected * (len(times) / expected.sum()))

    @property
    def length(self) -> float:
        """From the first start to the last end."""
        return self.grid.width * self.grid.size

    def blocks(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The same in at most `size` blocks, each with about as many observed cells."""
        observed = np.flatnonzero(self.expected > 0)
        firsts = np.unique(observed[np.arange(size) * len(observed) // size])
        return np.add.reduceat(self.counts, firsts), np.add.reduceat(self.expected, firsts)


def time_in_cells(
    starts: np.ndarray, ends: np.ndarray, borders: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """How long the windows, which may overlap, were open between each two borders, each times its weight."""
    knots, weights = np.append(starts, ends), np.ones(len(starts)) if weights is None else weights
    order = np.argsort(knots, kind="stable")
    open_windows = np.append(weights, -weights)[order].cumsum()[:-1]
    elapsed = np.append(0, np.cumsum(open_windows * np.diff(knots[order])))
    return np.diff(np.interp(borders, knots[order], elapsed))
