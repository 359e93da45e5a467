"""Whether numbers count seconds, as results do, or the unit that was stated for the training table."""

import math
from dataclasses import dataclass

from hawkesdl.events.reading.dates import SECOND
from hawkesdl.events.units import UNITS

LEAST_EVENTS = 30  # to tell their pace
_LEAST_FACTOR = 20  # by which a burst or a lull could not change that pace


@dataclass(frozen=True)
class StatedUnit:
    """last_time, mean_wait: of the training events, in seconds."""

    name: str
    last_time: float
    mean_wait: float

    @property
    def seconds(self) -> float:
        return UNITS[self.name] / SECOND

    def has_size_of_table(self, number: float) -> bool:
        """Whether a time is more like the numbers in the table than like their seconds."""
        if self.seconds < 1:
            return number > 2 * self.last_time
        return 0 < number * self.seconds <= 2 * self.last_time

    def evident_in(self, latest: float, wait: float) -> str | None:
        """The unit of events' numbers, if both the latest and the mean wait between them show it."""
        if not (wait > 0 and self.mean_wait > 0):
            return None
        log_unit = math.log(self.seconds)
        pace = math.log(self.mean_wait / wait) / log_unit  # 0 for seconds, and 1 for the table's unit
        margin = max(0.5, math.log(_LEAST_FACTOR) / abs(log_unit))
        if self.has_size_of_table(latest):
            return self.name if pace > margin else None
        return "s" if pace < 1 - margin else None
