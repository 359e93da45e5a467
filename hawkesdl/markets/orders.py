"""The one step that turns any vendor's fills into market orders (section 4.2 of the paper)."""

import numpy as np
import pandas as pd

from hawkesdl.markets.book import Book
from hawkesdl.markets.feed import SECOND, Tally, reasons
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.markets.sides import complete_sides

# A live feed updates a quote this soon after an order has emptied it or traded beyond it.
UPDATE_DELAY = SECOND


def regular_fills(trades: pd.DataFrame, hours: tuple[int, int], settings: IngestSettings, tally: Tally) -> pd.DataFrame:
    """The fills of continuous trading. `side` is 0 where it is still to be inferred."""
    fills = trades
    if "excluded" in fills:
        for reason in fills["excluded"].dropna().unique():
            fills = tally.drop(fills, fills["excluded"] == reason, reason)
    fills = tally.drop(fills, ~fills["time"].between(*hours, inclusive="left"), "outside trading hours")
    fills = tally.drop(fills, ~((fills["size"] > 0) & np.isfinite(fills["price"] + fills["size"])), "no price or size")
    fills = fills.assign(hidden=fills.get("hidden", False))
    if not settings.hidden:
        fills = tally.drop(fills, fills["hidden"], "hidden")
        if "side" in fills:
            fills = tally.drop(fills, fills["side"] == 0, "side withheld")
    return fills.assign(side=fills.get("side", np.int8(0)))


def market_orders(fills: pd.DataFrame, book: Book, settings: IngestSettings, tally: Tally) -> pd.DataFrame:
    """One row per order: `time`, `side`, `size`, `price`, `mark`, the `row` of the book that it met, and any `fault`.

    `complete` is the time at which it is known to have no more fills, and `last_price` that of the last one.
    Orders with a fault are counted as dropped but stay in the result, as they are part of the others' past.
    """
    fills = fills.assign(row=book.rows_before(fills), inferred=fills["side"] == 0)
    if fills["inferred"].any():
        fills["side"] = complete_sides(fills, book.mid(fills["row"].to_numpy()))
        fills = tally.drop(fills, fills["side"] == 0, "side cannot be inferred")
    tolerance = round(settings.merge_tolerance * SECOND)
    fills = _in_bursts(fills, tolerance, tally)
    time, side, size, price = (fills[name].to_numpy() for name in ("time", "side", "size", "price"))
    order, _ = pd.factorize(fills["key"].to_numpy())  # numbered as they first appear
    first = np.flatnonzero(np.diff(np.maximum.accumulate(order), prepend=-1))
    last = first.copy()
    np.maximum.at(last, order, np.arange(len(order)))

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(order, values, len(first)).astype(float)

    row, buys = fills["row"].to_numpy()[first], side[first] > 0
    queue = np.where(buys, book.ask_size[row], book.bid_size[row])
    sizes = total(size)
    orders = pd.DataFrame(
        {
            "time": time[first],
            "side": side[first],
            "size": sizes,
            "price": price[first] + total(size * (price - price[first][order])) / sizes,
            "mark": total(np.where(fills["hidden"], 0, size)) >= queue * (1 - 1e-9),  # 0.1 + 0.7 < 0.8 in floats
            "row": row,
            "fills": np.bincount(order, minlength=len(first)),
            "complete": fills["burst_end"].to_numpy()[first] + tolerance,
            "last_price": price[last],
            "inferred": total(fills["inferred"].to_numpy()) > 0,
        }
    )
    fault = book.fault[row]
    conditions = {str(reason): fault == reason for reason in fault.categories}
    if book.sequence is None:
        conditions["stale quote"] = _stale(orders, book, settings.max_quote_age)
    orders["fault"] = reasons(conditions)
    for reason, count in orders["fault"].iloc[order].value_counts().items():
        tally.count(reason, count)
    if settings.mark == "price_change":
        orders["mark"] = _mid_changed(orders, fills.iloc[last], book, round(settings.mark_delay * SECOND))
    return orders


def _in_bursts(fills: pd.DataFrame, tolerance: int, tally: Tally) -> pd.DataFrame:
    """With the `key` of each fill's order, and the time of the last fill of its burst.

    A burst is a run of fills that follow one another within the tolerance. Each side that is there at its first
    instant has one order. The other side's later fills are no order: coming so soon would give their side away.
    """
    time = fills["time"].to_numpy()
    opens = np.diff(time, prepend=time[:1] - tolerance - 1) > tolerance
    burst = np.cumsum(opens) - 1
    key = 2 * burst + (fills["side"].to_numpy() > 0)
    has_order = np.zeros(2 * len(time), bool)
    has_order[key[time == time[opens][burst]]] = True
    fills = fills.assign(key=key, burst_end=time[np.roll(opens, -1)][burst])
    return tally.drop(fills, ~has_order[key], "within another order")


def _mid_changed(orders: pd.DataFrame, last_fills: pd.DataFrame, book: Book, delay: int) -> np.ndarray:
    """By the last quote within the delay of the last fill or else by the next, but by none that a later order met."""
    time, row, ends = orders["time"].to_numpy(), orders["row"].to_numpy(), last_fills["time"].to_numpy()
    # The book that a fill met may bear the fill's own time, as Databento's does.
    after = np.maximum(np.searchsorted(book.time, ends + delay + 1) - 1, last_fills["row"].to_numpy() + 1)
    next_order = np.r_[time, np.iinfo(np.int64).max][np.searchsorted(time, time + 1)]
    too_late = np.searchsorted(book.time, np.minimum(next_order, ends + delay + UPDATE_DELAY))
    return ~np.isclose(book.mid(np.minimum(after, too_late - 1)), book.mid(row), rtol=1e-12, atol=0)


def _stale(orders: pd.DataFrame, book: Book, max_age: float) -> np.ndarray:
    """Whether the quote is too old, or should have changed after an earlier order. Only the past decides."""
    time, row, price = (orders[name].to_numpy() for name in ("time", "row", "price"))
    outdates = orders["mark"].to_numpy() | (price > book.ask[row]) | (price < book.bid[row])
    outdated_at = np.full(len(book.time), np.iinfo(np.int64).max)
    np.minimum.at(outdated_at, row[outdates], time[outdates])
    return (time - book.time[row] > max_age * SECOND) | (time - UPDATE_DELAY > outdated_at[row])
