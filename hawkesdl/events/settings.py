"""The `table` and `history` sections of a config."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from hawkesdl.events.observed import ObservationSettings
from hawkesdl.settings import Settings

OUTCOME_PREFIX = "outcome_"

TimeUnit = Literal["h", "min", "s", "ms", "us", "ns"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Weighting = Literal["value", "log", "exp"]
Scale = Annotated[float, Field(ge=1e-9, le=1e12)]


class ReadSettings(ObservationSettings):
    columns: dict[str, str] = Field({}, description="New name: the file's name, such as {time: ts, type: side}.")
    time_unit: TimeUnit | None = Field(None, description="Of numeric times. Unset: seconds, or a Unix time's own.")
    time_format: str | None = Field(None, description="Such as '%d.%m.%Y %Hh%M', or spreadsheet. Unset: recognised.")
    date_order: DateOrder | None = Field(None, description="For dates such as 01/02/2024.")
    time_zone: str | None = Field(None, description="The zone of date-times that name none, such as Europe/Paris.")
    origin: date | None = Field(None, description="The day whose midnight is time 0. Unset: the first event's.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, where numbers leave it open.")
    categorical: tuple[str, ...] = Field((), description="Columns whose values are labels as written, even if numbers.")
    windows: str | None = Field(None, description="A table of window, start and end. Unset: inferred.")


class HistorySettings(Settings):
    enabled: bool | None = Field(None, description="Add history covariates. Unset: yes for `ingest`.")
    scales: tuple[Scale, ...] | None = Field(
        None, min_length=1, max_length=16, description="Decay times in seconds. Unset: from the training events' gaps."
    )
    by: Literal["class", "type"] | None = Field(None, description="What is counted. Unset: class, up to 16 classes.")
    gap: bool = Field(True, description="Add the log time since the last event.")
    recent: int | None = Field(
        None,
        ge=0,
        le=32,
        description="How many of the latest events' types to add. Unset: 3 for two types, 1 up to 50.",
    )
    weights: dict[str, Weighting] = Field(
        {}, description="Also count events weighted by these `outcome_*` columns: by value, log(1 + value) or exp."
    )
