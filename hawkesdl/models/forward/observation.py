"""One window's observed past, read up to an origin and never beyond it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
import pandas as pd

from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.events.classes import Label
from hawkesdl.events.table import EventTable
from hawkesdl.models.forward.columns import as_floats
from hawkesdl.models.forward.interface import Clock, Events, Present, Reads, Stepper
from hawkesdl.models.level.filtered import FilteredLevel
from hawkesdl.models.level.level import Level


@dataclass(frozen=True, eq=False)
class Observation:
    """changes, values: the window's states. between: which covariates they hold. The others are known at events.

    subject: what the user's table calls the window, which it shares with any other spells.
    level: over the whole table, in which this window has that `position`.
    """

    window: Label
    start: float
    end: float
    tick: float
    events: Events
    changes: np.ndarray
    values: np.ndarray
    between: np.ndarray
    sampled: bool
    subject: Label
    bounds_given: bool
    level: FilteredLevel | None = None
    position: int = 0

    @classmethod
    def each_of(
        cls, table: EventTable, reads: Reads, tick: float, level: Level | None = None
    ) -> Iterator["Observation"]:
        events, edges = reads.events(table.frame), table.window_edges()
        states = pd.DataFrame({"time": np.empty(0)}) if table.states is None else table.states
        between = np.array([column.name in states for column in reads.covariates], bool)
        values = as_floats([column for column in reads.covariates if column.name in states], states)
        changes, rows = (
            states["time"].to_numpy(float),
            0 * edges if table.states is None else table.window_edges(states),
        )
        filtered = FilteredLevel(level, table) if level else None
        subjects, bounds_given = table.subject_labels.tolist(), not table.facts.get("windows_inferred", True)
        for index, (label, start, end) in enumerate(table.windows[["window", "start", "end"]].itertuples(index=False)):
            in_window, held = events.take(slice(*edges[index : index + 2])), slice(*rows[index : index + 2])
            of_states = changes[held], values[held], between, table.states_sampled
            yield cls(label, start, end, tick, in_window, *of_states, subjects[index], bounds_given, filtered, index)

    @property
    def first_time(self) -> float:
        """Events before the start are the past of a held-out stretch."""
        return float(self.events.times[:1].min(initial=self.start))

    def with_states(self, changes: np.ndarray, values: np.ndarray, between: np.ndarray) -> "Observation":
        """With these states for the time of which it has none itself."""
        if not (len(self.changes) and self.between.any()):
            return replace(self, changes=changes, values=values, between=between, sampled=False)
        if not np.array_equal(between, self.between):
            return self
        later = changes > self.end
        return replace(
            self, changes=np.append(self.changes, changes[later]), values=np.vstack([self.values, values[later]])
        )

    def seen(self, times: np.ndarray | float) -> np.ndarray:
        """How many events have come by each time."""
        return np.searchsorted(self.events.times, np.add(times, STATE_LAG * self.tick), side="right")

    def on_ticks(self, spans: np.ndarray) -> np.ndarray:
        """These spans of time, rounded down to whole ticks of any clock."""
        return self.tick * np.floor(spans / self.tick) if self.tick else spans

    def clock(self, time: float) -> Clock:
        return Clock.near(self.tick, self.events.times[0] if self.seen(time) else self.start)

    def present(self, time: float) -> Present:
        known = slice(int(np.searchsorted(self.changes, time, side="right")))
        states = self.changes[known], self.values[known], self.between
        return self._latest(time)._replace(past=self.events.take(slice(int(self.seen(time)))), states=states)

    def _latest(self, time: float) -> Present:
        event, state = int(self.seen(time)) - 1, int(np.searchsorted(self.changes, time, side="right")) - 1
        if not len(self.between) or max(event, state) < 0:
            return Present(time, time, None)
        values, since = np.full(len(self.between), np.nan), -np.inf
        if event >= 0:
            values, since = self.events.covariates[event].copy(), self.events.times[event]
        if state >= 0 and self.between.any() and not (self.sampled and since > self.changes[state]):
            values[self.between], since = self.values[state], self.changes[state]
        return Present(time, min(float(since), time), values) if since > -np.inf else Present(time, time, None)

    def level_chances(self, times: np.ndarray) -> Iterator[np.ndarray | None]:
        """The level's law at each of these sorted times, if the model has one."""
        return self.level.chances(self.position, times, self.seen(times)) if self.level else repeat(None, len(times))

    def replayed(self, stepper: Stepper, times: np.ndarray) -> Iterator[np.ndarray]:
        """The model's state at each of these sorted times. It is one array, which goes on changing."""
        states, done = stepper.start(1), 0
        for seen in self.seen(times):
            if seen > done:
                stepper.update(states, self.events.take(slice(done, seen)))
            done = seen
            yield states[0]
