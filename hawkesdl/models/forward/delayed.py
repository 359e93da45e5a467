"""The future of covariates that have delays. Their law moves them, and the delayed ones follow from each path."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hawkesdl.events.between.delays import Delays
from hawkesdl.events.between.state_path import StatePath
from hawkesdl.events.table import EventTable
from hawkesdl.models.forward.given import Fixed, GivenPath
from hawkesdl.models.forward.interface import CovariatePaths, CovariateProcess, Events, Law, Present, Reads

_ROOM, _ROOM_IF_REACTING = 256, 32  # rows that are laid out for a path at a time


@dataclass(frozen=True, eq=False)
class DelayedColumns:
    """Where, among a model's `width` covariates, are the `sources` that have delays and the `delayed` ones."""

    delays: Delays
    width: int
    sources: list[int]
    delayed: list[int]

    @classmethod
    def of(cls, delays: Delays | None, reads: Reads) -> "DelayedColumns | None":
        """None if the model reads no delayed covariates."""
        names = [column.name for column in reads.covariates]
        if delays is None or set(delays.names).isdisjoint(names):
            return None
        sources, delayed = ([names.index(name) for name in part] for part in (delays.covariates, delays.names))
        return cls(delays, len(names), sources, delayed)

    def undelayed(self, training: EventTable) -> EventTable:
        """To learn a law from: with the delayed covariates blank, and without the rows that only refresh them."""
        assert training.states is not None
        blanks = dict.fromkeys(self.delays.names, 0.0)
        states = training.states.assign(**blanks)
        codes = states.drop(columns="time").apply(lambda column: column.factorize()[0]).to_numpy()
        changed = np.append(True, np.diff(codes, axis=0).any(1))
        return replace(training, frame=training.frame.assign(**blanks), states=states[changed].reset_index(drop=True))

    def at(self, present: Present, time: float) -> np.ndarray:
        """The delayed covariates just before `time`, until which the present values hold."""
        times, values = self._recent(present)
        if not len(times):
            return np.full(len(self.delayed), np.nan)
        return self.delays.at(StatePath.of_one_window(times, values[:, self.sources]), np.array([time]))[0]

    def process(self, law: Law, present: Present, paths: int, rng: np.random.Generator) -> CovariateProcess:
        """That of `law`, with the delayed covariates filled in."""
        times, values = self._recent(present)
        if present.values is not None and len(times):
            blanked = present.values.copy()
            blanked[self.delayed] = 0
            present = present._replace(values=blanked, since=self._since(present))
        process = law(present, paths, rng)
        if not isinstance(process, Fixed):
            return DelayedProcess(self, process, times, values, present.time)
        ahead = process.ahead  # one future serves all the paths
        times, values = np.hstack([times, present.time, ahead.ends[:-1]]), np.vstack([values, ahead.values])
        path = StatePath.of_one_window(times, values[:, self.sources])
        rows = self.delays.refreshes(path, np.array([np.inf]))
        values = values[rows.sources]
        values[:, self.delayed] = self.delays.values(path, rows.refreshed, path.windows[rows.sources])
        return GivenPath(rows.times, values)(present, paths, rng)

    def _recent(self, present: Present) -> tuple[np.ndarray, np.ndarray]:
        """The times and values of the states that are still in reach."""
        if present.states is None:
            return np.empty(0), np.empty((0, self.width))
        times, values, between = present.states
        first = max(0, int(np.searchsorted(times, present.time - self.delays.reach)) - 1)
        recent = np.zeros((len(times) - first, self.width))
        recent[:, between] = values[first:]
        return times[first:], recent

    def _since(self, present: Present) -> float:
        """When an undelayed covariate last changed. Only refreshes, of which there are few, can have come later."""
        assert present.states is not None
        times, values, between = present.states
        kept, undelayed = slice(-self.delays.most_steps - 2, None), ~np.isin(np.flatnonzero(between), self.delayed)
        return float(StatePath.of_one_window(times[kept], values[kept][:, undelayed]).changed_at[-1])


class StateRows(NamedTuple):
    """By path, and then by time. positions: their rows in the process that laid them out."""

    paths: np.ndarray
    times: np.ndarray
    values: np.ndarray
    positions: np.ndarray

    def take(self, rows: np.ndarray) -> "StateRows":
        return StateRows(*(column[rows] for column in self))


