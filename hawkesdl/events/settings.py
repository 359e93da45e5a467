"""The `table` and `history` sections of a config."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from hawkesdl.settings import Settings

OUTCOME_PREFIX = "outcome_"

TimeUnit = Literal["d", "h", "min", "s", "ms", "us", "ns"]
DateOrder = Literal["dmy", "mdy", "ymd"]
LabelReading = Literal["text", "number"]
Weighting = Literal["value", "log", "exp"]
Scale = Annotated[float, Field(ge=1e-9, le=1e12)]


def _as_texts(values: Any) -> Any:
    """One value, several, or several with commas between."""
    listed = values if isinstance(values, list | tuple) else str(values).split(",")
    return tuple(text for value in listed if (text := str(value).strip()))


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]


class ObservationSettings(Settings):
    """The keys of the `table` section that say what the data cannot."""

    tick: float | None = Field(
        None, ge=0, description="The resolution of the times in seconds, or 0 for none. Default: inferred."
    )
    ordered_ties: bool | None = Field(None, description="Whether tied rows are in their true order. Default: false.")
    shared_calendar: bool | None = Field(None, description="Whether the windows share one clock. Default: inferred.")
    window_length: float | None = Field(None, gt=0, description="The length of every window, in seconds.")
    window_start: Literal["first_event", "first_state"] | None = Field(
        None, description="Where each window starts. Default: inferred."
    )
    window_end: Literal["last_event", "last_state", "together"] | None = Field(
        None, description="Where each window ends. Default: inferred."
    )
    states_at_stamp: Literal["before", "after"] | None = Field(
        None, description="Whether a state came `before` or `after` events with its timestamp. Default: inferred."
    )
    repeated_rows: Literal["keep", "drop"] | None = Field(
        None, description="Whether to `keep` or `drop` identical rows. Default: inferred."
    )
    missing_periods: Literal["zero", "unobserved"] | None = Field(
        None,
        description="Whether a period with no count is `zero` or `unobserved`. Default: inferred.",
    )
    subject_covariates: Texts | None = Field(
        None, description="The columns that hold for a whole window. Default: inferred."
    )

    @property
    def sets_bounds(self) -> bool:
        return bool(self.window_length or self.window_start or self.window_end)

    @property
    def bounds_need_states(self) -> bool:
        return self.window_start == "first_state" or self.window_end == "last_state"


class ReadSettings(ObservationSettings):
    columns: dict[str, str] = Field({}, description="Your file's name for each column, such as {time: ts, type: side}.")
    time_unit: TimeUnit | None = Field(None, description="The unit of numeric times. Default: inferred.")
    time_format: str | None = Field(
        None, description="A `strptime` format, or `spreadsheet` for day numbers. Default: inferred."
    )
    date_order: DateOrder | None = Field(None, description="How to read dates such as 01/02/2024. Default: inferred.")
    time_zone: str | None = Field(None, description="The zone of date-times that name none, such as Europe/Paris.")
    origin: date | None = Field(None, description="The day whose midnight is time 0. Default: the first event's.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, `.` or `,`. Default: inferred.")
    categorical: tuple[str, ...] = Field((), description="Numeric columns to read as labels.")
    labels: dict[str, LabelReading] = Field(
        {}, description="For each column, `text` keeps 038 and 38 apart, and `number` joins them."
    )
    windows: str | None = Field(
        None, description="A table of `window`, `start`, `end` and any covariates. Default: inferred."
    )
    censored: Texts | None = Field(
        None, description="The values of `status` that mean no event. Default: 0, false, or a word such as `censored`."
    )

    @property
    def has_status(self) -> bool:
        """Whether the table is a counting process: each row is a time at risk, which may end in an event."""
        return "start" in self.columns or "status" in self.columns

    @property
    def has_counts(self) -> bool:
        return "count" in self.columns


class HistorySettings(Settings):
    enabled: bool | None = Field(None, description="Whether to add them. Default: true for `ingest`.")
    scales: tuple[Scale, ...] | None = Field(
        None, min_length=1, max_length=16, description="Up to 16 decay times, in seconds. Default: inferred."
    )
    by: Literal["class", "type"] | None = Field(
        None, description="Whether to count by `class` or by `type`. Default: `class`, up to 16 classes."
    )
    gap: bool = Field(True, description="Add the log time since the last event.")
    recent: int | None = Field(
        None,
        ge=0,
        le=32,
        description="How many of the latest events' types to add. Default: 3 for two types, 1 for up to 50, else 0.",
    )
    weights: dict[str, Weighting] = Field({}, description="Weight events by an outcome's `value`, `log` or `exp`.")
