"""Splits in time. A cut is a count of events: so many of the earliest lie before it.

Windows that share a calendar are all cut at one instant. Other windows follow one another, in the table's order.
"""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import TypeVar, cast

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.reading.zones import start_of_day
from hawkesdl.events.table import COHORT, DAYS_ZONE, OPENED, SOURCES, SUBJECT, EventTable

Events = TypeVar("Events", bound=EventTable)

DEFAULT_HOLDOUT = 0.2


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
    def after(cls, events: EventTable, cut: int) -> "HeldOut":
        """The events from a cut on, less those that pooled windows repeat as the past of their later ones."""
        whole = cls.between(events, cut)
        if SOURCES not in events.facts:
            return whole
        context = whole.context
        after_start = context.frame["time"].to_numpy() > context.windows["start"].to_numpy()[context.window_positions()]
        return cls(context, whole.scored[after_start[whole.scored]])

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
            return cls.of(select(events, ~unused[windows], events.windows[~unused]), chosen[~unused[windows]])
        return cls(events, np.flatnonzero(chosen), timed=False)

    def __len__(self) -> int:
        return len(self.scored)

    @cached_property
    def events(self) -> EventTable:
        """The scored events alone."""
        windows = self.context.windows.drop(columns=OPENED, errors="ignore")
        return replace(self.context, frame=self.rows.reset_index(drop=True), windows=windows)

    @cached_property
    def rows(self) -> pd.DataFrame:
        return self.pick(self.context.frame)

    def pick(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Of a row for each event of `context`, those of the scored events."""
        first, last = self.scored[0], self.scored[-1]
        return rows.iloc[first : last + 1] if last - first < len(self) else rows.iloc[self.scored]  # a slice is no copy


def before(events: Events, cut: int) -> Events:
    """The events before a cut, and the time in which they were observed."""
    return events if cut == len(events) else _between(events, 0, cut)


def cut_at(events: EventTable, share: float) -> int:
    """The cut after about `share` of the events, moved so that tied times, and a cohort's subjects, stay whole."""
    cut = round(share * len(events))
    if not 0 < cut < len(events):
        return cut
    times = events.frame["time"].to_numpy()
    if events.chronology is not None:
        return int(np.count_nonzero(times <= times[events.chronology[cut - 1]]))
    edges = events.window_edges()
    if COHORT in events.facts:
        subject_edges = edges[np.flatnonzero(np.diff(events.subjects, prepend=-1))]
        if len(inner := subject_edges[(subject_edges > 0) & (subject_edges < len(events))]):
            return int(inner[np.abs(inner - cut).argmin()])
    window_end = edges[np.searchsorted(edges, cut)]
    return cut + int(np.searchsorted(times[cut:window_end], times[cut - 1], side="right"))


def cut_on(events: EventTable, day: date) -> int:
    """The cut before this day. A window that is a day goes by its label, as a session may start the evening before."""
    if (dates := window_dates(events)) is not None:
        earlier = (dates < np.datetime64(day))[events.window_positions()]
    elif (seconds := calendar_seconds(events)) is not None:
        midnight = start_of_day(day, cast(str | None, events.facts.get(DAYS_ZONE)))
        earlier = seconds < np.datetime64(midnight, "s").astype(float)
    else:
        raise DataError(f"A holdout from {day} needs date-times, or windows that are dates. Give a share, such as 0.2.")
    cut = int(earlier.sum())
    if not earlier[events.in_order_of_time(events.frame)][:cut].all():
        raise DataError(f"The windows do not come in order of date, so {day} does not cut them in two. Give a share.")
    return cut


def window_dates(events: EventTable) -> np.ndarray | None:
    """The day of each window, if their labels are dates."""
    dates = pd.to_datetime(events.windows["window"].astype(str), format="%Y-%m-%d", errors="coerce")
    return None if dates.hasnans or "window" not in events.frame else dates.to_numpy("M8[D]")


def calendar_seconds(events: EventTable) -> np.ndarray | None:
    """Each event's seconds since 1970, if its times are date-times or its windows are days of a zone, or else UTC."""
    if "time_origin" in events.facts:
        midnights = np.array(events.facts["time_origin"], "M8[D]")
    elif (dates := window_dates(events)) is not None:
        local = pd.DatetimeIndex(dates).tz_localize(events.facts.get("time_zone") or "UTC", True, "shift_forward")
        midnights = local.tz_convert(None).to_numpy()[events.window_positions()]
    else:
        return None
    return midnights.astype("M8[s]").astype(float) + events.frame["time"].to_numpy()


def _between(events: Events, first: int, stop: int) -> Events:
    """The time between two cuts, with all events of its subjects up to the second. Earlier spells last no time."""
    times, windows = events.frame["time"].to_numpy(), events.windows.astype({"start": float, "end": float})
    if first and OPENED not in windows:
        windows[OPENED] = windows["start"]
    if (order := events.chronology) is not None:
        start = times[order[first - 1]] if first else -np.inf
        end = times[order[stop - 1]] if stop < len(events) else np.inf
        open_then = ((windows["end"] >= start) & (windows["start"] <= end)).to_numpy()
        kept = np.isin(events.subjects, events.subjects[open_then]) & (windows["start"] <= end).to_numpy()
        windows["end"] = windows["end"].clip(upper=end)
        windows["start"] = windows["start"].clip(lower=start).clip(upper=windows["end"])
        return select(events, kept[events.window_positions()] & (times <= end), windows[kept])

    edges = events.window_edges()
    low = _first_window_after(events, edges, first)
    high = len(windows) if stop == len(events) else _first_window_after(events, edges, stop)
    if edges[low] != first:
        low -= 1
        windows.loc[low, "start"] = times[first - 1]
    if edges[high] != stop:
        windows.loc[high - 1, "end"] = times[stop - 1]
    if SUBJECT in windows and low < high:
        earlier = np.arange(np.searchsorted(events.subjects, events.subjects[low]), low)
        windows.loc[earlier, "start"] = windows["end"].iloc[earlier]
        low -= len(earlier)
    return select(events, slice(edges[low], stop), windows.iloc[low:high])


def _first_window_after(events: EventTable, edges: np.ndarray, cut: int) -> int:
    """A subject's last spells stay with its events, even if they have none."""
    window = int(np.searchsorted(edges, cut))
    if not window or edges[window] != cut:
        return window
    next_subject = int(np.searchsorted(events.subjects, events.subjects[window - 1], side="right"))
    return next_subject if edges[next_subject] == cut else window


def select(events: Events, rows: slice | np.ndarray, windows: pd.DataFrame) -> Events:
    """These `rows` of the events, in some of their `windows`."""
    states = events.states
    if states is not None and "window" in states:
        states = states[states["window"].isin(windows["window"])].reset_index(drop=True)
    frame = events.frame.iloc[rows].reset_index(drop=True)
    return replace(events, frame=frame, windows=windows.reset_index(drop=True), states=states)
