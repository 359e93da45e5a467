"""A clock's ticks, and how times are put on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from hawkesdl.events.ordering import feed_order, window_codes
from hawkesdl.settings import Settings

HOUR, DAY, WEEK = 3600.0, 86_400.0, 604_800.0
BUSINESS_DAY = WEEK / 5  # five even ticks per week, so that rates stay per second of the calendar
ON_TICK = 0.005  # of a tick: the error that float64 leaves in Unix times with milliseconds, with room to spare

_SAMPLED_GAPS = 2000
_LEAST_GAPS = 8
_MOST_TICKS = 10_000  # a clock on which hardly any gap is shorter is too fine to matter
_HALFWAY = 0.42  # of a tick: rounding and jitter leave no time further from its tick, and finer times leave 16%
_FLOAT_ERROR = 1e-4  # of a tick
_CROWDED, _ROUNDS = 0.1, 8  # events per tick from which the rate matters to a last tick, and the rounds that settle it
_PLACES = (np.arange(256) + 0.5) / 256  # within a tick


def positive_gaps(times: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Between the different times that follow one another in a window. Window w is `times[edges[w]:edges[w + 1]]`."""
    gaps = np.diff(times)
    gaps[edges[(edges > 0) & (edges < len(times))] - 1] = 0
    return gaps[gaps > 0]


