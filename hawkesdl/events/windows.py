"""Events, states and windows, each already cleaned, put together as one ordered table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.decay import Past
from hawkesdl.events.observed import ObservationSettings, Observed
from hawkesdl.events.ordering import Order, feed_order, window_codes, window_order
from hawkesdl.events.quadrature import clock_tick
from hawkesdl.events.table import EventTable


def assemble(
    frame: pd.DataFrame,
    states: pd.DataFrame | None,
    given: pd.DataFrame | None,
    place: str,
    settings: ObservationSettings,
    origin: np.datetime64 | None,
) -> EventTable:
    """Without `given` windows, each runs from its first event or state to its last.

    origin: the day whose midnight is time 0, where the times were dates or Unix times.
    """
    for role, table in (("states", states), ("windows", given)):
        if table is not None and ("window" in table) != ("window" in frame) and (role == "states" or len(table) > 1):
            raise DataError(f"{place} and its {role} must both have a 'window' column, or neither. Add or remove it.")
    windows = _spans(frame if states is None else pd.concat([_placed(frame), _placed(states)]))
    if given is not None:
        windows = _checked(
            given if "window" in given and "window" in frame else given.assign(window=windows["window"][0]), frame
        )
    order = window_order(windows["window"].tolist(), windows["start"].to_numpy(), windows["end"].to_numpy())
    windows = windows.take(order).reset_index(drop=True)
    frame, _, came = _ordered(frame, windows)
    if states is not None:
        if "window" in states:
            states = states[states["window"].isin(windows["window"])].reset_index(drop=True)
        states, edges, _ = _ordered(states, windows)
        frame = _with_states(frame, states, edges, windows, place)
    events = EventTable(frame, windows, states, facts={"row_order": came, "windows_inferred": given is None})
    return replace(events, observed=Observed(tick=clock_tick(events)))


def _placed(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[[name for name in ("window", "time") if name in rows]]


def _spans(rows: pd.DataFrame) -> pd.DataFrame:
    """The first and last time of each window."""
    if "window" not in rows:
        times = rows["time"].to_numpy()
        return pd.DataFrame({"window": [0], "start": [times.min()], "end": [times.max()]})
    spans = rows.groupby("window", sort=False)["time"].agg(start="min", end="max").reset_index()
    if len({type(label) for label in spans["window"].tolist()}) > 1:
        raise DataError("The events and the states label their windows differently: by numbers and by text. Use one.")
    return spans.assign(window=spans["window"].tolist())


def _checked(given: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    windows = given.assign(window=given["window"].tolist())[["window", "start", "end"]]
    for wrong, problem in (
        (windows["window"].duplicated(), "is listed twice"),
        (windows["end"] <= windows["start"], "does not end after it starts"),
    ):
        if wrong.any():
            raise DataError(f"The windows, row {wrong.argmax() + 1:,}: this window {problem}. Mend the row.")
    bounds = windows.set_index("window")
    for label, first, last in _spans(frame).itertuples(index=False):
        if label not in bounds.index:
            raise DataError(f"The events have a window {label!r} that the table of windows lacks. Add its row.")
        start, end = bounds.at[label, "start"], bounds.at[label, "end"]
        if first < start or last > end:
            raise DataError(
                f"Window {label!r} runs from {start} to {end} s, but its events from {first} to {last} s. "
                "Widen the window, or remove the events outside it."
            )
    return windows


def _positions(rows: pd.DataFrame, windows: pd.DataFrame) -> np.ndarray | None:
    codes, labels = window_codes(rows)
    return None if codes is None else pd.Index(windows["window"]).get_indexer(labels)[codes]


def _ordered(rows: pd.DataFrame, windows: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray, Order]:
    order, edges, came = feed_order(rows["time"].to_numpy(), _positions(rows, windows), len(windows))
    return rows if order is None else rows.take(order).reset_index(drop=True), edges, came


def _with_states(
    frame: pd.DataFrame, states: pd.DataFrame, edges: np.ndarray, windows: pd.DataFrame, place: str
) -> pd.DataFrame:
    """Each event takes the covariates of the latest state strictly before it, in place of its own of that name."""
    past = Past.at_times(states["time"].to_numpy(), edges, frame["time"].to_numpy(), _positions(frame, windows))
    if len(early := np.flatnonzero(past.stop == past.first)):
        where = f" of window {frame['window'].iloc[early[0]]}" if "window" in frame else ""
        raise DataError(
            f"{place}: no state comes strictly before the event at {past.query_times[early[0]]} s{where}, so its "
            f"covariates are unknown ({len(early):,} events in all). Add an earlier state, or remove those events."
        )
    taken = states.drop(columns=list(_placed(states))).take(past.stop - 1).reset_index(drop=True)
    return pd.concat([frame.drop(columns=list(taken), errors="ignore"), taken], axis=1)
