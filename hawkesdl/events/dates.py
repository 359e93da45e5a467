"""Date-times written as text. Each is split into day, clock and zone; the few distinct days are parsed one by one."""

import re
from collections.abc import Callable
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hawkesdl.events.numbers import cell_error

SECOND = 10**9
DAY = 86_400 * SECOND

_PARTS = (
    r"(?i)^(?P<day>.*?)[T\s,_-]*(?:(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<zone>.*))?$"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Abbreviations with several meanings, such as CST and IST, are left out.
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "jst": 9, "est": -5, "edt": -4, "pst": -8, "pdt": -7}
_NO_TIME = "is not a time. Write seconds as a number, or a date-time such as 2024-01-31 09:30:00.25+01:00."


def parse_date_times(values: pd.Series, place: str, order: str | None, section: str) -> tuple[np.ndarray, bool, bool]:
    """Nanoseconds since 1970 (or since midnight), whether the values have dates, and whether they have zones."""
    text = pc.utf8_trim_whitespace(pa.array(values))
    for zone in (None, "UTC"):
        try:  # ISO 8601 is several times faster. Its first value tells a column that is not.
            text[:1].cast(pa.timestamp("ns", zone))
            return text.cast(pa.timestamp("ns", zone)).cast(pa.int64()).to_numpy(), True, zone is not None
        except pa.ArrowInvalid:
            continue
    parts = pc.extract_regex(text, _PARTS)

    def check(valid: np.ndarray, problem: str = _NO_TIME) -> None:
        if not valid.all():
            raise cell_error(place, values, int(valid.argmin()), problem)

    def field(name: str) -> pd.Series:
        return pc.struct_field(parts, name).to_pandas().fillna("")

    def number(digits: pd.Series) -> np.ndarray:
        return pa.array(digits.str.zfill(1)).cast(pa.int64()).to_numpy()

    hour, minute, second = (number(field(name)) for name in ("hour", "minute", "second"))
    half, days, zones = field("half").str.lower(), field("day"), field("zone").str.lower()
    dated, zoned = bool(days.iloc[0]), bool(zones.iloc[0])
    check(
        ((hour <= 24) | (not dated))
        & (minute < 60)
        & (second <= 60)
        & ((days != "") | (field("hour") != "")).to_numpy()
    )
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
    offsets = _each_distinct(zones, _zone_seconds)
    check(~np.isnan(offsets))
    counts = np.zeros(len(values))
    if dated:
        orders = [order] if order else ["dmy", "mdy"]
        readings = [_each_distinct(days, lambda day, order=order: _day_count(day, order)) for order in orders]
        readings.sort(key=lambda reading: np.isnan(reading).sum())
        counts = readings[0]
        check(~np.isnan(counts))
        if not np.isnan(readings[-1]).any():
            check(
                counts == readings[-1], f"may have the day or the month first. Set {section}.date_order to dmy or mdy."
            )
    check(((days != "") == dated).to_numpy())
    check(((zones != "") == zoned).to_numpy(), "and the first row differ in having a zone. Give all one, or none.")
    seconds = (counts * 86_400 - offsets).astype(np.int64) + hour * 3600 + minute * 60 + second
    return seconds * SECOND + number(field("fraction").str.slice(0, 9).str.ljust(9, "0")), dated, zoned and dated


def _each_distinct(texts: pd.Series, parse: Callable[..., int | None]) -> np.ndarray:
    codes, distinct = pd.factorize(texts)
    return np.array([parse(text) for text in distinct], float)[codes]


def _zone_seconds(zone: str) -> int | None:
    if offset := re.fullmatch(r"(?:utc|gmt)?([-+])(\d\d?):?(\d\d)?(?:\s*[\[(]?[a-z][\w/ ]*[\])]?)?", zone):
        return int(offset[1] + "1") * (int(offset[2]) * 3600 + int(offset[3] or 0) * 60)
    return 0 if not zone else _ZONE_HOURS[zone] * 3600 if zone in _ZONE_HOURS else None


def _day_count(text: str, order: str) -> int | None:
    """Days since 1970. `order` matters only where neither a leading year nor a month's name settles it."""
    numbers = re.findall(r"\d+", text)
    months = [word[:3] for word in re.findall("[a-z]+", text.lower()) if word[:3] in _MONTHS]
    if len(numbers) == 1 and len(numbers[0]) == 8:
        numbers = [numbers[0][:4], numbers[0][4:6], numbers[0][6:]]
    if months and len(numbers) == 2:
        numbers, order = [numbers[0], str(_MONTHS.index(months[0]) + 1), numbers[1]], "dmy"
    if len(numbers) != 3:
        return None
    parts = dict(zip("ymd" if len(numbers[0]) == 4 else order, map(int, numbers), strict=True))
    year = parts["y"] + (0 if parts["y"] > 99 else 2000 if parts["y"] < 69 else 1900)
    try:
        return (date(year, parts["m"], parts["d"]) - date(1970, 1, 1)).days if 1678 <= year < 2262 else None
    except (ValueError, OverflowError):
        return None
