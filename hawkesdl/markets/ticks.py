"""The tick size as it could be known at each moment, from the prices quoted until then."""

import numpy as np
import pandas as pd

_POWERS = 10.0 ** np.arange(-10, 4)
# Each family of tick sizes, with the log of its prior weight: a tick of 0.02 needs more evidence than one of 0.01.
_FAMILIES = ((_POWERS, 0), (5 * _POWERS, -1), (2.5 * _POWERS, -1), (2 * _POWERS, -6), (0.5 ** np.arange(3, 9), -3))
_TICKS = np.concatenate([ticks for ticks, _ in _FAMILIES]).round(12)
_LOG_PRIORS = np.concatenate([np.full(len(ticks), prior) for ticks, prior in _FAMILIES])
_OFF_GRID = np.log(1e-12)
_MOST_PRICES = 5000


def running_tick(bid: np.ndarray, ask: np.ndarray) -> np.ndarray:
    """For each quote, the likeliest tick given it and the earlier ones.

    A grid of step g has 1 / g points in a unit of price, so each distinct price on it adds log g to its score.
    A price off it adds a fixed penalty instead, so that a stray quote is soon outvoted.
    """
    if not len(bid):
        return np.empty(0)
    moved = np.flatnonzero(np.r_[True, (bid[1:] != bid[:-1]) | (ask[1:] != ask[:-1])])
    distinct = pd.Series(np.column_stack([bid[moved], ask[moved]]).ravel()).drop_duplicates().iloc[:_MOST_PRICES]
    steps = distinct.to_numpy()[:, None] / _TICKS  # (prices, ticks)
    on_grid = np.abs(steps - steps.round()) <= 1e-12 * np.abs(steps)
    scores = _LOG_PRIORS + np.where(on_grid, np.log(_TICKS), _OFF_GRID).cumsum(axis=0)
    first_rows = moved[distinct.index.to_numpy() // 2]
    return np.repeat(_TICKS[scores.argmax(axis=1)], np.diff(first_rows, append=len(bid)))
