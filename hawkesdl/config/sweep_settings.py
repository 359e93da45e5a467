"""The `sweep` section of a config."""

from typing import Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from hawkesdl.settings import Settings


class SweepSettings(Settings):
    grid: dict[str, Any] = Field({}, description="The values to try, for each dotted config key (`--grid`).")
    replicates: int = Field(1, ge=1, le=10_000, description="Fits per cell, each with its own seed.")
    jobs: int | None = Field(None, ge=1, description="How many fits run at once. Default: one per core.")
    scheduler: str | None = Field(None, description="The address of a Dask scheduler. Default: this machine.")
    scored_events: int = Field(8192, ge=100, description="The most events of a fresh sample to score.")
    smoothness: tuple[PositiveFloat, ...] = Field(
        (), description="The smoothness of each function in Theorem 3.1, innermost first."
    )
    dimensions: tuple[PositiveInt, ...] = Field((), description="The number of variables of each.")

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.smoothness) != len(self.dimensions):
            raise ValueError("smoothness and dimensions should be lists of one length, such as [2] and [3]")
        return self
