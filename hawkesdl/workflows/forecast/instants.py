"""Origins as users write them, in seconds on the clock of a fit's events."""

from collections.abc import Sequence
from datetime import date, timedelta

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.times import Spelling, parse_times
from hawkesdl.wording import cell
from hawkesdl.workflows.fitted import Fit

Times = Sequence[float | str] | np.ndarray | float | str | date | timedelta

_LEAST_UNIX = 1e8  # a smaller number is seconds from the events' first midnight, even if they are from 1970
_HOW_TO_WRITE = {
    "elapsed": "have no dates. Give seconds, or a time of day such as 10:30:00",
    "local": "have dates with no zone. Give seconds, or a date such as 2024-01-31T10:30:00",
    "utc": "have zoned or Unix times. Give seconds, or a date with its zone such as 2024-01-31T10:30:00Z",
}


def on_clock(at: Times | None, fitted: Fit) -> list[float] | None:
    """Each of `at` is a number of seconds or a time as the events had it: a date, a time of day, or a Unix time."""
    if at is None:
        return None
    given = pd.Series(at.split(",") if isinstance(at, str) else np.ravel(np.asarray(at)))
    given = given if given.dtype.kind in "iuf" else given.astype(str).str.strip()
    seconds = np.array(pd.to_numeric(given, errors="coerce"), float)
    table, facts = fitted.reading, fitted.origin["facts"]
    origin = np.datetime64(str(table.origin), "D") if facts.get("time_origin") else None
    kind = "elapsed" if origin is None else "utc" if facts.get("time_origin_in_utc") else "local"
    written = np.isnan(seconds)
    if origin is not None and kind == "utc" and "time_unit" in facts:
        written |= seconds >= max(origin.astype("M8[s]").astype(float), _LEAST_UNIX)
    if written.any():
        spelling = Spelling(date_order=table.date_order, zone=table.time_zone)
        refusal = ConfigError(f"--at has {cell(given[written].tolist())}, but the fit's events {_HOW_TO_WRITE[kind]}.")
        try:
            times = parse_times(given[written].rename("time"), "--at", spelling)
        except DataError as error:
            raise refusal from error
        if times.kind != kind:
            raise refusal
        seconds[written] = times.seconds(origin)
    return seconds.tolist()
