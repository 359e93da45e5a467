"""What the trader's orders and the simulated events do to one another. Orders are filled by price, then by time.

Each loop starts at the row or path `first`, stops early if the logs are full, and returns how far it came.
"""

from typing import Any

import numpy as np

from hawkesdl.compiled import Held, compiled, part
from hawkesdl.markets.top.codes import kind_of, mark_of, side_of
from hawkesdl.markets.top.exchange import (
    TINY,
    Exchange,
    book_fill,
    deepest,
    depth_of_others,
    drop_finished,
    line_up,
    logs_are_full,
    outward,
    show,
    take_from_others,
)
from hawkesdl.markets.top.impact import fade, push
from hawkesdl.markets.top.names import ASK, BID, CANCEL, MARKET, PRICE, QUEUE, SIZE
from hawkesdl.markets.top.state import apply, depth_of


@compiled
def meet_events(held: Held[Exchange], first: int, events: np.ndarray, stop: int, until: float) -> int:
    """Take the others' events before the row `stop`. Each later row stands for a path, and brings it to `until`."""
    exchange = held.value
    for row in range(first, stop + len(exchange.accounts)):
        if logs_are_full(exchange):
            return row
        path, time = (events[row].path, events[row].time) if row < stop else (row - stop, until)
        fade(exchange.impacts[path], time)
        _settle(exchange, path, time)
        if row < stop:
            _meet(exchange, path, time, events[row].code, events[row].outcomes)
    return -1


@compiled
def send_market(held: Held[Exchange], first: int, time: float, side: int, sizes: np.ndarray, prices: np.ndarray) -> int:
    """side: the one that it takes from. Writes each path's mean price."""
    exchange = held.value
    for path in range(first, len(sizes)):
        if logs_are_full(exchange):
            return path
        size = sizes[path]
        if size:
            prices[path] = outward(side) * exchange.books[path].tick * _walk(exchange, path, time, side, size)
            book_fill(exchange, path, time, 0, outward(side) * size, prices[path], exchange.terms.taker_fee)
            show(exchange, path, time, side, size)
            _settle(exchange, path, time)
    return -1


@compiled
def send_limit(
    held: Held[Exchange], first: int, time: float, side: int, sizes: np.ndarray, depths: np.ndarray, order_id: int
) -> int:
    """An order that would trade at once rests at the nearest price that does not."""
    exchange = held.value
    for path in range(first, len(sizes)):
        if logs_are_full(exchange):
            return path
        if not sizes[path]:
            continue
        account, order = exchange.accounts[path], exchange.latest[side, path]
        room = max(np.floor(account.shown_depth[ASK] + account.shown_depth[BID]) - 1, 0)
        order.depth = min(max(depths[path], account.shown_depth[side] - room), deepest(exchange, side))
        order.price, order.id = outward(side) * order.depth * exchange.books[path].tick, order_id
        order.left, order.ahead, order.filled, order.filled_at = sizes[path], np.nan, 0, np.nan
        place = account.orders[side]
        while place and exchange.orders[place - 1, path, side].depth > order.depth:
            exchange.orders[place, path, side] = exchange.orders[place - 1, path, side]
            place -= 1
        exchange.orders[place, path, side] = order
        account.orders[side] += 1
        show(exchange, path, time, side, 0.0)
    return -1


@compiled
def send_cancel(held: Held[Exchange], first: int, time: float, side: int, where: np.ndarray, order_id: int) -> int:
    """The id 0 stands for every order."""
    exchange = held.value
    for path in range(first, len(where)):
        if logs_are_full(exchange):
            return path
        for place in range(exchange.accounts[path].orders[side] if where[path] else 0):
            if not order_id or exchange.orders[place, path, side].id == order_id:
                exchange.orders[place, path, side].left = 0
        show(exchange, path, time, side, 0.0)
    return -1


@part
def _walk(exchange: Exchange, path: int, time: float, side: int, size: float) -> float:
    """The mean depth at which a market order is filled. It pays for its own impact as that builds up."""
    account, rest, cost, from_others = exchange.accounts[path], size, 0.0, 0.0
    while rest > TINY * size:
        depth, front = depth_of_others(exchange, path, side), exchange.orders[0, path, side]
        is_reached = account.orders[side] > 0 and front.depth <= depth
        if is_reached and not front.ahead:
            depth, taken = front.depth, min(rest, front.left)
            fee_share = max(exchange.terms.maker_fee, -exchange.terms.taker_fee)  # or trading with oneself would pay
            _fill(exchange, path, time, side, front, taken, fee_share)
            drop_finished(exchange, path, side)
        else:
            taken = min(rest, front.ahead if is_reached else account.queue[side])
            for place in range(account.orders[side]):
                order = exchange.orders[place, path, side]
                order.ahead -= taken if order.depth == depth else 0
            take_from_others(exchange, path, side, taken)
            line_up(exchange, path, side)
            from_others += taken
        rest, cost = rest - taken, cost + taken * depth
    shift = push(exchange.impacts[path], outward(side) * exchange.terms.strength * from_others)
    cost += from_others * outward(side) * (max(shift, _lowest_shift(exchange, path)) - account.shift)
    return min(cost / size, deepest(exchange, side))


