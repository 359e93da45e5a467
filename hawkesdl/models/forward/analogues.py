"""How covariates move, learned from the training states: a path follows a stretch of them that began as it stands now.

That keeps their joint law and their pace, whether they are numbers or categories. Where events move the
covariates, as an order moves a queue, a stretch ends at its next training event. A drawn event then leads to the state
after a training event of its class that met a similar state. If its outcomes are modelled, it keeps them, and that
training event is the one whose outcomes are nearest.

No stretch begins exactly as a path stands. The path keeps its excess over the stretch, which fades as fast as each
covariate forgets its own past. Otherwise a few events would bring a slow covariate back to its training mean.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.between.quadrature import state_changes
from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.events.decay import Past
from hawkesdl.events.table import EventTable
from hawkesdl.models.forward.columns import as_floats
from hawkesdl.models.forward.interface import CovariatePaths, Events, Present, Reads
from hawkesdl.models.forward.state_cells import StateCells

_LEAST_CHOICES = 4  # stretches to choose among, so that no path is bound to one
_SIMILAR_EVENTS = 8  # fewer would repeat a few events' aftermath, and more would forget the state that they met
_ROUNDING = 8  # steps of a float, by which two spans of equal length may differ
_LEAST_LEVELS = 32  # a covariate with fewer distinct values keeps to them, and so carries no excess
_TRENDING = 0.8  # a correlation with the time since the window opened
_SAMPLE = 20_000  # rows that tell a persistence
_ROWS, _ROWS_OF_ONE = 1 << 14, (8, 1024)  # that are laid out at a time, for all paths and for each


@dataclass(frozen=True, eq=False)
class Record:
    """The training states. Row r holds from `starts[r]` to `ends[r]`, and its stretch ends before the row `stops[r]`.

    after: the row that follows each of `events`, if they move the covariates. Otherwise there are none of either.
    fixed: the covariates that change within none of several windows, as a subject's do not.
    opens: whether a row is its window's first.
    """

    values: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    stops: np.ndarray
    events: Events
    after: np.ndarray
    fixed: np.ndarray
    opens: np.ndarray

    @classmethod
    def of(cls, training: EventTable, reads: Reads) -> "Record":
        events, windows, edges = reads.events(training.frame), training.window_positions(), training.window_edges()
        between = [training.states is not None and column.name in training.states for column in reads.covariates]
        changes, rows = state_changes(training) if any(between) else (events.times[:0], 0 * edges)
        owners, bounds = (
            np.arange(len(edges) - 1).repeat(np.diff(rows)),
            training.windows[["start", "end"]].to_numpy(float),
        )
        moved = not all(between) or _moved_by_events(training, changes, rows)
        keys = [owners + 1j * changes, windows + 1j * events.times] if moved else [owners + 1j * changes]
        cuts = np.unique(np.concatenate(keys))
        cuts = cuts[cuts.imag < bounds[cuts.real.astype(np.intp), 1]]
        are_constant = len(cuts) and not moved and np.diff(cuts.real).all()  # within each window
        if len(cuts) < _LEAST_CHOICES and not are_constant:
            raise DataError(
                "The training states are too few to show how the covariates move. Give their future with --states."
            )
        owners, starts = cuts.real.astype(np.intp), cuts.imag.copy()
        opens = np.diff(owners, prepend=-1) != 0
        last = np.roll(opens, -1)
        ends, later = np.where(last, bounds[owners, 1], np.roll(starts, -1)), np.nextafter(starts, np.inf)
        # A covariate that is known only at events has, until the next one, the value that it will have there.
        following = Past.at_times(events.times, edges, later, owners).stop
        values = events.covariates[np.minimum(following, edges[owners + 1] - 1)]
        if any(between):
            state = Past.at_times(changes, rows, later, owners)
            known = [column for column, is_state in zip(reads.covariates, between, strict=True) if is_state]
            values[:, between] = as_floats(known, training.states)[np.maximum(state.stop - 1, state.first)]
        bits = np.ascontiguousarray(values).view(np.int64)  # so that missing values are equal
        fixed = np.flatnonzero(~((bits[1:] != bits[:-1]) & ~last[:-1, None]).any(0) & between & (last.sum() > 1))
        after = np.searchsorted(cuts, windows + 1j * events.times).clip(max=len(cuts) - 1)
        inner = moved & (cuts[after] == windows + 1j * events.times) & ~last[after - 1] & (events.codes >= 0)
        last[after[inner] - 1] = True
        stops = np.flatnonzero(last)[np.cumsum(last) - last] + 1
        return cls(values, starts, ends, stops, events.take(inner), after[inner], fixed, opens)


def follows_events(training: EventTable) -> bool:
    """Whether these events move their states, which then cannot be known in advance."""
    return training.states is not None and _moved_by_events(training, *state_changes(training))


def _moved_by_events(training: EventTable, changes: np.ndarray, rows: np.ndarray) -> bool:
    """Most events have a state with their own stamp, and most other ticks have none."""
    times, tick = training.frame["time"].to_numpy(), training.observed.tick
    around = times - STATE_LAG * tick, np.nextafter(times + STATE_LAG * tick, np.inf)
    earlier, later = (Past.at_times(changes, rows, at, training.window_positions()).stop for at in around)
    return bool(np.mean(later > earlier) > 0.5 > len(changes) * tick / training.duration)


class Analogues:
    """How these covariates move. It implements `Law`.

    persistence: the share of an excess that outlasts an event of each class, and, last, any other change of state.
    modelled: whether a head draws each outcome.
    """

    def __init__(self, training: EventTable, reads: Reads) -> None:
        self.record = record = Record.of(training, reads)
        self.cells = StateCells(record.values, [bool(column.levels) for column in reads.covariates])
        self.holds = record.ends - record.starts
        self._typical, self._latest = float(self.holds.mean()), float(np.abs(record.ends).max())
        keys = self._keys(self.cells.of_rows, self.holds)
        self._order = np.argsort(keys, kind="stable")
        self._sorted = keys[self._order]
        self._edges = np.searchsorted(self._sorted, np.arange(len(self.cells) + 1))
        self.similar = np.empty((0, len(self.cells), _SIMILAR_EVENTS), np.intp)
        if len(record.after):
            self.similar = np.array([self._similar_events(code) for code in range(len(reads.classes))])
        self.modelled = np.array([column.name in reads.modelled for column in reads.outcomes], bool)
        self._compared = np.flatnonzero(self.modelled & np.array([not column.late for column in reads.outcomes], bool))
        self._sorted_outcomes = np.sort(record.events.outcomes[:, self._compared].T)
        self.lows, self.highs = np.fmin.reduce(record.values), np.fmax.reduce(record.values)
        changes = [record.after[record.events.codes == code] for code in range(len(reads.classes))]
        changes.append(1 + np.flatnonzero(record.stops[1:] == record.stops[:-1]))
        sample = record.values[:: 1 + len(record.values) // _SAMPLE]
        numbers = [
            not column.levels and len(np.unique(values)) >= _LEAST_LEVELS
            for column, values in zip(reads.covariates, sample.T, strict=True)
        ]
        self.persistence = np.array([_persistence(record.values, rows) for rows in changes]) * numbers

    @cached_property
    def opening_chances(self) -> np.ndarray:
        """That a new window starts at each row: at any time, unless a covariate trends and so never comes back."""
        record = self.record
        rows = slice(None, None, 1 + len(record.values) // _SAMPLE)
        ages = pd.Series(record.starts - record.starts[np.flatnonzero(record.opens)][record.opens.cumsum() - 1])
        with np.errstate(all="ignore"):
            trends = pd.DataFrame(record.values)[rows].corrwith(ages[rows]).abs()
        weights = 1.0 * record.opens if (trends > _TRENDING).any() else self.holds
        return weights / weights.sum()

    @property
    def change_rate(self) -> float:
        """Changes of any covariate per second."""
        bits = np.ascontiguousarray(self.record.values).view(np.int64)  # so that missing values are equal
        return float((bits[1:] != bits[:-1]).any(1).sum() / self.holds.sum())

    def __call__(self, present: Present, paths: int, rng: np.random.Generator) -> "Following":
        return Following(self, present, paths, rng)

    def match(
        self, cells: np.ndarray, since: np.ndarray, times: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows in these cells that lasted longer than values have held `since` then, and for how much longer.

        Where none did, the values hold on for a time that grows with their age, so that a path never stands still.
        """
        rounding = _ROUNDING * np.spacing(np.maximum(np.abs(times), self._latest))
        held = (times - since).clip(0)
        stops = self._edges[cells + 1]
        firsts = np.searchsorted(self._sorted, self._keys(cells, held + rounding), side="right")
        firsts = np.maximum(np.minimum(firsts, stops - _LEAST_CHOICES), self._edges[cells])
        rows = self._order[firsts + (rng.random(len(cells)) * (stops - firsts)).astype(np.intp)]
        holds = self.holds[rows]
        overdue = np.maximum(holds, np.minimum(held, self._typical) + rounding)
        return rows, np.where(holds > held + rounding, holds - held, overdue)

    def analogues_of(self, events: Events, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each of these events, which met states in these cells, a similar one among the record's."""
        if not len(self._compared):
            return self.similar[events.codes, cells, rng.integers(_SIMILAR_EVENTS, size=len(cells))]
        similar = self.similar[events.codes, cells]
        distances = rng.random(similar.shape)  # which breaks ties between whole ranks
        for column, known in zip(self._compared, self._sorted_outcomes, strict=True):
            ranks = np.searchsorted(known, self.record.events.outcomes[similar, column])
            distances += np.abs(ranks - np.searchsorted(known, events.outcomes[:, column, None]))
        return similar[np.arange(len(similar)), distances.argmin(1)]

    def _keys(self, cells: np.ndarray, holds: np.ndarray) -> np.ndarray:
        """They sort by cell, and then by how long a row held."""
        return cells + 0.99 * holds / (holds + self._typical)

    def _similar_events(self, code: int) -> np.ndarray:
        rows = np.flatnonzero(self.record.events.codes == code)
        rows = rows if len(rows) else np.arange(len(self.record.after))
        return rows[self.cells.nearest_rows(self.record.after[rows] - 1, _SIMILAR_EVENTS)]


def _persistence(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each covariate's correlation between these rows and those before them, from 0 to 1."""
    rows = rows[:: 1 + len(rows) // _SAMPLE]
    if len(rows) < _LEAST_LEVELS:
        return np.zeros(values.shape[1])
    before, after = (np.nan_to_num(side - np.nan_to_num(side).mean(0)) for side in (values[rows - 1], values[rows]))
    sizes = np.sqrt(np.square(before).sum(0) * np.square(after).sum(0))
    return np.divide((before * after).sum(0), sizes, out=0 * sizes, where=sizes > 0).clip(0, 1)


class Following:
    """Each path has a few rows of covariates to itself. sources: the rows of the record that those stand for.

    A path that has just been matched keeps its own values until the matched row ends.
    """

    def __init__(self, law: Analogues, present: Present, paths: int, rng: np.random.Generator) -> None:
        self.law, self.rng, record = law, rng, law.record
        self.reacts, self.room = bool(len(record.after)), int(np.clip(_ROWS // paths, *_ROWS_OF_ONE))
        opening = record.values[0] if present.values is None else present.values
        self.lows, self.highs = np.fmin(law.lows, opening), np.fmax(law.highs, opening)
        self.fading = law.persistence[-1] ** np.arange(self.room)[:, None]
        everyone, size, times = np.arange(paths), paths * self.room, np.full(paths, float(present.time))
        rows = everyone * self.room
        self.ahead = CovariatePaths(np.empty((size, len(opening))), np.zeros(size), rows, rows + 1, times.copy())
        self.sources, self.matched = np.zeros(size, np.intp), np.zeros(paths, bool)
        self.since = np.full(paths, float(present.since))
        if present.values is None:
            chosen = rng.choice(len(law.holds), paths, p=law.opening_chances)
            self.fixed_values = record.values[np.ix_(chosen, record.fixed)]
            self._follow(everyone, chosen, times, np.zeros((paths, len(opening))))
        else:
            self.ahead.values[rows] = opening
            self.fixed_values = np.tile(opening[record.fixed], (paths, 1))
            self._match(everyone, law.cells.of(opening[None]).repeat(paths), times)

    def renew(self, paths: np.ndarray) -> None:
        law, times, sources = self.law, self.ahead.end_of(paths), self.sources[self.ahead.rows[paths]]
        self.since[paths] = np.where(self.matched[paths], self.since[paths], times - law.holds[sources])
        on = sources + 1 < law.record.stops[sources]
        self._follow(paths[on], sources[on] + 1, times[on], law.persistence[-1] * self._excess(paths[on], sources[on]))
        self._match(paths[~on], law.cells.of_rows[sources[~on]], times[~on])

    def react(self, events: Events) -> np.ndarray:
        law, paths = self.law, events.paths
        chosen = law.analogues_of(events, law.cells.of_rows[self.sources[self.ahead.rows[paths]]], self.rng)
        after = law.record.after[chosen]
        self._follow(paths, after, events.times, law.persistence[events.codes] * self._excess(paths, after - 1))
        return np.where(law.modelled, events.outcomes, law.record.events.outcomes[chosen])

    def _excess(self, paths: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """Of the paths' present values over those of these rows of the record."""
        excess = self.ahead.values[self.ahead.rows[paths]] - self.law.record.values[sources]
        return np.where(np.isfinite(excess), excess, 0)

    def _follow(self, paths: np.ndarray, firsts: np.ndarray, times: np.ndarray, excess: np.ndarray) -> None:
        ahead, record = self.ahead, self.law.record
        sizes = np.minimum(record.stops[firsts] - firsts, self.room)
        owners, steps = np.nonzero(np.arange(self.room) < sizes[:, None])
        rows, sources = paths[owners] * self.room + steps, firsts[owners] + steps
        values = excess.take(owners, 0)
        values *= self.fading.take(steps, 0)
        values += record.values.take(sources, 0)
        if len(record.fixed):
            values[:, record.fixed] = self.fixed_values[paths[owners]]
        ahead.values[rows] = values.clip(self.lows, self.highs, out=values)
        ahead.ends[rows], self.sources[rows] = record.ends[sources], sources
        ahead.rows[paths], ahead.stops[paths] = paths * self.room, paths * self.room + sizes
        ahead.shifts[paths], self.matched[paths] = times - record.starts[firsts], False

    def _match(self, paths: np.ndarray, cells: np.ndarray, times: np.ndarray) -> None:
        ahead, rows = self.ahead, self.ahead.rows[paths]
        self.sources[rows], left = self.law.match(cells, self.since[paths], times, self.rng)
        ahead.stops[paths], ahead.shifts[paths] = rows + 1, times + left - ahead.ends[rows]
        self.matched[paths] = True
