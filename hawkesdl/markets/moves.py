"""The mid-price's move after each event, from the mid-price that the event met. Times are nanoseconds."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hawkesdl.events.table import KNOWN_AFTER, EventTable
from hawkesdl.markets.book import SOUND, Book
from hawkesdl.markets.days import Day
from hawkesdl.markets.feed import SECOND
from hawkesdl.markets.orders import NEVER, UPDATE_DELAY
from hawkesdl.markets.settings import DAY, IngestSettings, move_name
from hawkesdl.markets.top.names import PRICE, QUEUE

_DIGITS = 14  # of a price that are kept, so that equal moves are equal floats


@dataclass(frozen=True, eq=False)
class Mids:
    """met: the mid-price that the event at each of `event_times` met. Each of `prices` holds from its `times` on."""

    event_times: np.ndarray
    met: np.ndarray
    times: np.ndarray
    prices: np.ndarray

    @classmethod
    def of_orders(cls, book: Book, times: np.ndarray, rows_met: np.ndarray) -> "Mids":
        sound = np.flatnonzero(book.fault.codes == SOUND)
        return cls(times, book.mid(rows_met), book.time[sound], book.mid(sound))

    @classmethod
    def of_book_events(cls, times: np.ndarray, opening: np.ndarray, outcomes: np.ndarray) -> "Mids":
        """On the events' own clock, which orders those that share a stamp."""
        books = np.vstack([opening, outcomes])
        two_sided = np.maximum.accumulate(np.arange(len(books)) * books[:, QUEUE].all(1))
        prices = books[:, PRICE].mean(1)[two_sided]
        return cls(times, prices[:-1], times, prices[1:])


def with_moves(
    events: EventTable, mids: Mids, day: Day, book: Book, closes: int, settings: IngestSettings
) -> EventTable:
    """book: with all of the day's quotes."""
    starts, ends = _blind_spells(day, book, closes, settings.max_quote_age)
    blind_from = starts[np.searchsorted(ends, mids.event_times, "right")]
    if day.trades is not None and "excluded" in day.trades:  # the last auction ends a session, though quotes go on
        for auction in day.trades["time"][day.trades["excluded"] == "auction"].tail(1):
            blind_from = np.where(mids.event_times < auction, np.minimum(blind_from, auction), blind_from)
    decimals = _DIGITS - 1 - int(np.log10(max(np.abs(mids.prices).max(), 1)))
    moves = {}
    for horizon in settings.moves:
        then = mids.event_times + round(horizon * SECOND)
        move = mids.prices[np.searchsorted(mids.times, then, "right") - 1] - mids.met
        moves[move_name(horizon)] = np.where(then < blind_from, move.round(decimals), np.nan)
    known_after = {move_name(horizon): horizon for horizon in settings.moves}
    frame = pd.concat([events.frame, pd.DataFrame(moves, copy=False)], axis=1)
    return replace(events, frame=frame, facts=events.facts | {KNOWN_AFTER: known_after})


def _blind_spells(day: Day, book: Book, closes: int, max_quote_age: float) -> tuple[np.ndarray, np.ndarray]:
    """The starts and ends of the spells with no mid-price to trade at, in order. The last one never ends.

    For a moment, the last sound quote stands in for one that is locked, crossed or one-sided.
    """
    assert day.quotes is not None
    times, sound = book.time, book.fault.codes == SOUND
    halted = ~((book.bid_size > 0) | (book.ask_size > 0))
    if "halted" in day.quotes:
        halted[1:] |= day.quotes["halted"].eq(True).to_numpy()
    # From when each quote gives no mid-price, were it to stand for ever.
    stale_from = NEVER if book.sequence is not None else times + round(min(max_quote_age, DAY) * SECOND) + 1
    unsound_since = times[np.maximum.accumulate(np.arange(len(times)) * np.append(True, sound[:-1]))]
    starts = np.where(halted, times, np.where(sound, stale_from, np.maximum(times, unsound_since + UPDATE_DELAY)))
    last, ends = min(times[-1] + 1, closes), np.append(times[1:], NEVER)
    blind = starts < np.minimum(ends, last)
    return np.append(starts[blind], last), np.append(ends[blind], NEVER)
