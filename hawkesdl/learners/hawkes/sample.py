"""The events as the compiled loops read them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hawkesdl.events.classes import Classes
from hawkesdl.events.quadrature import spans
from hawkesdl.events.table import EventTable


@dataclass(frozen=True, eq=False)
class Sample:
    """Window w holds the events `edges[w]:edges[w + 1]`. Those up to `starts[w]` excite, but are not counted.

    baseline: at each event, or empty if it is constant. mean_baseline: over the observed time.
    """

    size: int
    times: np.ndarray
    codes: np.ndarray
    edges: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    tick: float
    baseline: np.ndarray = field(default_factory=lambda: np.empty(0))
    mean_baseline: float = 1.0

    @classmethod
    def of(cls, events: EventTable, classes: Classes) -> "Sample":
        """Events of other classes are left out."""
        codes, times, edges = classes.codes(events.frame), events.frame["time"].to_numpy(float), events.window_edges()
        if codes.min(initial=0) < 0:
            known = np.flatnonzero(codes >= 0)
            codes, times, edges = codes[known], times[known], np.searchsorted(known, edges)
        return cls(len(classes), times.copy(), codes, edges, *spans(events, False), events.observed.tick)

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def timed(self) -> np.ndarray:
        return self.times > np.repeat(self.starts, np.diff(self.edges))

    @cached_property
    def timed_rows(self) -> np.ndarray:
        return np.flatnonzero(self.timed)

    @cached_property
    def rows(self) -> list[np.ndarray]:
        """The timed events of each class."""
        return [np.flatnonzero((self.codes == code) & self.timed) for code in range(self.size)]

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=self.size) - np.bincount(self.past.codes, minlength=self.size)

    @cached_property
    def duration(self) -> float:
        return float((self.ends - self.starts).sum())

    @cached_property
    def mean_rates(self) -> np.ndarray:
        return np.maximum(self.counts, 1) / self.duration

    @cached_property
    def past(self) -> "Sample":
        """The events up to each window's start, in windows that close there."""
        rows = np.flatnonzero(~self.timed)
        edges = np.searchsorted(rows, self.edges)
        return replace(self, times=self.times[rows], codes=self.codes[rows], edges=edges, ends=self.starts)

    def gaps(self) -> np.ndarray:
        """The times between consecutive events, or -1 where they are of different windows."""
        gaps = np.diff(self.times)
        gaps[self.edges[(self.edges > 0) & (self.edges < len(self))] - 1] = -1
        return gaps

    def tick_counts(self) -> np.ndarray:
        """For each event, how many of its class share its time."""
        first = np.append(True, np.diff(self.times) != 0)
        first[self.edges[self.edges < len(self)]] = True
        _, which, counts = np.unique(first.cumsum() * self.size + self.codes, return_inverse=True, return_counts=True)
        return counts[which]

    def head(self, count: int) -> "Sample":
        """The same for about the first `count` events."""
        if count >= len(self):
            return self
        windows = int(np.searchsorted(self.edges, count))
        end = self.times[count - 1]
        count += int(np.searchsorted(self.times[count : self.edges[windows]], end, side="right"))
        head = replace(
            self,
            times=self.times[:count],
            codes=self.codes[:count],
            edges=np.append(self.edges[:windows], count),
            starts=self.starts[:windows],
            ends=np.append(self.ends[: windows - 1], max(end, self.starts[windows - 1])),
        )
        return head if head.duration > 0 else self
