"""A stream that finds the market orders and their covariates in raw quotes and trades, as `ingest` does."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError, suggestion
from hawkesdl.events.reading.feed_clock import FeedClock
from hawkesdl.markets.basic import OF_DEPTH
from hawkesdl.markets.book import SOUND
from hawkesdl.markets.encoder import Rules
from hawkesdl.markets.feed import PRINTS, SECOND
from hawkesdl.markets.likeness import settings_of
from hawkesdl.markets.live.derived import DerivedCovariates
from hawkesdl.markets.live.instant import AT_ORDER, ENCODED, NOW, Instant, Side
from hawkesdl.markets.live.messages import finite, kind_and_side, quantity, side_of_book
from hawkesdl.markets.live.terms import OUTCOMES, FeedTerms, why_not_raw
from hawkesdl.markets.orders import Merging
from hawkesdl.markets.settings import DAY
from hawkesdl.models.forward.stream import Stream, Values
from hawkesdl.models.joint import JointModel

_MIXED = "A stream takes either raw quotes and trades, or whole orders by `update`. Both would count an order twice."


class MarketStream(Stream):
    """Times are seconds since the midnight that starts the trading date. joined: the covariates that `join` takes."""

    _encoded: tuple[str, ...] = ENCODED

    def __init__(self, joint: JointModel, identity: str, clock: FeedClock, facts: Mapping[str, Any]) -> None:
        super().__init__(joint, identity, clock)
        self._anew, self.settings, self.terms = partial(self._anew, facts), settings_of(facts), FeedTerms.of(facts)
        self._derived = DerivedCovariates(self._reads.covariates, self.settings, self._encoded)
        self._joined_values = slice(self._derived.first_joined, None)
        self.joined, self._unjoined = tuple(self._derived.joined), set(self._derived.joined)
        self._refusal, self._raw = why_not_raw(facts, self.joined, self._reads.outcomes), False
        self._values, self._met = np.zeros((2, len(self._derived.names))), np.zeros(len(self.covariates))
        self._now, self._ahead = self._values[NOW], self._states.copy()
        self._start_encoder(facts)
        self.follow(self.terms)

    def quote(
        self,
        time: float,
        bid: float | None = None,
        bid_size: float | None = None,
        ask: float | None = None,
        ask_size: float | None = None,
        bid_depth: float | None = None,
        ask_depth: float | None = None,
    ) -> None:
        """Take the best quotes. A side that is left out is unchanged, and one with a size of 0 is empty."""
        instant, time, lot_size = self._instant, self._checked(time), self.terms.lot_size
        if not instant.rules.deep:
            bid_depth = ask_depth = 0
        bids = side_of_book("bid", bid, bid_size, bid_depth, lot_size, instant.sides[0])
        asks = side_of_book("ask", ask, ask_size, ask_depth, lot_size, instant.sides[1])
        self._add_quote(time, bids, asks)

    def trade(self, time: float, price: float, size: float, side: object = None, kind: str = "visible") -> None:
        """Take one fill. side: the aggressor's. kind: visible or hidden on this venue, away, or off_exchange."""
        time, price, size = self._checked(time), finite("price", price), quantity("size", size)
        code, sign = kind_and_side(kind, side)
        self._check_joined()
        self._move_to(time)
        if self.joined and not self._instant.trades:
            self._values[AT_ORDER, self._joined_values] = self._now[self._joined_values]
        self._instant.add_trade(code, sign, price, size)

    def join(self, **values: Any) -> None:
        """Set covariates that no quote or trade gives. They hold until they are set again."""
        for name in values.keys() - self.joined:
            raise DataError(f"The model joins no {name!r}. {suggestion(name, self.joined)}")
        numbers = {name: self._derived.joined[name].number(value) for name, value in values.items()}
        for name, number in numbers.items():
            self._now[self._derived.names.index(name)] = number
        self._unjoined -= numbers.keys()

    def expect(
        self,
        *,
        sequenced: bool | None = None,
        hours: str | None = None,
        lag: float | None = None,
        lot_size: float | None = None,
    ) -> None:
        """Say how the feed differs from the training files. sequenced: its order tells which quote each fill met."""
        self.follow(self.terms.changed(sequenced, hours, lag, lot_size))

    def follow(self, terms: FeedTerms) -> None:
        if self._raw and terms != self.terms:
            raise ConfigError("This stream has taken messages already, so it cannot expect another kind of feed.")
        self.terms, self._last_time = terms, terms.last_time
        self._instant.lag = 0 if terms.sequenced else round(terms.lag * SECOND)
        self._instant.follow(self._rules())

    def predict(self, time: float, covariates: Values = None) -> np.ndarray:
        """The probability of each class, were an order to come at `time`. After raw messages it needs no covariates."""
        (time, state, values), shares = self._present(time, covariates), np.empty(self._classes)
        self._read(state, time, values, shares)
        return shares

    def ready(self, time: float) -> bool:
        """Whether an order at `time` comes after a sound quote, as `predict` needs."""
        return self._look(self._checked(time))[2]

    def covariates_at(self, time: float) -> dict[str, Any]:
        """Those that an order would meet at `time`."""
        time, _, known = self._look(self._checked(time))
        pairs = zip(self._reads.covariates, self._covariates_now(time, known).tolist(), strict=True)
        return {column.name: column.levels[int(value)] if column.levels else value for column, value in pairs}

    def update(
        self, time: float, type: object, mark: object = None, covariates: Values = None, **outcomes: Any
    ) -> None:
        if self._raw:
            raise DataError(_MIXED)
        self._add_event(time, type, mark, covariates, outcomes)

    def _start_encoder(self, facts: Mapping[str, Any]) -> None:
        codes = self._reads.codes(pd.DataFrame({"type": [0, 0, 1, 1], "mark": [0, 1, 0, 1]}))
        self._order_codes = codes.reshape(2, 2).tolist()
        self._instant = Instant(self._rules(), self.settings.tick_size, self._values)
        self._orders = self._instant.orders[["time", "side", "mark", "fault", "size", "price"]]

    def _add_quote(self, time: float, bids: Side, asks: Side) -> None:
        self._move_to(time)
        self._instant.add_quote(bids, asks)

    def _present(self, time: float, covariates: Values) -> tuple[float, np.ndarray, np.ndarray]:
        if not self._raw and (covariates is not None or not self.covariates or self._refusal):
            return Stream._present(self, time, covariates)
        (time, events, known), state = self._look(self._checked(time)), self._state
        if events:  # which count only if no fill or quote comes before this time
            self._ahead[:], state = self._states, self._ahead[0]
            self._add_found(self._ahead, events, self._instant.time)
        if covariates is not None:
            self._set_covariates(covariates)
        return time, state, self._covariates_now(time, known) if covariates is None else self._covariates

    def _rules(self) -> Rules:
        opens, closes = round(self.terms.opens * SECOND), round(self.terms.closes * SECOND)
        deep = not set(OF_DEPTH).isdisjoint(self._derived.used)
        return Rules.of(self.settings, Merging.of(self.settings, opens, closes, self.terms.sequenced), deep, PRINTS)

    def _nanoseconds(self, time: float) -> int:
        if not -DAY <= time <= self._last_time:
            raise DataError(
                f"The time is {time!r}, but this trading day ends at {self._last_time:g}. Give seconds since the "
                "midnight that starts its date, and make a new stream for each day."
            )
        return round(time * SECOND)

    def _move_to(self, time: float) -> None:
        if not self._raw and self._refusal:
            raise ConfigError(f"{self._refusal}, so it takes no raw messages. Give `predict` and `update` its events.")
        if not self._raw and self.time > -math.inf:
            raise DataError(_MIXED)
        if (nanoseconds := self._nanoseconds(time)) > self._instant.time:
            self._take_until(nanoseconds)
        self.time, self._raw = time, True

    def _take_until(self, nanoseconds: int) -> None:
        earlier = self._instant.time
        orders, began = self._instant.move_to(nanoseconds)
        if orders:
            self._add_found(self._states, orders, earlier)
        if began and self._reads.remembers_covariates:
            self._met = self._derived.covariates(self._values[AT_ORDER], earlier / SECOND)

    def _look(self, time: float) -> tuple[float, int, bool]:
        """The time in whole nanoseconds, how many events would be complete then, and whether a sound quote came."""
        nanoseconds = self._nanoseconds(time)
        return nanoseconds / SECOND, *self._instant.look(nanoseconds)

    def _covariates_now(self, time: float, known: bool) -> np.ndarray:
        if self.covariates and not known:
            raise DataError(
                f"The stream has no quote before {time!r} that is two-sided, and neither locked nor crossed. "
                "Wait until it is `ready`, or give the covariates."
            )
        self._check_joined()
        covariates = self._derived.covariates(self._now, time)
        for position, name in self._derived.computed.items():
            if math.isnan(covariates[position]):
                raise DataError(f"ingest.formulas.{name} is not finite at {time!r}. Guard it, as with max(x, 1).")
        return covariates

    def _add_found(self, states: np.ndarray, count: int, waiting: int) -> None:
        """waiting: the time of the messages that the encoder has just read."""
        for began, side, mark, fault, size, price in self._orders[:count].tolist():
            if fault != SOUND:
                continue
            time, outcomes = began / SECOND, dict(zip(OUTCOMES, (size, price), strict=True))
            if self._reads.remembers_covariates:
                fresh = began == waiting
                self._covariates[:] = self._derived.covariates(self._values[AT_ORDER], time) if fresh else self._met
            self._add_to(states, time, self._order_codes[side > 0][mark], outcomes)

    def _add_to(self, states: np.ndarray, time: float, code: int, outcomes: Mapping[str, float]) -> None:
        """An outcome that is known only later, such as a move of the mid-price, is missing."""
        self._event.times[0], self._event.codes[0] = time, code
        for position, column in enumerate(self._reads.outcomes):
            self._outcomes[position] = min(max(outcomes.get(column.name, math.nan), column.low), column.high)
        self._update(states, self._event)

    def _check_joined(self) -> None:
        if self._unjoined and not self._refusal:
            name = min(self._unjoined)
            raise DataError(f"The model reads {name!r}, which no quote or trade gives. Set it with join({name}=...).")

    def _past(self) -> dict[str, np.ndarray]:
        arrays = {
            "joined": self._values[:, self._joined_values],
            "unjoined": np.array(sorted(self._unjoined), str),
            "met": self._met,
            "terms": np.array(self.terms, float),
            "raw": np.array(self._raw),
        }
        return super()._past() | self._instant.past() | arrays

    def _set_past(self, past: Mapping[str, np.ndarray]) -> None:
        sequenced, *numbers = past["terms"].tolist()
        self.terms = FeedTerms(bool(sequenced), *numbers)
        self._instant.set_past(past)
        self.follow(self.terms)
        super()._set_past(past)
        self._values[:, self._joined_values], self._unjoined = past["joined"], set(past["unjoined"].tolist())
        self._met, self._raw = past["met"], bool(past["raw"])
