"""One symbol on one venue: books of different instruments or exchanges are never mixed."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError, suggestion
from hawkesdl.markets.feed import OFF_EXCHANGE, Feed, RowCounts, VendorFile
from hawkesdl.markets.settings import IngestSettings

LEFT_OUT = "left out by the column map"


@dataclass
class Selection:
    """Narrows each batch of feeds, and remembers what it chose for the later ones."""

    settings: IngestSettings
    fills: RowCounts
    quotes: RowCounts

    def __post_init__(self) -> None:
        self.symbol, self.venue = self.settings.symbol, self.settings.venue
        self._seen: dict[str, set[str]] = {"symbol": set(), "venue": set()}

    def sources(self, sources: list[VendorFile]) -> list[VendorFile]:
        """The files whose names do not rule them out."""
        self._see_symbols({source.symbol for source in sources if source.symbol})
        return [source for source in sources if source.symbol is None or _same(source.symbol, self.symbol)]

    def feeds(self, feeds: list[Feed]) -> list[Feed]:
        for feed in feeds:
            self.fills.read += 0 if feed.trades is None else len(feed.trades)
            self.quotes.read += 0 if feed.quotes is None else len(feed.quotes)
            tally = self.quotes if feed.trades is None else self.fills
            tally.read += feed.left_out
            tally.count(LEFT_OUT, feed.left_out)
        self._see_symbols(_labels(feeds, "symbol"), any(feed.symbols_are_ids for feed in feeds))
        feeds = [self._without_excluded_quotes(self._only(feed, "symbol", self.symbol)) for feed in feeds]
        venues = _labels(feeds, "venue")
        self._seen["venue"] |= venues
        if self.venue is None and venues:
            self.venue = _main_venue(feeds)
        if self.venue is None:  # the quotes are consolidated, and serve the trades of every venue
            return feeds
        others = [_other_trades(feed, self.venue) if self.settings.covariates == "all" else None for feed in feeds]
        return [
            replace(self._only(feed, "venue", self.venue), other_trades=rows)
            for feed, rows in zip(feeds, others, strict=True)
        ]

    def check_found(self) -> None:
        for column, wanted in (("symbol", self.symbol), ("venue", self.venue)):
            seen = self._seen[column]
            if seen and wanted and not any(_same(name, wanted) for name in seen):
                raise DataError(f"ingest.{column} is {wanted!r}, which no file has. {suggestion(wanted, sorted(seen))}")

    def _see_symbols(self, symbols: set[str], are_ids: bool = False) -> None:
        self._seen["symbol"] |= symbols
        names = sorted({name.upper() for name in self._seen["symbol"]})
        if self.settings.symbol is None and len(names) > 1 and are_ids:
            raise DataError(
                f"The files have no symbols, only {len(names):,} instrument ids ({', '.join(names[:10])}), and an id "
                "may stand for another instrument on the next day. Download them with their symbols (map_symbols), "
                "or as DBN. For a single day, ingest.symbol can also be an id."
            )
        if self.settings.symbol is None and len(names) > 1:
            raise DataError(
                f"The files hold {len(names):,} symbols ({', '.join(names[:10])}{', ...' if len(names) > 10 else ''}). "
                f"Choose one with --set ingest.symbol={names[0]}, or give only its files."
            )
        self.symbol = min((name for name in symbols if _same(name, self.symbol or name)), default=self.symbol)

    def _without_excluded_quotes(self, feed: Feed) -> Feed:
        if feed.quotes is None or "excluded" not in feed.quotes:
            return feed
        excluded = feed.quotes["excluded"]
        for reason, count in excluded.value_counts().items():
            self.quotes.count(str(reason), count)
        return replace(feed, quotes=feed.quotes.drop(columns="excluded")[excluded.isna()])

    def _only(self, feed: Feed, column: str, wanted: str | None) -> Feed:
        def narrowed(rows: pd.DataFrame | None, tally: RowCounts) -> pd.DataFrame | None:
            if rows is None or column not in rows:
                return rows
            return tally.drop(rows.drop(columns=column), _are_others(rows[column], wanted), f"other {column}")

        return replace(feed, trades=narrowed(feed.trades, self.fills), quotes=narrowed(feed.quotes, self.quotes))


def _are_others(labels: pd.Series, wanted: str | None) -> np.ndarray:
    return np.array([*(not _same(label, wanted) for label in labels.cat.categories), True]).take(labels.array.codes)


def _other_trades(feed: Feed, venue: str) -> pd.DataFrame | None:
    trades = feed.trades
    if trades is None or "venue" not in trades:
        return None
    others = _are_others(trades["venue"], venue)
    if "excluded" in trades:
        others &= (trades["excluded"].isna() | (trades["excluded"] == OFF_EXCHANGE)).to_numpy()
    return trades.filter(["time", "price", "size", "side", "excluded"])[others]


def _same(label: object, wanted: str | None) -> bool:
    return wanted is not None and str(label).upper() == wanted.upper()


def _labels(feeds: list[Feed], column: str) -> set[str]:
    tables = [rows for feed in feeds for rows in (feed.trades, feed.quotes) if rows is not None and len(rows)]
    return {label for rows in tables if column in rows for label in rows[column].cat.categories}


def _main_venue(feeds: list[Feed]) -> str | None:
    """The listing exchange, which the largest opening auction shows; else the trading one with most quotes.

    Other exchanges hold small opening auctions too, often before the listing one.
    """
    quoted: Counter[str] = Counter()
    for feed in feeds:
        if feed.quotes is not None and "venue" in feed.quotes:
            quoted += Counter(feed.quotes["venue"].value_counts().to_dict())
    traded: set[str] = set()
    for feed in feeds:
        if feed.trades is not None and "venue" in feed.trades:
            venues = feed.trades["venue"]
            if "excluded" in feed.trades:
                venues = venues[feed.trades["excluded"] != OFF_EXCHANGE]
            traded |= set(venues.unique())
            if "opening" in feed.trades:
                openings = feed.trades[feed.trades["opening"]]
                if len(openings := openings[openings["venue"].isin(list(quoted))]):
                    return str(openings.loc[openings["size"].idxmax(), "venue"])
    return max(quoted, key=lambda venue: (venue in traded, quoted[venue]), default=None)
