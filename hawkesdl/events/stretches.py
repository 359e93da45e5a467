"""Some stretches of the observed time, as an event table of their own."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hawkesdl.events.decay import Past
from hawkesdl.events.history import with_history
from hawkesdl.events.split import HeldOut
from hawkesdl.events.table import SUBJECT, EventTable


def whole_windows(events: EventTable, chosen: np.ndarray) -> EventTable:
    """The windows that the mask `chosen` picks."""
    windows = events.windows[chosen]
    return _stretches(events, np.flatnonzero(chosen), windows["start"].to_numpy(float), windows["end"].to_numpy(float))


def between_cuts(events: EventTable, cuts: list[tuple[int, int]], past: int) -> EventTable:
    """The time between each pair of cuts. A stretch keeps up to `past` earlier events of its window, as its past."""
    bounds = pd.concat([HeldOut.between(events, *pair).context.windows for pair in cuts]).query("start < end")
    owners = pd.Index(events.windows["window"]).get_indexer(pd.Index(bounds["window"]))
    order = np.argsort(owners, kind="stable")
    starts, ends = (bounds[name].to_numpy(float)[order] for name in ("start", "end"))
    part = _stretches(events, owners[order], starts, ends, past)
    # The history must follow from the events that are left, as it does between them.
    frame = with_history(part.frame.drop(columns=list(events.history_names), errors="ignore"), events.history)
    return replace(part, frame=frame, observed=events.observed.model_copy(update={"stopped_by_events": False}))


def _stretches(
    events: EventTable, owners: np.ndarray, starts: np.ndarray, ends: np.ndarray, past: int = 0
) -> EventTable:
    """A window for each (start, end] of the window `owners`. Those of one subject remain its spells."""
    labels = pd.Categorical.from_codes(np.arange(len(owners)), pd.Index(np.arange(len(owners)).astype(str)))
    opens = starts <= events.windows["start"].to_numpy(float)[owners]

    def rows_of(table: pd.DataFrame, earlier: int) -> pd.DataFrame:
        times, edges = table["time"].to_numpy(float), events.window_edges(table)
        first, stop = (Past.at_times(times, edges, np.nextafter(at, np.inf), owners).stop for at in (starts, ends))
        first = np.where(opens, edges[owners], np.maximum(first - earlier, edges[owners]))
        sizes = stop - first
        rows = np.arange(sizes.sum()) + (first - sizes.cumsum() + sizes).repeat(sizes)
        return table.take(rows).assign(window=labels.repeat(sizes)).reset_index(drop=True)

    windows = pd.DataFrame(
        {"window": labels.astype(str), "start": starts, "end": ends, SUBJECT: events.subjects[owners]}
    )
    states = None if events.states is None else rows_of(events.states, 2)  # one may start just as the stretch does
    return replace(events, frame=rows_of(events.frame, past), windows=windows, states=states)
