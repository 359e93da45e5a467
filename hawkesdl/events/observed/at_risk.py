"""The intervals in which each subject was observed, and the spells that gaps between them leave.

A subject is read, ordered and put on the clock as one window. Then each of its spells becomes a window of its own, so
that no learner needs to know of gaps.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.decay import Past
from hawkesdl.events.table import SUBJECT, EventTable

# Of the latest time: what a file's 15 digits can leave between one row's end and the next one's start.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class AtRisk:
    """Row r was observed over (start, end], and its covariates held then. Each subject's rows are together, in order.

    bounds: `start`, `end`, and the subject as `window` if there are several.
    """

    bounds: pd.DataFrame
    covariates: pd.DataFrame

    @classmethod
    def checked(cls, bounds: pd.DataFrame, covariates: pd.DataFrame, place: str) -> "AtRisk":
        """Of rows as a user wrote them, whose index counts them from 0."""
        subjects = pd.factorize(bounds["window"])[0] if "window" in bounds else np.zeros(len(bounds), int)
        starts, ends = (bounds[name].to_numpy(float) for name in ("start", "end"))
        if (empty := ends <= starts).any():
            row = bounds.index[empty.argmax()] + 1
            raise DataError(f"{place}, row {row:,}: it does not end after it starts. Fix the row.")
        order = np.lexsort((starts, subjects))
        starts, ends = starts[order], ends[order]
        gaps = np.where(np.diff(subjects[order]) == 0, starts[1:] - ends[:-1], np.inf)
        joined = np.abs(gaps) <= _ROUNDING * np.abs(ends).max()
        if len(overlaps := np.flatnonzero((gaps < 0) & ~joined)):
            first, second = sorted(order[overlaps[0] : overlaps[0] + 2])
            raise _overlap(bounds, first, second, place)
        starts[1:][joined] = ends[:-1][joined]
        return cls(bounds, covariates).take(order).between(starts, ends)

    @property
    def starts(self) -> np.ndarray:
        return self.bounds["start"].to_numpy(float)

    @property
    def ends(self) -> np.ndarray:
        return self.bounds["end"].to_numpy(float)

    @cached_property
    def open_spells(self) -> np.ndarray:
        """Whether each row is its subject's first, or follows a gap."""
        opens = np.append(True, self.starts[1:] > self.ends[:-1])
        if "window" in self.bounds:
            opens[1:] |= np.diff(pd.factorize(self.bounds["window"])[0]) != 0
        return opens

    def take(self, rows: np.ndarray) -> "AtRisk":
        return AtRisk(*(table.take(rows).reset_index(drop=True) for table in (self.bounds, self.covariates)))

    def between(self, starts: np.ndarray, ends: np.ndarray) -> "AtRisk":
        return replace(self, bounds=self.bounds.assign(start=starts, end=ends))

    def first_covariates(self) -> pd.DataFrame:
        """Of each subject, in the order of `spans`."""
        return self.covariates[~self.bounds["window"].duplicated()]

    def covariates_at(self, rows: pd.DataFrame) -> pd.DataFrame:
        """For rows in any order, those of their subject's latest start before their `time`, or else of its first."""
        starts, owners = self.starts, np.zeros(len(rows), np.intp)
        edges = np.array([0, len(starts)])
        if "window" in self.bounds and "window" in rows:
            codes, labels = pd.factorize(self.bounds["window"].astype("str"))
            edges, owners = np.append(0, np.bincount(codes).cumsum()), labels.get_indexer(rows["window"].astype("str"))
            if (owners < 0).any():
                lacking = rows["window"].iloc[owners.argmin()]
                raise DataError(f"The rows have a window {lacking} that the table of windows lacks. Add its row.")
        elif len(self.spans()) > 1:
            raise DataError("The rows have no 'window', by which to find their covariates in the table of windows.")
        past = Past.at_times(starts, edges, rows["time"].to_numpy(), owners)
        return self.covariates.take(np.maximum(past.stop - 1, past.first)).set_axis(rows.index)

    def spans(self) -> pd.DataFrame:
        """Each subject's first start and last end."""
        if "window" not in self.bounds:
            return pd.DataFrame({"start": self.starts[:1], "end": self.ends[-1:]})
        return (
            self.bounds.groupby("window", sort=False).agg(start=("start", "first"), end=("end", "last")).reset_index()
        )


