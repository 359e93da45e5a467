"""TAQ trades and quotes, as NYSE, WRDS or the R package highfrequency write them. No side is given."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.markets.feed import BOOK, DAY_LENGTH, NEW_YORK, OFF_EXCHANGE, SECOND, Feed, Vendor, VendorFile, reasons
from hawkesdl.markets.settings import IngestSettings, span_of
from hawkesdl.markets.tables import VendorTable
from hawkesdl.markets.vendors import taq_clock, taq_lots, taq_nbbo
from hawkesdl.markets.vendors.daily_taq import is_daily, read_daily

HOURS = "09:30-16:00"
REPORTING_FACILITY = "D"
# Sale conditions. Regular: plain, automatic, intermarket sweep, odd lot. Auction: opening, closing, reopening, cross
# and the official open and close.
REGULAR, AUCTION = set(" @EFI"), set("O65XQM9")
# Quote conditions of a closed, halted or non-firm market, or of an auction. The slow ones (A, B, E, F, H, W) are firm.
NOT_FIRM = set("CDGIJKLMNPQSUVXZ4")
CANCELLED = set("BC")

_CLEAR_MAJORITY = 4  # times as many rows: outside trading hours, a stock has a few hundredths of its day's
_LABELS = ("venue", "symbol", "suffix", "condition", "cancel", "generated", "indicator", "nasdaq_indicator", "source")
_SPELLINGS = {
    "time": ("dt", "time_m", "time"),
    "participant": ("participant_timestamp", "part_time"),
    "generated": ("sip_generated_message_identifier", "sip_message_id"),
    "date": ("date",),
    "venue": ("ex", "exchange"),
    "symbol": ("symbol", "sym_root"),
    "suffix": ("sym_suffix",),
    "price": ("price", "trade_price"),
    "size": ("size", "trade_volume"),
    "condition": ("cond", "tr_scond", "qu_cond", "sale_condition", "quote_condition"),
    "correction": ("corr", "tr_corr", "trade_correction_indicator"),
    "cancel": ("qu_cancel", "quote_cancel_correction"),
    "bid": ("bid", "bid_price"),
    "bid_size": ("bidsiz",),
    "ask": ("ofr", "ask", "offer_price"),
    "ask_size": ("ofrsiz", "asksiz", "offer_size"),
}
# WRDS's database keeps times to the microsecond, and their nanoseconds apart.
_NANOSECONDS = {"time_m": "time_m_nano", "part_time": "part_time_nano"}
# These are read only to complete an NBBO file.
_FOR_NBBO = {
    "indicator": ("national_bbo_ind", "national_bbo_indicator", "natbbo_ind"),
    "nasdaq_indicator": ("nasdbbo_ind",),
    "source": ("source_of_quote", "qu_source"),
    "number": ("sequence_number", "qu_seqnum"),
}
# The national best quote. The venue and condition beside it are those of the one quote that changed it.
_BESIDE_NATIONAL = ("time", "participant", "generated", "date", "symbol", "suffix", "number")
_NATIONAL = {
    "bid": ("best_bid", "best_bid_price"),
    "bid_size": ("best_bidsizeshares", "best_bidsiz", "best_bid_size"),
    "ask": ("best_ask", "best_offer_price"),
    "ask_size": ("best_asksizeshares", "best_asksiz", "best_offer_size"),
}


def recognise(source: VendorFile, settings: IngestSettings) -> VendorFile | None:
    found = set(_columns(source.header))
    if found >= {"time", *BOOK}:
        return replace(source, role="quotes")
    if found >= {"time", "price", "size"} and (found & {"venue", "condition"} or settings.format == "taq"):
        return replace(source, role="trades")
    return None


def pair(sources: list[VendorFile]) -> list[VendorFile]:
    """Each with only those of its columns that can be used together with the other files'."""
    partial = [source for source in sources if _is_partial_nbbo(_columns(source.header))]
    if partial and not any("indicator" in _columns(source.header) for source in sources):
        raise taq_nbbo.incomplete(str(partial[0].path))
    unused = {column for spellings in _FOR_NBBO.values() for column in spellings if not partial}
    # A quote without its nanoseconds would come before the fill that caused it.
    if any(
        clock in file.header and part not in file.header for file in sources for clock, part in _NANOSECONDS.items()
    ):
        unused |= set(_NANOSECONDS.values())
    return [replace(source, header=tuple(name for name in source.header if name not in unused)) for source in sources]


def join(feeds: list[Feed]) -> list[Feed]:
    return taq_clock.on_exchange_clock(taq_nbbo.completed(taq_lots.in_shares(feeds)))


