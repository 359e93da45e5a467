"""From messages to market orders and their covariates. An ingest runs it on a day, and a stream on an instant.

It takes all the messages of one time together, since the order of a quote and a trade that share it may be unknown.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from hawkesdl.compiled import part, small_part, widened
from hawkesdl.markets.basic import BASIC_NAMES, RECENT, on_order, read_basic
from hawkesdl.markets.book import NO_QUOTE, SOUND
from hawkesdl.markets.feed import PRINTS
from hawkesdl.markets.flow import FLOW, flow_names, on_print, on_quote, read_flow
from hawkesdl.markets.orders import (
    BURST,
    NEVER,
    ORDER,
    QUOTE,
    REGULAR,
    Merging,
    add_fill,
    complete,
    follow_quote,
    has_value,
    loss_of,
    mark_by_price,
    order_for,
    side_of,
)
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.markets.tape import AWAY, HIDDEN, REPORTED, VISIBLE, WITHHELD, Quotes, Tape

STATE = np.dtype(
    [
        ("quote", QUOTE),
        ("sound", QUOTE),  # the latest quote that is two-sided, and neither locked nor crossed
        ("burst", BURST),
        ("recent", RECENT),
        ("flow", FLOW),
        # How many messages the tape has, and how many of them are taken:
        ("quotes", "i8"),
        ("trades", "i8"),
        ("quotes_taken", "i8"),
        ("trades_taken", "i8"),
        # How much of `EncodedOrders` is written:
        ("orders", "i8"),
        ("rows", "i8"),
    ]
)


class Rules(NamedTuple):
    """kinds: the positions in PRINTS of those whose flow is read. With none, the flow is not followed at all."""

    merging: Merging
    spread_cap: float
    deep: bool
    kinds: np.ndarray

    @classmethod
    def of(cls, settings: IngestSettings, merging: Merging, deep: bool, prints: tuple[str, ...]) -> Self:
        kinds = np.array([PRINTS.index(kind) for kind in prints], np.intp)
        return cls(merging, float(settings.spread_cap or np.inf), deep, kinds)


class EncodedOrders(NamedTuple):
    """orders: each once its mark is known. basic, flow: a row for each that is an event, if rows are `wanted`."""

    orders: np.ndarray
    basic: np.ndarray
    flow: np.ndarray
    wanted: bool

    @classmethod
    def empty(cls, orders: int, rows: int, prints: tuple[str, ...]) -> Self:
        # With at least two rows and columns, the layout, and so the compiled code, is the same for any size.
        basic, flow = (rows + 2, len(BASIC_NAMES)), (rows + 2, len(flow_names(prints)) or 2)
        return cls(np.empty(orders, ORDER), np.empty(basic, order="F"), np.empty(flow, np.float32, "F"), rows > 0)


def start() -> np.ndarray:
    """The state at the start of a day, as an array of one."""
    states = np.zeros(1, STATE)
    states["quote"]["row"], states["burst"]["last_fill"]["price"] = -1, np.nan
    states["quote"]["fault"] = states["sound"]["fault"] = NO_QUOTE
    return states


@part
def take_until(state: Any, rules: Rules, tape: Tape, found: EncodedOrders, until: int, inclusive: bool) -> None:
    """Take every message before that time, and those at it too if it is `inclusive`."""
    time = -NEVER
    while time < until:
        time = min(next_time(state, tape), until)
        if state.burst.count:
            _pass_time(state, rules, found.orders, time)
        if time == until and not inclusive:
            return
        if state.trades_taken < state.trades and tape.trades.time[state.trades_taken] == time:
            _take_trades(state, rules, tape, found, time)
        while state.quotes_taken < state.quotes and tape.quotes.time[state.quotes_taken] == time:
            _take_quote(state, rules, tape.quotes)


@small_part
def next_time(state: Any, tape: Tape) -> int:
    quote = tape.quotes.time[state.quotes_taken] if state.quotes_taken < state.quotes else NEVER
    return min(quote, tape.trades.time[state.trades_taken] if state.trades_taken < state.trades else NEVER)


@small_part
def read(state: Any, rules: Rules, time: int, basic: np.ndarray, flow: np.ndarray) -> None:
    """The covariates at `time`, from the messages that were taken. One of them must be a sound quote."""
    read_basic(state.recent, state.sound, rules.spread_cap, rules.deep, basic)
    if len(rules.kinds):
        read_flow(state.flow, time, rules.kinds, flow)


@part
def hand_on(state: Any, orders: np.ndarray) -> None:
    """The orders of a burst that is over, with their marks as they stand."""
    if not state.burst.filling:
        for place in range(state.burst.count):
            orders[state.orders + place] = state.burst.orders[place]
        state.orders, state.burst.count = state.orders + state.burst.count, 0


@small_part
def _take_quote(state: Any, rules: Rules, quotes: Quotes) -> None:
    quote, row, number = state.quote, state.quotes_taken, state.quote.row + 1
    _set_quote(quote, quotes, row, number)
    state.quotes_taken = row + 1
    follow_quote(state.burst, rules.merging, quote)
    if quote.fault == SOUND:
        _set_quote(state.sound, quotes, row, number)  # numba would copy the record byte by byte
        if len(rules.kinds):
            on_quote(state.flow, quote.bid, quote.bid_size, quote.ask, quote.ask_size)


@small_part
def _set_quote(quote: Any, quotes: Quotes, row: int, number: int) -> None:
    quote.time, quote.row, quote.fault, quote.tick = quotes.time[row], number, quotes.fault[row], quotes.tick[row]
    quote.bid, quote.bid_size, quote.bid_depth = quotes.bid[row], quotes.bid_size[row], quotes.bid_depth[row]
    quote.ask, quote.ask_size, quote.ask_depth = quotes.ask[row], quotes.ask_size[row], quotes.ask_depth[row]


@small_part
def _pass_time(state: Any, rules: Rules, orders: np.ndarray, time: int) -> None:
    """All is known until just before `time`, which may complete the burst, and settle its marks."""
    burst, settled = state.burst, True
    for place in range(burst.count):
        order = burst.orders[place]
        if burst.filling and burst.complete < time:
            complete(burst, order, state.quote)
            on_order(state.recent, order)
            on_print(state.flow, order.complete, VISIBLE, order.last_price, order.size, order.side)
        if rules.merging.by_price:
            mark_by_price(order)
        settled &= order.deadline < time
    burst.filling = time <= burst.complete
    if settled:
        hand_on(state, orders)


@small_part
def _take_trades(state: Any, rules: Rules, tape: Tape, found: EncodedOrders, time: int) -> None:
    """With the quotes that come between them. A fill with no side borrows the first that its instant states."""
    trades, first, stop, stated, any_regular = tape.trades, state.trades_taken, state.trades_taken, 0, False
    while stop < state.trades and trades.time[stop] == time:
        kind, price, size = widened(trades.kind[stop]), trades.price[stop], trades.size[stop]
        if _is_on_venue(kind) and loss_of(rules.merging, time, kind, price, size) == REGULAR:
            stated, any_regular = stated or trades.side[stop], True
        stop += 1
    if any_regular and not state.burst.filling and found.wanted and len(rules.kinds):
        read_flow(state.flow, time, rules.kinds, found.flow[state.rows])  # it reads only strictly earlier times
    for index in range(first, stop):
        while state.quotes_taken < trades.after[index]:
            _take_quote(state, rules, tape.quotes)
        kind, side = widened(trades.kind[index]), widened(trades.side[index])
        price, size = trades.price[index], trades.size[index]
        if kind != VISIBLE and has_value(price, size):
            on_print(state.flow, time, HIDDEN if kind == WITHHELD else kind, price, size, side)
        if _is_on_venue(kind):
            _take_fill(state, rules, found, time, kind, side, stated, price, size)
    state.trades_taken = stop


@small_part
def _take_fill(
    state: Any,
    rules: Rules,
    found: EncodedOrders,
    time: int,
    kind: int,
    side: int,
    stated: int,
    price: float,
    size: float,
) -> None:
    burst, loss = state.burst, loss_of(rules.merging, time, kind, price, size)
    if loss != REGULAR:
        burst.losses[loss] += 1
        return
    known = side_of(burst, state.quote, price, side or stated)
    if not known:
        return
    hand_on(state, found.orders)
    place = order_for(burst, rules.merging, state.quote, time, known, price)
    if place >= 0:
        order = burst.orders[place]
        if not order.fills and order.fault == SOUND and found.wanted:
            _add_row(state, rules, found, place)
        add_fill(order, rules.merging, state.quote, time, kind, price, size)
        order.inferred += side == 0


@small_part
def _is_on_venue(kind: int) -> bool:
    return kind != AWAY and kind != REPORTED


@small_part
def _add_row(state: Any, rules: Rules, found: EncodedOrders, place: int) -> None:
    """Two orders at one instant are on opposite sides, so neither may know of the other, or of its effect."""
    row, state.rows = state.rows, state.rows + 1
    if not (place and state.burst.orders[0].fault == SOUND):
        read_basic(state.recent, state.quote, rules.spread_cap, rules.deep, found.basic[row])
        return
    for column in range(found.basic.shape[1]):
        found.basic[row, column] = found.basic[row - 1, column]
    for column in range(found.flow.shape[1]):
        found.flow[row, column] = found.flow[row - 1, column]
