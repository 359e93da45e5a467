"""The book that one trader meets: the quotes of others, less what it took, moved by its impact, and with its orders.

The model never sees this book, so no order of the trader's can make the simulated flow do anything.
"""

from typing import Any, NamedTuple

import numpy as np

from hawkesdl.compiled import Held, compiled, part
from hawkesdl.markets.top.codes import code_of
from hawkesdl.markets.top.donors import Donors, draw
from hawkesdl.markets.top.impact import IMPACT
from hawkesdl.markets.top.names import ASK, BID, CANCEL, LIMIT, MARKET, MOVE, OUTCOMES, PRICE, QUEUE, SIZE
from hawkesdl.markets.top.state import FEATURES, read

MOST_ORDERS = 100  # that rest on one side of a path
TINY = 1e-9  # of a size, which is only rounding

ACCOUNT = np.dtype(
    [
        ("position", "f8"),
        ("cash", "f8"),
        ("shift", "f8"),  # whole ticks by which impact has raised the quotes of others
        # By side:
        ("walked", "f8", 2),  # ticks by which the trader's own trades have pushed the best quote of others back
        ("queue", "f8", 2),  # what is left of that quote
        ("orders", "i8", 2),  # how many rest
        ("shown_depth", "f8", 2),
        ("shown_queue", "f8", 2),
    ]
)
# ahead: the size of others that is to be filled first, or NaN until the order's price has been the best.
ORDER = np.dtype([(name, "f8") for name in ("left", "ahead", "filled", "filled_at", "price", "id", "depth")])
FILL = np.dtype([("path", "i8"), ("time", "f8"), ("order", "i8"), ("size", "f8"), ("price", "f8"), ("fee", "f8")])
EVENT = np.dtype([("path", "i8"), ("time", "f8"), ("code", "i8"), ("outcomes", "f8", len(OUTCOMES))])
QUOTES = ("bid", "bid_size", "ask", "ask_size", "mid")
EVENTS, FILLS = range(2)

_LOG_ROWS = 4096
_MOST_ROWS_AT_ONCE = 8 * MOST_ORDERS  # that one event or order can add to a log


class Terms(NamedTuple):
    """strength: of impact, in ticks per unit of size. The fees are shares of the value traded."""

    strength: float
    maker_fee: float
    taker_fee: float


class Exchange(NamedTuple):
    """books: of the others alone. orders: (place in line, paths, sides). latest: the last placed, as (sides, paths).

    events, fills: logs, of which `logged` counts the rows. covariates: a workspace.
    """

    donors: Donors
    terms: Terms
    books: np.ndarray
    accounts: np.ndarray
    impacts: np.ndarray
    orders: np.ndarray
    latest: np.ndarray
    quotes: np.ndarray
    events: np.ndarray
    fills: np.ndarray
    logged: np.ndarray
    covariates: np.ndarray
    rng: np.random.Generator

    @classmethod
    def opened(
        cls, donors: Donors, terms: Terms, books: np.ndarray, time: float, rng: np.random.Generator
    ) -> "Exchange":
        paths = len(books)
        accounts, impacts, latest = np.zeros(paths, ACCOUNT), np.zeros(paths, IMPACT), np.zeros((2, paths), ORDER)
        accounts["shown_depth"] = books["depth"]
        accounts["shown_queue"] = accounts["queue"] = books["queue"]
        impacts["time"], impacts["dither"] = time, rng.random(paths)
        latest["price"] = latest["filled_at"] = np.nan
        (ask, bid), (ask_size, bid_size) = (books["depth"] * books["tick"][:, None] * (1, -1)).T, books["queue"].T
        quotes = np.column_stack([bid, bid_size, ask, ask_size, (ask + bid) / 2])
        orders = np.empty((MOST_ORDERS, paths, 2), ORDER)  # places that are never used cost no memory
        logs = np.empty(_LOG_ROWS, EVENT), np.empty(_LOG_ROWS, FILL), np.zeros(2, np.intp)
        covariates = np.empty(len(FEATURES), np.float32)
        return cls(donors, terms, books.copy(), accounts, impacts, orders, latest, quotes, *logs, covariates, rng)


@compiled
def hold(exchange: Exchange) -> Held[Exchange]:
    return Held(exchange)


@part
def logs_are_full(exchange: Exchange) -> bool:
    return max(exchange.logged[EVENTS], exchange.logged[FILLS]) > _LOG_ROWS - _MOST_ROWS_AT_ONCE


@part
def outward(side: int) -> int:
    """The sign of a side's prices in its depths."""
    return 1 - 2 * side


@part
def deepest(exchange: Exchange, side: int) -> float:
    return exchange.donors.deepest_bid if side == BID else np.inf


@part
def depth_of_others(exchange: Exchange, path: int, side: int) -> float:
    account = exchange.accounts[path]
    depth = exchange.books[path].depth[side] + account.walked[side] + outward(side) * account.shift
    return min(depth, deepest(exchange, side))