def in_spells(events: EventTable, at_risk: AtRisk) -> EventTable:
    """With a window for each spell, and the covariates of each event's row. Both list the subjects alike."""
    firsts = np.flatnonzero(at_risk.open_spells)
    has_gaps = len(firsts) > len(events.windows)
    if not has_gaps and at_risk.covariates.empty:
        return events
    rows, frame = _rows_of_events(events, at_risk), events.frame
    held = at_risk.covariates.take(rows).reset_index(drop=True)
    frame = pd.concat([frame.drop(columns=list(held), errors="ignore"), held], axis=1)
    if not has_gaps:
        return replace(events, frame=frame)
    owners = events.window_positions(at_risk.bounds)[firsts]
    subjects = events.windows["window"].take(owners).reset_index(drop=True)
    numbers = subjects.groupby(owners).cumcount() + 1
    labels = subjects.astype("str").where(numbers == 1, subjects.astype("str") + ", spell " + numbers.astype("str"))
    lasts = np.append(firsts[1:], len(at_risk.bounds)) - 1
    windows = pd.DataFrame(
        {"window": labels, "start": at_risk.starts[firsts], "end": at_risk.ends[lasts], SUBJECT: subjects}
    )
    spells = pd.Categorical(labels).take(np.searchsorted(firsts, rows, side="right") - 1)
    states = None if events.states is None else _states_by_spell(events, events.states, windows, owners)
    return replace(events, frame=frame.assign(window=spells), windows=windows, states=states)


def _rows_of_events(events: EventTable, at_risk: AtRisk) -> np.ndarray:
    times = events.frame["time"].to_numpy()
    past = Past.at_times(at_risk.ends, events.window_edges(at_risk.bounds), times, events.window_positions())
    rows = np.minimum(past.stop, past.edges[events.window_positions() + 1] - 1)
    if len(unobserved := np.flatnonzero((times < at_risk.starts[rows]) & (rows > past.first))):
        event, row = unobserved[0], rows[unobserved[0]]
        window = f"Window {events.frame['window'].iloc[event]}" if "window" in events.frame else "The stream"
        raise DataError(
            f"{window} was not observed from {at_risk.ends[row - 1]} to {at_risk.starts[row]} s, but has an event at "
            f"{times[event]} s. Close the gap in the table of windows, or remove the events in it."
        )
    return rows


def _states_by_spell(
    events: EventTable, states: pd.DataFrame, spells: pd.DataFrame, owners: np.ndarray
) -> pd.DataFrame:
    """Each spell has its subject's states, from the one that held before it started."""
    times, edges = states["time"].to_numpy(), events.window_edges(states)
    before_start = Past.at_times(times, edges, spells["start"].to_numpy(), owners)
    firsts = np.maximum(before_start.stop - 1, before_start.first)
    is_last = np.append(np.diff(owners) > 0, True)
    until_end = Past.at_times(times, edges, np.nextafter(spells["end"].to_numpy(), np.inf), owners).stop
    sizes = np.where(is_last, edges[owners + 1], until_end) - firsts
    rows = np.arange(sizes.sum()) + (firsts - sizes.cumsum() + sizes).repeat(sizes)
    return states.take(rows).assign(window=pd.Categorical(spells["window"]).repeat(sizes)).reset_index(drop=True)


def _overlap(bounds: pd.DataFrame, first: int, second: int, place: str) -> DataError:
    rows = f"{place}: the rows {bounds.index[first] + 1:,} and {bounds.index[second] + 1:,}"
    if "window" in bounds:
        remedy = "No time can be observed twice, so fix or remove one."
        if bounds["start"].nunique() == 1:
            remedy = "If the clock starts again with each row, add up each window's times, so that they share one."
        return DataError(f"{rows} overlap in time, and both are of the window {bounds['window'].iloc[first]}. {remedy}")
    return DataError(
        f"{rows} overlap in time. If they are of different subjects, name the column that tells them apart with "
        "--set table.columns.window=NAME. If each row is a subject, add a column 'window' that numbers them."
    )
