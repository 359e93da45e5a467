"""The clock on the wall, which people's days follow into summer time and out of it. Events are timed in UTC."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from hawkesdl.events.clock import DAY, HOUR, WEEK
from hawkesdl.events.table import DAYS_ZONE, EventTable
from hawkesdl.settings import Settings

_DAYS_BEFORE, _DAYS_AFTER = 5 * 366, 25 * 366  # the events, for which the changes are kept
_QUARTERS = 900.0 * np.arange(97)  # of an hour, through a day. Clocks change at one of these
_RAMP = 1e-3  # seconds that a change takes, since a line through points can be traced


class LocalClock(Settings):
    changes: tuple[float, ...] = Field(description="When it is put forward or back, in the events' seconds.")
    jumps: tuple[float, ...] = Field(description="By how many seconds. The first sets it to its zone.")

    @classmethod
    def of(cls, events: EventTable) -> "LocalClock | None":
        """None if their zone is unknown or never changes, or their ticks are too long to show it."""
        zone, origin = events.facts.get(DAYS_ZONE), events.facts.get("time_origin")
        if zone is None or not events.facts.get("time_origin_in_utc") or events.observed.tick > HOUR:
            return None

        def offsets(seconds: np.ndarray) -> np.ndarray:
            utc = pd.DatetimeIndex(np.datetime64(str(origin), "s") + seconds.ravel().astype("m8[s]"), tz="UTC")
            ahead = utc.tz_convert(zone).tz_localize(None) - utc.tz_localize(None)
            return ahead.total_seconds().to_numpy().reshape(seconds.shape)

        first, last = events.windows["start"].min() // DAY, events.windows["end"].max() // DAY
        days = DAY * np.arange(first - _DAYS_BEFORE, last + _DAYS_AFTER)
        quarters = days[np.flatnonzero(np.diff(offsets(days))), None] + _QUARTERS
        jumps = np.diff(offsets(quarters))
        if not jumps.any():
            return None
        return cls(changes=(days[0], *quarters[:, 1:][jumps != 0]), jumps=(*offsets(days[:1]), *jumps[jumps != 0]))

    def reading(self, times: Any) -> Any:
        """What it shows. This can be traced."""
        return times + self.summed(np.array(self.jumps), times)

    def summed(self, amounts: np.ndarray, times: Any) -> Any:
        """Of an amount for each change, over the changes up to each time. This can be traced."""
        knots = np.add.outer(self.changes, [-_RAMP, 0]).ravel()
        return np.interp(times, knots, np.append(0, amounts.cumsum()).repeat(2)[1:-1])


def may_follow_clock(period: float | None) -> bool:
    """Whether it is a week, a day or another whole part of a week that an hour's change would show in."""
    return period is not None and HOUR < period <= WEEK and abs(WEEK / period - round(WEEK / period)) < 1e-6
