"""Databento's order-by-order messages, rebuilt into the levels that its MBP schemas give."""

import numpy as np
import pandas as pd

from hawkesdl.compiled import compiled
from hawkesdl.errors import DataError
from hawkesdl.markets.tables import VendorTable

_ADD, _CANCEL, _CLEAR = 1, 2, 3
# A modification replaces its order. A fill changes nothing, as a cancellation or a modification follows it.
_ACTIONS = {"a": _ADD, "m": _ADD, "c": _CANCEL, "r": _CLEAR} | dict.fromkeys("tfn", 0)
_SNAPSHOT_FLAG, _TOP_OF_BOOK_FLAG = 32, 64
_NO_PRICE = 2**63 - 1


def with_levels(table: VendorTable, levels: int) -> VendorTable:
    """With each side's best prices and their sizes after every message, as `bid_px_00`, `bid_sz_00` and so on."""
    actions, sides = table.coded("action", _ACTIONS), table.coded("side", {"a": 0, "b": 1, "n": -1})
    prices, sizes = table.numbers("price", gap=np.nan).astype(float), table.numbers("size").astype(float)
    sizes[np.isnan(prices) | (prices == _NO_PRICE)] = 0
    flags = table.numbers("flags").astype(int) if "flags" in table else np.zeros(len(table), int)
    # A feed of best quotes has one order per side, which each of its messages replaces.
    orders = np.where(flags & _TOP_OF_BOOK_FLAG, -1 - sides, pd.factorize(table["order_id"])[0])
    found = np.zeros((2, 2, levels, len(table)))  # by side, of prices and of sizes
    keys = [name for name in ("instrument_id", "symbol", "publisher_id") if name in table]
    books = table.frame.groupby(keys, dropna=False).indices.values() if keys else [np.arange(len(table))]
    for rows in books:
        _rebuild(rows, pd.factorize(orders[rows])[0], actions, sides, prices, sizes, found)
        if (first := _first_whole(orders[rows], actions[rows])) == len(rows):
            raise DataError(
                f"{table.path} cancels orders that it never added, so it starts after the book was built and cannot "
                "give the best quotes. Request MBO from midnight UTC, which has the whole book, or request mbp-1."
            )
        found[..., rows[:first]] = 0
        in_snapshot = flags[rows] & _SNAPSHOT_FLAG > 0
        found[..., rows[:-1][in_snapshot[:-1] & in_snapshot[1:]]] = 0  # the book is whole only at a snapshot's end
    found[:, 0][found[:, 1] == 0] = np.nan
    columns = {
        f"{side}_{name}_{level:02}": values
        for side, of_side in zip(("ask", "bid"), found, strict=True)
        for name, of_levels in zip(("px", "sz"), of_side, strict=True)
        for level, values in enumerate(of_levels)
    }
    return VendorTable(table.path, table.frame.assign(**columns))


def _first_whole(orders: np.ndarray, actions: np.ndarray) -> int:
    """The message from which a book is known. If an unseen order is cancelled, other unseen ones rest too."""
    first_clear = int(np.append(actions == _CLEAR, True).argmax())
    orders, actions = orders[:first_clear], actions[:first_clear]
    if np.isin(orders[actions == _CANCEL], orders[actions == _ADD]).all():
        return 0
    return first_clear


@compiled
def _rebuild(
    rows: np.ndarray,
    orders: np.ndarray,
    actions: np.ndarray,
    sides: np.ndarray,
    prices: np.ndarray,
    sizes: np.ndarray,
    found: np.ndarray,
) -> None:
    """One book. Each side's levels are kept sorted with the best last, where most changes come."""
    placed, left = np.zeros(orders.max() + 1, np.intp), np.zeros(orders.max() + 1)  # each order's row and size
    keys, totals, counts = np.empty((2, len(rows))), np.empty((2, len(rows))), np.zeros(2, np.intp)

    def change(row: int, size: float) -> None:
        side = sides[row]
        key, count = prices[row] if side else -prices[row], counts[side]
        at = np.searchsorted(keys[side, :count], key)
        if at == count or keys[side, at] != key:
            for place in range(count, at, -1):
                keys[side, place], totals[side, place] = keys[side, place - 1], totals[side, place - 1]
            keys[side, at], totals[side, at], counts[side] = key, 0, count + 1
        totals[side, at] += size
        if totals[side, at] <= 0:
            counts[side] -= 1
            for place in range(at, counts[side]):
                keys[side, place], totals[side, place] = keys[side, place + 1], totals[side, place + 1]

    for index, row in enumerate(rows):
        order, action = orders[index], actions[row]
        if action == _CLEAR:
            counts[:], left[:] = 0, 0
        elif action and left[order]:
            taken = left[order] if action == _ADD else min(sizes[row], left[order])
            change(placed[order], -taken)
            left[order] -= taken
        if action == _ADD and sides[row] >= 0 and sizes[row]:
            placed[order], left[order] = row, sizes[row]
            change(row, sizes[row])
        for side in range(2):
            for level in range(min(found.shape[2], counts[side])):
                at = counts[side] - 1 - level
                found[side, 0, level, row] = keys[side, at] if side else -keys[side, at]
                found[side, 1, level, row] = totals[side, at]
