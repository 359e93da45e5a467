"""Splits in time. A cut is a count of events: so many of the earliest lie before it.

Windows that share a calendar are all cut at one instant. Other windows follow one another, in the table's order.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.table import EventTable

Events = TypeVar("Events", bound=EventTable)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The rows `scored` of `context`. Its other events are their past, and no more.

    timed: the windows of `context` span just the time in which the scored events came, so their times can be scored.
    """

    context: EventTable
    scored: np.ndarray
    timed: bool = True

    @classmethod
    def between(cls, events: EventTable, first: int, stop: int | None = None) -> "HeldOut":
        """The events from the cut `first` to the cut `stop`, or to the end."""
        stop = len(events) if stop is None else stop
        context = _between(events, first, stop)
        latest = np.arange(len(context) - (stop - first), len(context))
        return cls(context, latest if context.chronology is None else np.sort(context.chronology[latest]))

    @classmethod
    def of(cls, events: EventTable, chosen: np.ndarray) -> "HeldOut":
        """The events that the mask `chosen` picks, of which there is at least one."""
        positions = np.flatnonzero(chosen if events.chronology is None else chosen[events.chronology])
        if positions[-1] - positions[0] < len(positions):
            return cls.between(events, int(positions[0]), int(positions[-1]) + 1)
        windows = events.window_positions()
        unused = np.zeros(len(events.windows), bool)
        unused[np.setdiff1d(windows[~chosen], windows[chosen])] = True
        if unused.any():
            return cls.of(_select(events, ~unused[windows], events.windows[~unused]), chosen[~unused[windows]])
        return cls(events, np.flatnonzero(chosen), timed=False)

    def __len__(self) -> int:
        return len(self.scored)

    @cached_property
    def events(self) -> EventTable:
        """The scored events alone."""
        return replace(self.context, frame=self.pick(self.context.frame).reset_index(drop=True))

    def pick(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Of a row for each event of `context`, those of the scored events."""
        first, last = self.scored[0], self.scored[-1]
        return rows.iloc[first : last + 1] if last - first < len(self) else rows.iloc[self.scored]  # a slice is no copy


def before(events: Events, cut: int) -> Events:
    """The events before a cut, and the time in which they were observed."""
    return events if cut == len(events) else _between(events, 0, cut)


def cut_at(events: EventTable, share: float) -> int:
    """The cut after about `share` of the events, moved forward so that tied times stay together."""
    cut = round(share * len(events))
    if not 0 < cut < len(events):
        return cut
    times = events.frame["time"].to_numpy()
    if events.chronology is not None:
        return int(np.count_nonzero(times <= times[events.chronology[cut - 1]]))
    edges = events.window_edges()
    window_end = edges[np.searchsorted(edges, cut)]
    return cut + int(np.searchsorted(times[cut:window_end], times[cut - 1], side="right"))


def training_cut(events: EventTable, holdout: float) -> int:
    """The cut that keeps the last share `holdout` of the events aside."""
    cut = cut_at(events, 1 - holdout)
    if holdout and not 0 < cut < len(events):
        raise DataError(
            f"A holdout of {holdout} leaves {cut:,} of {len(events):,} events to fit and {len(events) - cut:,} to "
            "test (events at one time stay together). Change --holdout, or bring more events."
        )
    return cut


def _between(events: Events, first: int, stop: int) -> Events:
    """The time between two cuts, with every event of its windows up to the second."""
    times, windows = events.frame["time"].to_numpy(), events.windows.astype({"start": float, "end": float})
    if (order := events.chronology) is not None:
        start = times[order[first - 1]] if first else -np.inf
        end = times[order[stop - 1]] if stop < len(events) else np.inf
        open_then = ((windows["end"] >= start) & (windows["start"] <= end)).to_numpy()
        windows[["start", "end"]] = windows[["start", "end"]].clip(start, end)
        return _select(events, open_then[events.window_positions()] & (times <= end), windows[open_then])

    edges = events.window_edges()
    low = int(np.searchsorted(edges, first))
    high = len(windows) if stop == len(events) else int(np.searchsorted(edges, stop))
    if edges[low] != first:
        low -= 1
        windows.loc[low, "start"] = times[first - 1]
    if edges[high] != stop:
        windows.loc[high - 1, "end"] = times[stop - 1]
    return _select(events, slice(edges[low], stop), windows.iloc[low:high])


def _select(events: Events, rows: slice | np.ndarray, windows: pd.DataFrame) -> Events:
    states = events.states
    if states is not None and "window" in states:
        states = states[states["window"].isin(windows["window"])].reset_index(drop=True)
    frame = events.frame.iloc[rows].reset_index(drop=True)
    return replace(events, frame=frame, windows=windows.reset_index(drop=True), states=states)
