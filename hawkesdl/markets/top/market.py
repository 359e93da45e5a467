"""A simulated market to step from Python, which reacts to one's own orders."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hawkesdl.compiled import Held, compiled
from hawkesdl.errors import ConfigError
from hawkesdl.events.table import EventTable
from hawkesdl.markets.top.codes import code_of, kind_of, side_of
from hawkesdl.markets.top.donors import Donors, draw
from hawkesdl.markets.top.loop import Books, take
from hawkesdl.markets.top.names import ASK, BID, CANCEL, LIMIT, MARKET, OUTCOMES, SIDES
from hawkesdl.markets.top.resting import follow
from hawkesdl.markets.top.state import forget_covered
from hawkesdl.models.forward.event_log import EventLog
from hawkesdl.models.forward.interface import Events
from hawkesdl.models.forward.sampler import Sampler

_MOST_EVENTS = 50_000_000  # that a market keeps, at 72 bytes each
_MOST_LEVELS = 10_000  # that one market order may take


class Market:
    """Independent paths from one book. An order goes to them all: give one size, or one per path, with 0 for none."""

    def __init__(self, sampler: Sampler, facts: dict[str, Any]) -> None:
        books = cast(Books, sampler.process)
        self._sampler, self._books, self._facts = sampler, books, facts
        none = np.empty(0, np.intp)
        self._log = EventLog(Events(none, none * 0.0, none, np.empty((0, 0)), np.empty((0, len(OUTCOMES)))))
        self.time, self.tick, self.paths = sampler.start, books.law.tick, len(books.books)

    @property
    def book(self) -> pd.DataFrame:
        """The best quotes and the mid-price of each path."""
        (ask, bid), (ask_size, bid_size) = (self._books.books["depth"] * self.tick).T, self._books.books["queue"].T
        table = {"bid": -bid, "bid_size": bid_size, "ask": ask, "ask_size": ask_size, "mid": (ask - bid) / 2}
        return pd.DataFrame(table).round(9)

    def advance(self, seconds: float) -> None:
        if not 0 <= seconds < np.inf:
            raise ConfigError(f"The market cannot advance by {seconds} seconds. Give a finite number, 0 or more.")
        if (size := self._log.size + seconds * self.paths * self._sampler.rate) > _MOST_EVENTS:
            raise ConfigError(
                f"After {seconds:g} s more, the market would hold {size:.3g} events or so in memory; the limit is "
                f"{_MOST_EVENTS:,}. Advance by less, use fewer paths, or start a new market."
            )
        self.time += seconds
        for events in self._sampler.advance(self.time):
            self._keep(events)

    def buy(self, size: ArrayLike) -> np.ndarray:
        """Send a market order, which takes as many levels as it needs. Returns its mean price on each path."""
        return self._send(MARKET, ASK, self._sizes(size))

    def sell(self, size: ArrayLike) -> np.ndarray:
        return self._send(MARKET, BID, self._sizes(size))

    def place(self, side: str, size: ArrayLike, inside: int = 0) -> None:
        """Join the back of the best queue, or improve on its price by up to `inside` ticks, as the spread allows."""
        index, sizes = _side(side), self._sizes(size)
        if inside < 0 or inside % 1:
            raise ConfigError(
                f"inside is {inside}, but only the best quotes are simulated. Give whole ticks, 0 or more."
            )
        if (self._books.resting["left"][sizes > 0, index] > 0).any():
            raise ConfigError(f"An order already rests on the {side}. Cancel it first, or give that path a size of 0.")
        self._send(LIMIT, index, sizes, inside)

    def cancel(self, side: str) -> None:
        """Withdraw what is left of the order on this side."""
        index = _side(side)
        orders = self._books.resting[:, index]
        at_best = orders["depth"] == self._books.books["depth"][:, index]
        self._send(CANCEL, index, orders["left"] * at_best)
        orders["left"] = 0

    def order(self, side: str) -> pd.DataFrame:
        """The latest limit order on this side: its `price`, what is `left` and `filled`, and the size `ahead` of it."""
        orders = pd.DataFrame(self._books.resting[:, _side(side)])
        price = (orders.pop("depth") * self.tick * (1 - 2 * _side(side))).where(orders["filled_at"] != 0)
        return orders.assign(price=price, filled_at=orders["filled_at"].where(orders["filled"] > 0)).round(9)

    def events(self) -> EventTable:
        """All that has happened, one's own orders included, with a window for each path."""
        events = self._log.events()
        windows = pd.DataFrame({"window": np.arange(self.paths), "start": self._sampler.start, "end": self.time})
        table = self._books.law.table(events.take(events.codes >= 0), windows, self._books.opening)
        return replace(table, facts=self._facts)

    def _keep(self, events: Events) -> None:
        """Without their covariates, which follow from them."""
        self._log.add(events._replace(covariates=np.empty((len(events.times), 0))))

    def _sizes(self, size: ArrayLike) -> np.ndarray:
        sizes = np.asarray(size, float)
        if sizes.shape not in ((), (self.paths,)) or not (np.isfinite(sizes) & (sizes >= 0)).all():
            raise ConfigError(
                f"A size must be finite, and 0 or more. Give one, or one for each of the {self.paths} paths."
            )
        if sizes.max() > _MOST_LEVELS * np.median(self._books.law.donors.rows["queue"]):
            raise ConfigError(f"A size of {sizes.max():g} is over {_MOST_LEVELS:,} typical queues. Give a smaller one.")
        return np.broadcast_to(sizes, self.paths)

    def _send(self, kind: int, side: int, sizes: np.ndarray, inside: int = 0) -> np.ndarray:
        books, paths, prices = self._books, np.flatnonzero(sizes), np.full(self.paths, np.nan)
        codes, outcomes = np.full(len(paths), code_of(kind, side, 0)), np.empty((len(paths), len(OUTCOMES)))
        events = Events(paths, np.full(len(paths), self.time), codes, books.ahead.values[paths], outcomes)
        arrays = books.donors, books.books, books.covariates, books.resting
        _send(*arrays, events, np.array(sizes), int(inside), books.rng, prices)
        books.show(paths)
        self._sampler.stepper.update(self._sampler.paths.states, events)
        self._keep(events)
        return prices.round(9)