@part
def _meet(exchange: Exchange, path: int, time: float, code: int, outcomes: np.ndarray) -> None:
    account, book = exchange.accounts[path], exchange.books[path]
    kind, side, size = kind_of(code), side_of(code), outcomes[SIZE]
    # What the trader took comes back as fast as others act on that side.
    missing = 0.0 if account.walked[side] or mark_of(code) else max(book.queue[side] - account.queue[side] - size, 0)
    if account.walked[side] or account.queue[side] != book.queue[side]:
        account.walked[side], account.queue[side] = 0, book.queue[side] - missing
        if not account.orders[1 - side]:  # which it might reach, and must not trade with twice
            show(exchange, path, time, side, 0.0)
    met_depth, met_queue = depth_of_others(exchange, path, side), account.queue[side]
    apply(book, side, size, depth_of(side, outcomes[PRICE[side]], book.tick), outcomes[QUEUE[side]])
    account.walked[side], account.queue[side] = 0, book.queue[side] - (missing if missing < book.queue[side] else 0)
    if kind == MARKET:
        _trade(exchange, path, time, side, size, met_depth, met_queue)
        _uncross(exchange, path, time, side, size)
    elif kind == CANCEL and account.orders[side]:
        cancelled_place = exchange.rng.random() * met_queue
        for place in range(account.orders[side]):
            order = exchange.orders[place, path, side]
            order.ahead -= size if order.depth == met_depth and cancelled_place < order.ahead else 0
    _settle(exchange, path, time)


@part
def _trade(exchange: Exchange, path: int, time: float, side: int, size: float, depth: float, queue: float) -> None:
    """Another's market order, which met this `depth` and `queue` of others, fills the orders that it reaches."""
    uncovered, filled = depth_of_others(exchange, path, side), 0.0
    for place in range(exchange.accounts[path].orders[side]):
        order = exchange.orders[place, path, side]
        if order.depth > uncovered:
            break
        reach = max(size - queue, 0) if order.depth > depth else size
        ahead = 0.0 if depth < order.depth < uncovered else order.ahead
        if reach - ahead - filled > TINY * size:
            lead = max(depth - order.depth, 0)
            filled += _fill_from_others(exchange, path, time, side, order, reach - ahead - filled, lead)
        order.ahead -= reach


@part
def _settle(exchange: Exchange, path: int, time: float) -> None:
    _shift(exchange, path)
    _uncross(exchange, path, time, ASK, 0.0)


@part
def _uncross(exchange: Exchange, path: int, time: float, traded_side: int, traded: float) -> None:
    """Show the book after any trade, once each quote of others that reaches a resting order has traded with it."""
    account = exchange.accounts[path]
    for side in range(2):
        while account.orders[side]:
            order = exchange.orders[0, path, side]
            lead = -order.depth - depth_of_others(exchange, path, 1 - side)
            if lead < 0:
                break
            size = _fill_from_others(exchange, path, time, side, order, account.queue[1 - side], lead)
            take_from_others(exchange, path, 1 - side, size)
            drop_finished(exchange, path, side)
            _shift(exchange, path)
            traded_side, traded = side, traded + size
    show(exchange, path, time, traded_side, traded)


@part
def _shift(exchange: Exchange, path: int) -> None:
    """Move the others' quotes by the impact."""
    impact = exchange.impacts[path]
    exchange.accounts[path].shift = max(np.floor(impact.ticks + impact.dither), _lowest_shift(exchange, path))


@part
def _lowest_shift(exchange: Exchange, path: int) -> float:
    return min(np.ceil(exchange.books[path].depth[BID] - deepest(exchange, BID)), 0)


@part
def _fill_from_others(
    exchange: Exchange, path: int, time: float, side: int, order: Any, offered: float, lead: float
) -> float:
    """Returns the size filled. lead: the ticks by which the order's price is better than the other party asks for.

    Such a fill makes no impact, but undoes any that is in its favour, and ends once its price is then out of reach.
    Otherwise it would pay to push the price with a small market order, and to trade a large limit order there.
    """
    impact, strength, lot = exchange.impacts[path], exchange.terms.strength, exchange.donors.lot
    size, favour = min(offered, order.left), outward(side) * impact.ticks
    needed = outward(side) * exchange.accounts[path].shift - lead
    if needed > 0:
        spare = favour + (impact.dither if side == ASK else 1 - impact.dither) - needed
        size = min(size, lot * (np.floor(max(spare, 0) / strength / lot) + 1))
    if favour > 0:
        push(impact, -outward(side) * min(strength * size, favour))
    _fill(exchange, path, time, side, order, size, exchange.terms.maker_fee)
    return size


@part
def _fill(exchange: Exchange, path: int, time: float, side: int, order: Any, size: float, fee_share: float) -> None:
    order.left = order.left - size if size < order.left * (1 - TINY) else 0
    order.filled, order.filled_at = order.filled + size, time
    book_fill(exchange, path, time, int(order.id), -outward(side) * size, order.price, fee_share)
