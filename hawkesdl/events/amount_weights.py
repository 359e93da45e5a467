"""Whether the amount of an event tells how soon others follow, and how it should then weigh that event."""

import numpy as np
import pandas as pd

from hawkesdl.events.settings import Weighting
from hawkesdl.events.table import EventTable

_BEHIND, _AHEAD = (1, 3, 10, 30), (1, 5)  # in events
_MOST_EVENTS, _LEAST_EVENTS, _MOST_TYPES = 200_000, 50, 10
_NEEDED = 16  # a chi-square of two degrees of freedom, which chance passes once in 3,000 times
_LARGEST_EXPONENT = 20


def moves_rates(events: EventTable, outcome: str) -> bool:
    """Whether it helps to predict the waits after an event, beside that event's type and the waits before it."""
    frame, windows = events.frame[-_MOST_EVENTS:], events.window_positions()[-_MOST_EVENTS:]
    times = frame["time"].groupby(windows)
    ranks = frame[outcome].rank(pct=True).to_numpy(float, na_value=np.nan)
    sizes = np.column_stack([ranks, -np.log1p(1 / len(frame) - ranks)])  # the second follows the largest
    before = [times.diff(lag).rank(pct=True).fillna(1) for lag in _BEHIND]
    types = [frame["type"] == label for label in frame["type"].value_counts().index[1:_MOST_TYPES]]
    controls = np.column_stack([np.ones(len(frame)), *before, *types])
    for lead in _AHEAD:
        waits = (-times.diff(-lead)).rank(pct=True).to_numpy()
        if len(rows := np.flatnonzero(~np.isnan(waits + ranks))) < _LEAST_EVENTS:
            continue
        unexplained = [_squares_left(inputs[rows], waits[rows]) for inputs in (controls, np.hstack([controls, sizes]))]
        if len(rows) * (unexplained[0] - unexplained[1]) > _NEEDED * unexplained[0] + 1e-9:
            return True
    return False


def weighting_for(values: pd.Series) -> Weighting | None:
    """`exp` for a small number with a light tail, such as a magnitude. None if these values give no valid weights."""
    if values.hasnans:
        return None
    median, high, top = values.quantile([0.5, 0.9, 1])
    is_light = top - median <= np.log(len(values)) * (high - median)  # 1.6 times what an exponential law reaches
    if is_light and values.abs().max() <= _LARGEST_EXPONENT:
        return "exp"
    return "value" if values.min() >= 0 else None


def _squares_left(inputs: np.ndarray, responses: np.ndarray) -> float:
    return float(np.square(responses - inputs @ np.linalg.lstsq(inputs, responses)[0]).sum())
