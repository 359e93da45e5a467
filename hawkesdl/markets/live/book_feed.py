"""From the quotes and the market orders of a live feed to the events at the best quotes. Times are nanoseconds."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hawkesdl.markets.book import ONE_SIDED, SOUND
from hawkesdl.markets.feed import SECOND
from hawkesdl.markets.orders import NEVER, ORDER, UPDATE_DELAY
from hawkesdl.markets.top.book_table import times_apart
from hawkesdl.markets.top.changes import WaitingOrders, events_between
from hawkesdl.markets.top.names import OUTCOMES, QUEUE
from hawkesdl.markets.top.state import FEATURES, STATE, replayed


class FollowedQuote(NamedTuple):
    """A quote that events lead to. row: its place among all the quotes. book: as a row of outcomes."""

    time: int
    row: int
    book: tuple[float, ...]


class BookEvents(NamedTuple):
    """Times are seconds. features: those that each event met."""

    times: np.ndarray
    codes: np.ndarray
    outcomes: np.ndarray
    features: np.ndarray


NO_EVENTS = BookEvents(*[np.empty(0)] * 4)
_NO_ORDERS = WaitingOrders.of(np.empty(0, ORDER))


class BookFeed(NamedTuple):
    """All that the messages so far tell of later events. It is never changed, so a look ahead leaves no trace.

    book: as a row of outcomes. orders: those that no quote has shown yet. features: those that an event would meet.
    latest: the stamp of the latest event, or the time of the opening book. events: how many have come.
    """

    book: np.ndarray = np.zeros(len(OUTCOMES))
    state: np.ndarray = np.zeros(1, STATE)
    orders: np.ndarray = np.empty(0, ORDER)
    features: np.ndarray = np.zeros(len(FEATURES), np.float32)
    latest: int = NEVER
    events: int = 0

    @property
    def is_open(self) -> bool:
        return bool(self.state["tick"][0])

    def past(self) -> dict[str, np.ndarray]:
        return {f"book_{name}": np.array(value) for name, value in self._asdict().items()}

    @classmethod
    def of_past(cls, past: Mapping[str, np.ndarray]) -> "BookFeed":
        book, state, orders, features, latest, events = (past[f"book_{name}"] for name in cls._fields)
        return cls(book, state, orders, features, int(latest), int(events))

    def after(
        self, quotes: list[FollowedQuote], orders: np.ndarray, opens: int, tick: float, clock_step: float
    ) -> tuple["BookFeed", BookEvents]:
        """Take the quotes and the orders of some whole instants."""
        feed = self
        if len(orders):
            usable = (orders["fault"] == SOUND) | (orders["fault"] == ONE_SIDED)
            feed = feed._replace(orders=np.concatenate([feed.orders, orders[usable]]))
        while quotes and (quotes[0].time <= feed.latest or not feed.is_open):
            feed, quotes = feed._opened_by(quotes[0], opens, tick), quotes[1:]
        return feed._followed(quotes, tick, clock_step) if quotes else (feed, NO_EVENTS)

    def _opened_by(self, quote: FollowedQuote, opens: int, tick: float) -> "BookFeed":
        """The day opens with the last book up to its start, or else with the first that has both sides."""
        book = np.array(quote.book)
        if not book[list(QUEUE)].all():
            return BookFeed(orders=self.orders, latest=self.latest)
        state, features, _ = replayed(book, np.empty(0, np.intp), np.empty((0, len(OUTCOMES))), tick)
        return BookFeed(book, state, self.orders, features[0], max(opens, quote.time))

    def _followed(self, quotes: list[FollowedQuote], tick: float, clock_step: float) -> tuple["BookFeed", BookEvents]:
        orders = self.orders
        waiting = WaitingOrders.of(orders) if len(orders) else _NO_ORDERS
        times, rows, books = map(np.array, zip((0, 0, self.book), *quotes, strict=True))
        stamps, codes, outcomes, book = events_between(times, rows, books, waiting, tick)
        if len(orders):
            orders = _still_waiting(orders, waiting, quotes[-1].time)
        if not len(codes):
            return self._replace(orders=orders), NO_EVENTS
        state, features, _ = replayed(self.book, codes, outcomes, tick, self.state)
        times = times_apart(stamps / SECOND, self.latest / SECOND, clock_step, self.events)
        feed = BookFeed(book, state, orders, features[-1], int(stamps[-1]), self.events + len(codes))
        return feed, BookEvents(times, codes, outcomes, features[:-1])


def _still_waiting(orders: np.ndarray, waiting: WaitingOrders, time: int) -> np.ndarray:
    """Those that a quote after this time may show."""
    orders, places = orders[np.argsort(-orders["side"], kind="stable")], np.arange(len(orders))
    passed_over = places < np.where(orders["side"] > 0, *waiting.firsts)
    return orders[(waiting.event < 0) & ~passed_over & (time < orders["time"] + UPDATE_DELAY)]