class DelayedProcess:
    """It implements `CovariateProcess`. It keeps each path's rows of `process`, from the first that is in reach.

    times, values: the past that all the paths share.
    """

    def __init__(
        self, columns: DelayedColumns, process: CovariateProcess, times: np.ndarray, values: np.ndarray, now: float
    ) -> None:
        self.columns, self.process, self.reacts = columns, process, process.reacts
        self.room, paths = _ROOM_IF_REACTING if self.reacts else _ROOM, len(process.ahead.rows)
        everyone, size = np.arange(paths), paths * self.room
        owners = everyone.repeat(len(times))
        self.kept = StateRows(owners, np.tile(times, paths), np.tile(values, (paths, 1)), 0 * owners)
        self.kept_until, self.positions = np.full(paths, float(now)), np.zeros(size, np.intp)
        firsts = everyone * self.room
        self.ahead = CovariatePaths(
            np.empty((size, columns.width)), np.zeros(size), firsts, firsts + 1, np.zeros(paths)
        )
        self._lay_out(everyone, self.kept_until.copy(), [self._taken(everyone)])

    def renew(self, paths: np.ndarray) -> None:
        self._lay_out(paths, self.ahead.end_of(paths), [])

    def react(self, events: Events) -> np.ndarray | None:
        paths = events.paths
        self.process.ahead.rows[paths] = self.positions[self.ahead.rows[paths]]
        outcomes = self.process.react(events)
        self.kept_until[paths] = events.times
        self.kept = self.kept.take(self.kept.times < self.kept_until[self.kept.paths])
        self._lay_out(paths, events.times, [self._taken(paths)])
        return outcomes

    def _taken(self, paths: np.ndarray) -> StateRows:
        """All the rows that `process` has laid out for these paths."""
        ahead = self.process.ahead
        sizes = ahead.stops[paths] - ahead.rows[paths]
        openings, owners = sizes.cumsum() - sizes, paths.repeat(sizes)
        rows = np.arange(len(owners)) + (ahead.rows[paths] - openings).repeat(sizes)
        times = ahead.ends[rows - 1] + ahead.shifts[owners]
        times[openings] = self.kept_until[paths]
        ahead.rows[paths] = ahead.stops[paths] - 1
        self.kept_until[paths] = ahead.end_of(paths)
        return StateRows(owners, times, ahead.values[rows], rows)

    def _keep(self, paths: np.ndarray, now: np.ndarray, taken: list[StateRows]) -> None:
        """Add the rows `taken` and more, until each path has enough. One that reacts must not be run ahead."""
        until = now + (0 if self.reacts else self.room * self.columns.delays.step)
        for _ in range(self.room):
            if not len(short := paths[self.kept_until[paths] <= until]):
                break
            self.process.renew(short)
            taken.append(self._taken(short))
        rows = StateRows(*map(np.concatenate, zip(self.kept, *taken, strict=True)))
        rows = rows.take(np.argsort(rows.paths, kind="stable"))
        reached = np.full(len(self.kept_until), -np.inf)
        reached[paths] = now - self.columns.delays.reach
        passed = (rows.paths[1:] == rows.paths[:-1]) & (rows.times[1:] < reached[rows.paths[1:]])
        self.kept = rows.take(np.append(~passed, True))

    def _lay_out(self, paths: np.ndarray, now: np.ndarray, taken: list[StateRows]) -> None:
        self._keep(paths, now, taken)
        order, delays, ahead = np.argsort(paths), self.columns.delays, self.ahead
        paths, now = paths[order], now[order]
        kept = self.kept.take(np.isin(self.kept.paths, paths))
        edges = np.append(np.searchsorted(kept.paths, paths), len(kept.paths))
        path = StatePath(kept.times, edges, kept.values[:, self.columns.sources])
        rows = delays.refreshes(path, self.kept_until[paths])
        row_edges = np.searchsorted(rows.sources, edges)
        refreshed = StatePath(rows.times, row_edges, rows.times[:, None])
        firsts = refreshed.rows_at(np.nextafter(now, np.inf), np.arange(len(paths)))
        sizes = np.minimum(row_edges[1:] - firsts, self.room)
        owners, steps = np.nonzero(np.arange(self.room) < sizes[:, None])
        chosen, places = firsts[owners] + steps, paths[owners] * self.room + steps
        values = kept.values[rows.sources[chosen]]
        values[:, self.columns.delayed] = delays.values(path, rows.refreshed[chosen], owners)
        ahead.values[places], ahead.ends[places] = values, refreshed.held_until(self.kept_until[paths])[chosen]
        self.positions[places] = kept.positions[rows.sources[chosen]]
        ahead.rows[paths], ahead.stops[paths] = paths * self.room, paths * self.room + sizes
