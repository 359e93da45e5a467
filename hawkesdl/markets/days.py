"""From files in any order to one trading day at a time, of one symbol on one venue."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.markets.feed import DAY_LENGTH, SECOND, Feed

_ROLES = ("trades", "quotes", "other_trades")
_MOST_ROWS = 2**40
_CLOCK_SLACK = SECOND


@dataclass(frozen=True, eq=False)
class Day:
    """A day's trades and quotes in order of time. Each is None if no file has any.

    A session that crosses midnight has the date on which it ends.
    """

    date: pd.Timestamp
    zone: str
    utc: bool
    trades: pd.DataFrame | None
    quotes: pd.DataFrame | None
    other_trades: pd.DataFrame | None
    every_quote: bool
    files: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.date.strftime("%Y-%m-%d")

    def instant(self, seconds: int) -> int:
        """When the exchange's clock shows `seconds` after midnight."""
        return instant(self.date + pd.Timedelta(seconds=seconds), self.zone)

    def seconds(self, times: np.ndarray) -> np.ndarray:
        return (times - self.instant(0)) / SECOND


@dataclass(frozen=True, eq=False)
class _Piece:
    file: str
    role: str
    rows: pd.DataFrame
    zone: str
    utc: bool
    every_quote: bool


def days_of(batches: Iterable[list[Feed]], time_zone: str | None, day_ends: int) -> Iterator[Day]:
    """Batches come in order of date. A day is whole once a batch starts after it, as files may straddle midnight.

    day_ends: the second of the clock at which one day gives way to the next.
    """
    pending: dict[pd.Timestamp, list[_Piece]] = defaultdict(list)
    finished = pd.Timestamp.min
    for batch in batches:
        dates = []
        for feed in batch:
            for date, piece in _pieces(
                feed, time_zone if feed.utc and time_zone else "UTC", pd.Timedelta(seconds=day_ends)
            ):
                if date <= finished:
                    raise DataError(
                        f"{feed.name} has rows of {date:%Y-%m-%d}, well before the date in its name. Files are read in "
                        "the order of those dates: correct the name, or remove the rows."
                    )
                pending[date].append(piece)
                dates.append(date)
        for finished in sorted(date for date in pending if dates and date < min(dates)):
            yield _joined(finished, pending.pop(finished))
    for date in sorted(pending):
        yield _joined(date, pending.pop(date))


def instant(clock: pd.Timestamp, zone: str) -> int:
    return clock.tz_localize(zone, ambiguous=True, nonexistent="shift_forward").value


def _pieces(feed: Feed, zone: str, day_ends: pd.Timedelta) -> Iterator[tuple[pd.Timestamp, _Piece]]:
    for role in _ROLES:
        if (rows := getattr(feed, role)) is None:
            continue
        rows = _in_order(rows, feed.name)
        times, first = rows["time"].to_numpy(), 0
        while first < len(rows):
            clock = pd.Timestamp(times[first], tz=zone).tz_localize(None)
            date = (clock - day_ends).normalize() + pd.Timedelta(DAY_LENGTH)
            stop = max(int(np.searchsorted(times, instant(date + day_ends, zone))), first + 1)
            yield date, _Piece(feed.name, role, rows.iloc[first:stop], zone, feed.utc, feed.every_quote)
            first = stop


def _in_order(rows: pd.DataFrame, place: str) -> pd.DataFrame:
    if rows["time"].is_monotonic_increasing:
        return rows
    if "sequence" in rows:  # the stream's order is the truth, and its clock may step back
        latest = rows["time"].cummax()
        if (behind := int((latest - rows["time"] > _CLOCK_SLACK).sum())) > len(rows) / 10:
            raise DataError(
                f"{behind:,} of {len(rows):,} rows in {place} come over a second before an earlier row. Their order "
                "tells which book each fill met: give them as the vendor did, unsorted, and fix any stray time."
            )
        return rows.assign(time=latest)
    return rows.iloc[::-1] if rows["time"].is_monotonic_decreasing else rows.sort_values("time", kind="stable")


def _joined(date: pd.Timestamp, pieces: list[_Piece]) -> Day:
    pieces = sorted(pieces, key=lambda piece: piece.rows["time"].iloc[0])
    files = tuple(dict.fromkeys(piece.file for piece in pieces))
    if len({piece.zone for piece in pieces}) > 1:
        raise DataError(
            f"Some times in {', '.join(files)} are in UTC and others have no zone. Say which zone those are in with "
            "ingest.columns.time_zone."
        )
    tables = {}
    for role in _ROLES:
        of_role = [piece for piece in pieces if piece.role == role]
        for earlier, later in pairwise(of_role if role != "other_trades" else ()):
            _refuse_overlap(date, earlier, later)
        parts = [_sequenced(piece.rows, files.index(piece.file)) for piece in of_role]
        tables[role] = _in_order(pd.concat(parts, ignore_index=True), ", ".join(files)) if parts else None
    every_quote = all(piece.every_quote for piece in pieces)
    return Day(date, pieces[0].zone, pieces[0].utc, **tables, every_quote=every_quote, files=files)


def _sequenced(rows: pd.DataFrame, file_number: int) -> pd.DataFrame:
    if file_number and "sequence" in rows:
        return rows.assign(sequence=rows["sequence"] + file_number * _MOST_ROWS)
    return rows


def _refuse_overlap(date: pd.Timestamp, earlier: _Piece, later: _Piece) -> None:
    """Files cut by the time of receipt share a few seconds at their edges. Copies share most of their span."""
    (first, end), (start, last) = (piece.rows["time"].iloc[[0, -1]] for piece in (earlier, later))
    shared = min(end, last) - start
    if shared > 60 * SECOND or shared >= 0.5 * (max(end, last) - first):
        raise DataError(
            f"{earlier.file} and {later.file} both hold {earlier.role} of the same part of {date:%Y-%m-%d}, which "
            "would count them twice. Give only one of the two."
        )
