"""The one sampler. It moves many paths of any model of time on together, in any surroundings."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hawkesdl.errors import SimulationError
from hawkesdl.models.forward.interface import Clock, Events, Paths, Pool, Stepper, Surroundings

# A model explodes once its paths have this many times the events of the training rate, plus an allowance for a burst.
_RUNAWAY = 30
_BURST_OF_ALL, _BURST_OF_ONE = 10_000, 200_000


class CovariateChanges(NamedTuple):
    """The covariates of each of `paths` hold these `values` from just after these `times`."""

    paths: np.ndarray
    times: np.ndarray
    values: np.ndarray


class Sampler:
    """states: a row for each path, which it changes in place. rate: of the training events, per second.

    changes: if a list is given, the course that the covariates take is added to it.
    """

    def __init__(
        self,
        stepper: Stepper,
        states: np.ndarray,
        start: float,
        surroundings: Surroundings,
        pool: Pool,
        clock: Clock,
        rate: float,
        rng: np.random.Generator,
        changes: list[CovariateChanges] | None = None,
    ) -> None:
        self.stepper, self.surroundings, self.rate, self.rng, self.changes = stepper, surroundings, rate, rng, changes
        self.start, self.counts = float(clock.floor(start)), np.zeros(len(states), np.intp)
        now = np.full(len(states), self.start)
        provisional = surroundings.reacts and bool(stepper.reads.outcomes)
        self.paths = Paths(states, now, now.copy(), surroundings.course, pool, clock, surroundings.reacts, provisional)

    def advance(self, until: float) -> Iterator[Events]:
        """The events up to `until`, a batch at a time. Each path's come in order."""
        paths, course = self.paths, self.paths.course
        paths.until[:] = paths.clock.floor(until)
        while len(moving := np.flatnonzero(~paths.clock.reached(paths.now, paths.until))):
            last = moving[course.rows[moving] + 1 == course.stops[moving]]
            ends = paths.clock.floor(course.end_of(last) - 1e-3 * paths.clock.tick)  # if in doubt, it has run out
            if len(spent := last[paths.clock.reached(paths.now[last], ends)]):
                self.surroundings.renew(spent)
            if len((events := self._draw(moving)).times):
                self._check(events, until)
                yield events

    def add(self, events: Events) -> Events:
        """Put in events of one's own, at the time that the paths have reached. The surroundings react to them."""
        if self.surroundings.reacts and (outcomes := self.surroundings.react(events)) is not None:
            events = events._replace(outcomes=outcomes)
        self.stepper.update(self.paths.states, events)
        return events

    def _draw(self, moving: np.ndarray) -> Events:
        paths = self.paths
        now, rows = paths.now[moving], paths.course.rows[moving]
        events = self.stepper.draw(paths, self.rng)
        if self.changes is not None:
            self.changes.append(self._passed(moving, now, rows))
        if paths.provisional and len(events.times):
            return self.add(events)
        if paths.singly and len(events.times):
            self.surroundings.react(events)
        return events

    def _passed(self, moving: np.ndarray, starts: np.ndarray, firsts: np.ndarray) -> CovariateChanges:
        """The rows of the course that these paths have been through, since the rows `firsts` at the times `starts`."""
        course = self.paths.course
        sizes = course.rows[moving] - firsts + 1
        openings, paths = sizes.cumsum() - sizes, moving.repeat(sizes)
        rows = np.arange(len(paths)) + (firsts - openings).repeat(sizes)
        times = np.maximum(self.paths.clock.floor(course.ends[rows - 1] + course.shifts[paths]), starts.repeat(sizes))
        times[openings] = starts
        return CovariateChanges(paths, times, course.values[rows])

    def _check(self, events: Events, until: float) -> None:
        self.counts += np.bincount(events.paths, minlength=len(self.counts))
        allowed, worst = _RUNAWAY * self.rate * (until - self.start), int(self.counts.argmax())
        if self.counts[worst] <= allowed + _BURST_OF_ONE and self.counts.sum() <= len(self.counts) * (
            allowed + _BURST_OF_ALL
        ):
            return
        elapsed = self.paths.now[worst] - self.start
        raise SimulationError(
            f"The model explodes: a path from {self.start:.10g} s drew {self.counts[worst]:,} events in "
            f"{elapsed:.4g} s, where the training rate gives {self.rate * elapsed:.4g}. Its events set off more than "
            "one event each. Shorten the horizon, or fit a longer record or another learner."
        )