def read(source: VendorFile, settings: IngestSettings) -> Feed:
    columns = _columns(source.header)
    text = [columns[name] for name in _LABELS if name in columns]
    if is_daily(source.header):
        table = read_daily(source.path, list(columns.values()), text, settings.symbol)
    else:
        table = VendorTable.read(source.path, list(columns.values()), text=text)
    time = _with_nanoseconds(_new_york_clock(table, columns, settings), table, columns["time"])
    rows: dict[str, Any] = {"time": time} | table.labels_of(symbol=columns.get("symbol"), venue=columns.get("venue"))
    if "suffix" in columns and (suffix := pd.Series(table.labels(columns["suffix"]))).notna().any():
        rows["symbol"] = pd.Categorical(pd.Series(rows["symbol"]).astype(str) + ("." + suffix.astype(str)).fillna(""))

    if "participant" in columns and (stamped := table[columns["participant"]].notna().to_numpy()).any():
        part = table if stamped.all() else VendorTable(table.path, table.frame[stamped])
        clock = _new_york_clock(part, columns | {"time": columns["participant"]}, settings)
        rows["participant"] = np.full(len(table), taq_clock.NO_STAMP)
        rows["participant"][stamped] = _with_nanoseconds(clock, part, columns["participant"])

    def where(name: str, test: Callable[[str], bool]) -> np.ndarray:
        return table.where(columns[name], test) if name in columns else np.zeros(len(table), bool)

    if source.role == "quotes":
        firm = ~where("condition", NOT_FIRM.__contains__) & ~where("cancel", CANCELLED.__contains__)
        lot = 1 if columns["bid_size"].endswith("shares") else settings.lot_size
        if lot is None:
            lot, rows["in_lots"] = 1, time < taq_lots.SIZES_IN_SHARES_FROM
        for side in ("bid", "ask"):
            rows[side] = price = table.numbers(columns[side], gap=0)
            rows[f"{side}_size"] = table.numbers(columns[f"{side}_size"], gap=0) * (lot * (firm & (price > 0)))
        if "participant" in rows:
            rows["participant"][where("generated", lambda code: code.strip() != "")] = taq_clock.NO_STAMP
        if _is_partial_nbbo(columns):
            rows["national"] = np.full(len(table), taq_nbbo.LISTED)
        elif "indicator" in columns:
            rows["national"] = taq_nbbo.standing(table, columns)
        if "national" in rows and "number" in columns:
            rows["number"] = table.numbers(columns["number"], gap=0)
        return Feed.of(source, pd.DataFrame(rows, copy=False))
    excluded = {
        "cancelled or corrected": where("correction", lambda code: code.lstrip("0") not in ("", "1")),
        "auction": where("condition", lambda codes: bool(set(codes) & AUCTION)),
        "special sale condition": where("condition", lambda codes: bool(set(codes) - REGULAR)),
        OFF_EXCHANGE: where("venue", REPORTING_FACILITY.__eq__),
    }
    numbers = {name: table.numbers(columns[name]) for name in ("price", "size")}
    if "condition" in columns:
        rows["odd_lot"] = where("condition", lambda codes: "I" in codes)
    opening = where("condition", lambda codes: "O" in codes)
    return Feed.of(source, pd.DataFrame(rows | numbers | {"excluded": reasons(excluded), "opening": opening}))


def _is_partial_nbbo(columns: dict[str, str]) -> bool:
    """WRDS's complete_nbbo, like Holden and Jacobsen's, is the one whose sizes are named as shares."""
    return columns.get("bid_size") in _NATIONAL["bid_size"] and not columns["bid_size"].endswith("shares")


def _with_nanoseconds(time: np.ndarray, table: VendorTable, clock: str) -> np.ndarray:
    if (column := _NANOSECONDS.get(clock, "")) not in table:
        return time
    return time + table.numbers(column, gap=0).astype(np.int64) % 1000 * (time % 1000 == 0)


def _new_york_clock(table: VendorTable, columns: dict[str, str], settings: IngestSettings) -> np.ndarray:
    """highfrequency labels New York's times as UTC. So the reading that puts its rows in trading hours is taken."""
    stated = settings.columns.time_zone
    time, utc = table.times(
        columns["time"], columns.get("date"), settings.columns.model_copy(update={"time_zone": None})
    )
    if not len(time) or not (utc or stated):
        return time
    instants = pd.DatetimeIndex(time).tz_localize("UTC" if utc else stated)
    converted = instants.tz_convert(NEW_YORK).tz_localize(None).asi8
    if not utc or columns["time"] != "dt":
        return converted
    if stated:
        return time if stated == NEW_YORK else converted
    opens, closes = span_of(settings.hours or HOURS)
    as_shown, as_utc = (
        (clock - opens * SECOND) % DAY_LENGTH < (closes - opens) * SECOND for clock in (time, converted)
    )
    for clock, inside, rival in ((time, as_shown, as_utc), (converted, as_utc, as_shown)):
        if np.count_nonzero(inside & ~rival) > _CLEAR_MAJORITY * np.count_nonzero(rival & ~inside):
            return clock
    raise DataError(
        f"{table.path} labels its times as UTC, but the R package highfrequency gives New York's times that label "
        "too, and these fit both. Set ingest.columns.time_zone to America/New_York or to UTC."
    )


def _columns(header: tuple[str, ...]) -> dict[str, str]:
    def found(names: dict[str, tuple[str, ...]]) -> dict[str, str]:
        return {name: column for name, spellings in names.items() for column in spellings[::-1] if column in header}

    columns, national = found(_SPELLINGS | _FOR_NBBO), found(_NATIONAL)
    nanoseconds = {column: column for column in _NANOSECONDS.values() if column in header}
    if len(national) == len(BOOK):
        return {name: columns[name] for name in _BESIDE_NATIONAL if name in columns} | national | nanoseconds
    columns |= nanoseconds
    if not is_daily(header):  # any table may have a column of this name
        return {name: column for name, column in columns.items() if column != "exchange"}
    return columns | ({"bid_size": "bid_size"} if "bid_size" in header else {})


VENDOR = Vendor(
    recognise,
    read,
    "TAQ's trades and quotes",
    pair,
    join,
    hours=HOURS,
    prints=("away", "off_exchange"),
    zone=NEW_YORK,
    round_lots=True,
)
