"""Vendor files in, market orders out."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.classes import Classes
from hawkesdl.events.history import add_history
from hawkesdl.events.settings import HistorySettings
from hawkesdl.events.table import EventTable
from hawkesdl.markets.daily import events_of
from hawkesdl.markets.days import days_of
from hawkesdl.markets.domain import KIND, first_history_lag
from hawkesdl.markets.feed import Feed, Tally
from hawkesdl.markets.selection import Selection
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.markets.sources import VENDORS, batches_of, check_paired, data_files, recognised
from hawkesdl.progress import progress

Item = TypeVar("Item")

CLASSES = Classes((0, 1), ((0, 1), (0, 1)))
MARKET_SCALES = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
MOST_BYTES_WITH_STATES = 100_000_000
_COMPRESSION = 5


def ingest_files(
    paths: Iterable[Path | str], settings: IngestSettings, history: HistorySettings
) -> tuple[EventTable, dict[str, object]]:
    """The market orders of all the days, and the report of what was kept and dropped.

    The result is held in memory whole. To hold only a day or two at a time, write each table of
    `Ingestion(paths, settings, history).days()` as it comes.
    """
    ingestion = Ingestion(paths, settings, history)
    days = list(ingestion.days())
    states = [day.states for day in days]
    events = replace(
        days[-1],
        frame=pd.concat([day.frame for day in days], ignore_index=True),
        windows=pd.concat([day.windows for day in days], ignore_index=True),
        states=None if any(rows is None for rows in states) else pd.concat(states, ignore_index=True),
    )
    return events, ingestion.report()


class Ingestion:
    """One pass over the files. `files` are those that it reads."""

    def __init__(self, paths: Iterable[Path | str], settings: IngestSettings, history: HistorySettings) -> None:
        self._history = history.model_copy(update={"scales": history.scales or MARKET_SCALES})
        self._fills, self._quotes = Tally(), Tally()
        self._selection = Selection(settings, self._fills, self._quotes)
        files, self._skipped = data_files(paths)
        self._format, sources = recognised(files, settings)
        self._hours = settings.hours or VENDORS[self._format].hours
        sources = self._selection.sources(sources)
        if not sources:
            self._selection.check_found()
        self._batches = batches_of(sources)
        self.files = [path for source in sources for path in (source.path, source.companion) if path]
        self._skipped |= {str(path): "other symbol" for path in files if path not in self.files}
        if settings.states is None:
            small = sum(map(_text_bytes, self.files)) <= MOST_BYTES_WITH_STATES
            settings = settings.model_copy(update={"states": small})
        self._settings = settings
        self._with_states = True
        self._orders: dict[str, int] = {}
        self._facts: dict[str, object] = {"kind": KIND, "format": self._format, "sides_inferred": False}
        if settings.spread_cap:
            self._facts["spread_cap"] = settings.spread_cap

    def days(self) -> Iterator[EventTable]:
        """A table a day, in order of date, all with the same columns. The last one's `facts` speak for them all."""
        days = _ahead(self._plain_days())
        first_two = list(islice(days, 2))
        several = len(first_two) > 1
        if not first_two:
            self._selection.check_found()
            dropped = ", ".join(f"{count:,} {reason}" for reason, count in self._fills.dropped.most_common())
            files = ", ".join(map(str, self.files[:4])) + ", ..." * (len(self.files) > 4)
            raise DataError(
                f"No market order is left of the {self._fills.read:,} fills in {files} (dropped: {dropped or 'none'}). "
                f"Check the files, and that the hours {self._hours} and ingest.time_zone suit them."
            )
        with progress("Building market orders", len(self._batches)) as advance:
            while (day := first_two.pop(0) if first_two else next(days, None)) is not None:
                day = _with_time_of_day(day) if several else day
                yield add_history(day, self._history, classes=CLASSES, first_lag=first_history_lag(day))
                advance(1)

    def report(self) -> dict[str, object]:
        """JSON, complete once `days` is exhausted. Of `fills` and `quotes`, read = kept + the sum of dropped."""
        return self._facts | {
            "hours": self._hours,
            "orders": sum(self._orders.values()),
            "days": self._orders,
            "states": self._with_states,
            "fills": self._fills.summary(),
            "quotes": self._quotes.summary(),
            "skipped_files": self._skipped,
        }

    def _plain_days(self) -> Iterator[EventTable]:
        settings = self._settings
        for day in days_of(self._feeds(), settings.time_zone or settings.columns.time_zone):
            events = events_of(day, self._hours, settings, self._fills, self._quotes)
            if events is not None:
                self._orders[day.name] = len(events)
                self._with_states &= events.states is not None
                inferred = self._facts["sides_inferred"] or events.facts["sides_inferred"]
                chosen = {"symbol": self._selection.symbol, "venue": self._selection.venue}
                self._facts = self._facts | chosen | events.facts | {"sides_inferred": inferred}
                yield replace(events, facts=self._facts)

    def _feeds(self) -> Iterator[list[Feed]]:
        read = VENDORS[self._format].read
        for parsed in _ahead([read(source, self._settings) for source in batch] for batch in self._batches):
            feeds = self._selection.feeds(parsed)
            check_paired(feeds)
            yield feeds


def _text_bytes(path: Path) -> int:
    """Roughly what the file would take as plain text."""
    return path.stat().st_size * (1 if path.suffix.lower() in (".csv", ".tsv", ".txt", ".dbn") else _COMPRESSION)


def _ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items. Each is made on another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def _with_time_of_day(day: EventTable) -> EventTable:
    """In hours. From one day alone, a model would learn that day's drift and apply it to later hours."""
    frame, states = (
        None if rows is None else rows.assign(time_of_day=rows["time"] / 3600) for rows in (day.frame, day.states)
    )
    names = (*(day.type_covariates or ()), "time_of_day")
    return replace(day, frame=frame, states=states, type_covariates=names, mark_covariates=names)
