"""Times that come one by one, to a stream, a graph or `--at`, read as the training table's were."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.clock import DAY, Stamping
from hawkesdl.events.reading.dates import SECOND, Kind
from hawkesdl.events.reading.digits import can_read, is_dated, read_digits
from hawkesdl.events.reading.numeric_times import UNIX_RANGES
from hawkesdl.events.reading.stated_unit import StatedUnit
from hawkesdl.events.reading.times import Spelling, parse_times
from hawkesdl.events.settings import ReadSettings
from hawkesdl.events.units import SPAN, UNITS, UNKNOWN, span_seconds

_FINE_UNITS = ("ms", "us", "ns")
_LEAST_FINE = UNIX_RANGES["ms"][0]  # as seconds, that is 3,000 years
_ONE_SECOND = pd.Timedelta(seconds=1)
_HOW_TO_WRITE = {
    "elapsed": "have no dates. Give seconds, as in 3600s, or a time of day such as 10:30:00",
    "local": "have dates with no zone. Give seconds, or a date such as 2024-01-31T10:30:00",
    "utc": "have zoned or Unix times. Give seconds, or a date with its zone such as 2024-01-31T10:30:00Z",
}


@dataclass(frozen=True)
class FeedClock:
    """origin: the day whose midnight is time 0, if the events had dates.

    spelling: how the table wrote its dates.
    digits: the format of the table's numbers, if they were no count of time.
    least_unix: the number from which seconds are Unix times, and no longer count from the origin.
    unit_is_known: false for plain numbers, which may as well count days.
    stated_unit: that of a table of plain numbers, unless it is the second. Numbers given here are still seconds.
    observed: the first and last time of the training windows.
    states_first: a state comes before the events with its own stamp.
    """

    origin: date | None = None
    kind: Kind = "elapsed"
    spelling: Spelling = field(default_factory=Spelling)
    digits: str | None = None
    least_unix: float = math.inf
    unit_is_known: bool = True
    stamping: Stamping | None = None
    stated_unit: StatedUnit | None = None
    observed: tuple[float, float] = (0, 0)
    states_first: bool = False

    @classmethod
    def of(
        cls,
        table: ReadSettings,
        facts: Mapping[str, Any],
        stamping: Stamping | None,
        last_time: float,
        first_time: float = 0,
        mean_wait: float = math.nan,
    ) -> "FeedClock":
        """facts: what the reader recorded of the training table. The times and the wait are its events'."""
        origin, unit, digits = table.origin, facts.get("time_unit"), facts.get("time_format")
        in_utc = facts.get("time_origin_in_utc")
        # The digits of a clock look like seconds, so they count only where later tables must have them too.
        has_digits = digits and can_read(digits) and (is_dated(digits) or digits == table.time_format)
        stated = table.time_unit if unit == table.time_unit != "s" and "time_origin" not in facts else None
        return cls(
            origin=origin,
            kind="elapsed" if "time_origin" not in facts else "utc" if in_utc else "local",
            spelling=Spelling(None, table.time_format, table.date_order, table.time_zone),
            digits=digits if has_digits else None,
            least_unix=math.inf if origin is None else _least_unix(_unix_seconds(origin), last_time, unit == "s"),
            unit_is_known=unit != UNKNOWN or table.time_unit is not None,
            stamping=stamping,
            stated_unit=StatedUnit(stated, last_time, mean_wait) if stated else None,
            observed=(first_time, last_time),
            states_first=table.states_at_stamp == "before",
        )

    @cached_property
    def largest(self) -> float:
        """The bound on a time in seconds."""
        return math.inf if self.origin is None else _LEAST_FINE

    @cached_property
    def _seconds_below(self) -> float:
        """Smaller numbers are seconds, since the origin or since 1970."""
        return 0 if self.digits else self.largest

    @cached_property
    def _unix_origin(self) -> int:
        return 0 if self.origin is None else _unix_seconds(self.origin)

    def seconds(self, time: Any) -> float:
        """As `read`, but on the clock's ticks."""
        if type(time) is float and abs(time) < self._seconds_below:  # a live feed's usual case, kept quick
            seconds = time - self._unix_origin if time >= self.least_unix else time
        else:
            seconds = self.read(time)
        return seconds if self.stamping is None else float(self.stamping.move(seconds))

    def read(self, time: Any) -> float:
        """The seconds of a number, a date-time, a duration or text."""
        if type(time) is float or type(time) is int:
            seconds = self._of_number(time)
        else:
            seconds = self._of_text(time.strip()) if isinstance(time, str) else self._of_object(time)
        if not abs(seconds) < self.largest:
            raise DataError(
                f"The time {time!r} is not a finite number of seconds, nor written as those of the fit's events, "
                f"which {_HOW_TO_WRITE[self.kind]}."
            )
        return seconds

    def read_all(self, times: Sequence[Any]) -> list[float]:
        """As `read`, but a date-time must have a zone just where the events had one, and a number a clear unit."""
        if self.stated_unit or (self.digits and not is_dated(self.digits)):
            self._check_numbers([float(time) for time in times if is_bare_number(time)])
        times = [str(time) if isinstance(time, date | np.datetime64) else time for time in times]
        are_dates = times and all(isinstance(time, str) and not re.fullmatch(SPAN, time) for time in times)
        return (are_dates and self._of_written(times)) or [self.read(time) for time in times]

    def move(self, times: Any) -> Any:
        """As `seconds`, for an array of numbers. A graph knows no zones, so the digits of a zone's clock give NaN."""
        seconds = times
        if self.origin is not None:
            seconds = np.where(times >= self.least_unix, times - float(self._unix_origin), seconds)
            for unit in _FINE_UNITS:
                seconds = np.where(times >= UNIX_RANGES[unit][0], self._of_unix(times, unit), seconds)
        if self.digits and is_dated(self.digits):
            fits, written = read_digits(times, self.digits, self.origin)
            seconds = np.where(fits, np.nan if self.spelling.zone else written, seconds)
        elif self.digits:
            seconds = np.where(*read_digits(times, self.digits, None), np.nan)
        return self.stamping.move(seconds) if self.stamping else seconds

    def span(self, span: Any) -> Any:
        """The seconds of a duration, or of text with a unit. Anything else stays as it is."""
        if isinstance(span, timedelta | np.timedelta64):
            seconds = pd.Timedelta(span) / _ONE_SECOND
        elif isinstance(span, str) and (found := re.fullmatch(SPAN, span)) and found["unit"]:
            seconds = span_seconds(span)
        else:
            return span
        if not self.unit_is_known:
            raise DataError(
                f"{str(span).strip()!r} has a unit, but the fit's times are plain numbers, which may count seconds, "
                "days or years. Give a plain number in the table's own unit or, if that is the second, add "
                "--set table.time_unit=s."
            )
        return seconds

    def _check_numbers(self, numbers: list[float]) -> None:
        """They may have been copied from the table, or from a result, which has seconds."""
        if not numbers:
            return
        latest, (first_time, last_time) = max(numbers), self.observed
        if (unit := self.stated_unit) and unit.has_size_of_table(latest):
            raise DataError(
                f"{latest:.15g} looks like a time in the table's unit, but a plain number is seconds. "
                f"Write {latest:.15g}{unit.name} or {latest:.15g}s."
            )
        if not unit and first_time <= min(numbers) and 0 < latest <= last_time:
            raise DataError(
                f"{latest:.15g} may be seconds, or the digits of a clock as in the table. "
                f"Write {latest:.15g}s, or a time of day such as 10:30:00."
            )

    def _of_number(self, number: float) -> float:
        """A stream calls this for every event, so it avoids NumPy."""
        if not abs(number) < 1e19:
            return math.nan
        if self.digits:
            fits, written = read_digits(number, self.digits, self.origin if is_dated(self.digits) else None)
            if not is_dated(self.digits):
                return written if fits else math.nan
            if fits and self.spelling.zone:
                return self._of_object(pd.Timestamp(self.origin) + pd.Timedelta(seconds=written))
            if fits:
                return written
        if self.origin is not None and number >= _LEAST_FINE:
            return self._of_unix(number, next(unit for unit in _FINE_UNITS[::-1] if number >= UNIX_RANGES[unit][0]))
        if number >= self.least_unix:
            return self._of_unix(number, "s")
        return float(number)

    def _of_unix(self, numbers: Any, unit: str) -> Any:
        """The origin comes off first, which keeps the last digits of whole nanoseconds."""
        per_second = SECOND // UNITS[unit]
        return (numbers - self._unix_origin * per_second) / per_second

    def _of_text(self, text: str) -> float:
        if (found := re.fullmatch(SPAN, text)) and found["unit"]:
            return self.span(text)
        if found and (self.digits or not self.spelling.format):
            return self._of_number(int(text) if text.isdecimal() else float(text))
        if (seconds := self._of_written([text])) is not None:
            return seconds[0]
        return self._of_number(float(text)) if found else math.nan

    def _of_written(self, texts: list[str]) -> list[float] | None:
        """By the parser of tables: in the table's stated format, or else in any usual one."""
        for format in dict.fromkeys([self.spelling.format, None]):
            spelling = Spelling(format=format, date_order=self.spelling.date_order, zone=self.spelling.zone)
            with suppress(DataError):
                times = parse_times(pd.Series(texts, name="time"), "The time", spelling)
                if times.kind == self.kind:
                    return times.seconds(None if self.kind == "elapsed" else np.datetime64(self.origin, "D")).tolist()
        return None

    def _of_object(self, time: Any) -> float:
        """NaN for what is no time. `float` alone would take NumPy's nanoseconds for seconds."""
        with suppress(TypeError, ValueError, OverflowError):
            if isinstance(time, timedelta | np.timedelta64):
                return pd.Timedelta(time) / _ONE_SECOND
            if not isinstance(time, date | np.datetime64):
                return self._of_number(int(time) if isinstance(time, np.integer) else float(time))
            if self.origin is not None:
                stamp = pd.Timestamp(time)
                stamp = stamp.tz_localize(self.spelling.zone) if stamp.tz is None else stamp
                return (stamp - pd.Timestamp(self.origin, tz="UTC" if stamp.tz else None)) / _ONE_SECOND
        return math.nan


def is_bare_number(time: Any) -> bool:
    if isinstance(time, str):
        return bool((found := re.fullmatch(SPAN, time)) and not found["unit"])
    return isinstance(time, int | float | np.integer | np.floating) and not isinstance(time, np.timedelta64)


def _unix_seconds(day: date) -> int:
    return (day - date(1970, 1, 1)).days * int(DAY)


def _least_unix(origin: int, last_time: float, table_was_unix: bool) -> float:
    """As in a table, unless the events' own seconds are so many that they could be taken for Unix times."""
    in_tables = UNIX_RANGES["s"][0]
    if origin > 2 * last_time:
        return min(origin, max(in_tables, 2 * last_time))
    if not table_was_unix:
        return math.inf
    return (origin + last_time) / 2 if origin > last_time else in_tables
