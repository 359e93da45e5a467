"""Raw messages, as a stream takes them: their checks, and those of a vendor's day."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hawkesdl.errors import DataError, suggestion
from hawkesdl.markets.book import Book
from hawkesdl.markets.days import Day
from hawkesdl.markets.feed import PRINTS, RowCounts
from hawkesdl.markets.live.instant import EMPTY, Side
from hawkesdl.markets.tape import AWAY, HIDDEN, REPORTED, VISIBLE, WITHHELD, Tape

_KINDS = {"visible": VISIBLE, "hidden": HIDDEN, "away": AWAY, "off_exchange": REPORTED}
_SIDES = {"buy": 1, "sell": -1, 1: 1, -1: -1, None: 0, "withheld": 0}  # not 0 itself, which is the type of a sell
_CHUNK = 1 << 14  # messages that are Python objects at a time


class Quote(NamedTuple):
    """The arguments of `MarketStream.quote`."""

    time: float
    bid: float
    bid_size: float
    ask: float
    ask_size: float
    bid_depth: float | None
    ask_depth: float | None

    @property
    def kind(self) -> str:
        return "quote"


class Trade(NamedTuple):
    """The arguments of `MarketStream.trade`."""

    time: float
    price: float
    size: float
    side: str | None
    kind: str


def finite(name: str, value: Any) -> float:
    try:
        if math.isfinite(value):
            # As in a file, float32 goes through its shortest digits, so that a price stays on the grid of ticks.
            return float(str(value) if type(value) is np.float32 else value)
    except (TypeError, OverflowError):
        pass
    raise DataError(f"{name} is {value!r}, but a stream needs a finite number.")


def quantity(name: str, value: Any) -> float:
    if (number := finite(name, value)) < 0:
        raise DataError(f"{name} is {number:g}, but a quantity cannot be negative.")
    return number


def side_of_book(name: str, price: Any, size: Any, depth: Any, lot_size: float, last: Side) -> Side:
    """With neither a price nor a size it stays as it was, and with a size of 0 it is empty."""
    if size is None and price is None:
        return last
    if not (size := quantity(f"{name}_size", size)):
        return EMPTY
    return finite(name, price), size * lot_size, quantity(f"{name}_depth", depth) * lot_size


def kind_and_side(kind: Any, side: Any) -> tuple[int, int]:
    if not isinstance(kind, str) or kind not in _KINDS:
        raise DataError(f"There is no trade of the kind {kind!r}. {suggestion(kind, _KINDS)}")
    if not isinstance(side, str | int | float | np.number | None) or side is True or side not in _SIDES:
        raise DataError(f"The side is {side!r}. Give 'buy' or 1, 'sell' or -1, 'withheld', or None to infer it.")
    return WITHHELD if kind == "visible" and side == "withheld" else _KINDS[kind], _SIDES[side]


def messages_of(day: Day, stop: int, lot_size: float) -> Iterator[Quote | Trade]:
    """Those before `stop`, in the order in which `ingest` takes them. The sizes of quotes are in lots."""
    assert day.quotes is not None
    book = Book.of(day.quotes, 1, RowCounts())  # any tick spares the search for it
    quotes, trades = Tape.of(day, book, PRINTS, RowCounts())
    for price, size in ((quotes.bid, quotes.bid_size), (quotes.ask, quotes.ask_size)):
        size[:] = np.where(np.isfinite(price + size) & (size > 0), size / lot_size, 0)
    depths = [depth / lot_size for depth in book.depths] or [np.full(len(book.time), None)] * 2
    of_quotes = day.seconds(quotes.time), quotes.bid, quotes.bid_size, quotes.ask, quotes.ask_size, *depths
    sides = np.where(trades.kind == WITHHELD, "withheld", np.array([None, "buy", "sell"])[trades.side])
    kinds = np.array([*_KINDS, "visible"])[trades.kind]
    of_trades = day.seconds(trades.time), trades.price, trades.size, sides, kinds

    kept = np.flatnonzero(np.isfinite(trades.price + trades.size) & (trades.size >= 0) & (trades.time < stop))
    last = max(int(np.searchsorted(quotes.time, stop)), 1)
    is_trade = np.insert(np.zeros(last - 1, np.bool_), np.maximum.accumulate(trades.after[kept]) - 1, True)
    each_quote, each_trade = _rows(Quote, of_quotes, np.arange(1, last)), _rows(Trade, of_trades, kept)
    for start in range(0, len(is_trade), _CHUNK):
        yield from (next(each_trade if traded else each_quote) for traded in is_trade[start : start + _CHUNK].tolist())


def _rows(kind: Any, columns: tuple[np.ndarray, ...], rows: np.ndarray) -> Iterator[Any]:
    for start in range(0, len(rows), _CHUNK):
        yield from map(kind, *(column[rows[start : start + _CHUNK]].tolist() for column in columns))
