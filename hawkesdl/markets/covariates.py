"""Covariates of the book and of the orders before it. They need only the book at each order, so every feed has them."""

import numpy as np
import pandas as pd

from hawkesdl.markets.book import Book

RECENT_ORDERS = 20
CAPPED_SPREAD, PAPER_SPREAD_CAP = "capped_spread", 3

DEFAULT_COVARIATES = (
    "imbalance",
    "last_sign",
    "spread",
    "log_bid_queue",
    "log_ask_queue",
    "bid_move",
    "ask_move",
    "bid_reach",
    "ask_reach",
    "log_last_order",
)


def capped(spread: np.ndarray, cap: int | None) -> np.ndarray:
    """The spread as section 4.2 of the paper has it."""
    return np.minimum(spread, cap or PAPER_SPREAD_CAP)


def at_orders(orders: pd.DataFrame, book: Book, spread_cap: int | None) -> dict[str, np.ndarray]:
    """The covariates just before each order that has no fault."""
    sound = orders["fault"].isna().to_numpy()
    kept = orders[sound]
    # Orders at one instant may interleave their fills, so only the earlier one's side is known to the later one.
    earlier = np.searchsorted(kept["time"], kept["time"])
    last_sign = np.r_[0, orders["side"]][:-1][sound]
    return _covariates(book, kept["row"].to_numpy(), kept, earlier, last_sign, spread_cap)


def over_time(
    orders: pd.DataFrame, book: Book, start: int, end: int, spread_cap: int | None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The times when the book changes or an order comes, and the covariates from just after each."""
    rows = book.changes(start, end)
    kept = orders[orders["fault"].isna()]
    times = np.concatenate([np.maximum(book.time[rows], start), orders["time"]])
    merged = np.argsort(times, kind="stable")
    times = times[merged]
    quotes_so_far = np.cumsum(merged < len(rows))
    last = np.flatnonzero((np.diff(times, append=end + 1) > 0) & (quotes_so_far > 0))
    quotes_so_far = quotes_so_far[last]
    orders_so_far = last + 1 - quotes_so_far
    earlier = np.r_[0, np.cumsum(orders["fault"].isna())][orders_so_far]
    last_sign = np.r_[0, orders["side"]][orders_so_far]
    return times[last], _covariates(book, rows[quotes_so_far - 1], kept, earlier, last_sign, spread_cap)


def _covariates(
    book: Book, rows: np.ndarray, kept: pd.DataFrame, earlier: np.ndarray, last_sign: np.ndarray, spread_cap: int | None
) -> dict[str, np.ndarray]:
    """At moments when the book stands at `rows` and the first `earlier` (ascending) of the orders `kept` are past."""
    bid, ask, tick = book.bid[rows], book.ask[rows], book.tick[rows]
    bid_queue, ask_queue = book.bid_size[rows], book.ask_size[rows]
    spread = np.maximum(np.rint((ask - bid) / tick), 1).astype(np.int64)
    sizes = kept["size"].to_numpy()
    # Before the first order, the book itself stands in for the last one.
    last_rows = np.where(earlier > 0, np.r_[0, kept["row"]][earlier], rows)
    last_size = np.where(earlier > 0, np.r_[0, sizes][earlier], (bid_queue + ask_queue) / 2)
    bid_reach, ask_reach = _reach(np.stack([bid_queue, ask_queue]), sizes, earlier)
    return {
        "imbalance": (bid_queue - ask_queue) / (bid_queue + ask_queue),
        "last_sign": last_sign.astype(np.int64),
        "spread": np.minimum(spread, spread_cap) if spread_cap else spread,
        CAPPED_SPREAD: capped(spread, spread_cap),
        "log_bid_queue": np.log(bid_queue),
        "log_ask_queue": np.log(ask_queue),
        "bid_move": np.arcsinh(np.rint((bid - book.bid[last_rows]) / tick)),
        "ask_move": np.arcsinh(np.rint((ask - book.ask[last_rows]) / tick)),
        "bid_reach": bid_reach,
        "ask_reach": ask_reach,
        "log_last_order": np.log(last_size),
    }


def _reach(queues: np.ndarray, sizes: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """log (k + 1/2) / (n - k + 1/2), where k of the last n orders were large enough to empty the queue."""
    padded = np.r_[np.zeros(RECENT_ORDERS), sizes * (1 + 1e-6)].astype(np.float32)
    queues = queues.astype(np.float32)
    large = np.zeros(queues.shape, np.int8)
    for lag in range(RECENT_ORDERS):
        large += padded[lag:].take(earlier) >= queues
    log_halves = np.log(np.arange(RECENT_ORDERS + 1) + 0.5)
    return log_halves[large] - log_halves[np.minimum(earlier, RECENT_ORDERS) - large]
