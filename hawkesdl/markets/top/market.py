"""A simulated market to step from Python, and to trade in."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hawkesdl.errors import ConfigError
from hawkesdl.events.table import EventTable
from hawkesdl.markets.top.exchange import EVENT, EVENTS, FILLS, MOST_ORDERS, ORDER, QUOTES, Exchange, Terms, hold
from hawkesdl.markets.top.loop import Books
from hawkesdl.markets.top.matching import meet_events, send_cancel, send_limit, send_market
from hawkesdl.markets.top.names import ASK, BID, SIDES
from hawkesdl.models.forward.interface import Events
from hawkesdl.models.forward.sampler import Sampler
from hawkesdl.seeds import stream

_MOST_EVENTS = 50_000_000  # that a market keeps, at 72 bytes each
_MOST_LEVELS = 10_000  # that one market order may take
_FEWEST_AHEAD, _MOST_AHEAD, _MOST_AHEAD_OF_ALL = 4, 256, 20_000  # events that are drawn at once for a path, or for all
_QUOTES, _OF_ORDER = pd.Index(QUOTES), pd.Index(ORDER.names or ())[:5]


class Market:
    """Independent paths from one book. An order goes to them all: give one size, or one per path, with 0 for none.

    start: gives the paths anew. latency: the seconds that an order or a cancellation takes to arrive.
    """

    def __init__(
        self,
        start: Callable[[np.random.Generator], Sampler],
        seed: int,
        terms: Terms,
        latency: float,
        facts: dict[str, Any],
    ) -> None:
        self._start, self._terms, self._latency, self._facts = start, terms, latency, facts
        self.reset(seed)
        law = self._books.law
        self.tick, self.impact = law.tick, terms.strength * law.tick
        self._largest_size = _MOST_LEVELS * float(np.median(law.donors.rows["queue"]))
        self._everywhere = np.ones(self.paths)

    def reset(self, seed: int | None = None) -> None:
        """Go back to the start, with no orders, position or cash. Without a seed, the paths are new ones."""
        if seed is not None:
            self._rng = stream(seed, "data", "market")
        flow_rng, order_rng = self._rng.spawn(2)
        self._sampler = self._start(flow_rng)
        self._books = books = cast(Books, self._sampler.process)
        self.time, self.paths = self._sampler.start, len(books.books)
        self._exchange = Exchange.opened(books.law.donors, self._terms, books.books, self.time, order_rng)
        self._held, self._shown_depths = hold(self._exchange), self._exchange.accounts["shown_depth"].T
        self._coming, self._drawn_until = np.empty(0, EVENT), self.time
        self._coming_times, self._met = np.empty(0), 0
        self._on_the_way = deque[tuple[float, Callable[..., int], tuple]]()
        self._logs: tuple[list[np.ndarray], list[np.ndarray]] = [], []
        self._kept, self._most_resting, self._sides_placed = 0, [0, 0], list[str]()

    @property
    def book(self) -> pd.DataFrame:
        """The best quotes and the mid-price of each path."""
        return pd.DataFrame(self._exchange.quotes.round(9), columns=_QUOTES, copy=False)

    @property
    def position(self) -> np.ndarray:
        return self._exchange.accounts["position"].round(9)

    @property
    def cash(self) -> np.ndarray:
        """What sales have brought in, less purchases and fees."""
        return self._exchange.accounts["cash"].copy()

    def advance(self, seconds: float) -> None:
        if not 0 <= seconds < inf:
            raise ConfigError(f"The market cannot advance by {seconds} seconds. Give a finite number, 0 or more.")
        if (size := self._kept + seconds * self.paths * self._sampler.rate) > _MOST_EVENTS:
            raise ConfigError(
                f"After {seconds:g} s more, the market would hold {size:.3g} events or so in memory; the limit is "
                f"{_MOST_EVENTS:,}. Advance by less, use fewer paths, or reset the market."
            )
        end = self.time + seconds
        while self._on_the_way and self._on_the_way[0][0] <= end:
            arrival, loop, arguments = self._on_the_way.popleft()
            self._run_until(arrival)
            self._run(loop, 0, arrival, *arguments)
        self._run_until(end)

    def buy(self, size: ArrayLike) -> np.ndarray:
        """Send a market order, which takes as many levels as it needs. Returns its mean price on each path.

        With a latency, that is not yet known: see `fills`.
        """
        return self._take(ASK, size)

    def sell(self, size: ArrayLike) -> np.ndarray:
        return self._take(BID, size)

    def place(self, side: str, size: ArrayLike, inside: ArrayLike = 0) -> int:
        """Send a limit order, and return its id. It joins the best queue, or improves on that by up to `inside` ticks.

        With a negative `inside`, it rests behind the best price.
        """
        index, sizes, depths = _side(side), self._sizes(size), self._shown_depths[_side(side)]
        if type(inside) is not int:
            inside = self._per_path(inside, "inside")
            if (inside % 1).any():
                raise ConfigError("inside must be whole ticks: positive to improve on the best price, or negative.")
        self._check_room(index)
        self._sides_placed.append(side)
        self._send(send_limit, index, sizes, depths - inside, len(self._sides_placed))
        return len(self._sides_placed)

    def cancel(self, side: str, order: int | None = None, where: ArrayLike | None = None) -> None:
        """Withdraw the order with this id from this side, or all of them. where: whether to, for each path."""
        index = _side(side)
        if order is not None and order not in range(1, len(self._sides_placed) + 1):
            raise ConfigError(f"No order has the id {order}. Give one that `place` returned.")
        if order is not None and self._sides_placed[int(order) - 1] != side:
            raise ConfigError(f"Order {order} was placed on the {SIDES[1 - index]}, not the {side}. Cancel it there.")
        paths = self._everywhere if where is None else self._per_path(where, "where")
        self._send(send_cancel, index, paths, int(order or 0))

    def order(self, side: str) -> pd.DataFrame:
        """The latest limit order on this side: its `price`, what is `left` and `filled`, and the size `ahead` of it."""
        values = self._exchange.latest[_side(side)].view(float).reshape(self.paths, -1)
        return pd.DataFrame(values[:, : len(_OF_ORDER)].round(9), columns=_OF_ORDER, copy=False)

    def orders(self) -> pd.DataFrame:
        """A row for each order that rests on each path."""
        counts = self._exchange.accounts["orders"]
        paths, sides, places = np.nonzero(np.arange(counts.max()) < counts[:, :, None])
        rows = self._exchange.orders[places, paths, sides]
        names = {"path": paths, "order": rows["id"].astype(int), "side": np.take(SIDES, sides)}
        return pd.DataFrame(names | {name: rows[name].round(9) for name in _OF_ORDER})

    def fills(self) -> pd.DataFrame:
        """A row for each fill, in the order of time. A sale has a negative `size`, and a market order the id 0."""
        fills = pd.DataFrame(self._logged(FILLS)).round({"size": 9, "price": 9})
        return fills.sort_values("time", kind="stable", ignore_index=True)

    def events(self) -> EventTable:
        """All that has happened at the best quotes, one's own orders included, with a window for each path."""
        rows = self._logged(EVENTS)
        events = Events(rows["path"], rows["time"], rows["code"], np.empty((len(rows), 0)), rows["outcomes"])
        windows = pd.DataFrame({"window": np.arange(self.paths), "start": self._sampler.start, "end": self.time})
        return replace(self._books.law.table(events, windows, self._books.opening), facts=self._facts)

    def _take(self, side: int, size: ArrayLike) -> np.ndarray:
        prices = np.full(self.paths, np.nan)
        self._send(send_market, side, self._sizes(size), prices)
        return prices.round(9)

    def _send(self, loop: Callable[..., int], *arguments: Any) -> None:
        if self._latency:
            self._on_the_way.append((self.time + self._latency, loop, arguments))
        else:
            self._run(loop, 0, self.time, *arguments)

    def _run(self, loop: Callable[..., int], first: int, *arguments: Any) -> None:
        while (first := loop(self._held, first, *arguments)) >= 0:
            self._empty_logs()

    def _run_until(self, end: float) -> None:
        while True:
            until = min(end, self._drawn_until)
            stop = int(self._coming_times.searchsorted(until, "right"))
            self._run(meet_events, self._met, self._coming, stop, until)
            self._met, self.time = stop, until
            if until == end:
                return
            self._draw_ahead()

    def _draw_ahead(self) -> None:
        """Neither the others' events nor these spans depend on one's orders, so every strategy meets the same."""
        sampler = self._sampler
        so_far = (self._drawn_until - sampler.start) * sampler.rate
        count = max(min(4 * _FEWEST_AHEAD + so_far / 4, _MOST_AHEAD, _MOST_AHEAD_OF_ALL / self.paths), _FEWEST_AHEAD)
        until = self._drawn_until + count / sampler.rate
        batches = list(sampler.advance(until))
        coming = np.empty(sum(len(events.times) for events in batches), EVENT)
        if batches:
            drawn = Events.joined(batches)
            drawn = drawn.take(np.argsort(drawn.times, kind="stable"))
            coming["path"], coming["time"], coming["code"] = drawn.paths, drawn.times, drawn.codes
            coming["outcomes"] = drawn.outcomes
        self._coming, self._coming_times, self._met, self._drawn_until = coming, coming["time"].copy(), 0, until

    def _empty_logs(self) -> None:
        exchange = self._exchange
        for kept, log, count in zip(self._logs, (exchange.events, exchange.fills), exchange.logged, strict=True):
            kept.append(log[:count].copy())
        self._kept += int(exchange.logged[EVENTS])
        exchange.logged[:] = 0

    def _logged(self, log: int) -> np.ndarray:
        self._empty_logs()
        self._logs[log][:] = [np.concatenate(self._logs[log])]
        return self._logs[log][0]

    def _check_room(self, side: int) -> None:
        """The orders are counted only when those placed since the last count could have used up the room."""
        if self._most_resting[side] >= MOST_ORDERS:
            arriving = sum(loop is send_limit and sent[0] == side for _, loop, sent in self._on_the_way)
            self._most_resting[side] = int(self._exchange.accounts["orders"][:, side].max()) + arriving
        if self._most_resting[side] >= MOST_ORDERS:
            raise ConfigError(
                f"The limit is {MOST_ORDERS} orders that rest on a side or are on their way. Cancel some."
            )
        self._most_resting[side] += 1

    def _sizes(self, size: ArrayLike) -> np.ndarray:
        if isinstance(size, int | float) and 0 <= size <= self._largest_size:
            return self._everywhere * size
        sizes = np.array(size, float)
        if sizes.shape not in ((), (self.paths,)) or not (np.isfinite(sizes) & (sizes >= 0)).all():
            raise ConfigError(
                f"A size must be finite, and 0 or more. Give one, or one for each of the {self.paths} paths."
            )
        if sizes.max() > self._largest_size:
            raise ConfigError(f"A size of {sizes.max():g} is over {_MOST_LEVELS:,} typical queues. Give a smaller one.")
        return self._everywhere * sizes

    def _per_path(self, given: ArrayLike, name: str) -> np.ndarray:
        values = np.asarray(given, float)
        if values.shape not in ((), (self.paths,)) or not np.isfinite(values).all():
            raise ConfigError(f"{name} must be one finite value, or one for each of the {self.paths} paths.")
        return self._everywhere * values


def _side(name: str) -> int:
    if name not in SIDES:
        raise ConfigError(f"The side of a limit order is 'bid' or 'ask', not {name!r}.")
    return SIDES.index(name)
