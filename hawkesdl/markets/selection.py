"""One symbol on one venue: books of different instruments or exchanges are never mixed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import pandas as pd

from hawkesdl.errors import DataError, suggestion
from hawkesdl.markets.feed import Feed, Source, Tally
from hawkesdl.markets.settings import IngestSettings


@dataclass
class Selection:
    """Narrows each batch of feeds, and remembers what it chose for the later ones."""

    settings: IngestSettings
    fills: Tally
    quotes: Tally

    def __post_init__(self) -> None:
        self.symbol, self.venue = self.settings.symbol, self.settings.venue
        self._seen: dict[str, set[str]] = {"symbol": set(), "venue": set()}

    def sources(self, sources: list[Source]) -> list[Source]:
        """The files whose names do not rule them out."""
        self._see_symbols({source.symbol for source in sources if source.symbol})
        return [source for source in sources if source.symbol is None or _same(source.symbol, self.symbol)]

    def feeds(self, feeds: list[Feed]) -> list[Feed]:
        self.fills.read += sum(len(feed.trades) for feed in feeds if feed.trades is not None)
        self.quotes.read += sum(len(feed.quotes) for feed in feeds if feed.quotes is not None)
        self._see_symbols(set(_counts(_tables(feeds), "symbol")))
        feeds = [self._only(feed, "symbol", self.symbol) for feed in feeds]
        venues = _counts(_tables(feeds), "venue")
        self._seen["venue"] |= set(venues)
        if self.venue is None and venues:
            self.venue = _main_venue(feeds) or max(venues, key=venues.__getitem__)
        return [self._only(feed, "venue", self.venue) for feed in feeds]

    def check_found(self) -> None:
        for column, wanted in (("symbol", self.symbol), ("venue", self.venue)):
            seen = self._seen[column]
            if seen and not any(_same(name, wanted) for name in seen):
                raise DataError(f"ingest.{column} is {wanted!r}, which no file has. {suggestion(wanted, sorted(seen))}")

    def _see_symbols(self, symbols: set[str]) -> None:
        self._seen["symbol"] |= symbols
        names = sorted({name.upper() for name in self._seen["symbol"]})
        if self.settings.symbol is None and len(names) > 1:
            raise DataError(
                f"The files hold {len(names):,} symbols ({', '.join(names[:10])}{', ...' * (len(names) > 10)}), and a "
                f"run is of one. Choose it with --set ingest.symbol={names[0]}, or give only its files."
            )
        self.symbol = self.symbol or min(symbols, default=None)

    def _only(self, feed: Feed, column: str, wanted: str | None) -> Feed:
        def narrowed(rows: pd.DataFrame | None, tally: Tally) -> pd.DataFrame | None:
            if rows is None or column not in rows:
                return rows
            labels = [label for label in rows[column].dropna().unique() if _same(label, wanted)]
            return tally.drop(rows.drop(columns=column), ~rows[column].isin(labels), f"other {column}")

        return replace(feed, trades=narrowed(feed.trades, self.fills), quotes=narrowed(feed.quotes, self.quotes))


def _same(label: object, wanted: str | None) -> bool:
    return wanted is not None and str(label).upper() == wanted.upper()


def _tables(feeds: list[Feed]) -> list[pd.DataFrame | None]:
    return [rows for feed in feeds for rows in (feed.trades, feed.quotes)]


def _counts(tables: Iterable[pd.DataFrame | None], column: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for rows in tables:
        if rows is not None and column in rows:
            counts.update({str(label): count for label, count in rows[column].value_counts().items() if count})
    return counts


def _main_venue(feeds: list[Feed]) -> str | None:
    """The listing exchange, which the first opening auction shows; else the one with most quotes."""
    quoted = _counts((feed.quotes for feed in feeds), "venue")
    for feed in feeds:
        if feed.trades is not None and {"opening", "venue"} <= set(feed.trades):
            openings = feed.trades[feed.trades["opening"] & feed.trades["venue"].isin(list(quoted))]
            if len(openings):
                return str(openings.loc[openings["time"].idxmin(), "venue"])
    return max(quoted, key=quoted.__getitem__, default=None)
