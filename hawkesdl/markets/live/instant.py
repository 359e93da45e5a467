"""The encoder on a live feed. Messages wait on a short tape until a later time shows that their instant is whole."""

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hawkesdl.compiled import Held, compiled, part
from hawkesdl.markets.basic import BASIC_NAMES, read_basic
from hawkesdl.markets.book import NO_QUOTE, SOUND, soundness
from hawkesdl.markets.encoder import EncodedOrders, Rules, hand_on, next_time, read, start, take_until
from hawkesdl.markets.feed import PRINTS
from hawkesdl.markets.flow import flow_names
from hawkesdl.markets.orders import NEVER
from hawkesdl.markets.tape import Quotes, Tape, Trades
from hawkesdl.markets.ticks import Ticks

Side = tuple[float, float, float]  # a best price, its size, and the depth behind it

ENCODED = (*BASIC_NAMES, *flow_names(PRINTS))
NOW, AT_ORDER = range(2)
EMPTY: Side = (np.nan, 0.0, 0.0)

_QUOTE, _TRADE = struct.Struct("qqddddddd"), struct.Struct("qqqqdd")  # in the order of their fields
_ROOM = 1024  # messages, at first
_SPARE_ROW = 2  # of `EncodedOrders`, after those of an instant's two orders


class _Parts(NamedTuple):
    """states: the true one, and a copy to look ahead with. words: the same as plain numbers."""

    states: np.ndarray
    words: np.ndarray
    rules: Rules
    tape: Tape
    found: EncodedOrders
    values: np.ndarray


class Instant:
    """The messages of the latest `time`, and the state before them. It writes the ENCODED into the rows of `values`.

    orders: those that the last call of `move_to` or `look` completed, which returns their number.
    lag: nanoseconds by which a quote is put off. It waits on the tape for that long.
    """

    def __init__(self, rules: Rules, tick_size: float | None, values: np.ndarray) -> None:
        self.time, self.lag, self.sides = -NEVER, 0, (EMPTY, EMPTY)
        self._taken, self._quote_count, self.trades = 0, 0, 0  # the quotes before `_taken` no longer wait
        self._tick_size, self._ticks, self._values = tick_size, Ticks(), values
        self._states, self._found = start().repeat(2), EncodedOrders.empty(4, _SPARE_ROW + 1, PRINTS)
        self.orders = self._found.orders
        self._quotes, self._trades = _buffer(Quotes, _QUOTE), _buffer(Trades, _TRADE)
        self.follow(rules)
        self.look(0)  # which loads the compiled code

    def follow(self, rules: Rules) -> None:
        quotes, trades = self._quotes, self._trades
        tape = Tape(
            Quotes(*(quotes[name] for name in Quotes._fields)), Trades(*(trades[name] for name in Trades._fields))
        )
        words = self._states.view(np.int64).reshape(2, -1)
        self.rules, self._held = rules, _hold(_Parts(self._states, words, rules, tape, self._found, self._values))

    def add_quote(self, bids: Side, asks: Side, fault: int = NO_QUOTE) -> None:
        """fault: that of the orders that meet it, unless it is sound."""
        (bid, bid_size, bid_depth), (ask, ask_size, ask_depth), ticks = bids, asks, self._ticks
        sound = soundness(bid, bid_size, ask, ask_size)[1]
        if sound and not (self._tick_size or (bid in ticks.prices and ask in ticks.prices)):
            ticks.add((bid, ask))
        if self._quote_count == len(self._quotes):
            self._keep_quotes(self._waiting_quotes())
            self.follow(self.rules)
        fields = bid, bid_size, ask, ask_size, bid_depth, ask_depth, self._tick_size or ticks.likeliest
        time, fault = self.time + self.lag, SOUND if sound else fault
        _QUOTE.pack_into(self._quotes, self._quote_count * _QUOTE.size, time, fault, *fields)
        self._quote_count, self.sides = self._quote_count + 1, (bids, asks)

    def add_trade(self, kind: int, side: int, price: float, size: float) -> None:
        if self.trades == len(self._trades):
            self._trades = np.resize(self._trades, 2 * self.trades)
            self.follow(self.rules)
        after = self._quote_count if self.rules.merging.sequenced else 0
        _TRADE.pack_into(self._trades, self.trades * _TRADE.size, self.time, after, kind, side, price, size)
        self.trades += 1

    def move_to(self, time: int) -> tuple[int, bool]:
        """Take the waiting messages. Also returns whether an event began among them, whose values are AT_ORDER."""
        orders, began, self._taken = _run(self._held, self._taken, self._quote_count, self.trades, time, True)
        if self._taken == self._quote_count:
            self._taken = self._quote_count = 0
        self.time, self.trades = time, 0
        return orders, began

    def look(self, time: int) -> tuple[int, bool]:
        """Write the values that an order would meet NOW, and change nothing. Also returns whether there are any."""
        return _run(self._held, self._taken, self._quote_count, self.trades, time, False)[:2]

    def past(self) -> dict[str, np.ndarray]:
        return {
            "instant": np.array(self.time),
            "sides": np.array(self.sides),
            "encoder": self._states[:1],
            "quotes": self._waiting_quotes(),
            "trades": self._trades[: self.trades],
            "prices": np.array(list(self._ticks.prices), float),
        }

    def set_past(self, past: Mapping[str, np.ndarray]) -> None:
        """It takes effect at the next call of `follow`."""
        self._states[:1], self.time, self._ticks = past["encoder"], int(past["instant"]), Ticks()
        self._ticks.add(past["prices"].tolist())
        bids, asks = past["sides"].tolist()
        self.sides, self.trades = (tuple(bids), tuple(asks)), len(past["trades"])
        self._keep_quotes(past["quotes"])
        self._trades = np.append(past["trades"], _buffer(Trades, _TRADE))

    def _waiting_quotes(self) -> np.ndarray:
        return self._quotes[self._taken : self._quote_count]

    def _keep_quotes(self, waiting: np.ndarray) -> None:
        """Start a tape with these, and room for more."""
        self._quotes = np.append(waiting, np.zeros(len(waiting) + _ROOM, waiting.dtype))
        self._taken, self._quote_count = 0, len(waiting)


