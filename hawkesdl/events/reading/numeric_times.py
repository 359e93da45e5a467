"""What a column of numbers stands for: seconds, Unix times, the digits of a date, or a spreadsheet's days."""

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.reading.dates import DAY, SECOND, with_leading_zeros
from hawkesdl.events.reading.layout import folded
from hawkesdl.events.reading.numbers import cell_error
from hawkesdl.events.units import UNITS

SPREADSHEET = "spreadsheet"
UNIX_RANGES = {"s": (3e8, 9.2e9), "ms": (1e11, 9.2e12), "us": (1e14, 9.2e15), "ns": (1e17, 9.2e18)}
# 1995 to 2100, in Unix seconds. Finer counts that end outside it are as likely Windows's ticks or a machine's uptime.
_DIGITAL_AGE = (7.9e8, 4.1e9)
SPREADSHEET_DAYS = (25_569, 73_051)  # 1970 and 2100, as spreadsheets count days
_PROBE = 256
_CHANCE = 1e-4  # how rarely a count of time may fit a doubtful format by accident

# By their number of digits. A leading year of 19xx or 20xx settles the first kind; the others only raise a doubt.
_DATES = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%f"}
_DOUBTFUL = {
    4: ("%H%M",),
    6: ("%H%M%S", "%y%m%d", "%d%m%y", "%m%d%y"),
    8: ("%d%m%Y", "%m%d%Y", "%y%m%d%H"),
    9: ("%H%M%S%f",),
    10: ("%y%m%d%H%M",),
    12: ("%y%m%d%H%M%S",),
}


def format_of(values: pd.Series, place: str, section: str) -> str | None:
    """The format of numbers that are no count of time, or None for a count. An error if they may be either."""
    probe = _probe(values)
    middle = str(int(np.median(probe)))
    format = _DATES.get(len(middle))
    # Most, not all, so that a slip in one row is refused and does not turn dates into seconds.
    if format and middle[:2] in ("19", "20") and not (probe % 1).any() and _share_in_format(probe, format) > 0.9:
        return format
    if SPREADSHEET_DAYS[0] < probe[0] and probe[-1] < SPREADSHEET_DAYS[1]:
        steps = _steps_per_day(probe)
        if folded(values.name) == "date" or (steps and len(probe) >= 8 and (steps == 1440 or steps % 2880 == 0)):
            return SPREADSHEET
        frames = len(probe) >= 8 and steps % 5 == 0 and steps % 8  # 30 or 60 Hz. No clock ticks every 48 or 24 minutes
        if 0 < steps <= 86_400 and not frames:
            raise _doubt(values, place, section, "a spreadsheet's day numbers", SPREADSHEET)
    for format in _lookalikes(probe):
        by_chance = _share_in_format(np.linspace(probe[0], probe[-1], 997), format) ** len(np.unique(probe // 1))
        if by_chance < _CHANCE:
            raise _doubt(values, place, section, "the digits of a date or a clock", format)
    return None


def check_seconds_of_day(values: pd.Series, place: str, section: str) -> None:
    """Numbers beside dates are taken for seconds since midnight only if they can be nothing else."""
    if clocks := [format for format in _lookalikes(_probe(values)) if format.startswith("%H")]:
        raise _doubt(values, place, section, "the digits of a clock", clocks[0])
    if values.max() <= 1:
        raise _doubt(values, place, section, "fractions of a day", SPREADSHEET)
    if not 24 < values.max() <= 86_400:
        raise DataError(
            f"{place}, column {values.name!r}: times up to {values.max()} (row {values.argmax() + 1:,}) stand beside "
            f"dates, but do not look like seconds since midnight. Set {section}.time_unit to one of {', '.join(UNITS)}."
        )


def unix_unit(values: pd.Series, place: str, unit: str | None, section: str) -> str | None:
    """The unit in which the numbers are Unix times, or None if they count from some other start."""
    low, high = float(values.min()), float(values.max())
    for name, (least, most) in UNIX_RANGES.items():
        usual = name == "s" or _DIGITAL_AGE[0] <= high * UNITS[name] / SECOND <= _DIGITAL_AGE[1]
        if least <= low and high <= most and (unit == name or (unit is None and usual)):
            return name
    if unit is None and max(high, -low) > UNIX_RANGES["s"][1]:
        raise DataError(
            f"{place}, column {values.name!r}: times from {low:.6g} (row {values.argmin() + 1:,}) to {high:.6g} (row "
            f"{values.argmax() + 1:,}) are too large for seconds, and are not recent Unix times in one unit. Fix "
            f"those rows, or set {section}.time_unit to s, ms, us or ns."
        )
    return None


def spreadsheet_nanoseconds(days: np.ndarray) -> np.ndarray:
    """Since 1970, or since midnight for fractions of one day. Spreadsheets keep milliseconds at most."""
    days = days - SPREADSHEET_DAYS[0] if days.max() > 1 else days
    steps = _steps_per_day(days)
    unit = next((UNITS[name] for name in ("min", "s") if steps and DAY // UNITS[name] % steps == 0), UNITS["ms"])
    return np.rint(days * (DAY // unit)).astype(np.int64) * unit


def _doubt(values: pd.Series, place: str, section: str, reading: str, format: str) -> DataError:
    remedy = f"If so, set {section}.time_format to '{format}'. If it counts time, set {section}.time_unit, such as s."
    return cell_error(place, values, 0, f"and the times after it may be {reading}. {remedy}")


def _probe(values: pd.Series) -> np.ndarray:
    """A few distinct values. Evenly spaced rows of a regular clock would show a coarser clock than it has."""
    rows = np.random.default_rng(0).choice(len(values), min(len(values), _PROBE), replace=False)
    return np.unique(values.to_numpy()[rows])


def _lookalikes(probe: np.ndarray) -> list[str]:
    """The doubtful formats that all of the numbers fit, though they may have lost a leading zero."""
    digits = len(str(int(probe[-1])))
    formats = [format for width in (digits, digits + 1) for format in _DOUBTFUL.get(width, ())]
    if (probe % 1).any():
        formats = [f"{format}.%f" for format in formats if format == "%H%M%S"]
    return [format for format in formats if _share_in_format(probe, format) == 1]


def _share_in_format(numbers: np.ndarray, format: str) -> float:
    text = with_leading_zeros(pd.Series(numbers.astype(np.int64)).astype("str"), format)
    return pd.to_datetime(text, format=format, errors="coerce").notna().mean()


def _steps_per_day(numbers: np.ndarray) -> int:
    """How many steps their clock has per unit, if as days they would fall on whole seconds or milliseconds. Else 0.

    Minutes give 1,440 and seconds 86,400, but seconds on a 60 Hz clock give 60.
    """
    fractions = numbers % 1
    millionths = np.rint(fractions * 1e6)
    is_decimal = np.abs(fractions * 1e6 - millionths).max() < 1e-3
    written = np.gcd.reduce(millionths.astype(np.int64), initial=10**6) / 1e6 if is_decimal else 0
    for steps in (1440, 86_400, 86_400_000):
        # Rounding moves a time by up to half of the written step, and any number is that near by some chance.
        width = written * steps if is_decimal else 0.1 * min(1, steps / 86_400)
        ticks = np.rint(fractions * steps)
        fits = np.abs(fractions * steps - ticks).max() < 0.501 * width
        if fits and width < 1 and width ** len(np.unique(fractions)) < 10 * _CHANCE:
            return steps // int(np.gcd.reduce(ticks.astype(np.int64), initial=steps))
    return 0
