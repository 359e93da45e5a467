"""The `ingest` section of a config."""

import re
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, PositiveInt, field_validator

from hawkesdl.events.settings import DateOrder, TimeUnit
from hawkesdl.settings import Settings

Format = Literal["lobster", "databento", "tardis", "binance", "taq", "custom"]
Column = str | PositiveInt
Values = tuple[str | int, ...]
DAY = 86_400

_CLOCK = r"(\d{1,2}):([0-5]\d)(?::([0-5]\d))?"


class TableMap(Settings):
    """Where a table keeps what both trades and quotes have. A column is a name, or a position counted from 1."""

    files: str | None = Field(None, description="Pattern of the file names, such as '*trades*'. Unset: by the columns.")
    time: Column = Field("time", description="Date-times, numbers since 1970, or times of day.")
    date: Column | None = Field(None, description="The date of a time of day. Unset: the date in the file's name.")
    symbol: Column | None = Field(None, description="The instrument. Unset: a column named symbol, if there is one.")
    venue: Column | None = Field(None, description="The exchange, where there are several.")
    keep: dict[PositiveInt | str, Values] = Field({}, description="Only rows with one of a column's listed values.")
    leave_out: dict[PositiveInt | str, Values] = Field({}, description="No rows with one of a column's listed values.")


class TradeMap(TableMap):
    price: Column = Field("price", description="The fill's price.")
    size: Column = Field("size", description="The fill's quantity.")
    side: Column | None = Field(None, description="The aggressor's side. Unset: a column named side, else Lee-Ready.")


class QuoteMap(TableMap):
    bid: Column = Field("bid", description="The best bid.")
    bid_size: Column = Field("bid_size", description="The quantity at the best bid.")
    ask: Column = Field("ask", description="The best ask.")
    ask_size: Column = Field("ask_size", description="The quantity at the best ask.")
    side: Column | None = Field(None, description="Where each row sets one side: which. Goes with price and size.")
    price: Column = Field("price", description="Where each row sets one side: its best price.")
    size: Column = Field("size", description="Where each row sets one side: its quantity.")
    zero_price: Literal["empty", "unchanged"] = Field("empty", description="What a price of 0 says of its side.")
    lag: float = Field(0, ge=0, le=3600, description="Seconds added to the quotes' times, where they run ahead.")


class ColumnMap(Settings):
    trades: TradeMap = Field(TradeMap(), description="The columns of the trades.")
    quotes: QuoteMap = Field(QuoteMap(), description="The columns of the quotes.")
    time_unit: TimeUnit | None = Field(None, description="Of numeric times. Unset: by their size.")
    time_format: str | None = Field(None, description="Such as '%H%M%S', or spreadsheet. Unset: recognised.")
    time_zone: str | None = Field(None, description="The zone that the files' clock shows. Unset: the exchange's.")
    date_order: DateOrder | None = Field(None, description="For dates such as 01/02/2024.")
    price_scale: float = Field(1, gt=0, description="Prices are multiplied by this: 0.0001 for prices x 10,000.")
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
    format: Format | None = Field(None, description="The vendor. Unset: recognised from the files.")
    events: Literal["market", "book"] = Field(
        "market", description="Market orders alone, or also the limit orders and cancellations at the best quotes."
    )
    merge_tolerance: float = Field(
        0, ge=0, le=60, description="Seconds. Successive fills this close together are one order."
    )
    mark: Literal["empties_queue", "price_change"] = Field(
        "empties_queue", description="Mark 1: the order's size empties the best queue, or the mid-price then changed."
    )
    mark_delay: float = Field(0, ge=0, le=60, description="Seconds that the quotes are given to show a price_change.")
    covariates: Literal["all", "basic"] = Field(
        "all", description="`basic` leaves out the depth of the book, and the flow of quotes and fills."
    )
    formulas: dict[str, str] = Field({}, description="More covariates, such as {pressure: imbalance / spread}.")
    hidden: bool = Field(False, description="Keep hidden fills, and fills whose side the feed withholds.")
    symbol: str | None = Field(None, coerce_numbers_to_str=True, description="The instrument, among several.")
    venue: str | None = Field(
        None, coerce_numbers_to_str=True, description="The exchange, among several. Unset: the listing or most quoted."
    )
    hours: str | None = Field(None, description="Such as 09:05-17:25 or 17:00-16:00. Unset: all; TAQ 09:30-16:00.")
    time_zone: str | None = Field(
        None, description="The exchange's zone, which sets the days and hours of feeds in UTC. Unset: UTC."
    )
    tick_size: float | None = Field(None, gt=0, description="Unset: inferred from the day's earlier quotes.")
    spread_cap: int | None = Field(None, ge=1, description="The largest `spread`, in ticks. Unset: no cap.")
    lot_size: float | None = Field(
        None, gt=0, description="Units in a TAQ or custom quote's size. Unset: 100 for TAQ until November 2025, else 1."
    )
    max_quote_age: float = Field(300, gt=0, description="Seconds after which a quote from a separate file is stale.")
    states: bool | None = Field(
        None, description="Keep the book between orders, which intensity models need. Unset: for files up to 100 MB."
    )
    columns: ColumnMap = Field(ColumnMap(), description="The column map of the custom format.")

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


def _checked_zone(zone: str | None) -> str | None:
    try:
        return zone and ZoneInfo(zone).key
    except (KeyError, ValueError, OSError):
        raise ValueError("a time zone is a name such as Europe/Paris, America/New_York or UTC") from None
