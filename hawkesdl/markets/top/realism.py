"""What a book looks like, in figures that can be set side by side for real and for simulated events."""

from collections.abc import Iterator
from itertools import pairwise
from typing import cast

import numpy as np
import pandas as pd

from hawkesdl.events.table import EventTable
from hawkesdl.markets.top.codes import kind_of, mark_of, side_of
from hawkesdl.markets.top.names import ASK, BID, CLASSES, LIMIT, MARKET, PRICE, QUEUE, SIZE, outcomes_of

MIX, VOLATILITY = "Share of each class", "Volatility (ticks per root second)"
SIGNS, RESPONSE = "Autocorrelation of market orders' signs", "Response of the mid-price (ticks)"
DISTRIBUTIONS = ("Spread (ticks)", "Queue size (log10)", "Imbalance", "Wait (log10 s)", "Event size (log10)")
# What each trait is a function of.
AXES = dict.fromkeys(DISTRIBUTIONS, "Share that are smaller") | {
    MIX: "Class, in sorted order",
    VOLATILITY: "Time scale (s)",
    SIGNS: "Lag (market orders)",
    RESPONSE: "Events later",
}
ABOUT_DISTANCES = (
    "For a distribution, the Wasserstein distance in real standard deviations. For the shares, the total variation. "
    "For a curve, the mean error over the mean real value."
)

_LEVELS = (np.arange(200) + 0.5) / 200
_SCALES, _LEAST_SPANS, _OVERLAP = (0.1, 1.0, 10.0, 60.0), 3, 4  # seconds; spans in a window; starts in each span
_SIGN_LAGS, _RESPONSE_LAGS = range(1, 21), (1, 3, 10, 30, 100)
_KINDS = tuple(f"{kind}, mark {mark}" for kind in ("cancel", "limit", "market") for mark in (0, 1))
_KINDS_IN_WORDS = (
    "cancelling part of a queue",
    "cancelling a whole queue",
    "joining a queue",
    "improving a quote",
    "trading part of a queue",
    "trading a whole queue",
)


def traits(events: EventTable) -> pd.DataFrame:
    """Rows of `trait`, `at`, `label` and `value`."""
    return pd.DataFrame(_rows(events) if len(events) > 1 else (), columns=["trait", "at", "label", "value"])


def side_by_side(real: pd.DataFrame, simulated: pd.DataFrame) -> pd.DataFrame:
    """The traits that both tables have, as the columns `training` and `simulated`, with the name of their `axis`."""
    both = real.merge(simulated, on=["trait", "at", "label"]).dropna(subset=["value_x", "value_y"])
    titles = {kind: f"Ticks moved by {words}" for kind, words in zip(_KINDS, _KINDS_IN_WORDS, strict=True)}
    both = both.rename(columns={"value_x": "training", "value_y": "simulated"}).replace({"label": titles})
    return both[["trait", "at", "label", "training", "simulated"]].assign(axis=both["trait"].map(AXES))


def distances(both: pd.DataFrame) -> dict[str, float]:
    """For each trait of a `side_by_side` table, as ABOUT_DISTANCES says."""
    found = {}
    for trait, rows in both.groupby("trait", sort=False):
        real, error = rows["training"], (rows["simulated"] - rows["training"]).abs()
        unit = real.std() if trait in DISTRIBUTIONS else real.abs().mean() * (2 if trait == MIX else 1)
        found[trait] = float(error.mean() / (unit if unit > 1e-9 else 1))
    return found


def _rows(events: EventTable) -> Iterator[tuple[str, float, str, float]]:
    codes, outcomes, times = CLASSES.codes(events.frame), outcomes_of(events.frame), events.frame["time"].to_numpy()
    (ask, bid), queues = outcomes[:, PRICE].T / cast(float, events.facts["tick_size"]), outcomes[:, QUEUE]
    windows, mid = events.window_positions(), (ask + bid) / 2
    waits = np.diff(times)[np.diff(windows) == 0].clip(1e-9)
    two_sided = (queues > 0).all(1)
    spreads, queues = (ask - bid)[two_sided].round(3), queues[two_sided]
    imbalance = (queues[:, BID] - queues[:, ASK]) / queues.sum(1)
    samples = spreads, np.log10(queues), imbalance, np.log10(waits), np.log10(outcomes[:, SIZE])
    for trait, sample in zip(DISTRIBUTIONS, samples, strict=True):
        for level, value in zip(_LEVELS, np.quantile(sample, _LEVELS), strict=True) if sample.size else ():
            yield trait, level, "", value
    for code, count in enumerate(np.bincount(codes, minlength=len(CLASSES))):
        yield MIX, code + 1, "", count / len(codes)
    for scale in _SCALES:
        yield VOLATILITY, scale, "", volatility(events, scale)

    # 1 for an event that pushes the price up: a buy, a bid, or the cancellation of an ask.
    kinds = kind_of(codes)
    signs = np.where((side_of(codes) == BID) == (kinds == LIMIT), 1.0, -1.0)
    orders, owners = signs[kinds == MARKET], windows[kinds == MARKET]
    for lag in _SIGN_LAGS if len(orders) > 2 * _SIGN_LAGS[-1] and orders.var() else ():
        products = (orders[lag:] - orders.mean()) * (orders[:-lag] - orders.mean()) / orders.var()
        yield SIGNS, lag, "", pd.Series(products[owners[lag:] == owners[:-lag]]).mean()
    for lag in _RESPONSE_LAGS:
        rows = 1 + np.flatnonzero(windows[lag:] == windows[:-lag])
        responses = pd.Series(signs[rows] * (mid[rows + lag - 1] - mid[rows - 1]))
        for position, response in responses.groupby(2 * kinds[rows] + mark_of(codes[rows])).mean().items():
            yield RESPONSE, lag, _KINDS[position], response


def volatility(events: EventTable, scale: float) -> float:
    """Of the mid-price over this many seconds, in ticks per root second."""
    mid = outcomes_of(events.frame)[:, PRICE].mean(1) / cast(float, events.facts["tick_size"])
    times, total, count = events.frame["time"].to_numpy(), 0.0, 0
    for (first, stop), end in zip(pairwise(events.window_edges()), events.windows["end"], strict=True):
        if stop > first and end - times[first] > _LEAST_SPANS * scale:
            grid = np.arange(times[first], end, scale / _OVERLAP)
            prices = mid[first + np.searchsorted(times[first:stop], grid, "right") - 1]
            total, count = total + np.sum((prices[_OVERLAP:] - prices[:-_OVERLAP]) ** 2), count + len(grid) - _OVERLAP
    return float(np.sqrt(total / count / scale)) if count else np.nan
