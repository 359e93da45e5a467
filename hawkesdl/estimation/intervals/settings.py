"""The `intervals` section of a config."""

from pydantic import Field

from hawkesdl.settings import Settings


class IntervalSettings(Settings):
    level: float | None = Field(
        None, ge=0.5, lt=1, description="Level of pointwise intervals for the probabilities, such as 0.9. Unset: none."
    )
    pairs: int = Field(8, ge=2, le=100, description="Splits of the events into two halves. Each half is refitted.")
