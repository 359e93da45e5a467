"""A day's quotes and prints in the order in which they came, to replay through the covariates of the flow."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hawkesdl.markets.book import Book
from hawkesdl.markets.days import Day
from hawkesdl.markets.feed import FRESH, OFF_EXCHANGE, PRINTS

_COLUMNS = {"time": np.int64, "after": np.int64, "kind": np.int64, "price": float, "size": float, "side": float}


@dataclass(frozen=True, eq=False)
class Tape:
    """prints: `after` is how many rows of the book come before each, and `kind` its position in PRINTS."""

    book: Book
    prints: pd.DataFrame
    kinds: tuple[str, ...]

    @classmethod
    def of(cls, day: Day, orders: pd.DataFrame, book: Book, kinds: tuple[str, ...]) -> "Tape":
        complete = orders.assign(time=orders["complete"], price=orders["last_price"])
        parts = [complete.assign(kind=PRINTS.index("order"), after=np.searchsorted(book.time, complete["time"] + 1))]
        for trades, of_venue in ((day.trades, True), (day.other_trades, False)):
            for kind, rows in _unseen(trades, of_venue).items() if trades is not None else ():
                if kind in kinds:
                    after = book.rows_before(rows) + 1 if of_venue else np.searchsorted(book.time, rows["time"])
                    parts.append(rows.assign(kind=PRINTS.index(kind), after=after, side=rows.get("side", 0)))
        prints = pd.concat([part[list(_COLUMNS)].astype(_COLUMNS) for part in parts])
        return cls(book, prints.iloc[np.lexsort((prints["time"], prints["after"]))], kinds)

    def changes(self) -> np.ndarray:
        """The times at which the prints change a covariate."""
        return np.concatenate([self.prints["time"], self.prints["time"] + FRESH])

    def before(self, times: np.ndarray) -> dict[str, np.ndarray]:
        """The covariates just before each of the ascending `times`."""
        from hawkesdl.markets import flow  # numba is slow to load, and the basic covariates do without it

        book, names = self.book, flow.names(self.kinds)
        quotes = (book.time, book.fault.codes < 0, book.bid, book.bid_size, book.ask, book.ask_size)
        prints = tuple(np.array(self.prints[name]) for name in _COLUMNS)
        # A spare row keeps the layout of the rows, and so the compiled code, the same for any number of them.
        values = np.zeros((len(names), len(times) + 1), np.float32)[:, :-1]
        kinds = np.array([PRINTS.index(kind) for kind in self.kinds])
        flow.replay(flow.start(), quotes, prints, np.array(times), kinds, values.T)
        return dict(zip(names, values, strict=True))


def _unseen(trades: pd.DataFrame, of_venue: bool) -> dict[str, pd.DataFrame]:
    """The prints that leave no trace in this book, by kind."""
    excluded = trades.get("excluded", pd.Series(None, trades.index, "category"))
    sound = (trades["size"] > 0) & np.isfinite(trades["price"])
    regular = sound & excluded.isna()
    if of_venue:
        lit = {"hidden": regular & (trades.get("hidden", False) | (trades.get("side", 1) == 0))}
    else:
        lit = {"away": regular}
    return {kind: trades[rows] for kind, rows in (lit | {"off_exchange": sound & (excluded == OFF_EXCHANGE)}).items()}
