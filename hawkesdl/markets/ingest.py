"""Vendor files in, market orders out."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import reduce
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from hawkesdl.cores import ahead
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.classes import Classes
from hawkesdl.events.history import add_history
from hawkesdl.events.settings import HistorySettings
from hawkesdl.events.table import EventTable
from hawkesdl.markets.covariates import TIME_OF_DAY, hours_of
from hawkesdl.markets.daily import events_of
from hawkesdl.markets.days import Day, days_of
from hawkesdl.markets.domain import KIND, domain_of
from hawkesdl.markets.feed import SECOND, Feed, RowCounts, VendorFile
from hawkesdl.markets.likeness import telling_settings
from hawkesdl.markets.losses import check_losses
from hawkesdl.markets.selection import Selection
from hawkesdl.markets.settings import DAY, IngestSettings, span_of
from hawkesdl.markets.sources import (
    VENDORS,
    batches_of,
    check_paired,
    data_files,
    recognised,
    shown,
    without_empty_days,
)
from hawkesdl.markets.top import names as top
from hawkesdl.markets.user_covariates import FurtherStates, with_formulas, with_further_states
from hawkesdl.notices import notify
from hawkesdl.progress import progress

CLASSES = Classes((0, 1), ((0, 1), (0, 1)))
MARKET_SCALES: tuple[float, ...] = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
BOOK_SCALES = (0.0001, *MARKET_SCALES)  # quotes answer one another faster than orders do
MOST_BYTES_WITH_STATES = 100_000_000
_COMPRESSION = 5
_SUMMED = ("unexplained_changes",)  # of the facts of each day


def ingest_files(
    paths: Iterable[Path | str],
    settings: IngestSettings,
    history: HistorySettings,
    states: Sequence[FurtherStates] = (),
) -> tuple[EventTable, dict[str, object]]:
    """The market orders of all the days, and the report of what was kept and dropped.

    The result is held in memory whole. To hold only a day or two at a time, write each table of
    `Ingestion(paths, settings, history).days()` as it comes.
    """
    ingestion = Ingestion(paths, settings, history, states)
    days = list(ingestion.days())
    daily_states = [day.states for day in days]
    events = replace(
        days[-1],
        frame=pd.concat([day.frame for day in days], ignore_index=True),
        windows=pd.concat([day.windows for day in days], ignore_index=True),
        states=None if any(rows is None for rows in daily_states) else pd.concat(daily_states, ignore_index=True),
    )
    return events, ingestion.report()


class Ingestion:
    """One pass over the files. `files` are those that it reads, or the archives that hold them."""

    def __init__(
        self,
        paths: Iterable[Path | str],
        settings: IngestSettings,
        history: HistorySettings,
        states: Sequence[FurtherStates] = (),
    ) -> None:
        kind, self._classes, scales = KIND, CLASSES, MARKET_SCALES
        if settings.events == "book":
            kind, self._classes, scales, settings = top.KIND, top.CLASSES, BOOK_SCALES, _for_book(settings)
        self._history = history.model_copy(update={"scales": history.scales or scales})
        self._fills, self._quotes, self._further = RowCounts(), RowCounts(), states
        self._selection = Selection(settings, self._fills, self._quotes)
        self._scratch = TemporaryDirectory(prefix="hawkesdl-")
        given, self._skipped = data_files(paths, Path(self._scratch.name))
        self._format, sources = recognised(list(given), settings)
        self.hours = settings.hours or VENDORS[self._format].hours
        chosen = self._selection.sources(sources)
        if not chosen:
            self._selection.check_found()
        whole = without_empty_days(chosen, self._skipped)
        self._batches, read = batches_of(whole), _files_of(whole)
        self.files = list(dict.fromkeys(given[path] for path in read))
        reasons = dict.fromkeys(given, "other symbol") | dict.fromkeys(_files_of(chosen), "its day has an empty file")
        self._skipped |= {shown(path, given[path]): reason for path, reason in reasons.items() if path not in read}
        if settings.states is None:
            small = sum(map(_text_bytes, read)) <= MOST_BYTES_WITH_STATES
            settings = settings.model_copy(update={"states": small})
        self._settings = settings
        self._with_states = True
        self._orders: dict[str, int] = {}
        self._facts: dict[str, Any] = {"kind": kind, "format": self._format, "sides_inferred": False}
        self._facts["settings"] = telling_settings(settings)
        if settings.spread_cap:
            self._facts["spread_cap"] = settings.spread_cap

    def days(self) -> Iterator[EventTable]:
        """One table per day, in order of date, all with the same columns. The last one's `facts` speak for them all."""
        with self._scratch, closing(ahead(self._plain_days())) as days:
            first_two = list(islice(days, 2))
            several = len(first_two) > 1
            if not first_two:
                self._selection.check_found()
            with progress(f"Building {self._facts['kind']}", len(self._batches)) as advance:
                while (day := first_two.pop(0) if first_two else next(days, None)) is not None:
                    day = _with_time_of_day(day, listed=several and self._settings.events == "market")
                    first_lag = domain_of(day.facts).first_history_lag(day)
                    day = add_history(day, self._history, classes=self._classes, first_lag=first_lag)
                    yield with_formulas(reduce(with_further_states, self._further, day), self._settings.formulas)
                    advance(1)
        check_losses(self._fills, self.files)

    def report(self) -> dict[str, object]:
        """JSON, complete once `days` is exhausted. Of `fills` and `quotes`, read = kept + the sum of dropped."""
        return self._facts | {
            "hours": self.hours,
            "orders": sum(self._orders.values()),
            "days": self._orders,
            "states": self._with_states,
            "fills": self._fills.summary(),
            "quotes": self._quotes.summary(),
            "skipped_files": self._skipped,
        }

    def raw_days(self) -> Generator[Day, None, None]:
        """In place of `days`: each day's quotes and trades, of the chosen symbol and venue."""
        with self._scratch:
            yield from self._raw_days()
        self._selection.check_found()

    def _raw_days(self) -> Iterator[Day]:
        opens, closes = span_of(self.hours)
        zone = self._settings.time_zone or self._settings.columns.time_zone
        return days_of(self._feeds(), zone, closes if opens < 0 else DAY)

    def _plain_days(self) -> Iterator[EventTable]:
        settings, vendor = self._settings, VENDORS[self._format]
        zone = settings.time_zone or settings.columns.time_zone
        prints = ("order", *(("away",) if settings.columns.trades.venue else vendor.prints))
        columns: list[str] = []
        for day in self._raw_days():
            events = events_of(day, self.hours, prints, settings, self._fills, self._quotes)
            if events is None:
                continue
            if list(events.frame) != (columns := columns or list(events.frame)):
                raise DataError(
                    f"Some days have a deep book and others only its best level, as {', '.join(day.files)} shows. "
                    "Give files of one depth, or set ingest.covariates=basic."
                )
            ticks = {facts["tick_size"] for facts in (self._facts, events.facts) if "tick_size" in facts}
            if settings.events == "book" and len(ticks) > 1:
                raise DataError(
                    f"The tick size seems to be {events.facts['tick_size']:g} on {day.name} and "
                    f"{self._facts['tick_size']:g} before, but a book needs a single one. Set ingest.tick_size."
                )
            self._orders[day.name] = len(events)
            if len(events) == max(self._orders.values()):  # a few orders do not show the clock's step
                observed = events.observed
            self._with_states &= events.states is not None
            inferred = self._facts["sides_inferred"] or events.facts["sides_inferred"]
            chosen = {"symbol": self._selection.symbol, "venue": self._selection.venue}
            chosen["time_zone"] = day.zone if day.utc else vendor.zone or zone
            totals = {name: self._facts.get(name, 0) + events.facts[name] for name in _SUMMED if name in events.facts}
            self._facts = self._facts | chosen | events.facts | {"sides_inferred": inferred} | totals
            yield replace(events, facts=self._facts, observed=observed)

    def _feeds(self) -> Iterator[list[Feed]]:
        vendor, settings, lag = VENDORS[self._format], self._settings, self._settings.columns.quotes.lag
        said: set[str] = set()
        for parsed in ahead(vendor.join([vendor.read(file, settings) for file in batch]) for batch in self._batches):
            feeds = self._selection.feeds(parsed)
            check_paired(feeds)
            for remark in sorted({remark for feed in feeds for remark in feed.remarks} - said):
                said.add(remark)
                notify(remark)
            yield [_lagged(feed, lag) for feed in feeds]


