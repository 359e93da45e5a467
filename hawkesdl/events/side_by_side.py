"""Whether overlapping windows run side by side on one calendar, as users do, or each on its own clock, as trials do."""

import numpy as np
import pandas as pd

from hawkesdl.events.clock import DAY
from hawkesdl.events.ordering import follow_one_another
from hawkesdl.events.table import EventTable

_LONGEST_TRIAL = 2 * DAY  # also longer than any time of day
_LEAST_WINDOWS, _LEAST_EVENTS = 10, 5
_SAMPLE = 60_000
_SIGNIFICANT = 4  # standard errors


def share_a_calendar(events: EventTable, dated: bool) -> bool:
    """`events.windows` are as they were given, or else run from their first event or state to their last."""
    starts, ends = (events.windows[name].to_numpy(float) for name in ("start", "end"))
    if len(starts) < 2 or follow_one_another(starts, ends):
        return False
    if dated:
        return True
    times, edges = events.frame["time"].to_numpy(), events.window_edges()
    if open_with_an_event(times, edges):
        return False
    return bool(ends.max() > _LONGEST_TRIAL) or _start_far_apart(starts, ends, edges) or _move_together(events)


def open_with_an_event(times: np.ndarray, edges: np.ndarray) -> bool:
    """Whether each window counts time from its own first event, as published sets of sequences do."""
    return not times[edges[:-1][np.diff(edges) > 0]].any()


def _start_far_apart(starts: np.ndarray, ends: np.ndarray, edges: np.ndarray) -> bool:
    """Whether most windows would be silent for half of their time, had they all started with the earliest."""
    filled = np.diff(edges) >= _LEAST_EVENTS
    late = (starts - starts.min() > ends - starts)[filled]
    return len(late) >= _LEAST_WINDOWS and bool(late.mean() > 0.5)


def _move_together(events: EventTable) -> bool:
    """Whether the types in different windows follow the same short-lived shocks, all through the time.

    Trials can share a response to their stimulus too, but it is smooth, or confined to a part of the trial.
    """
    every = slice(None, None, 1 + len(events) // _SAMPLE)
    types, windows = pd.factorize(events.frame["type"].iloc[every])[0], events.window_positions()[every]
    # Ties go in a scrambled order, as the table's own would put each window's events next to one another.
    scrambled = np.random.default_rng(0).permutation(len(types))
    for third in np.array_split(np.lexsort((scrambled, events.frame["time"].to_numpy()[every])), 3):
        near, far = (_agreement(types[third], windows[third], lag) for lag in (1, 1 + len(third) // 6))
        chance = np.sum((np.bincount(types[third]) / max(1, len(third))) ** 2)
        if near - far <= max(_SIGNIFICANT * np.sqrt(0.5 / max(1, len(third))), far - chance):
            return False
    return True


def _agreement(types: np.ndarray, windows: np.ndarray, lag: int) -> float:
    """How often two events of different windows, `lag` apart in the order of time, have the same type."""
    across = windows[lag:] != windows[:-lag]
    return np.count_nonzero((types[lag:] == types[:-lag]) & across) / max(1, np.count_nonzero(across))
