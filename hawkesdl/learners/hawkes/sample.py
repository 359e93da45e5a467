"""The events as the compiled loops read them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hawkesdl.events.between.quadrature import spans
from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable
from hawkesdl.learners.hawkes.design import Design
from hawkesdl.learners.hawkes.parameters import Parameters
from hawkesdl.learners.hawkes.weights import Power


class EventArrays(NamedTuple):
    """Window w holds the events `edges[w]:edges[w + 1]`. Those up to `starts[w]` excite, but are not counted."""

    times: np.ndarray
    codes: np.ndarray
    edges: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    tick: float


@dataclass(frozen=True, eq=False)
class Sample:
    """The events of `size` classes, with what the likelihood needs to know about them.

    outcomes: (events, powers), the logarithms of the values that weight each event, divided by their `spreads`.
    within_ticks: whether events in one tick may have excited one another. Otherwise they are simultaneous.
    baseline: the factor on the background of each event's class at that event, or a single 1.
    mean_baseline: each class's mean of that factor over the observed time, or one for all.
    design: the further terms of the background, if any. It then holds the smoothed level, which that mean lacks.
    """

    size: int
    events: EventArrays
    outcomes: np.ndarray
    spreads: np.ndarray
    within_ticks: bool = False
    baseline: np.ndarray = field(default_factory=lambda: np.ones(1))
    mean_baseline: np.ndarray | float = 1.0
    design: Design | None = None

    @classmethod
    def of(cls, table: EventTable, classes: Classes, powers: Sequence[Power] = (), states: bool = False) -> "Sample":
        """Events of other classes are left out. states: only the time counts in which they are known."""
        frame, codes, edges = table.frame, classes.codes(table.frame), table.window_edges()
        if codes.min(initial=0) < 0:
            known = np.flatnonzero(codes >= 0)
            frame, codes, edges = frame.take(known), codes[known], np.searchsorted(known, edges)
        starts, ends = (np.array(bounds, float) for bounds in spans(table, states))
        events = EventArrays(np.array(frame["time"], float), codes, edges, starts, ends, float(table.observed.tick))
        logs = np.array([power.log_bases(frame) for power in powers]).reshape(len(powers), len(frame)).T
        spreads = np.where(np.ptp(logs, axis=0) > 0, logs.std(0), 1)
        return cls(len(classes), events, logs / spreads, spreads)

    def __len__(self) -> int:
        return len(self.events.times)

    @cached_property
    def timed(self) -> np.ndarray:
        return self.events.times > np.repeat(self.events.starts, np.diff(self.events.edges))

    @cached_property
    def counts(self) -> np.ndarray:
        codes = self.events.codes
        return np.bincount(codes, minlength=self.size) - np.bincount(codes[~self.timed], minlength=self.size)

    @cached_property
    def duration(self) -> float:
        return float((self.events.ends - self.events.starts).sum())

    @cached_property
    def mean_rates(self) -> np.ndarray:
        return np.maximum(self.counts, 1) / self.duration

    @cached_property
    def gaps(self) -> np.ndarray:
        """The times between consecutive events, or -1 where they are of different windows."""
        gaps, edges = np.diff(self.events.times), self.events.edges
        gaps[edges[(edges > 0) & (edges < len(self))] - 1] = -1
        return gaps

    @cached_property
    def shares_ticks(self) -> bool:
        return bool(self.events.tick and (self.gaps == 0).any())

    @cached_property
    def dispersion(self) -> float:
        """About how many events share an event's time, itself included. Gains in log-likelihood are divided by it."""
        return 1.0 if self.within_ticks else 1 + 2 * np.count_nonzero(self.gaps == 0) / len(self)

    @cached_property
    def regression(self) -> tuple[np.ndarray, float]:
        """The best effects with no excitation, and what they gain."""
        return self.design.regression(self.timed) if self.design else (np.empty((self.size, 0)), 0.0)

    @cached_property
    def poisson_value(self) -> float:
        """The log-likelihood with no excitation."""
        value = self.counts @ (np.log(self.mean_rates / self.mean_baseline) - 1) + self.regression[1]
        return float(value + (np.log(self.baseline[self.timed]).sum() if len(self.baseline) > 1 else 0))

    def expected_backgrounds(self, levels: np.ndarray | float) -> np.ndarray:
        """The background events of each class."""
        return levels * self.mean_rates * self.duration * self.mean_baseline

    def background_factors(self, effects: np.ndarray) -> np.ndarray:
        """The `baseline`, with these effects."""
        return self.baseline * self.design.factors(effects).at_events if self.design else self.baseline

    def background_shares(self, at: Parameters, inverses: np.ndarray) -> np.ndarray:
        """Each event's chance of being background, from its 1 / rate."""
        backgrounds = (at.levels * self.mean_rates).take(self.events.codes) * self.background_factors(at.effects)
        return (backgrounds * inverses).clip(max=1)

    def jumps(self, exponents: np.ndarray) -> np.ndarray:
        """Each event's weight, of mean 1 in its class, and then its derivatives in the exponents. Or a single 1."""
        if not len(exponents):
            return np.ones((1, 1))
        codes, logs = self.events.codes, self.outcomes @ exponents
        weights = np.exp(logs - self.offsets(exponents)[codes])
        centred = [values - self._class_means(weights * values)[codes] for values in self.outcomes.T]
        return np.column_stack([weights, *(weights * values for values in centred)])

    def offsets(self, exponents: np.ndarray) -> np.ndarray:
        """For each class, the logarithm of the mean weight before it is made 1."""
        logs = self.outcomes @ exponents
        means = self._class_means(np.exp(logs - logs.max()))
        return logs.max() + np.log(np.where(means > 0, means, 1))

    def totals(self, jumps: np.ndarray) -> np.ndarray:
        """The sums of `jumps` over each class's timed events, as (columns of `jumps`, classes)."""
        if not self.outcomes.size:
            return self.counts[None]
        return np.array([np.bincount(self.events.codes, column * self.timed, self.size) for column in jumps.T])

    def head(self, count: int) -> "Sample":
        """A sample of about the first `count` events, or this one if that is half of it or it has a design."""
        if 2 * count >= len(self) or self.design:
            return self
        times, codes, edges, starts, ends, tick = self.events
        windows, end = int(np.searchsorted(edges, count)), times[count - 1]
        count += int(np.searchsorted(times[count : edges[windows]], end, side="right"))
        ends = np.append(ends[: windows - 1], max(end, starts[windows - 1]))
        events = EventArrays(
            times[:count], codes[:count], np.append(edges[:windows], count), starts[:windows], ends, tick
        )
        head = replace(self, events=events, outcomes=self.outcomes[:count], baseline=self.baseline[:count])
        return head if head.duration > 0 else self

    def _class_means(self, values: np.ndarray) -> np.ndarray:
        codes = self.events.codes
        return np.bincount(codes, values, self.size) / np.bincount(codes, minlength=self.size).clip(1)
