"""The one sampler. It moves many paths of any model of time on together, under any covariate process."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hawkesdl.errors import SimulationError
from hawkesdl.models.forward.interface import Clock, CovariateProcess, Events, Paths, Pool, Stepper
from hawkesdl.models.level.paths import LevelPaths

# A model explodes once its paths have this many times the events of the training rate, plus an allowance for a burst.
_RUNAWAY = 30
_BURST_OF_ALL, _BURST_OF_ONE, _EARLY_BURST = 10_000, 200_000, 1_000_000


class CovariateChanges(NamedTuple):
    """The covariates of each of `paths` hold these `values` from just after these `times`."""

    paths: np.ndarray
    times: np.ndarray
    values: np.ndarray

    def take(self, rows: np.ndarray) -> "CovariateChanges":
        return CovariateChanges(*(column[rows] for column in self))

    def without_repeats(self) -> "CovariateChanges":
        """Less the rows that only repeat the values before them on their path."""
        bits, new = self.values.view(np.int64), np.ones(len(self.times), bool)  # so that missing values are equal
        new[1:] = (self.paths[1:] != self.paths[:-1]) | (bits[1:] != bits[:-1]).any(1)
        return self if new.all() else self.take(new)


class Sampler:
    """states: a row for each path, which it changes in place. rate: of the training events, per second.

    changes: if a list is given, the values that the covariates take are added to it.
    """

    def __init__(
        self,
        stepper: Stepper,
        states: np.ndarray,
        start: float,
        process: CovariateProcess,
        pool: Pool,
        clock: Clock,
        rate: float,
        rng: np.random.Generator,
        changes: list[CovariateChanges] | None = None,
        levels: LevelPaths | None = None,
    ) -> None:
        self.levels = levels
        self.stepper, self.process, self.rate, self.rng, self.changes = stepper, process, rate, rng, changes
        self.start, self.counts = float(clock.floor(start)), np.zeros(len(states), np.intp)
        now = np.full(len(states), self.start)
        provisional = process.reacts and bool(stepper.reads.outcomes)
        factors = np.empty((len(states), 0)) if levels is None else levels.values
        self.paths = Paths(
            states, now, now.copy(), process.ahead, pool, clock, process.reacts, provisional, np.zeros(1), factors
        )

    def advance(self, until: float) -> Iterator[Events]:
        """The events up to `until`, a batch at a time. Each path's come in order."""
        paths, ahead = self.paths, self.paths.ahead
        while len(moving := self._moving(until)):
            last = moving[ahead.rows[moving] + 1 == ahead.stops[moving]]
            ends = paths.clock.floor(ahead.end_of(last) - 1e-3 * paths.clock.tick)  # if in doubt, it has run out
            if len(spent := last[paths.clock.reached(paths.now[last], ends)]):
                self.process.renew(spent)
            if len((events := self._draw(moving)).times):
                self._check(events, until)
                yield events

    def add(self, events: Events) -> Events:
        """Put in events of one's own, at the time that the paths have reached. The covariates react to them."""
        if not len(events.times):
            return events
        if self.process.reacts and (outcomes := self.process.react(events)) is not None:
            events = events._replace(outcomes=outcomes)
        self.stepper.update(self.paths.states, events)
        return events

    def _moving(self, until: float) -> np.ndarray:
        """The paths that have further to go. Each stops where its level moves."""
        paths, levels = self.paths, self.levels
        paths.until[:] = paths.clock.floor(until)
        if levels is not None and levels.may_move:
            while len(due := np.flatnonzero(paths.clock.reached(paths.now, paths.clock.floor(levels.moves.min(1))))):
                levels.move(due)
            np.minimum(paths.until, paths.clock.floor(levels.moves.min(1)), out=paths.until)
        return np.flatnonzero(~paths.clock.reached(paths.now, paths.until))

    def _draw(self, moving: np.ndarray) -> Events:
        paths = self.paths
        now, rows = paths.now[moving], paths.ahead.rows[moving]
        events = self.stepper.draw(paths, self.rng)
        if self.changes is not None:
            self.changes.append(self._passed(moving, now, rows))
        if paths.provisional:
            return self.add(events)
        if paths.singly and len(events.times):
            self.process.react(events)
        return events

    def _passed(self, moving: np.ndarray, starts: np.ndarray, firsts: np.ndarray) -> CovariateChanges:
        """The rows of covariates that these paths have been through, since the rows `firsts` at the times `starts`."""
        ahead = self.paths.ahead
        sizes = ahead.rows[moving] - firsts + 1
        openings, paths = sizes.cumsum() - sizes, moving.repeat(sizes)
        rows = np.arange(len(paths)) + (firsts - openings).repeat(sizes)
        times = np.maximum(self.paths.clock.floor(ahead.ends[rows - 1] + ahead.shifts[paths]), starts.repeat(sizes))
        times[openings] = starts
        return CovariateChanges(paths, times, ahead.values[rows]).without_repeats()

    def _check(self, events: Events, until: float) -> None:
        self.counts += np.bincount(events.paths, minlength=len(self.counts))
        paths, elapsed, worst = len(self.counts), self.paths.now - self.start, int(self.counts.argmax())
        allowed = _RUNAWAY * self.rate * (until - self.start)
        # Far from a distant horizon, all that it allows would fill the memory first.
        allowed_of_all = min(paths * allowed, _RUNAWAY * self.rate * elapsed.sum() + _EARLY_BURST)
        if (
            self.counts[worst] <= allowed + _BURST_OF_ONE
            and self.counts.sum() <= allowed_of_all + paths * _BURST_OF_ALL
        ):
            return
        raise SimulationError(
            f"The fit is explosive, as its events set off more than one event each. A path from {self.start:.10g} s "
            f"explodes with {self.counts[worst]:,} events in {elapsed[worst]:.4g} s, where the training rate gives "
            f"{self.rate * elapsed[worst]:.4g}. Shorten the horizon, or fit a longer record or another learner."
        )