def exact_step(times: np.ndarray, edges: np.ndarray) -> float:
    """The step of which the gaps are all multiples, or 0 if they show none."""
    gaps = positive_gaps(times, edges)
    if len(gaps) < _LEAST_GAPS:
        return 0.0
    if len(gaps) > 2 * _SAMPLED_GAPS:
        gaps = np.append(np.partition(gaps, _SAMPLED_GAPS)[:_SAMPLED_GAPS], gaps[:: len(gaps) // _SAMPLED_GAPS])
    rounding, differences = np.spacing(max(times.max(), -times.min())), np.diff(np.sort(gaps))
    differences = differences[differences > 1000 * rounding]
    # Heartbeats are never one tick apart, but their few different gaps differ by one.
    shortest = differences.min(initial=gaps.min()) if len(differences) < len(gaps) / 4 else gaps.min()
    decimals = 10.0 ** np.floor(np.log10(shortest * 1.01) - np.arange(3))
    for step in sorted([*decimals, *shortest / np.arange(1, 11)], reverse=True):
        short = gaps[gaps < step * min(_MOST_TICKS, step / rounding / 1000)]
        ticks = np.rint(short / step)
        if len(short) >= _LEAST_GAPS and np.abs(short / step - ticks).max() < ON_TICK:
            mean = short.sum() / ticks.sum()
            return simplest_step(mean, np.abs(short - ticks * mean).max() / ticks.max() + 4 * np.spacing(mean))
    return 0.0


def spread_ties(times: np.ndarray, edges: np.ndarray, step: float) -> np.ndarray:
    """The sizes of the earliest ties, if each tie was spread evenly over its tick of `step`. Otherwise none.

    The i-th of n events is then at i / n of the tick, at (i + 1/2) / n, or at (i + 1) / (n + 1).
    """
    ticks, fractions = np.divmod(times[:_SAMPLED_GAPS] / step + _FLOAT_ERROR, 1)
    firsts = np.union1d(np.flatnonzero(np.diff(ticks)) + 1, edges[edges < len(ticks)])
    sizes = np.diff(firsts, append=len(ticks))
    ranks, tied = np.arange(len(ticks)) - firsts.repeat(sizes), sizes.repeat(sizes)
    for places in (ranks / tied, (ranks + 0.5) / tied, (ranks + 1) / (tied + 1)):
        placed = np.logical_and.reduceat(np.abs(fractions - places) < ON_TICK, firsts)
        if placed[:-1].all():  # the sample may end within the last tie
            return sizes[placed & (sizes > 1)]
    return sizes[:0]


def unseen_of_last_ticks(last_events: np.ndarray, ticks: np.ndarray, timed: int) -> np.ndarray:
    """The expected share of each window's last tick that came after the last of its m events there.

    At a low rate that is 1 / (m + 1). At r events per tick, the last one's place u has the density u^(m - 1) exp(-r u),
    and r is found with it by the EM algorithm. ticks: each window's length. timed: the events in them all.
    """
    stopped, m = (last_events > 0) & (ticks > 0), last_events.clip(1)
    unseen = stopped / (m + 1)
    if timed > _CROWDED * ticks.sum():
        counts, which = np.unique(m, return_inverse=True)
        for _ in range(_ROUNDS):
            rate = timed / (ticks - unseen).sum()
            logs = np.outer(counts - 1, np.log(_PLACES)) - rate * _PLACES
            densities = np.exp(logs - logs.max(1, keepdims=True))
            unseen = stopped * (densities @ (1 - _PLACES) / densities.sum(1))[which]
    return unseen


def simplest_step(step: float, error: float) -> float:
    """The step within `error` of `step` that has the fewest digits, itself or as a rate such as 60 Hz."""
    for digits in range(1, 13):
        for simple in (float(f"{step:.{digits}g}"), 1 / float(f"{1 / step:.{digits}g}")):
            if abs(simple - step) <= error:
                return simple
    return float(step)


def phases_of(ticks: np.ndarray, groups: np.ndarray, size: int) -> np.ndarray:
    """For each group of times, given in ticks, the fraction of a tick at which they gather.

    Groups share one phase unless their own fit better.
    """
    turns = np.exp(2j * np.pi * (ticks % 1))
    sums = np.bincount(groups, turns.real, size) + 1j * np.bincount(groups, turns.imag, size)
    counts = np.bincount(groups, minlength=size).astype(float)
    # The mean cosine between two different times: of one group, and of any.
    within = (np.abs(sums) ** 2 - counts).sum() / max(1, counts @ (counts - 1))
    overall = (np.abs(sums.sum()) ** 2 - len(ticks)) / max(1, len(ticks) * (len(ticks) - 1))
    if overall >= 0.9 * within:
        sums[:] = sums.sum()
    return np.angle(sums) / (2 * np.pi)


@dataclass(frozen=True, eq=False)
class Grid:
    """The ticks of window w are at `(k + phases[w]) * tick`, for whole k. Each begins `early` ticks before."""

    tick: float
    phases: np.ndarray
    early: float = 0.5

    def move(self, times: np.ndarray, windows: np.ndarray | int) -> np.ndarray:
        phases = self.phases[windows]
        return (np.floor(times / self.tick - phases + self.early) + phases) * self.tick


@dataclass(frozen=True)
class Weekdays:
    """Monday to Friday, spread evenly over the week. monday: the time of one Monday's first midnight."""

    monday: float

    @classmethod
    def since(cls, origin: np.datetime64) -> "Weekdays":
        return cls(float((np.datetime64("1970-01-05") - origin) / np.timedelta64(1, "s") % WEEK))

    def hold(self, times: np.ndarray) -> bool:
        return bool((times % DAY == 0).all() and ((times - self.monday) % WEEK < 5 * DAY).all())

    def move(self, times: np.ndarray, windows: np.ndarray | int) -> np.ndarray:
        into_week = (times - self.monday) % WEEK
        return times - into_week + np.rint(np.interp(into_week, [0, 4 * DAY, WEEK], [0, 4 * BUSINESS_DAY, WEEK]))


class Stamping(Settings):
    """How a table's times were moved onto its clock. A feed shows one time at a time, so it follows the same rule."""

    tick: float = Field(0, description="That of a `Grid`.")
    phase: float = Field(0, description="The one that all its windows shared.")
    early: float = Field(0, description="That of a `Grid`.")
    monday: float | None = Field(None, description="That of `Weekdays`, in place of a grid.")

    @classmethod
    def of(cls, clock: Grid | Weekdays | None) -> "Stamping | None":
        if isinstance(clock, Weekdays):
            return cls(monday=clock.monday)
        if clock is None or np.ptp(clock.phases):
            return None
        return cls(tick=clock.tick, phase=clock.phases[0], early=clock.early)

    def move(self, times: Any) -> Any:
        """One time, or an array of them. Those that were moved already stay where they are."""
        if self.monday is not None:
            return np.where(times % DAY == 0, Weekdays(self.monday).move(times, 0), times)
        phases = np.array([self.phase])
        nearest = Grid(self.tick, phases).move(times, 0)
        return np.where(nearest == times, times, Grid(self.tick, phases, self.early).move(times, 0))


def correction(
    times: np.ndarray, edges: np.ndarray, tick: float, origin: np.datetime64 | None, training: np.ndarray | None = None
) -> Grid | Weekdays | None:
    """What moves `times` onto their clock, unless they are on it. It never changes the order of two times.

    training: the rows that showed the clock, if not all did.
    """
    if not tick or not len(times):
        return None
    ticks = positive_gaps(times, edges) / tick
    error = ON_TICK + 4 * np.spacing(max(times.max(), -times.min())) / tick
    if (np.abs(ticks - np.rint(ticks).clip(1)) < error).all():
        return None
    if tick == BUSINESS_DAY and origin is not None and Weekdays.since(origin).hold(times):
        return Weekdays.since(origin)
    if len(spread_ties(times, edges, tick)):
        return Grid(tick, np.zeros(len(edges) - 1), _FLOAT_ERROR)
    windows = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
    # Rounded, so that a part of the table gets the same times as the whole, and round times stay round.
    phases = (phases_of(times / tick, windows, len(edges) - 1) * 20).round() / 20
    offsets = (times / tick - phases[windows])[slice(None) if training is None else training]
    if np.mean(np.abs(offsets - np.rint(offsets)) > _HALFWAY) > 0.02:
        # Finer times go to the tick that they are in, unless decimals cannot write it and its own times may fall short.
        return Grid(tick, np.zeros(len(phases)), _FLOAT_ERROR if round(tick, 6) == tick else 0.5)
    return Grid(tick, phases)


def rows_on_clock(rows: pd.DataFrame, tick: float, origin: np.datetime64 | None) -> pd.DataFrame:
    """Events in any order, with the times that reading them as a table would give."""
    if not tick or "time" not in rows:
        return rows
    times, (codes, labels) = rows["time"].to_numpy(float), window_codes(rows)
    order, edges, _ = feed_order(times, codes, len(labels))
    clock = correction(times if order is None else times[order], edges, tick, origin)
    if clock is None:
        return rows
    return rows.assign(time=clock.move(times, np.zeros(len(rows), int) if codes is None else codes))
