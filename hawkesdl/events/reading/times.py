"""The one parser of times: numbers in any unit, date-times in the usual spellings, and times of day."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.reading.dates import DAY, SECOND, Kind, parse_by_format, parse_date_times
from hawkesdl.events.reading.numbers import cell_error, check_cells, parse_numbers, stray_word
from hawkesdl.events.reading.numeric_times import (
    SPREADSHEET,
    SPREADSHEET_DAYS,
    check_seconds_of_day,
    format_of,
    spreadsheet_nanoseconds,
    unix_unit,
)
from hawkesdl.events.reading.zones import check_no_clock_change, to_utc
from hawkesdl.events.units import UNITS, UNKNOWN


@dataclass(frozen=True)
class Spelling:
    """What the user said of how times are written, and the section of the config where they can say more."""

    unit: str | None = None
    format: str | None = None
    date_order: str | None = None
    zone: str | None = None
    section: str = "table"


@dataclass(frozen=True, eq=False)
class Times:
    """`values` of `unit` nanoseconds each, counted from 1970 unless `kind` is elapsed.

    facts: how they were written, for a fit to remember: the `time_unit` of a count, the `time_format` of digits
        or text, or the `date_order` of dates.
    """

    values: np.ndarray
    unit: int
    kind: Kind
    took_dates: bool = False  # from another column
    facts: dict[str, str] = field(default_factory=dict)

    @property
    def nanoseconds(self) -> np.ndarray:
        if self.values.dtype.kind != "f":
            return self.values if self.unit == 1 else self.values * self.unit
        whole = np.floor(self.values)
        return whole.astype(np.int64) * self.unit + np.rint((self.values - whole) * self.unit).astype(np.int64)

    @property
    def first_day(self) -> np.datetime64:
        return np.datetime64(int(self.values.min() // (DAY // self.unit)), "D")

    def seconds(self, origin: np.datetime64 | None) -> np.ndarray:
        """float64 seconds since the midnight that starts the day `origin`, which keeps their fine digits."""
        values = self.values
        if origin is not None:
            values = values - int(origin.astype(np.int64)) * (DAY // self.unit)
        if self.unit < SECOND:
            return values / (SECOND // self.unit)
        return np.asarray(values, float) if self.unit == SECOND else values * (self.unit / SECOND)


def parse_times(
    values: pd.Series, place: str, spelling: Spelling, dates: pd.Series | None = None, windows: pd.Series | None = None
) -> Times:
    """Parse a column of times, or say which row is none.

    dates: the days of values that are times of day.
    windows: labels within which the rows may be in order, if they are not as a whole.
    """
    times = _as_written(values, place, spelling)
    if dates is not None and times.kind == "elapsed":
        times = _on_dates(times, values, dates, place, spelling)
    if times.kind == "elapsed" and times.unit == 1 and windows is None:
        _check_one_day(times.values, values, place)
    if times.kind == "local" and spelling.zone:
        instants = to_utc(times.nanoseconds, spelling.zone, windows, values, place, spelling.section)
        return replace(times, values=instants, unit=1, kind="utc")
    if times.kind == "local":
        check_no_clock_change(times.values, times.unit, values, place, spelling.section)
    return times


def _check_one_day(clock: np.ndarray, values: pd.Series, place: str) -> None:
    """Sorting the times of one night would put its morning first."""
    falls = np.flatnonzero(clock[1:] < clock[:-1])
    if len(falls) == 1 < len(clock) - 1 and clock[-1] < clock[0] and DAY / 2 < np.ptp(clock) < DAY:
        problem = "seems to be past midnight. Add a `date` column or, if the times are of one day, sort the rows."
        raise cell_error(place, values, int(falls[0]) + 1, problem)


def _on_dates(times: Times, values: pd.Series, dates: pd.Series, place: str, spelling: Spelling) -> Times:
    if times.unit == SECOND and spelling.unit is None and values.dtype.kind != "m":
        check_seconds_of_day(pd.Series(times.values, name=values.name), place, spelling.section)
    if times.seconds(None).max() > DAY / SECOND:  # a clock that runs on from day to day needs no dates
        return times
    days = _as_written(dates, place, replace(spelling, unit=None, format=None))
    if days.kind == "elapsed":
        raise cell_error(place, dates, 0, "is not a date. Write dates such as 2024-01-31, or rename the column.")
    midnights = days.nanoseconds // DAY * DAY if days.kind == "local" else days.nanoseconds
    facts = {key: value for key, value in days.facts.items() if key == "date_order"}
    return Times(midnights + times.nanoseconds, 1, days.kind, took_dates=True, facts=facts)


def _as_written(values: pd.Series, place: str, spelling: Spelling) -> Times:
    if values.hasnans:
        raise cell_error(place, values, int(values.isna().argmax()), "is not a time. Fill it in, or remove the row.")
    if values.dtype.kind in "Mm":
        kind: Kind = "elapsed" if values.dtype.kind == "m" else "local" if values.dt.tz is None else "utc"
        stamps = values.dt.tz_convert(None) if kind == "utc" else values
        return Times(stamps.to_numpy().view(np.int64), UNITS[values.dt.unit], kind)
    if spelling.format and spelling.format != SPREADSHEET:
        nanoseconds, kind = parse_by_format(values, place, spelling.format, spelling.section)
        return Times(nanoseconds, 1, kind, facts={"time_format": spelling.format})
    if values.dtype.kind in "iuf":
        return _from_numbers(values, place, spelling)
    values = parse_numbers(values.astype("str"), place)
    if values.dtype != "str":
        return _as_written(values, place, spelling)
    if (row := stray_word(values)) is not None:
        raise cell_error(place, values, row, "is not a number, as the other times are. Fix or remove the row.")
    nanoseconds, kind, order = parse_date_times(values, place, spelling.date_order, spelling.section)
    return Times(nanoseconds, 1, kind, facts={"date_order": order} if order else {})


def _from_numbers(values: pd.Series, place: str, spelling: Spelling) -> Times:
    if values.dtype.kind == "f" and values.dtype.itemsize < 8:
        raise DataError(
            f"{place}, column {values.name!r}: {values.dtype} keeps about 7 digits or fewer, which merges nearby "
            "times. Export the times again from their source, as float64 or whole numbers."
        )
    numbers = values.to_numpy(float if values.dtype.kind == "f" else np.int64)
    if values.dtype.kind == "f":
        check_cells(place, values, np.isfinite(numbers), "is infinite. Fix or remove the row.")
    values, format = pd.Series(numbers, name=values.name, copy=False), spelling.format
    if format == SPREADSHEET and np.median(numbers) > SPREADSHEET_DAYS[1]:
        format = None  # a fit of day numbers may be given seconds too
    if format is None and spelling.unit is None:
        format = format_of(values, place, spelling.section)
    if format == SPREADSHEET:
        if numbers.max() <= 1:
            return Times(spreadsheet_nanoseconds(numbers), 1, "elapsed")
        return Times(spreadsheet_nanoseconds(numbers), 1, "local", facts={"time_format": format})
    if format:
        return _as_written(values, place, replace(spelling, format=format))
    unix = unix_unit(values, place, spelling.unit, spelling.section)
    unit = unix or spelling.unit
    return Times(numbers, UNITS[unit or "s"], "utc" if unix else "elapsed", facts={"time_unit": unit or UNKNOWN})
