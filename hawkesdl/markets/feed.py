"""What every reader gives: fills and best quotes, in the same columns whatever the vendor."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from hawkesdl.markets.settings import DAY, IngestSettings

SECOND = 10**9
NEW_YORK = "America/New_York"
DAY_LENGTH = DAY * SECOND
BOOK = ("bid", "bid_size", "ask", "ask_size")
DEPTHS = ("bid_depth", "ask_depth")
DEPTH_LEVELS = 5  # the deepest that every vendor of a deep book sells
OFF_EXCHANGE = "off exchange"
# The kinds of print: this venue's market orders and hidden fills, other exchanges' fills, and those of no exchange.
PRINTS = ("order", "hidden", "away", "off_exchange")
FRESH = SECOND // 10  # how long programs take to answer a print, however slow the market is

Role = Literal["trades", "quotes", "both"]


@dataclass(frozen=True)
class VendorFile:
    """A file, with its column names in lower case. `day` (YYYY-MM-DD) and `symbol` are what its name tells."""

    path: Path
    header: tuple[str, ...]
    day: str | None
    role: Role = "both"
    symbol: str | None = None
    companion: Path | None = None


@dataclass(frozen=True, eq=False)
class Feed:
    """The rows of one source. Times are int64 nanoseconds since 1970: in UTC if `utc`, else on the exchange's clock.

    trades: `time`, `price`, `size`, and where the vendor has them: `side` (the aggressor's: 1 buy, -1 sell,
        0 withheld), `hidden`, `excluded` (why the print is no market order; a category, missing for a regular one),
        `opening` (the opening auction's print).
    quotes: `time` and the columns of BOOK. An empty side has size 0; a side whose size is missing is unchanged.
        A deep book adds DEPTHS, the size behind the best price down to DEPTH_LEVELS. Consolidated quotes have no venue.
        `excluded` says why a row is no state of the book. `halted` is true while trading is halted and the book stands.
    Both may have the categories `symbol` and `venue`. Where one stream orders both, they have `sequence`, and a fill
    meets the last quote with a smaller one. Otherwise it meets the last quote with a smaller time.
    other_trades: the regular and off-exchange prints of other venues, once one is chosen.
    left_out: how many more rows the file has, which the user's column map rules out.
    remarks: what the user should know of how it was read. An ingest says each once.
    """

    name: str
    trades: pd.DataFrame | None = None
    quotes: pd.DataFrame | None = None
    utc: bool = False
    every_quote: bool = True
    symbols_are_ids: bool = False
    other_trades: pd.DataFrame | None = None
    left_out: int = 0
    remarks: tuple[str, ...] = ()

    @classmethod
    def of(cls, source: VendorFile, rows: pd.DataFrame, utc: bool = False, left_out: int = 0) -> "Feed":
        """The feed of a file that holds only trades, or only quotes."""
        trades, quotes = (rows, None) if source.role == "trades" else (None, rows)
        return cls(str(source.path), trades, quotes, utc, left_out=left_out)


@dataclass(frozen=True)
class Vendor:
    """prints: the kinds that its files have besides orders. zone: that of its times, if they are not in UTC.

    sequenced: its feeds have a `sequence`. round_lots: `ingest.lot_size` applies to its quotes.
    pair: what it does with all the sources before any is read. join: what it does with the feeds of one date.
    """

    recognise: Callable[[VendorFile, IngestSettings], VendorFile | None]
    read: Callable[[VendorFile, IngestSettings], Feed]
    looks_like: str
    pair: Callable[[list[VendorFile]], list[VendorFile]] = list
    join: Callable[[list[Feed]], list[Feed]] = list
    hours: str = "00:00-24:00"
    prints: tuple[str, ...] = ()
    zone: str | None = None
    sequenced: bool = False
    round_lots: bool = False


@dataclass
class RowCounts:
    """Rows of one kind: how many were read, and how many of them were dropped for each reason."""

    read: int = 0
    dropped: Counter[str] = field(default_factory=Counter)

    def count(self, reason: str, rows: int) -> None:
        if rows:
            self.dropped[reason] += int(rows)

    def drop(self, rows: pd.DataFrame, unwanted: np.ndarray | pd.Series, reason: str) -> pd.DataFrame:
        self.count(reason, int(unwanted.sum()))
        return rows[~unwanted] if unwanted.any() else rows

    def summary(self) -> dict[str, object]:
        return {
            "read": self.read,
            "kept": self.read - self.dropped.total(),
            "dropped": dict(self.dropped.most_common()),
        }


def deeper_levels(settings: IngestSettings) -> range:
    """The levels to read behind the best, which is level 0."""
    return range(1, DEPTH_LEVELS if settings.covariates == "all" else 1)


def reasons(conditions: dict[str, np.ndarray]) -> pd.Categorical:
    """For each row, the first reason whose condition holds."""
    codes = np.select(list(conditions.values()), list(np.arange(len(conditions), dtype=np.int8)), np.int8(-1))
    return pd.Categorical.from_codes(codes, list(conditions), validate=False)
