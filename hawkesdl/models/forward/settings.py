"""The `forecast` section of a config."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from hawkesdl.settings import Settings

_UNITS = {"ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86_400}


def _in_seconds(span: Any) -> Any:
    if not isinstance(span, str):
        return span.total_seconds() if isinstance(span, timedelta) else span
    if not (found := re.fullmatch(rf"\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*({'|'.join(_UNITS)})?\s*", span)):
        raise ValueError(f"it should be seconds, or a number with one of the units {', '.join(_UNITS)}")
    return float(found[1]) * _UNITS[found[2] or "s"]


Seconds = Annotated[float, Field(gt=0, le=1e12), BeforeValidator(_in_seconds)]


class ForecastSettings(Settings):
    horizons: tuple[Seconds, ...] = Field((), max_length=100, description="How far ahead to count, in seconds.")
    at: tuple[float, ...] = Field((), description="The origins. Unset: the end of each window.")
    every: Seconds | None = Field(
        None, description="Backtest: an origin every so many seconds of the untrained events."
    )
    paths: int = Field(1000, ge=2, le=1_000_000, description="Paths drawn from each origin.")
    keep_paths: bool = Field(False, description="Also write the events of every path.")
    next_events: int = Field(1, ge=1, le=1000, description="For how many of the next events to give the wait and type.")
    covariates: Literal["auto", "given", "modelled", "held"] = Field(
        "auto",
        description="Their future. `auto` is `given` where `--states` goes beyond the origin, except in a backtest.",
    )
    rivals: bool = Field(True, description="Score a Hawkes process in a backtest too.")
    figures: bool = Field(True, description="Draw the figures. Their tables are written either way.")

    @field_validator("horizons", "at", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        """One number, an array, or `1,10` as after the flag."""
        if isinstance(value, str):
            return value.split(",")
        value = value.tolist() if hasattr(value, "tolist") else value
        return (
            [value]
            if isinstance(value, int | float | timedelta)
            else list(value)
            if isinstance(value, range)
            else value
        )