def _for_book(settings: IngestSettings) -> IngestSettings:
    """Every change of the best quotes is an event, and its covariates are those that a simulation can recompute."""
    for name in ("mark", "mark_delay", "merge_tolerance", "spread_cap"):
        if getattr(settings, name) != getattr(IngestSettings(), name):
            raise ConfigError(f"ingest.{name} is about market orders alone. With --events book, leave it out.")
    return settings.model_copy(update={"states": True, "covariates": "basic", "max_quote_age": DAY})


def _files_of(sources: list[VendorFile]) -> list[Path]:
    return [path for source in sources for path in (source.path, source.companion) if path]


def _lagged(feed: Feed, lag: float) -> Feed:
    if not lag or feed.quotes is None:
        return feed
    if "sequence" in feed.quotes:
        raise ConfigError(f"{feed.name} says which book each fill met, so ingest.columns.quotes.lag cannot apply.")
    return replace(feed, quotes=feed.quotes.assign(time=feed.quotes["time"] + round(lag * SECOND)))


def _text_bytes(path: Path) -> int:
    """Roughly what the file would take as plain text."""
    return path.stat().st_size * (1 if path.suffix.lower() in (".csv", ".tsv", ".txt", ".dbn") else _COMPRESSION)


def _with_time_of_day(day: EventTable, listed: bool) -> EventTable:
    """A fit reads it only if `listed`: from one day alone, it would learn that day's drift and apply it later on."""
    frame, states = (
        None if rows is None else rows.assign(**{TIME_OF_DAY: hours_of(rows["time"])})
        for rows in (day.frame, day.states)
    )
    of_types, of_marks = (
        (*(names or ()), TIME_OF_DAY) if listed else names for names in (day.type_covariates, day.mark_covariates)
    )
    return replace(day, frame=frame, states=states, type_covariates=of_types, mark_covariates=of_marks)