@part
def take_from_others(exchange: Exchange, path: int, side: int, size: float) -> None:
    """No more than their best queue. To empty it uncovers the next, as a cancellation would."""
    account, book = exchange.accounts[path], exchange.books[path]
    if size < account.queue[side] * (1 - TINY):
        account.queue[side] -= size
        return
    read(book, exchange.covariates)
    covered = book.covered[side]
    book.covered[side] = 0 if account.walked[side] else covered  # what the best price covers is no guide further back
    code, uniform = code_of(CANCEL, side, 1), exchange.rng.random()
    _, depth, account.queue[side] = draw(exchange.donors, book, exchange.covariates, code, uniform)
    account.walked[side] += max(depth - book.depth[side], 1)
    book.covered[side] = covered


@part
def line_up(exchange: Exchange, path: int, side: int) -> None:
    """No more lies ahead of an order than others show at its price."""
    account, depth = exchange.accounts[path], depth_of_others(exchange, path, side)
    for place in range(account.orders[side]):
        order = exchange.orders[place, path, side]
        if order.depth < depth or order.ahead < 0:
            order.ahead = 0
        elif order.depth == depth and not order.ahead <= account.queue[side]:
            order.ahead = account.queue[side]


@part
def book_fill(
    exchange: Exchange, path: int, time: float, order_id: int, bought: float, price: float, fee_share: float
) -> None:
    """A sale is a negative purchase, and a market order has the id 0. An order's fills at one time make one row."""
    account, row = exchange.accounts[path], exchange.logged[FILLS]
    fee = abs(bought * price) * fee_share
    account.position += bought
    account.cash -= bought * price + fee
    last = exchange.fills[max(row - 1, 0)]
    if row and order_id and last.order == order_id and last.path == path and last.time == time:
        last.size, last.fee = last.size + bought, last.fee + fee
        return
    fill = exchange.fills[row]
    fill.path, fill.time, fill.order, fill.size, fill.price, fill.fee = path, time, order_id, bought, price, fee
    exchange.logged[FILLS] += 1


@part
def drop_finished(exchange: Exchange, path: int, side: int) -> None:
    account, kept = exchange.accounts[path], 0
    for place in range(account.orders[side]):
        order = exchange.orders[place, path, side]
        if order.id == exchange.latest[side, path].id:
            exchange.latest[side, path] = order
        if order.left:
            exchange.orders[kept, path, side] = order
            kept += 1
    account.orders[side] = kept


@part
def show(exchange: Exchange, path: int, time: float, traded_side: int, traded: float) -> None:
    """Log how the best quotes have changed, as events. A loss on a side that has just traded is a market order."""
    best = _best(exchange, path, ASK), _best(exchange, path, BID)
    account, quotes, tick = exchange.accounts[path], exchange.quotes[path], exchange.books[path].tick
    first = ASK if best[ASK][0] > account.shown_depth[ASK] else BID  # so that the quotes never cross in between
    for side in (first, 1 - first):
        depth, queue = best[side]
        move, gain = depth - account.shown_depth[side], queue - account.shown_queue[side]
        if not move and abs(gain) <= TINY * queue:
            continue
        volume = traded if side == traded_side else 0.0
        kind = LIMIT if move < 0 or (not move and gain > 0) else MARKET if volume else CANCEL
        event = exchange.events[exchange.logged[EVENTS]]
        exchange.logged[EVENTS] += 1
        event.path, event.time, event.code = path, time, code_of(kind, side, 1 if move else 0)
        event.outcomes[SIZE] = queue if move < 0 else max(volume, account.shown_queue[side]) if move else abs(gain)
        event.outcomes[MOVE], account.shown_depth[side], account.shown_queue[side] = abs(move), depth, queue
        _write_book(account, tick, event.outcomes)
        for column in range(4):
            quotes[column] = event.outcomes[MOVE + 1 + column]
        quotes[4] = (quotes[0] + quotes[2]) / 2


@part
def _best(exchange: Exchange, path: int, side: int) -> tuple[float, float]:
    """The best depth and its queue, with the trader's orders, which are first brought up to date."""
    account = exchange.accounts[path]
    depth, queue = depth_of_others(exchange, path, side), account.queue[side]
    if account.orders[side]:
        line_up(exchange, path, side)
        drop_finished(exchange, path, side)
    for place in range(account.orders[side]):
        order = exchange.orders[place, path, side]
        if order.depth <= depth:
            depth, queue = order.depth, order.left + (queue if order.depth == depth else 0)
    return depth, queue


@part
def _write_book(account: Any, tick: float, outcomes: np.ndarray) -> None:
    for side in range(2):
        outcomes[PRICE[side]] = outward(side) * account.shown_depth[side] * tick
        outcomes[QUEUE[side]] = account.shown_queue[side]
