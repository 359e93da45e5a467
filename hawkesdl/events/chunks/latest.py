"""The latest events of a table, few enough to keep with a fit."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.events.chunks.source import Source
from hawkesdl.events.decay import Past
from hawkesdl.events.split import HeldOut
from hawkesdl.events.table import OPENED, OUTCOME_PREFIX, RESERVED, EventTable

MOST_EVENTS, MOST_STATES = 250_000, 500_000
_LEAST_TAIL = 1000  # events of a window, which is far more than most models remember


def latest(source: Source[Any], covariates: Collection[str]) -> EventTable:
    """With only these `covariates` beside the events' own columns, and the states that held while they came."""
    events = _lean(source.between(max(0, source.stop - MOST_EVENTS)).whole(), covariates)
    size = min(MOST_EVENTS, max(1, len(events) * MOST_STATES // max(1, _count_states(events))))
    return _lean(HeldOut.between(events, len(events) - size).events, covariates) if size < len(events) else events


def window_tails(source: Source[Any], covariates: Collection[str], kept: EventTable, windows: int) -> EventTable | None:
    """The last events of each of the `windows` of which `kept` has too few to forecast from, if there are any."""
    if len(kept.windows) == windows and (windows == 1 or len(kept) == len(source)):
        return None
    kept_counts = pd.Series(np.diff(kept.window_edges()), kept.windows["window"])
    size = max(_LEAST_TAIL, MOST_EVENTS // windows)
    parts = [_tails(_lean(chunk, covariates), kept_counts, size) for chunk in source.chunks()]
    frame = pd.concat([part.frame for part in parts], ignore_index=True)
    bounds = pd.concat([part.windows for part in parts], ignore_index=True)
    states = None if parts[0].states is None else pd.concat([part.states for part in parts], ignore_index=True)
    return replace(parts[0], frame=frame, windows=bounds, states=states) if len(bounds) else None


def _tails(events: EventTable, kept_counts: pd.Series, size: int) -> EventTable:
    """A window then starts where both its events and its states are kept."""
    edges, owners, times = events.window_edges(), events.window_positions(), events.frame["time"].to_numpy()
    counts = np.diff(edges)
    wanted = kept_counts.reindex(events.windows["window"], fill_value=-1).to_numpy() < counts.clip(max=size)
    rows = wanted[owners] & (np.arange(len(events)) >= edges[1:][owners] - size)
    starts = events.windows["start"].to_numpy(float).copy()
    starts[counts > size] = np.maximum(starts[counts > size], times[edges[1:][counts > size] - size])
    states, most_states = events.states, size * MOST_STATES // MOST_EVENTS
    if states is not None:
        state_owners, stops = events.window_positions(states), events.window_edges(states)[1:]
        state_times, crowded = states["time"].to_numpy(), np.diff(stops, prepend=0) > most_states
        starts[crowded] = np.maximum(starts[crowded], state_times[stops[crowded] - most_states])
        states = states[wanted[state_owners]]
    windows = events.windows.assign(start=starts).drop(columns=OPENED, errors="ignore")
    return _with_held_states(replace(events, frame=events.frame[rows], windows=windows[wanted], states=states))


def _count_states(events: EventTable) -> int:
    return 0 if events.states is None else len(events.states)


def _lean(events: EventTable, covariates: Collection[str]) -> EventTable:
    names = [name for name in covariates if name not in events.history_names]
    states = events.states
    if states is not None:
        states = states.filter([*RESERVED, *names]) if set(names) & set(states) else None
    kept = [name for name in events.frame if name in (*RESERVED, *names) or name.startswith(OUTCOME_PREFIX)]
    events = EventTable(
        events.frame[kept], events.windows, states, events.states_sampled, facts=events.facts, observed=events.observed
    )
    return _with_held_states(events)


def _with_held_states(events: EventTable) -> EventTable:
    """Without the states from before and after its windows."""
    if events.states is None or not len(events.states):
        return events
    times, edges = events.states["time"].to_numpy(), events.window_edges(events.states)
    each, owners = np.arange(len(events.windows)), events.window_positions(events.states)
    starts, ends = (events.windows[name].to_numpy(float) for name in ("start", "end"))
    firsts = Past.at_times(times, edges, starts, each).stop - 1
    held = (np.arange(len(times)) >= firsts[owners]) & (times <= ends[owners])
    return replace(events, states=events.states[held].reset_index(drop=True))
