"""Events at the best quotes as an event table, whether a vendor recorded them or a model drew them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd

from hawkesdl.cores import usable_cores
from hawkesdl.errors import DataError
from hawkesdl.events.clock import exact_step
from hawkesdl.events.table import EventTable, Observed
from hawkesdl.markets.book import SOUND, Book
from hawkesdl.markets.days import Day
from hawkesdl.markets.feed import SECOND, RowCounts
from hawkesdl.markets.moves import Mids, with_moves
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.markets.top.changes import changes_of
from hawkesdl.markets.top.codes import mark_of
from hawkesdl.markets.top.names import OUTCOMES, TYPES, VENDOR_TIME
from hawkesdl.markets.top.state import COVARIATES, replayed

_FINEST = 1e-6  # seconds; a finer clock than this only gives one stamp to the parts of one message


def table_of(
    windows: pd.DataFrame,
    edges: np.ndarray,
    times: np.ndarray,
    codes: np.ndarray,
    outcomes: np.ndarray,
    opening: np.ndarray,
    tick: float,
) -> EventTable:
    """Window w has the events `edges[w]:edges[w + 1]`. Each opens with the book in the row of outcomes `opening`."""
    spans, sizes = list(map(slice, edges[:-1], edges[1:])), np.diff(edges)
    values = np.empty((len(COVARIATES), len(times) + len(spans)), np.float32)
    met = np.empty((len(COVARIATES), len(times)), np.float32)

    def fill(index: int, span: slice) -> None:
        rows = values[:, span.start + index : span.stop + index + 1]
        rows[:] = replayed(opening, codes[span], outcomes[span], tick)[1].T[: len(COVARIATES)]
        met[:, span] = rows[:, :-1]

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(fill, range(len(spans)), spans))
    frame = {
        "time": times,
        "type": pd.array(TYPES, "str").take(codes // 2),
        "mark": mark_of(codes),
        "window": windows["window"].array.repeat(sizes),
        **dict(zip(COVARIATES, met, strict=True)),
        **dict(zip(OUTCOMES, outcomes.T, strict=True)),
    }
    states = {
        "time": np.insert(times, edges[:-1], windows["start"]),
        "window": windows["window"].array.repeat(sizes + 1),
        **dict(zip(COVARIATES, values, strict=True)),
    }
    return EventTable(
        pd.DataFrame(frame, copy=False),
        windows,
        pd.DataFrame(states, copy=False),
        type_covariates=COVARIATES,
        mark_covariates=COVARIATES,
        observed=Observed(ordered_ties=True),
    )


def day_of(
    day: Day, book: Book, orders: pd.DataFrame, start: int, closes: int, settings: IngestSettings, fills: RowCounts
) -> EventTable | None:
    """The events after `start`, when the book is known, and before the day `closes`. None if there are none."""
    if not day.every_quote:
        raise DataError(f"--events book needs the quotes between trades, which {day.files[0]} lacks.")
    followed = book.followed()
    rows = book.changes(followed)
    first, stop = np.searchsorted(book.time[rows], [start + 1, closes])
    rows = rows[first - 1 : stop]
    # The opening book has both sides, and is the last of its stamp.
    can_open = (book.fault.codes[rows] == SOUND) & (np.diff(book.time[rows], append=closes + 1) != 0)
    rows = rows[np.logical_or.accumulate(can_open)]
    if not len(rows):
        fills.count("one-sided book", orders["fills"].sum())
        return None
    start = max(start, book.time[rows[0]])
    tick = float(book.tick[rows[-1]])
    opening, stamps, codes, outcomes, unseen = changes_of(book, rows, orders, tick)
    fills.count("not shown by the quotes", unseen)
    if not len(codes):
        return None
    first, last = day.seconds(np.array([start, min(closes, book.time[-1])]))
    windows, stamps = pd.DataFrame({"window": [day.name], "start": [first], "end": [last]}), day.seconds(stamps)
    edges = np.array([0, len(codes)])
    clock_step = exact_step(stamps, edges)
    times = times_apart(stamps, first, clock_step)
    table = table_of(windows, edges, times, codes, outcomes, opening, tick)
    facts: dict[str, object] = {
        "tick_size": tick,
        "clock_step": clock_step,
        "sides_inferred": bool(orders["inferred"].any()),
        "unexplained_changes": _unexplained(book, followed, start, closes),
    }
    table = replace(table, frame=table.frame.assign(**{VENDOR_TIME: stamps}), facts=facts)
    if not settings.moves:
        return table
    mids = Mids.of_book_events(day.instant(0) + np.rint(times * SECOND).astype(np.int64), opening, outcomes)
    return with_moves(table, mids, day, book, closes, settings)


def times_apart(stamps: np.ndarray, start: float, tick: float, earlier: int = 0) -> np.ndarray:
    """Times at random within each event's tick, in the same order, so that each event meets the book of the one before.

    On a fine clock, the last event with each stamp keeps it. earlier: how many events of the day came before these.
    """
    if tick <= _FINEST and len(stamps) == 1:
        return stamps
    distinct, tie, sizes = np.unique(stamps, return_inverse=True, return_counts=True)
    early = np.random.Generator(np.random.PCG64(0).advance(earlier)).random(len(stamps))
    early = early[np.lexsort((-early, tie))]
    if tick <= _FINEST:
        early[sizes.cumsum() - 1] = 0
    return stamps - early * np.minimum(np.diff(distinct, prepend=start), max(tick, _FINEST))[tie]


def _unexplained(book: Book, followed: np.ndarray, start: int, closes: int) -> int:
    """Changes that leave a halted, locked or crossed book. The events lead straight to the next sound one."""
    quotes = np.nan_to_num([book.bid, book.bid_size, book.ask, book.ask_size])
    changed = np.append(False, (quotes[:, 1:] != quotes[:, :-1]).any(0))
    return int((changed & ~followed & (book.time > start) & (book.time < closes)).sum())
