"""What an amount's network reads of a date: how late in the record it is, the day of the week and the time of day."""

from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.events.clock import DAY
from hawkesdl.events.table import DAYS_ZONE, EventTable
from hawkesdl.settings import Settings

_LEAST_DAYS = 14  # in which a week repeats
_PARTS_OF_DAY = 6


class Calendar(Settings):
    """first, last: the times of training, beyond which a trend stays flat. ahead: the seconds of its zone, on UTC."""

    first: float
    last: float
    ahead: float = 0

    @classmethod
    def of(cls, events: EventTable) -> "Calendar | None":
        """None unless the events have dates, over some weeks."""
        times, facts = events.frame["time"].to_numpy(float), events.facts
        if "time_origin" not in facts or np.ptp(times) < _LEAST_DAYS * DAY:
            return None
        zone = facts.get(DAYS_ZONE) if facts.get("time_origin_in_utc") else None
        ahead = pd.Timestamp(str(facts["time_origin"]), tz="UTC").tz_convert(zone or "UTC").utcoffset()
        return cls(first=times.min(), last=times.max(), ahead=ahead.total_seconds())

    def inputs(self, time: Any) -> Any:
        """This can be traced."""
        parts = np.floor((time + self.ahead) * (_PARTS_OF_DAY / DAY) + 1e-6)
        days = np.floor((parts + 0.5) / _PARTS_OF_DAY)
        of_week, of_day = days - 7 * np.floor((days + 0.5) / 7), parts - _PARTS_OF_DAY * days
        trend = (np.clip(time, self.first, self.last) - self.first) / (self.last - self.first)
        return np.concatenate([trend, 1.0 * (of_week == np.arange(7)), 1.0 * (of_day == np.arange(_PARTS_OF_DAY))])
