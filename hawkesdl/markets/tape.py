"""Quotes and trades in the order in which they came, as the encoder reads them. Times are nanoseconds."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hawkesdl.markets.book import Book
from hawkesdl.markets.days import Day
from hawkesdl.markets.feed import OFF_EXCHANGE, PRINTS, RowCounts

# The kinds of trade. The first are those of PRINTS, and one whose side the feed withholds prints as a hidden one.
VISIBLE, HIDDEN, AWAY, REPORTED, WITHHELD = range(len(PRINTS) + 1)


class Quotes(NamedTuple):
    """The columns of a `Book`."""

    time: np.ndarray
    fault: np.ndarray
    bid: np.ndarray
    bid_size: np.ndarray
    ask: np.ndarray
    ask_size: np.ndarray
    bid_depth: np.ndarray
    ask_depth: np.ndarray
    tick: np.ndarray


class Trades(NamedTuple):
    """after: how many of the quotes come before each. side: 1 for a buy, -1 for a sell, and 0 where it is not given."""

    time: np.ndarray
    after: np.ndarray
    kind: np.ndarray
    side: np.ndarray
    price: np.ndarray
    size: np.ndarray


class Tape(NamedTuple):
    quotes: Quotes
    trades: Trades

    @classmethod
    def of(cls, day: Day, book: Book, prints: tuple[str, ...], fills: RowCounts) -> "Tape":
        """prints: the kinds whose flow is wanted. Trades that are no market orders are added to the tally."""
        assert day.trades is not None
        bid_depth, ask_depth = book.depths or (book.bid_size, book.ask_size)  # never read then
        prices = book.bid, book.bid_size, book.ask, book.ask_size
        trades = _trades(day.trades, book.rows_before(day.trades) + 1, VISIBLE)
        # A quote ahead of a fill in the feed's own sequence may bear a later time. The sequence is the truth.
        np.maximum(trades.time, book.time[trades.after - 1], out=trades.time)
        for reason, count in day.trades["excluded"].value_counts().items() if "excluded" in day.trades else ():
            fills.count(str(reason), count)
        if day.other_trades is not None and PRINTS[AWAY] in prints:
            others = _trades(day.other_trades, np.searchsorted(book.time, day.other_trades["time"]), AWAY)
            order = np.argsort(np.concatenate([trades.time, others.time]), kind="stable")
            trades = Trades(*(np.concatenate(pair)[order] for pair in zip(trades, others, strict=True)))
        return cls(Quotes(book.time, np.array(book.fault.codes), *prices, bid_depth, ask_depth, book.tick), trades)

    def print_times(self, prints: tuple[str, ...]) -> np.ndarray:
        """Those of the trades of these kinds that leave no trace in the book."""
        wanted = np.isin([*PRINTS, PRINTS[HIDDEN]], prints)[self.trades.kind]
        return self.trades.time[wanted & (self.trades.kind != VISIBLE) & (self.trades.size > 0)]


def _trades(rows: pd.DataFrame, after: np.ndarray, usual: int) -> Trades:
    """The regular and the off-exchange ones."""
    kinds, kept = np.full(len(rows), usual, np.int8), np.ones(len(rows), bool)
    sides = rows["side"].to_numpy(np.int8) if "side" in rows else np.zeros(len(rows), np.int8)
    if usual == VISIBLE and "side" in rows:
        kinds[sides == 0] = WITHHELD
    if "hidden" in rows:
        kinds[rows["hidden"].to_numpy()] = HIDDEN
    if "excluded" in rows:
        kinds[(rows["excluded"] == OFF_EXCHANGE).to_numpy()] = REPORTED
        kept = rows["excluded"].isna().to_numpy() | (kinds == REPORTED)
    columns = rows["time"].to_numpy(), after, kinds, sides, rows["price"].to_numpy(float), rows["size"].to_numpy(float)
    return Trades(*(column[kept] for column in columns))
