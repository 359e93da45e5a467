"""The units of time, and spans that are written with one."""

import re

UNITS = {"d": 86_400 * 10**9, "h": 3600 * 10**9, "min": 60 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
UNKNOWN = "unknown"  # the unit of plain numbers
SPAN = rf"\s*(?P<number>[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)\s*(?P<unit>{'|'.join(UNITS)})?\s*"


def span_seconds(text: str) -> float:
    if not (found := re.fullmatch(SPAN, text)):
        raise ValueError(f"it should be seconds, or a number with one of the units {', '.join(UNITS)}")
    return float(found["number"]) * (UNITS[found["unit"] or "s"] / UNITS["s"])
