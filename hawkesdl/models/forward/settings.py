"""The `forecast` section of a config."""

from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from hawkesdl.events.units import span_seconds
from hawkesdl.settings import Settings


def _in_seconds(span: Any) -> Any:
    if isinstance(span, str):
        return span_seconds(span)
    return span.total_seconds() if isinstance(span, timedelta) else span


def as_list(value: Any) -> Any:
    """One number, an array, or `1,10` as after a flag."""
    if isinstance(value, str):
        return value.split(",")
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, int | float | timedelta):
        return [value]
    return list(value) if isinstance(value, range) else value


Seconds = Annotated[float, Field(gt=0, le=1e12), BeforeValidator(_in_seconds)]


class ForecastSettings(Settings):
    horizons: tuple[Seconds, ...] = Field(
        (), max_length=100, description="How far ahead to count events, in seconds (`--horizon`)."
    )
    at: tuple[float, ...] = Field((), description="The times to forecast from. Default: each window's end.")
    every: Seconds | None = Field(
        None,
        description="Backtest at this mean interval, in seconds.",
    )
    paths: int = Field(1000, ge=2, le=1_000_000, description="The number of paths drawn per forecast.")
    keep_paths: bool = Field(False, description="Also write the events of every path.")
    next_events: int = Field(1, ge=1, le=1000, description="For how many events to forecast the wait and type.")
    above: dict[str, tuple[float, ...]] = Field(
        {}, description="For each amount, thresholds for chances of exceedance. Default: inferred."
    )
    map_cells: int = Field(32, ge=2, le=100, description="The cells along a map's longer side.")
    covariates: Literal["auto", "given", "modelled", "held"] = Field(
        "auto",
        description="Where the covariates' future comes from.",
    )
    rivals: bool = Field(True, description="Score a Hawkes process in a backtest too.")
    figures: bool = Field(True, description="Draw the figures.")

    @field_validator("horizons", "at", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return as_list(value)
