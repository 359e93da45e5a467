"""A stream that finds the events at the best quotes in raw quotes and trades, as `ingest --events book` does."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.markets.book import NO_QUOTE, ONE_SIDED, SOUND, soundness
from hawkesdl.markets.live.book_feed import NO_EVENTS, BookFeed, FollowedQuote
from hawkesdl.markets.live.instant import AT_ORDER, ENCODED, Instant, Side
from hawkesdl.markets.live.stream import MarketStream
from hawkesdl.markets.top.names import CLASSES, OUTCOMES
from hawkesdl.markets.top.state import COVARIATES


class BookStream(MarketStream):
    """The encoder of orders merges the fills. Each quote waits until a later time shows that its instant is whole."""

    _encoded = COVARIATES

    def _start_encoder(self, facts: Mapping[str, Any]) -> None:
        self._tick, self._clock_step = facts.get("tick_size", 1.0), facts.get("clock_step", 0.0)
        self._book_codes = self._reads.codes(pd.DataFrame(CLASSES.pairs, columns=["type", "mark"])).tolist()
        self._instant = Instant(self._rules(), self._tick, np.zeros((2, len(ENCODED))))
        self._feed, self._found, self._waiting = BookFeed(), NO_EVENTS, list[FollowedQuote]()
        self._quote_count, self._last_fault = 0, NO_QUOTE
        quotes = [FollowedQuote(size, size, (0.0, 0.0, 1.0, size, 2.0, 1.0)) for size in (1, 2)]
        self._feed.after(quotes, self._feed.orders, 0, self._tick, self._clock_step)  # which loads the compiled code

    def _add_quote(self, time: float, bids: Side, asks: Side) -> None:
        self._check_joined()
        self._move_to(time)
        instant, quote = self._instant, (*bids[:2], *asks[:2])
        two_sided, sound = soundness(*quote)
        # As in `Book.followed`, events lead to a one-sided book only if a sound one lost one of its sides.
        lost_side = self._last_fault == ONE_SIDED or (self._last_fault == SOUND and bids[1] + asks[1] > 0)
        self._last_fault = SOUND if sound else ONE_SIDED if lost_side and not two_sided else NO_QUOTE
        instant.add_quote(bids, asks, self._last_fault)
        stamp = instant.time + instant.lag
        if self._last_fault != NO_QUOTE and stamp < instant.rules.merging.closes:
            self._waiting.append(FollowedQuote(stamp, self._quote_count, (0.0, 0.0, *quote)))
        self._quote_count += 1

    def _take_until(self, nanoseconds: int) -> None:
        self._feed, quotes = self._find_events(nanoseconds, self._instant.move_to(nanoseconds)[0])
        del self._waiting[:quotes]
        self._add_found(self._states, len(self._found.codes), nanoseconds)
        self._values[AT_ORDER, self._joined_values] = self._now[self._joined_values]

    def _look(self, time: float) -> tuple[float, int, bool]:
        """Events that share a stamp come in order, so the next one meets the messages of its own time too."""
        nanoseconds = self._nanoseconds(time)
        feed, _ = self._find_events(nanoseconds + 1, self._instant.look(nanoseconds + 1)[0])
        self._now[: len(COVARIATES)] = feed.features[: len(COVARIATES)]
        return time, len(self._found.codes), feed.is_open

    def _find_events(self, until: int, orders: int) -> tuple[BookFeed, int]:
        """Those before that time. Returns the feed after them, and how many of the waiting quotes it has taken."""
        instant, quotes = self._instant, bisect_left(self._waiting, (until,))
        feed, self._found = self._feed.after(
            self._waiting[:quotes], instant.orders[:orders], instant.rules.merging.opens, self._tick, self._clock_step
        )
        return feed, quotes

    def _add_found(self, states: np.ndarray, count: int, waiting: int) -> None:
        found, met = self._found, self._values[AT_ORDER]
        for index in range(count):
            time, outcomes = found.times[index], dict(zip(OUTCOMES, found.outcomes[index].tolist(), strict=True))
            if self._reads.remembers_covariates:
                met[: len(COVARIATES)] = found.features[index, : len(COVARIATES)]
                self._covariates[:] = self._derived.covariates(met, time)
            self._add_to(states, time, self._book_codes[found.codes[index]], outcomes)

    def _past(self) -> dict[str, np.ndarray]:
        arrays = {
            "waiting_places": np.array([quote[:2] for quote in self._waiting], np.int64),
            "waiting_books": np.array([quote.book for quote in self._waiting], float),
            "last_quote": np.array([self._quote_count, self._last_fault]),
        }
        return super()._past() | self._feed.past() | arrays

    def _set_past(self, past: Mapping[str, np.ndarray]) -> None:
        super()._set_past(past)
        waiting = zip(past["waiting_places"].tolist(), past["waiting_books"].tolist(), strict=True)
        self._waiting = [FollowedQuote(time, row, tuple(book)) for (time, row), book in waiting]
        self._feed, (self._quote_count, self._last_fault) = BookFeed.of_past(past), past["last_quote"].tolist()
