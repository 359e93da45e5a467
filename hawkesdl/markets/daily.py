"""One trading day as an event table."""

from collections import Counter

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.clock import exact_step
from hawkesdl.events.table import EventTable, Observed
from hawkesdl.markets.book import FAULTS, ONE_SIDED, SOUND, Book
from hawkesdl.markets.covariates import defaults
from hawkesdl.markets.days import Day
from hawkesdl.markets.encoder import Rules
from hawkesdl.markets.feed import RowCounts
from hawkesdl.markets.moves import Mids, with_moves
from hawkesdl.markets.orders import ORDER_FAULTS, Merging
from hawkesdl.markets.settings import IngestSettings, span_of
from hawkesdl.markets.tape import Tape
from hawkesdl.markets.whole_day import WholeDay

_FAR_FROM_QUOTES = 0.2


def events_of(
    day: Day, hours: str, prints: tuple[str, ...], settings: IngestSettings, fills: RowCounts, quotes: RowCounts
) -> EventTable | None:
    """The day's events, or None if it has none. Dropped rows are added to the tallies.

    prints: the kinds whose flow gives covariates.
    """
    if day.trades is None or day.quotes is None:
        fills.count("no quote that day", 0 if day.trades is None else len(day.trades))
        quotes.count("no trade that day", 0 if day.quotes is None else len(day.quotes))
        return None
    opens, closes = (day.instant(seconds) for seconds in span_of(hours))
    with_states, with_flow = settings.states and day.every_quote, settings.covariates == "all"
    by_price = settings.mark == "price_change"
    if by_price and not day.every_quote:
        raise DataError(f"ingest.mark=price_change needs the quotes between trades, which {day.files[0]} lacks.")
    if settings.moves and not day.every_quote:
        raise DataError(f"--moves needs the quotes between trades, which {day.files[0]} lacks.")
    all_quotes = with_states or with_flow or by_price or settings.moves
    book = Book.of(day.quotes, settings.tick_size, quotes, None if all_quotes else day.trades)
    prints = prints if with_flow else ()
    rules = Rules.of(
        settings, Merging.of(settings, opens, closes, book.sequence is not None), bool(book.depths), prints
    )
    whole = WholeDay(book, Tape.of(day, book, prints, fills), rules, prints, settings.spread_cap)
    orders, at_orders = whole.orders(fills)
    _check_prices(day, orders, book)
    usable = orders["fault"] == SOUND
    if settings.events == "book":
        with_empty_side = book.followed() & (book.fault.codes == ONE_SIDED)
        usable |= with_empty_side[orders["row"]]
        quotes.dropped -= Counter({FAULTS[ONE_SIDED]: int(with_empty_side.sum())})
    kept = orders[usable]
    for fault, count in orders[~usable].groupby("fault")["fills"].sum().items():
        fills.count(ORDER_FAULTS[fault], count)
    if kept.empty:
        return None

    # The window is the part of the hours in which the book is known.
    start = max(opens, book.time[book.fault.isna().argmax()])
    if settings.events == "book":
        from hawkesdl.markets.top.book_table import day_of  # numba is slow to load

        return day_of(day, book, kept, start, closes, settings, fills)
    end = min(closes, max(book.time[-1], kept["time"].iloc[-1]))
    frame = {
        "time": day.seconds(kept["time"].to_numpy()),
        "type": (kept["side"].to_numpy() > 0).astype(np.int64),
        "mark": kept["mark"].to_numpy(),
        "window": day.name,
        **at_orders,
        "outcome_size": kept["size"].to_numpy(),
        "outcome_price": kept["price"].to_numpy(),
    }
    states = None
    if with_states:
        times, values = whole.over_time(orders, start, closes)
        states = pd.DataFrame({"time": day.seconds(times), "window": day.name, **values}, copy=False)
    first, last = day.seconds(np.array([start, end]))
    of_types, of_marks = defaults(at_orders)
    events = EventTable(
        pd.DataFrame(frame, copy=False),
        pd.DataFrame({"window": [day.name], "start": [first], "end": [last]}),
        states,
        type_covariates=of_types,
        mark_covariates=of_marks,
        observed=Observed(tick=exact_step(frame["time"], np.array([0, len(kept)])), late_marks=by_price),
        facts={"tick_size": float(book.tick[kept["row"].iloc[-1]]), "sides_inferred": bool(kept["inferred"].any())},
    )
    if not settings.moves:
        return events
    mids = Mids.of_orders(book, kept["time"].to_numpy(), kept["row"].to_numpy())
    return with_moves(events, mids, day, book, closes, settings)


def _check_prices(day: Day, orders: pd.DataFrame, book: Book) -> None:
    rows, price = orders["row"].to_numpy(), orders["price"].to_numpy()
    mid = book.mid(rows)
    far = np.abs(price - mid) > _FAR_FROM_QUOTES * np.abs(mid) + 10 * (book.ask[rows] - book.bid[rows])
    if far.sum() > len(orders) / 2:
        first = far.argmax()
        raise DataError(
            f"Most trades of {day.name} in {', '.join(day.files)} are far from the quotes, such as one at "
            f"{price[first]:g} when the mid-price is {mid[first]:g}. Give files of one instrument and one price scale."
        )
