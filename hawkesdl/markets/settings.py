"""The `ingest` section of a config."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, PositiveInt, field_validator

from hawkesdl.events.settings import DateOrder, TimeUnit
from hawkesdl.models.forward.settings import Seconds, as_list
from hawkesdl.settings import Settings

Format = Literal["lobster", "databento", "tardis", "binance", "taq", "custom"]
Column = str | PositiveInt
Values = tuple[str | int, ...]
DAY = 86_400

_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_CLOCK = r"(\d{1,2}):([0-5]\d)(?::([0-5]\d))?"


class TableMap(Settings):
    """Where a table keeps what both trades and quotes have. A column is a name, or a position counted from 1."""

    files: str | None = Field(None, description="A pattern of file names, such as `*trades*`. Default: inferred.")
    time: Column = Field("time", description="Date-times, Unix times, or times of day.")
    date: Column | None = Field(None, description="The date of each time of day. Default: from the file name.")
    symbol: Column | None = Field(None, description="The instrument. Default: `symbol`, if present.")
    venue: Column | None = Field(None, description="The exchange.")
    keep: dict[PositiveInt | str, Values] = Field(
        {}, description="Keep only rows with these values, such as {Venue: [XPAR]}."
    )
    leave_out: dict[PositiveInt | str, Values] = Field(
        {}, description="Drop rows with these values, such as {Cond: [O, C]}."
    )


class TradeMap(TableMap):
    price: Column = Field("price", description="The fill's price.")
    size: Column = Field("size", description="The fill's quantity.")
    side: Column | None = Field(None, description="The aggressor's side. Default: `side`, else inferred.")


class QuoteMap(TableMap):
    bid: Column = Field("bid", description="The best bid.")
    bid_size: Column = Field("bid_size", description="The quantity at the best bid.")
    ask: Column = Field("ask", description="The best ask.")
    ask_size: Column = Field("ask_size", description="The quantity at the best ask.")
    side: Column | None = Field(None, description="If each row updates one side of the book, which side.")
    price: Column = Field("price", description="That side's best price.")
    size: Column = Field("size", description="That side's quantity.")
    zero_price: Literal["empty", "unchanged"] = Field(
        "empty", description="Whether a price of 0 leaves its side `empty` or `unchanged`."
    )
    lag: float = Field(0, ge=0, le=3600, description="Seconds to add to the quotes' times.")


class ColumnMap(Settings):
    trades: TradeMap = Field(TradeMap(), description="The columns of the trades.")
    quotes: QuoteMap = Field(QuoteMap(), description="The columns of the quotes.")
    time_unit: TimeUnit | None = Field(None, description="The unit of numeric times. Default: inferred.")
    time_format: str | None = Field(
        None, description="A `strptime` format, or `spreadsheet` for day numbers. Default: inferred."
    )
    time_zone: str | None = Field(None, description="The zone of times that name none. Default: the exchange's.")
    date_order: DateOrder | None = Field(None, description="How to read dates such as 01/02/2024. Default: inferred.")
    price_scale: float = Field(1, gt=0, description="A factor on every price, such as 0.0001.")
    buy: tuple[str | bool | int, ...] = Field(
        ("buy", "b", "bid", "1", "+1"), description="Labels of a buy, or of the bid."
    )
    sell: tuple[str | bool | int, ...] = Field(
        ("sell", "s", "ask", "a", "offer", "-1"), description="Labels of a sell, or of the ask."
    )

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        return _checked_zone(zone)


class IngestSettings(Settings):
    format: Format | None = Field(None, description="The vendor. Default: inferred.")
    events: Literal["market", "book"] = Field(
        "market", description="`market` orders, or all `book` events at the best quotes."
    )
    merge_tolerance: float = Field(0, ge=0, le=60, description="Fills within this many seconds are one order.")
    mark: Literal["empties_queue", "price_change"] = Field("empties_queue", description="What mark 1 means.")
    mark_delay: float = Field(0, ge=0, le=60, description="Seconds allowed for a `price_change` to show.")
    covariates: Literal["all", "basic"] = Field("all", description="`all`, or `basic` to leave out depth and flows.")
    formulas: dict[str, str] = Field({}, description="More covariates, such as {pressure: imbalance / spread}.")
    moves: Annotated[tuple[Seconds, ...], BeforeValidator(as_list)] = Field(
        (), max_length=100, description="Horizons of the mid-price's move, in seconds."
    )
    hidden: bool = Field(False, description="Keep hidden fills, and those without a side.")
    symbol: str | None = Field(
        None, coerce_numbers_to_str=True, description="The instrument, if the files hold several."
    )
    venue: str | None = Field(
        None, coerce_numbers_to_str=True, description="The exchange, if the files hold several. Default: inferred."
    )
    hours: str | None = Field(
        None, description="Trading hours, such as 09:05-17:25. Default: all, or 09:30-16:00 for TAQ."
    )
    time_zone: str | None = Field(None, description="The exchange's zone, for feeds in UTC. Default: UTC.")
    tick_size: float | None = Field(None, gt=0, description="The step of prices. Default: inferred.")
    spread_cap: int | None = Field(None, ge=1, description="The largest `spread`, in ticks.")
    lot_size: float | None = Field(
        None, gt=0, description="Shares per unit of a TAQ or custom quote's size. Default: 1, or inferred for TAQ."
    )
    max_quote_age: float = Field(300, gt=0, description="Seconds after which a quote is stale.")
    states: bool | None = Field(None, description="Keep the book between orders. Default: true up to 100 MB.")
    columns: ColumnMap = Field(ColumnMap(), description="The column map of the `custom` format.")

    @field_validator("moves")
    @classmethod
    def _within_a_day(cls, horizons: tuple[float, ...]) -> tuple[float, ...]:
        if not all(1e-9 <= horizon < DAY for horizon in horizons):
            raise ValueError("a horizon is at least a nanosecond, and less than a day")
        return horizons

    @field_validator("hours")
    @classmethod
    def _two_clock_times(cls, hours: str | None) -> str | None:
        if hours is not None:
            span_of(hours)
        return hours

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        return _checked_zone(zone)


def span_of(hours: str) -> tuple[int, int]:
    """The start and end of hours such as 09:05-17:25, in seconds on the clock. Yesterday's are negative."""
    match = re.fullmatch(rf"\s*{_CLOCK}\s*[-\u2013]\s*{_CLOCK}\s*", hours)
    if match:
        parts = [int(part or 0) for part in match.groups()]
        start, end = (hour * 3600 + minute * 60 + second for hour, minute, second in (parts[:3], parts[3:]))
        if start < DAY and end <= DAY:
            end = end or DAY
            return start if start < end else start - DAY, end
    raise ValueError("hours are a start and an end on the clock, such as 09:05-17:25, or 17:00-16:00 across midnight")


def move_name(horizon: float) -> str:
    """Such as outcome_move_10s or outcome_move_500ms. A dot would not do in a key of `--set`."""
    span = round(horizon * _UNITS["s"])
    return next(f"outcome_move_{span // length}{unit}" for unit, length in _UNITS.items() if span % length == 0)


def horizons_of(names: Iterable[str]) -> dict[str, float]:
    """Of those that `move_name` could have given. A plain table has no other record of them."""
    matches = (re.fullmatch(rf"outcome_move_(\d+)({'|'.join(_UNITS)})", name) for name in names)
    return {match[0]: int(match[1]) * _UNITS[match[2]] / _UNITS["s"] for match in matches if match}


def _checked_zone(zone: str | None) -> str | None:
    try:
        return zone and ZoneInfo(zone).key
    except (KeyError, ValueError, OSError):
        raise ValueError("a time zone is a name such as Europe/Paris, America/New_York or UTC") from None
