"""How the events were recorded. It is worked out once, on reading, and every learner, score and split follows it."""

from pydantic import Field

from hawkesdl.settings import Settings


class ObservationSettings(Settings):
    """The keys of the `table` section that say what the data cannot."""


class Observed(Settings):
    tick: float = Field(0, description="The clock's step in seconds, or 0. An event at t came in (t - tick, t].")
    ordered_ties: bool = Field(False, description="Events at one time are in the order in which they came.")
    shared_calendar: bool = Field(False, description="The windows run side by side, on one clock.")
