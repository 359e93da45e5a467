"""The one parser of times: numbers in any unit, date-times in the usual spellings, and times of day."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.dates import DAY, SECOND, parse_date_times
from hawkesdl.events.numbers import cell_error, parse_numbers, stray_word

UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
_UNIX_RANGES = {"s": (3e8, 9.2e9), "ms": (1e11, 9.2e12), "us": (1e14, 9.2e15), "ns": (1e17, 9.2e18)}
_SPREADSHEET_DAYS = (25_569, 73_051)  # 1970 and 2100, as spreadsheets count days

# elapsed: from a start that the table does not give. local: a date and a clock in no known zone. utc: an instant.
Kind = Literal["elapsed", "local", "utc"]


@dataclass(frozen=True, eq=False)
class Times:
    """`values` of `unit` nanoseconds each, counted from 1970 unless `kind` is elapsed."""

    values: np.ndarray
    unit: int
    kind: Kind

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
        return np.asarray(values, float) if self.unit == SECOND else values / (SECOND // self.unit)


def parse_times(
    values: pd.Series,
    place: str,
    *,
    unit: str | None = None,
    date_order: str | None = None,
    zone: str | None = None,
    dates: pd.Series | None = None,
    section: str = "table",
) -> Times:
    """Parse a column of times, or say which row is none.

    unit: of numbers. By default seconds, or the unit in which they are Unix times.
    zone: where date-times that name no zone were read off the clock.
    dates: the days of values that are times of day.
    section: the config section that a message should name.
    """
    if values.dtype.kind not in "iufMm":
        values = parse_numbers(values.astype("str"), place)
    if values.hasnans:
        raise cell_error(place, values, int(values.isna().argmax()), "is no time. Fill it in, or remove the row.")
    if values.dtype.kind in "iuf" and not _are_compact_dates(values, unit):
        times = _from_numbers(values, place, unit, section)
    elif values.dtype.kind in "Mm":
        kind: Kind = "elapsed" if values.dtype.kind == "m" else "local" if values.dt.tz is None else "utc"
        stamps = values.dt.tz_convert(None) if kind == "utc" else values
        times = Times(stamps.to_numpy().view(np.int64), UNITS[values.dt.unit], kind)
    else:
        if values.dtype == "str" and (row := stray_word(values)) is not None:
            raise cell_error(place, values, row, "is not a number, as the other times are. Mend or remove the row.")
        nanoseconds, dated, zoned = parse_date_times(values.astype("str"), place, date_order, section)
        times = Times(nanoseconds, 1, "utc" if zoned else "local" if dated else "elapsed")
    if dates is not None and times.kind == "elapsed":
        days = parse_times(dates, place, date_order=date_order, section=section)
        times = Times(days.nanoseconds + times.nanoseconds, 1, days.kind)
    return _in_utc(times, zone, place, section) if zone and times.kind == "local" else times


def _are_compact_dates(values: pd.Series, unit: str | None) -> bool:
    """Such as 20240131."""
    if unit or values.dtype.kind == "f" or values.empty or not 1950_01_01 <= values.min() <= values.max() < 2100_00_00:
        return False
    return not pd.to_datetime(values.unique().astype(str), format="%Y%m%d", errors="coerce").hasnans


def _from_numbers(values: pd.Series, place: str, unit: str | None, section: str) -> Times:
    if values.dtype.kind == "f" and values.dtype.itemsize < 8:
        raise DataError(
            f"{place}, column {values.name!r}: {values.dtype} keeps about 7 digits or fewer, which merges nearby "
            "times. Export the times again from their source, as float64 or whole numbers."
        )
    numbers = values.to_numpy(float if values.dtype.kind == "f" else np.int64)
    low, high = (float(numbers.min()), float(numbers.max())) if len(numbers) else (0.0, 0.0)
    if np.isinf([low, high]).any():
        raise cell_error(place, values, int(np.isinf(numbers).argmax()), "is infinite. Mend or remove the row.")
    if unit is None and _SPREADSHEET_DAYS[0] < low and high < _SPREADSHEET_DAYS[1] and _are_spreadsheet_days(numbers):
        return Times(np.rint((numbers - _SPREADSHEET_DAYS[0]) * 86_400).astype(np.int64), SECOND, "local")
    for name, (least, most) in _UNIX_RANGES.items():
        if unit in (None, name) and least <= low and high <= most:
            return Times(numbers, UNITS[name], "utc")
    if unit is None and max(high, -low) > _UNIX_RANGES["s"][1]:
        raise DataError(
            f"{place}, column {values.name!r}: times from {low:.6g} (row {numbers.argmin() + 1:,}) to {high:.6g} (row "
            f"{numbers.argmax() + 1:,}) are too large for seconds, and are not Unix times in one unit. Mend those "
            f"rows, or set {section}.time_unit to s, ms, us or ns."
        )
    return Times(numbers, UNITS[unit or "s"], "elapsed")


def _are_spreadsheet_days(numbers: np.ndarray) -> bool:
    """Seconds since midnight lie in the same range, but their fractions are not all whole 86,400ths."""
    probe = np.unique(numbers[:: 1 + len(numbers) // 1000]) % 1
    endless = np.abs(probe - probe.round(5)) > 1e-7  # a decimal clock's ticks can be whole 86,400ths too
    return endless.sum() >= 8 and bool((np.abs(probe * 86_400 - np.rint(probe * 86_400)) < 0.05).all())


def _in_utc(times: Times, zone: str, place: str, section: str) -> Times:
    clock = pd.DatetimeIndex(times.nanoseconds.view("M8[ns]"))
    try:
        clock[:0].tz_localize(zone)
    except (KeyError, ValueError, OSError):
        raise ConfigError(f"{section}.time_zone is {zone!r}; a zone is a name such as Europe/Paris or UTC.") from None
    try:
        return Times(clock.tz_localize(zone, ambiguous="infer").asi8, 1, "utc")
    except ValueError as error:
        raise DataError(
            f"{place}: a time falls in the hour that the clocks of {zone} skip or repeat "
            f"({str(error).split('. ')[0]}). Give the times in UTC, or with their offsets."
        ) from error
