"""Numbers that spell a date or a clock, such as 20240531, read by arithmetic that an exported graph can repeat."""

import re
from datetime import date
from typing import Any

from hawkesdl.events.reading.dates import LATEST_SHORT_YEAR
from hawkesdl.events.reading.numeric_times import SPREADSHEET, SPREADSHEET_DAYS

_DAY = 86_400
_YEARS = (1678, 2261)  # as in a table


def can_read(format: str) -> bool:
    return format == SPREADSHEET or bool(re.fullmatch(r"(%[YymdHMS])+(\.%f)?|%Y%m%d%H%M%S%f", format))


def is_dated(format: str) -> bool:
    return format == SPREADSHEET or "%y" in format.lower()


def read_digits(numbers: Any, format: str, origin: date | None) -> tuple[Any, Any]:
    """Whether each number fits the format, and its seconds since the midnight of `origin`, or since any midnight."""
    origin_days = 0 if origin is None else (origin - date(1970, 1, 1)).days
    if format == SPREADSHEET:
        milliseconds = _quotient((numbers - (SPREADSHEET_DAYS[0] + origin_days)) * (1000 * _DAY) + 0.5, 1)
        return (numbers > SPREADSHEET_DAYS[0]) & (numbers < SPREADSHEET_DAYS[1]), milliseconds / 1000
    fraction, rest = numbers % 1, _quotient(numbers, 1)
    fields: dict[str, Any] = {"m": 1, "d": 1, "H": 0, "M": 0, "S": 0, "f": 0}
    for code in reversed(re.findall("%(.)", format.removesuffix(".%f"))):
        size = {"Y": 10_000, "f": 1000}.get(code, 100)
        fields[code], rest = rest % size, _quotient(rest, size)
    fits = (rest == 0) & (fields["H"] < 24) & (fields["M"] < 60) & (fields["S"] < 60)
    if not format.endswith(".%f"):
        fits = fits & (fraction == 0)
    seconds = fields["H"] * 3600 + fields["M"] * 60 + fields["S"] + fields["f"] / 1000 + fraction
    if not is_dated(format):
        return fits, seconds
    month, day = fields["m"], fields["d"]
    year = fields["Y"] if "Y" in fields else LATEST_SHORT_YEAR - (LATEST_SHORT_YEAR - fields["y"]) % 100
    days = _days_before(year, month) + day - 1
    fits = fits & (year >= _YEARS[0]) & (year <= _YEARS[1]) & (month >= 1) & (month <= 12)
    return fits & (day >= 1) & (days < _days_before(year, month + 1)), (days - origin_days) * _DAY + seconds


def _days_before(year: Any, month: Any) -> Any:
    """From 1970 to the month's first day. Years are counted from March, so that a leap day comes last."""
    months = 12 * year + month - 3
    years = _quotient(months, 12)
    leap_days = _quotient(years, 4) - _quotient(years, 100) + _quotient(years, 400)
    return 365 * years + leap_days + _quotient(153 * (months % 12) + 2, 5) - 719_468


def _quotient(numbers: Any, divisor: int) -> Any:
    """Exact for Python's whole numbers of any size."""
    return numbers // divisor if isinstance(numbers, int) else (numbers - numbers % divisor) / divisor
