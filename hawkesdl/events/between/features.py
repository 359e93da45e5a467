"""Covariates as an intensity reads them: known at every time, from what came strictly earlier."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.between.quadrature import Nodes, spans, state_changes
from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.events.decay import Past
from hawkesdl.events.history import History, with_history
from hawkesdl.events.table import EventTable

_MOST_NODES, _MOST_VALUES, _FEW_TYPES = 500_000, 7_500_000, 16
_OF_SUBJECTS = (
    " A covariate that holds for a whole window goes in the table of windows, which has those without events too. "
    "If every window has an event, naming it in table.subject_covariates will do."
)


def measured(names: Sequence[str], history: History | None) -> list[str]:
    """Those of `names` that are not computed from earlier events."""
    computed = set(history.names if history else ())
    return [name for name in names if name not in computed]


def unknown_between(events: EventTable, names: Sequence[str], history: History | None) -> list[str]:
    return [name for name in measured(names, history) if events.states is None or name not in events.states]


def check_known_between(events: EventTable, names: Sequence[str], history: History | None) -> None:
    if not (unknown := unknown_between(events, names, history)):
        return
    raise DataError(
        f"An intensity is integrated over all of the time, but {', '.join(map(repr, unknown[:8]))} "
        f"{'is' if len(unknown) == 1 else 'are'} known only at the events. Give their values over time with --states "
        "(or ingest with --set ingest.states=true), leave them out of the covariates, or fit on earlier events alone "
        "with --type-covariates '' --mark-covariates '' --history." + (_OF_SUBJECTS if len(events.windows) > 1 else "")
    )


def at_events(events: EventTable, names: Sequence[str], history: History | None) -> pd.DataFrame:
    """The events, with `names` and the strict `history` as they stood before any event of the same time.

    Otherwise a tied event would see values that held for no time at all, at which any intensity comes for free.
    """
    check_known_between(events, names, history)
    # The history comes first, so that it reads of earlier events just what it does at the nodes.
    frame, of_states = _with_strict_history(events, history), measured(names, history)
    if of_states and events.states is not None and not events.states_sampled:
        read_at = frame["time"].to_numpy() - STATE_LAG * events.observed.tick
        past = Past.at_times(*state_changes(events), read_at, events.window_positions())
        rows = np.maximum(past.stop - 1, past.first).clip(max=len(events.states) - 1)
        frame = frame.assign(**{name: events.states[name].array.take(rows) for name in of_states})
    return frame


def _with_strict_history(events: EventTable, history: History | None) -> pd.DataFrame:
    frame, times = events.frame, events.frame["time"].to_numpy()
    if history is None:
        return frame
    if events.observed.tick:
        frame = frame.assign(time=_even_times(events, times, np.arange(len(times)), events.window_positions()))
    elif events.history is not None and history == events.history.strictly() and np.diff(times).all():
        return frame
    return with_history(frame.drop(columns=list(history.names), errors="ignore"), history).assign(time=times)


def at_nodes(events: EventTable, nodes: Nodes, names: Sequence[str], history: History | None) -> pd.DataFrame:
    columns = pd.DataFrame(index=pd.RangeIndex(len(nodes)))
    if history is not None:
        edges, times, at = events.window_edges(), events.frame["time"].to_numpy(), nodes.times
        if events.observed.tick:
            times = _even_times(events, times, np.arange(len(times)), events.window_positions())
            at = np.where(nodes.seen > edges[nodes.windows], _even_times(events, at, nodes.seen - 1, nodes.windows), at)
        past = Past(times, edges, at, edges[nodes.windows], nodes.seen)
        columns = history.columns(events.frame, past)
    held: dict[str, Any] = {"time": nodes.times}
    if events.states is not None:
        held |= {name: events.states[name].array.take(nodes.state) for name in measured(names, history)}
    return pd.concat([columns, pd.DataFrame(held, columns.index, copy=False)], axis=1)


def nodes_at_once(events: EventTable, types: int, covariates: int) -> int:
    """Few enough to bound the memory, but so many that the pass over all events for each piece costs little."""
    return max(min(_MOST_NODES, _MOST_VALUES // (types + covariates)), len(events) // (1 + types // _FEW_TYPES))


def timed_rows(events: EventTable, states: bool) -> np.ndarray:
    """The events whose time is modelled. One at the very start of its window only opens it."""
    return np.flatnonzero(events.frame["time"].to_numpy() > spans(events, states)[0][events.window_positions()])


def _even_times(events: EventTable, times: np.ndarray, latest: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """`times`, as whole ticks after their window's first event. latest: the row of the last event up to each.

    A network can tell events from nodes by a rounding error of one part in 100,000, so both go by this one formula.
    """
    stamps, tick = events.frame["time"].to_numpy(), events.observed.tick
    if not len(stamps):
        return times
    ticks = np.rint(np.diff(stamps, prepend=stamps[0]) / tick).cumsum()
    firsts = events.window_edges()[windows].clip(max=len(stamps) - 1)
    return stamps[firsts] + tick * (ticks[latest] - ticks[firsts] + np.rint((times - stamps[latest]) / tick))
