"""Date-times and times of day written as text, parsed by Arrow and pandas."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hawkesdl.errors import ConfigError
from hawkesdl.events.reading.numbers import check_cells

SECOND = 10**9
DAY = 86_400 * SECOND
# elapsed: from a start that the table does not give. local: a date and a clock in no known zone. utc: an instant.
Kind = Literal["elapsed", "local", "utc"]

# pandas parses date-times of unknown format slowly, one by one, so it is given only the distinct days.
_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,\s]+)?(?P<day>.*?)(?:(?:^|[T_]|\b[\s,:-]+)"
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d+|:\d{3,})?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<zone>.*))?$"
)
# As git, Twitter and Unix's date write them: Wed Jan 31 13:05:09 2024 +0100, or with the zone before the year.
_YEAR_AFTER_CLOCK = r"^([A-Za-z,. ]+\d\d?) +(\d\d?:\d\d\S*(?: +[-+A-Za-z]\S*)*) +(\d{4})( .*)?$"
_MONTHS = ("%Y %m", "%m %Y")
_ORDERED_DAYS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
LATEST_SHORT_YEAR = 2049  # a two-digit year that pandas puts later is more likely of the last century
# Abbreviations with several meanings, such as CST and IST, are left out.
_ZONE_HOURS = {"": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "jst": 9, "est": -5, "edt": -4, "pst": -8, "pdt": -7}


def parse_by_format(values: pd.Series, place: str, format: str, section: str) -> tuple[np.ndarray, Kind]:
    """Nanoseconds since 1970, or since midnight if the `strptime` format has no date."""
    text = values.astype("str").str.strip()
    if re.fullmatch(r"(%[YymdjHMS])+(\.?%f)?", format):
        text = with_leading_zeros(text if "." in format else text.str.removesuffix(".0"), format)
    zoned = "%z" in format.lower()
    try:
        stamps = pd.to_datetime(text, format=format, errors="coerce", utc=zoned)
    except (ValueError, re.error) as error:
        raise ConfigError(f"{section}.time_format is {format!r}, which is not a strptime format ({error}).") from None
    dated = re.search("%[YymdjbB]", format)
    nanoseconds = _nanoseconds(stamps if dated else stamps + (datetime(1970, 1, 1) - datetime(1900, 1, 1)))
    problem = f"is not a time of the form {format}. Fix the row, or set {section}.time_format."
    check_cells(place, values, nanoseconds != pd.NaT.value, problem)
    return nanoseconds, "elapsed" if not dated else "utc" if zoned else "local"


def with_leading_zeros(text: pd.Series, format: str) -> pd.Series:
    """Restore what numbers lose: 930 is 0930 in %H%M. Fractions without a point come in threes of digits."""
    width = len(datetime(2000, 1, 1).strftime(re.sub(r"\.?%f", "", format)))
    if format.endswith(".%f"):
        parts = text.str.partition(".")
        return parts[0].str.zfill(width) + "." + parts[2].str.zfill(1)
    longest = text.str.len().max()
    return text.str.zfill(max(width + 3, longest + (width - longest) % 3) if format.endswith("%f") else width)


def parse_date_times(
    values: pd.Series, place: str, order: str | None, section: str
) -> tuple[np.ndarray, Kind, str | None]:
    """Nanoseconds since 1970, or since midnight for times of day; and the order of day and month, if one shows."""
    text = pc.utf8_trim_whitespace(pa.array(values))
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):  # ISO 8601 is several times faster. Its first value tells a column that is not.
            text[:1].cast(pa.timestamp("ns", zone))
            return text.cast(pa.timestamp("ns", zone)).cast(pa.int64()).to_numpy(), "utc" if zone else "local", None
    if re.fullmatch(_YEAR_AFTER_CLOCK, text[0].as_py()):
        text = pc.replace_substring_regex(text, _YEAR_AFTER_CLOCK, r"\1 \3 \2\4")
    parts = pa.table(pc.extract_regex(text, _PARTS)).to_pandas().fillna("")
    unknown = (
        f"is not a time in a known spelling. Fix the row, or give the spelling as {section}.time_format, such as "
        "'%d.%m.%Y %Hh%M'."
    )
    hour, minute, second = (_whole(parts[name]) for name in ("hour", "minute", "second"))
    half, has_day, has_zone = parts["half"].str.lower(), parts["day"] != "", parts["zone"] != ""
    dated = has_day.iloc[0]
    # 45:10 may well be minutes and seconds, but 45:10:00 is a stopwatch's.
    on_clock = ((hour <= 24) | ((parts["second"] != "") & (not dated))) & (minute < 60) & (second <= 60)
    codes, zones = pd.factorize(parts["zone"].str.lower())
    offsets = np.array([_zone_seconds(zone) for zone in zones], float)[codes]
    check_cells(place, values, on_clock & ~np.isnan(offsets) & (has_day if dated else parts["hour"] != ""), unknown)
    check_cells(
        place, values, has_day == dated, "has a date, and the first row has none. Give every time a date, or none."
    )
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
    nanoseconds = (hour * 3600 + minute * 60 + second - offsets.astype(np.int64)) * SECOND
    nanoseconds += _whole(parts["fraction"].str.slice(1, 10).str.ljust(9, "0"))
    shown_order = None
    if dated:
        codes, days = pd.factorize(parts["day"])
        (format, best), *others = _readings(pd.Series(days), order, has_clock=parts["hour"].iloc[0] != "")
        shown_order = next((name for name, formats in _ORDERED_DAYS.items() if format in formats), None)
        if order:
            unknown += f" Dates are read in the order {order}, which {section}.date_order changes."
        check_cells(place, values, (best != pd.NaT.value)[codes], unknown)
        problem = f"may have the day, the month or the year first. Set {section}.date_order to dmy, mdy or ymd."
        for _, other in others:
            if (other != pd.NaT.value).all():
                check_cells(place, values, (other == best)[codes], problem)
        nanoseconds += best[codes]
    problem = "and the first row differ in having a zone. Give every time a zone, or none."
    check_cells(place, values, has_zone == has_zone.iloc[0], problem)
    return nanoseconds, "elapsed" if not dated else "utc" if has_zone.iloc[0] else "local", shown_order


def _readings(days: pd.Series, order: str | None, has_clock: bool) -> list[tuple[str, np.ndarray]]:
    """Each format that the days may have, with their midnights in it. The one to take comes first."""
    has_century = days.str.contains(r"\d{4}")

    def midnights(text: pd.Series, format: str) -> tuple[str, np.ndarray]:
        read = pd.to_datetime(text, format=format, errors="coerce", utc=True, yearfirst=order == "ymd")
        return format, _nanoseconds(read.where(has_century | (read.dt.year <= LATEST_SHORT_YEAR)))

    if re.search("[A-Za-z]{3}", days[0]):
        numbers = days.str.count(r"\d+")
        return [midnights(days.where((numbers == numbers[0]) & numbers.between(1, 2)), "mixed")]
    spaced = days.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", regex=True)
    spaced = spaced.str.replace(r"[-./\s]+", " ", regex=True).str.strip()
    formats = ["%Y %m %d"] if has_clock else ["%Y %m %d", *_MONTHS]
    formats += _ORDERED_DAYS[order] if order else [*_ORDERED_DAYS["dmy"], *_ORDERED_DAYS["mdy"]]
    readings = [midnights(spaced, format) for format in formats]
    readings.sort(key=lambda reading: (reading[1] == pd.NaT.value).sum())
    # A leading two-digit year is a rival but is never taken unasked, as one slip such as 31-02-24 would select it.
    return readings if order else [*readings, midnights(spaced, *_ORDERED_DAYS["ymd"])]


def _nanoseconds(stamps: pd.Series) -> np.ndarray:
    """Since 1970, with NaT's value for what is missing or beyond their range."""
    index = pd.DatetimeIndex(stamps).tz_localize(None)
    return index.where((index >= pd.Timestamp.min) & (index <= pd.Timestamp.max)).as_unit("ns").asi8


def _whole(digits: pd.Series) -> np.ndarray:
    return pa.array(digits.str.zfill(1)).cast(pa.int64()).to_numpy()


def _zone_seconds(zone: str) -> float | None:
    if offset := re.fullmatch(r"(?:utc|gmt)?(z|[-+]\d\d(?::?\d\d)?)(?:\s*[\[(]?[a-z][\w/ ]*[\])]?)?", zone):
        with suppress(ValueError):
            return -datetime.fromisoformat(f"1970-01-01T00:00{offset[1].upper()}").timestamp()
    return _ZONE_HOURS[zone] * 3600 if zone in _ZONE_HOURS else None
