"""What a book looks like, in figures that can be set side by side for real and for simulated events."""

from collections.abc import Iterator
from itertools import pairwise
from typing import cast

import numpy as np
import pandas as pd

from hawkesdl.events.table import EventTable
from hawkesdl.markets.top.codes import kind_of, mark_of, push_of
from hawkesdl.markets.top.names import ASK, BID, CLASSES, MARKET, PRICE, QUEUE, SIZE, outcomes_of

MIX, VOLATILITY = "Share of each class", "Volatility (ticks per root second)"
SIGNS, RESPONSE = "Autocorrelation of market orders' signs", "Response of the mid-price (ticks)"
DISTRIBUTIONS = ("Spread (ticks)", "Queue size (log10)", "Imbalance", "Wait (log10 s)", "Event size (log10)")
TAILS, CLUSTERING = "Kurtosis of returns", "Autocorrelation of absolute returns"
IMPACT, DRIFT, INTRADAY = "Impact of net volume (ticks in 10 s)", "Drift (ticks)", "Events per second"
# A few real days tell too little of these for a distance to mean much.
_ONLY_SHOWN = (TAILS, CLUSTERING, IMPACT, DRIFT, INTRADAY)
# What each trait is a function of.
AXES = dict.fromkeys(DISTRIBUTIONS, "Share that are smaller") | {
    MIX: "Class, in sorted order",
    VOLATILITY: "Time scale (s)",
    SIGNS: "Lag (market orders)",
    RESPONSE: "Events later",
    TAILS: "Time scale (s)",
    CLUSTERING: "Time scale (s)",
    IMPACT: "Quantile of net volume",
    DRIFT: "Seconds since the start",
    INTRADAY: "Hour",
}
ABOUT_DISTANCES = (
    "For a distribution, the Wasserstein distance in real standard deviations. For the shares, the total variation. "
    "For a curve, the mean error over the mean real value."
)

Row = tuple[str, float, str, float]  # trait, at, label, value

_LEVELS = (np.arange(200) + 0.5) / 200
_SCALES, _LEAST_SPANS, _OVERLAP = (0.1, 1.0, 10.0, 60.0), 3, 4  # seconds; spans in a window; starts in each span
_FEWEST_RETURNS, _CLUSTERING_LAGS = 30, range(1, 6)
_IMPACT_SCALE, _IMPACT_EDGES = 10.0, (0, 0.5, 0.75, 0.9, 0.97, 1)  # seconds; quantiles of the net volume
_DRIFT_SPANS, _HALF_HOUR = (60, 300, 900, 3600, 14_400), 1800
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
    for trait, rows in both[~both["trait"].isin(_ONLY_SHOWN)].groupby("trait", sort=False):
        real, error = rows["training"], (rows["simulated"] - rows["training"]).abs()
        unit = real.std() if trait in DISTRIBUTIONS else real.abs().mean() * (2 if trait == MIX else 1)
        found[trait] = float(error.mean() / (unit if unit > 1e-9 else 1))
    return found


def _rows(events: EventTable) -> Iterator[Row]:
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

    kinds, signs = kind_of(codes), push_of(codes)
    orders, owners = signs[kinds == MARKET], windows[kinds == MARKET]
    for lag in _SIGN_LAGS if len(orders) > 2 * _SIGN_LAGS[-1] and orders.var() else ():
        products = (orders[lag:] - orders.mean()) * (orders[:-lag] - orders.mean()) / orders.var()
        yield SIGNS, lag, "", pd.Series(products[owners[lag:] == owners[:-lag]]).mean()
    for lag in _RESPONSE_LAGS:
        rows = 1 + np.flatnonzero(windows[lag:] == windows[:-lag])
        responses = pd.Series(signs[rows] * (mid[rows + lag - 1] - mid[rows - 1]))
        for position, response in responses.groupby(2 * kinds[rows] + mark_of(codes[rows])).mean().items():
            yield RESPONSE, lag, _KINDS[position], response
    yield from _of_returns(events, mid)
    yield from _impact(events, mid, np.where(kinds == MARKET, signs * outcomes[:, SIZE], 0))
    yield from _through_the_day(events, mid)


def _changes(events: EventTable, values: np.ndarray, scale: float) -> Iterator[np.ndarray]:
    """For each window, in spans of `scale` seconds from its first event. values: as each event left them."""
    times = events.frame["time"].to_numpy()
    for (first, stop), end in zip(pairwise(events.window_edges()), events.windows["end"], strict=True):
        if stop > first:
            grid = np.arange(times[first], end, scale)
            yield np.diff(values[first + np.searchsorted(times[first:stop], grid, "right") - 1])


def _of_returns(events: EventTable, mid: np.ndarray) -> Iterator[Row]:
    """The autocorrelation is a mean over the first few lags."""
    for scale in _SCALES[1:]:
        by_window = list(map(np.abs, _changes(events, mid, scale)))
        sizes = np.concatenate(by_window)
        if len(sizes) < _FEWEST_RETURNS or sizes.var() < 1e-9:
            continue
        yield TAILS, scale, "", np.mean(sizes**4) / np.mean(sizes**2) ** 2
        centred = [window - sizes.mean() for window in by_window]
        products = np.concatenate([window[lag:] * window[:-lag] for window in centred for lag in _CLUSTERING_LAGS])
        yield CLUSTERING, scale, "", products.mean() / sizes.var() if len(products) else np.nan


def _impact(events: EventTable, mid: np.ndarray, bought: np.ndarray) -> Iterator[Row]:
    """The mid-price's move in the direction of the net volume of market orders, by the size of that volume."""
    moves, volumes = (np.concatenate(list(_changes(events, sums, _IMPACT_SCALE))) for sums in (mid, bought.cumsum()))
    traded = np.flatnonzero(volumes)
    ranked = (moves * np.sign(volumes))[traded[np.argsort(np.abs(volumes[traded]), kind="stable")]]
    for low, high in pairwise(_IMPACT_EDGES) if len(ranked) > 2 * _FEWEST_RETURNS else ():
        yield IMPACT, (low + high) / 2, "", ranked[int(low * len(ranked)) : int(high * len(ranked))].mean()


def _through_the_day(events: EventTable, mid: np.ndarray) -> Iterator[Row]:
    for span in _DRIFT_SPANS:
        if moves := [changes[0] for changes in _changes(events, mid, span) if len(changes)]:
            yield DRIFT, span, "", float(np.mean(moves))
    starts, ends = events.windows[["start", "end"]].to_numpy(float).T
    halves, counts = np.unique(events.frame["time"].to_numpy() // _HALF_HOUR, return_counts=True)
    for start, count in zip(halves * _HALF_HOUR, counts, strict=True):
        seconds = (np.minimum(ends, start + _HALF_HOUR) - np.maximum(starts, start)).clip(0).sum()
        if seconds >= 60:
            yield INTRADAY, (start + _HALF_HOUR / 2) / 3600, "", count / seconds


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