def _buffer(kind: Any, layout: struct.Struct) -> Any:
    return np.zeros(_ROOM, list(zip(kind._fields, layout.format, strict=True)))


@compiled
def _run(held: Held[_Parts], taken: int, quotes: int, trades: int, time: int, for_good: bool) -> tuple[int, bool, int]:
    """The answer of `move_to` if it is `for_good`, or else of `look`, and how many quotes are then taken."""
    parts = held.value
    orders, answer = _run_tape(parts, taken, quotes, trades, time, for_good)
    return orders, answer, parts.states[0].quotes_taken


@part
def _run_tape(parts: _Parts, taken: int, quotes: int, trades: int, time: int, for_good: bool) -> tuple[int, bool]:
    rules, tape, found, state = parts.rules, parts.tape, parts.found, parts.states[0 if for_good else 1]
    original, copy = parts.words[0], parts.words[1]
    for index in range(0 if for_good else len(copy)):
        copy[index] = original[index]
    state.quotes_taken, state.quotes, state.trades = taken, quotes, trades
    state.trades_taken = state.orders = state.rows = 0
    take_until(state, rules, tape, found, time, False)
    if state.rows:
        _gather(found, 0, parts.values[AT_ORDER])
    if for_good:
        return state.orders, state.rows > 0
    hand_on(state, found.orders)  # an order at this time would settle the marks of those before it
    orders, row = state.orders, _SPARE_ROW
    read(state, rules, time, found.basic[row], found.flow[row])
    if rules.merging.sequenced and next_time(state, tape) == time:  # it meets the quotes of its own time too
        take_until(state, rules, tape, found, time, True)
        read_basic(state.recent, state.sound, rules.spread_cap, rules.deep, found.basic[row])
        row = 0 if state.rows else row
    _gather(found, row, parts.values[NOW])
    return orders, state.sound.fault == SOUND


@part
def _gather(found: EncodedOrders, row: int, values: np.ndarray) -> None:
    basic, flow = found.basic[row], found.flow[row]
    for column in range(len(basic)):
        values[column] = basic[column]
    for column in range(len(flow)):
        values[len(basic) + column] = flow[column]


@compiled
def _hold(value: _Parts) -> Held[_Parts]:
    return Held(value)
