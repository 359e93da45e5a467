"""How one's own trades move the whole book: in proportion to their size, and fading as a power of time.

A trade of size q has moved it by `strength * q / sqrt(1 + t / ONSET)` ticks, t seconds later. That kernel is a sum of
fading exponentials with positive weights, so no sequence of trades gains from its own impact (Gatheral, 2010).
"""

from math import exp, floor
from typing import Any

import numpy as np

from hawkesdl.compiled import part
from hawkesdl.events.table import EventTable
from hawkesdl.markets.top.codes import kind_of
from hawkesdl.markets.top.names import CLASSES, MARKET, SIZE, outcomes_of
from hawkesdl.markets.top.realism import volatility

ONSET = 0.5  # seconds
_DECAYS = 4.0 ** np.arange(1, -11, -1) / ONSET  # per second. The slowest lasts for days
_WEIGHTS = np.sqrt(_DECAYS) * np.exp(-_DECAYS * ONSET)
_WEIGHTS /= _WEIGHTS.sum()
_SCALE = 10.0  # seconds, over which volatility is measured

# ticks: the sum of the `terms`, as of `time`. Prices move by the whole part of `ticks + dither`, and since each path's
# dither is uniform, their mean moves by `ticks` itself.
IMPACT = np.dtype([("time", "f8"), ("ticks", "f8"), ("dither", "f8"), ("terms", "f8", len(_DECAYS))])


def default_strength(training: EventTable) -> float:
    """In ticks per unit of size. To buy as fast as the whole market trades moves it by one standard deviation."""
    is_trade = kind_of(CLASSES.codes(training.frame)) == MARKET
    volume_rate = outcomes_of(training.frame)[is_trade, SIZE].sum() / training.duration
    scale = min(_SCALE, training.duration / len(training.windows) / 20)
    return float(np.nan_to_num(volatility(training, scale)) / (2 * volume_rate * np.sqrt(ONSET)))


@part
def fade(impact: Any, time: float) -> None:
    if (impact.ticks or impact.terms[0]) and time > impact.time:
        impact.ticks = 0.0
        for term in range(len(_DECAYS)):
            impact.terms[term] *= exp(_DECAYS[term] * (impact.time - time))
            impact.ticks += impact.terms[term]
    impact.time = time


@part
def push(impact: Any, ticks: float) -> float:
    """Add a trade's impact. Returns the mean of the whole ticks on the way, which is what that trade meets."""
    before = impact.ticks + impact.dither
    impact.ticks = 0.0
    for term in range(len(_DECAYS)):
        impact.terms[term] += _WEIGHTS[term] * ticks
        impact.ticks += impact.terms[term]
    if floor(before) == floor(before + ticks):
        return float(floor(before))
    return (_area_under_floor(before + ticks) - _area_under_floor(before)) / ticks


@part
def _area_under_floor(end: float) -> float:
    whole = np.floor(end)
    return whole * (whole - 1) / 2 + whole * (end - whole)
