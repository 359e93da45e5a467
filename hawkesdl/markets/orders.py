"""The one step that turns any vendor's fills into market orders (section 4.2 of the paper)."""

import numpy as np
import pandas as pd

from hawkesdl.markets.book import Book
from hawkesdl.markets.feed import SECOND, Tally, reasons
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.markets.sides import complete_sides

# A live feed updates a quote this soon after an order has emptied it or traded beyond it.
_UPDATE_DELAY = SECOND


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
    """A row an order: `time`, `side`, `size`, `price`, `mark`, the `row` of the book it met, and any `fault` of that.

    Orders with a fault are counted as dropped but stay in the result, as they are part of the others' past.
    """
    fills = fills.assign(row=book.rows_before(fills), inferred=fills["side"] == 0)
    if fills["inferred"].any():
        fills["side"] = complete_sides(fills, book.mid(fills["row"].to_numpy()))
        fills = tally.drop(fills, fills["side"] == 0, "side cannot be inferred")
    time, side, size, price = (fills[name].to_numpy() for name in ("time", "side", "size", "price"))
    order, first = _merged(time, side, round(settings.merge_tolerance * SECOND))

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
    return orders


def _merged(time: np.ndarray, side: np.ndarray, tolerance: int) -> tuple[np.ndarray, np.ndarray]:
    """The order of each fill, and the first fill of each order.

    Fills with one time and side are one order. So are successive such groups on one side within the tolerance.
    """
    instant = np.cumsum(np.diff(time, prepend=time[:1]) > 0)
    group, _ = pd.factorize(2 * instant + (side > 0))  # numbered as they first appear
    first = np.flatnonzero(np.diff(np.maximum.accumulate(group), prepend=-1))
    starts = np.ones(len(first), bool)
    starts[1:] = (np.diff(time[first]) > tolerance) | (np.diff(side[first]) != 0)
    return (np.cumsum(starts) - 1)[group], first[starts]


def _stale(orders: pd.DataFrame, book: Book, max_age: float) -> np.ndarray:
    """Whether the quote is too old, or should have changed after an earlier order. Only the past decides."""
    time, row, price = (orders[name].to_numpy() for name in ("time", "row", "price"))
    outdates = orders["mark"].to_numpy() | (price > book.ask[row]) | (price < book.bid[row])
    outdated_at = np.full(len(book.time), np.iinfo(np.int64).max)
    np.minimum.at(outdated_at, row[outdates], time[outdates])
    return (time - book.time[row] > max_age * SECOND) | (time - _UPDATE_DELAY > outdated_at[row])
