"""Whether overlapping windows run side by side on one calendar, as users do, or each on its own clock, as trials do."""

import re

import numpy as np
import pandas as pd

from hawkesdl.events.clock import DAY
from hawkesdl.events.ordering import follow_one_another
from hawkesdl.events.table import EventTable

_LONGEST_TRIAL = 2 * DAY  # also longer than any time of day
_PARALLEL = re.compile(r"(?i)user|customer|account|machine|device|sensor|server|station|store|region|symbol|ticker")
_LEAST_WINDOWS, _LEAST_EVENTS = 10, 5
_SAMPLE, _MOST_COVARIATES = 60_000, 10
_SAME_SERIES = 0.9  # the share of neighbours that agree. Slow series of a few unrelated windows come near by chance
_SIGNIFICANT = 4  # standard errors


def share_a_calendar(events: EventTable, dated: bool, column: str) -> bool | None:
    """None if nothing tells, since steady users in plain days look just like trials in plain seconds.

    `events.windows` are as they were given, or else run from their first event or state to their last.
    column: the user's name for the windows, which tells in any unit of time.
    """
    starts, ends = (events.windows[name].to_numpy(float) for name in ("start", "end"))
    if len(starts) < 2 or follow_one_another(starts, ends):
        return False
    if dated:
        return True
    times, edges = events.frame["time"].to_numpy(), events.window_edges()
    if open_with_an_event(times, edges):
        return False
    if _PARALLEL.search(column) or ends.max() > _LONGEST_TRIAL:
        return True
    if _start_far_apart(starts, ends, edges) or _move_together(events):
        return True
    return False if "trial" in column.lower() else None


def open_with_an_event(times: np.ndarray, edges: np.ndarray) -> bool:
    """Whether each window counts time from its own first event, as published sets of sequences do.

    On a crowded clock, busy windows have events at time 0 anyway, and then they have several.
    """
    firsts = edges[:-1][np.diff(edges) > 0]
    return not times[firsts].any() and bool(np.count_nonzero(times == 0) < 2 * len(firsts))


def _start_far_apart(starts: np.ndarray, ends: np.ndarray, edges: np.ndarray) -> bool:
    """Whether most windows would be silent for half of their time, had they all started with the earliest."""
    filled = np.diff(edges) >= _LEAST_EVENTS
    late = (starts - starts.min() > ends - starts)[filled]
    return len(late) >= _LEAST_WINDOWS and bool(late.mean() > 0.5)


def _move_together(events: EventTable) -> bool:
    """Whether different windows follow the same short-lived shocks, all through the time: in labels or covariates.

    Trials can share a response to their stimulus too, but it is smooth, or confined to a part of the trial.
    """
    # Ties go in a scrambled order, as the table's own would put each window's events next to one another.
    rows = np.random.default_rng(0).permutation(np.arange(0, len(events), 1 + len(events) // _SAMPLE))
    rows = rows[np.argsort(events.frame["time"].to_numpy()[rows], kind="stable")]
    windows = np.searchsorted(events.window_edges(), rows, side="right")
    numeric = [name for name in events.covariates if events.frame[name].dtype.kind in "iuf"]
    thirds = np.array_split(np.arange(len(rows)), 3)
    for name in [*events.frame.columns.intersection(["type", "mark"]), *numeric[:_MOST_COVARIATES]]:
        values = events.frame[name].take(rows)
        shared = _shared_covariate if name in numeric else _shared_labels
        if all(len(third) > 1 and shared(values.iloc[third], windows[third]) for third in thirds):
            return True
    return False


def _shared_labels(labels: pd.Series, windows: np.ndarray) -> bool:
    codes = pd.factorize(labels)[0]
    near, far = _agreements(codes, windows)
    chance = np.sum((np.bincount(codes) / len(codes)) ** 2)
    return near - far > max(_SIGNIFICANT * np.sqrt(0.5 / len(codes)), far - chance)


def _shared_covariate(values: pd.Series, windows: np.ndarray) -> bool:
    """Like the weather, it is the same for all at one time, and it does not merely rise with the time."""
    high = (values > values.mean()).to_numpy()
    near, far = _agreements(high, windows)
    return near > _SAME_SERIES and near - far > max(_SIGNIFICANT * np.sqrt(0.5 / len(high)), high.var())


def _agreements(codes: np.ndarray, windows: np.ndarray) -> list[float]:
    """How often two events of different windows have the same code: neighbours in time, and events far apart."""
    pairs = ((codes[lag:] == codes[:-lag])[windows[lag:] != windows[:-lag]] for lag in (1, 1 + len(codes) // 6))
    return [np.count_nonzero(same) / max(1, len(same)) for same in pairs]
