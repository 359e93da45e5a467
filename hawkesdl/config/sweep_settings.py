"""The `sweep` section of a config."""

from typing import Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from hawkesdl.settings import Settings


class SweepSettings(Settings):
    grid: dict[str, Any] = Field({}, description="For each dotted config key, the list of values to try.")
    replicates: int = Field(1, ge=1, le=10_000, description="Fits of each cell, each with a seed of its own.")
    jobs: int | None = Field(None, ge=1, description="Fits at once. Unset: one a core, or one a cluster thread.")
    scheduler: str | None = Field(None, description="Address of a Dask scheduler. Unset: this machine.")
    scored_events: int = Field(
        8192, ge=100, description="Most events of a fresh sample that are scored, spread evenly over it."
    )
    smoothness: tuple[PositiveFloat, ...] = Field(
        (), description="beta of Theorem 3.1, innermost function first. Draws its rate in the convergence plot."
    )
    dimensions: tuple[PositiveInt, ...] = Field(
        (), description="t of Theorem 3.1: how many variables each of those functions depends on."
    )

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.smoothness) != len(self.dimensions):
            raise ValueError("smoothness and dimensions should be lists of one length, such as [2] and [3]")
        return self