def _side(name: str) -> int:
    if name not in SIDES:
        raise ConfigError(f"The side of a limit order is 'bid' or 'ask', not {name!r}.")
    return SIDES.index(name)


@compiled
def _send(
    donors: Held[Donors],
    books: np.ndarray,
    covariates: np.ndarray,
    resting: np.ndarray,
    events: Events,
    sizes: np.ndarray,
    inside: int,
    rng: np.random.Generator,
    prices: np.ndarray,
) -> None:
    """Apply one's own orders, and write their outcomes, their true codes, and each path's mean price."""
    for row, path in enumerate(events.paths):
        code, size, book = events.codes[row], sizes[path], books[path]
        kind, side = kind_of(code), side_of(code)
        order, depth, queue = resting[path, side], book.depth[side], book.queue[side]
        if kind == LIMIT:
            step = min(inside, max(np.floor(book.depth[ASK] + book.depth[BID]) - 1, 0))
            order.depth, order.left, order.ahead = depth - step, size, 0 if step else queue
            order.filled, order.filled_at = 0, np.inf
            depth, queue = order.depth, order.ahead + size
        else:
            order.left *= kind != CANCEL
            rest, cost, met = size, 0.0, (depth, queue)
            while rest > queue * (1 - 1e-9):  # each level that it takes uncovers the next, as a cancellation would
                rest, cost = max(rest - queue, 0), cost + queue * depth
                _, behind, queue = draw(donors.value, book, covariates[path], code_of(CANCEL, side, 1), rng.random())
                if order.left and depth < order.depth <= behind:
                    behind, queue = order.depth, order.ahead + order.left
                depth = book.depth[side] = behind
                forget_covered(book, side, depth)
            book.depth[side] = met[0]
            queue, prices[path] = queue - rest, (1 - 2 * side) * book.tick * (cost + rest * depth) / size
            follow(order, kind, events.times[row], size, met, (depth, queue), 0.0)
        events.codes[row] = take(book, covariates[path], code, (size, depth, queue), events.outcomes[row])
