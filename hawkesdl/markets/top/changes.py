"""From the changes of the best quotes to the events that made them.

A gain on one side is a limit order. A loss goes first to the market orders that no quote has shown yet, and the rest of
it is a cancellation. So no fill counts twice, and every book after an event leads to the vendor's next one.
An empty side has a queue of 0, one tick behind its last price. The limit order that ends this always moves the price.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hawkesdl.compiled import compiled, part
from hawkesdl.markets.book import Book
from hawkesdl.markets.orders import UPDATE_DELAY
from hawkesdl.markets.top.codes import code_of
from hawkesdl.markets.top.names import ASK, BID, CANCEL, LIMIT, MARKET, MOVE, OUTCOMES, PRICE, QUEUE, SIZE

_DUST = 1e-9  # of a queue: 0.1 + 0.7 < 0.8 in floats


class WaitingOrders(NamedTuple):
    """Market orders, the buys first. left: the size that is not yet shown. event: the latest that showed any, or -1.

    firsts, stops: by side, the orders that may still be shown.
    """

    time: np.ndarray
    row: np.ndarray
    last_price: np.ndarray
    left: np.ndarray
    event: np.ndarray
    firsts: np.ndarray
    stops: np.ndarray

    @classmethod
    def of(cls, orders: Any) -> "WaitingOrders":
        """orders: a table or records, in order of time."""
        sides = np.asarray(orders["side"])
        rows, buys = np.argsort(-sides, kind="stable"), np.count_nonzero(sides > 0)
        time, row, last_price, size = (np.asarray(orders[name])[rows] for name in ("time", "row", "last_price", "size"))
        return cls(
            time, row, last_price, size, np.full(len(rows), -1), np.array([0, buys]), np.array([buys, len(rows)])
        )


class Changes(NamedTuple):
    """opening: the book before the first event, as a row of outcomes. unseen: fills that no quote shows."""

    opening: np.ndarray
    stamps: np.ndarray
    codes: np.ndarray
    outcomes: np.ndarray
    unseen: int


def changes_of(book: Book, rows: np.ndarray, orders: pd.DataFrame, tick: float) -> Changes:
    """The events that lead from the first of these `rows` of the book through the others."""
    quotes = np.zeros((len(rows), len(OUTCOMES)))
    columns = book.bid, book.bid_size, book.ask, book.ask_size
    quotes[:, MOVE + 1 :] = np.column_stack([column[rows] for column in columns])
    for side in (ASK, BID):
        queues = quotes[:, QUEUE[side]]
        queues[~(np.isfinite(quotes[:, PRICE[side]] + queues) & (queues > 0))] = 0
    orders = orders.sort_values("side", ascending=False, kind="stable")
    waiting = WaitingOrders.of(orders)
    stamps, codes, outcomes, _ = events_between(book.time[rows], rows, quotes, waiting, tick)
    return Changes(quotes[0], stamps, codes, outcomes, int(orders["fills"][waiting.event < 0].sum()))


def events_between(
    times: np.ndarray, rows: np.ndarray, quotes: np.ndarray, orders: WaitingOrders, tick: float
) -> tuple[np.ndarray, ...]:
    """The stamps, codes and outcomes of the events from the first of the `quotes` on, and the book that they leave.

    Each quote is a row of outcomes. The `orders` are changed as they are shown.
    """
    stamps, codes, outcomes, book = _events(times, rows, quotes, orders, tick)
    outcomes[:, MOVE] = (outcomes[:, MOVE] / tick).round(3)
    for column in (SIZE, *QUEUE):
        outcomes[:, column] = outcomes[:, column].round(9)
    return stamps, codes, outcomes, book


@part
def _order_for(orders: WaitingOrders, side: int, row: int, time: int, book: np.ndarray, stamps: np.ndarray) -> int:
    """The order that explains a loss on this side in this row of quotes, or -1. Any that never can is passed over."""
    price, outward = book[PRICE[side]], 1 - 2 * side
    for order in range(orders.firsts[side], orders.stops[side]):
        orders.firsts[side], latest = order, orders.event[order]
        if orders.row[order] >= row:
            return -1
        # Once a quote has shown part of an order, only others with the same stamp can show the rest.
        deadline = orders.time[order] + UPDATE_DELAY if latest < 0 else stamps[latest]
        reaches = outward * (orders.last_price[order] - price) >= -1e-12 * abs(price)
        if reaches and time <= deadline and orders.left[order] > _DUST * book[QUEUE[side]]:
            return order
    orders.firsts[side] = orders.stops[side]
    return -1


@compiled
def _events(times: np.ndarray, rows: np.ndarray, quotes: np.ndarray, orders: WaitingOrders, tick: float) -> tuple:
    """As `events_between`, but nothing is rounded, and the moves are not yet in ticks."""
    most = 2 * len(rows) + len(orders.time)
    stamps, codes, outcomes = np.empty(most, np.int64), np.empty(most, np.intp), np.empty((most, len(OUTCOMES)))
    book, count = quotes[0].copy(), 0
    for index in range(1, len(rows)):
        time, quote = times[index], quotes[index]
        # One side gives way before the other advances.
        first = BID if quote[QUEUE[ASK]] and quote[PRICE[ASK]] < book[PRICE[ASK]] else ASK
        for turn in range(2):
            side = (first + turn) % 2
            price, queue, outward = PRICE[side], QUEUE[side], 1 - 2 * side
            if not quote[queue]:
                quote[price] = book[price] + outward * tick * (book[queue] > 0)
            while book[price] != quote[price] or book[queue] != quote[queue]:
                retreat = outward * (quote[price] - book[price])
                if not book[queue]:
                    retreat = -max(abs(retreat), tick)
                loss = book[queue] * (retreat >= 0) - quote[queue] * (retreat <= 0)
                order = _order_for(orders, side, rows[index], time, book, stamps) if loss > 0 else -1
                kind = MARKET if order >= 0 else CANCEL if loss > 0 else LIMIT
                book[SIZE] = min(orders.left[order], loss) if kind == MARKET else abs(loss)
                if book[SIZE] < loss - _DUST * book[queue]:
                    book[MOVE], book[queue] = 0, book[queue] - book[SIZE]
                else:
                    book[MOVE], book[price], book[queue] = abs(retreat), quote[price], quote[queue]
                if not book[QUEUE[1 - side]] and outward * (book[price] - book[PRICE[1 - side]]) < tick:
                    book[PRICE[1 - side]] = book[price] - outward * tick
                if kind == MARKET:
                    orders.left[order] -= book[SIZE]
                    if count and orders.event[order] == count - 1:  # a further fill of the same order
                        count -= 1
                        book[SIZE] += outcomes[count, SIZE]
                        book[MOVE] += outcomes[count, MOVE]
                    orders.event[order] = count
                stamps[count], codes[count], outcomes[count] = time, code_of(kind, side, book[MOVE] > 0), book
                count += 1
    # An order that swept the queue also took what lay between the two best prices, which the quotes cannot show.
    for order, event in enumerate(orders.event):
        if event >= 0 and outcomes[event, MOVE] > 0:
            outcomes[event, SIZE] += orders.left[order]
    return stamps[:count], codes[:count], outcomes[:count], book
