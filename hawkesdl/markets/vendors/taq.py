"""TAQ trades and quotes of every venue, as WRDS or the R package highfrequency write them. No side is given."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.markets.feed import BOOK, Feed, Source, Vendor, reasons
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.markets.tables import Table

ROUND_LOT = 100
SIZES_IN_SHARES_FROM = pd.Timestamp("2025-11-03").value
OFF_EXCHANGE = "D"
# Sale conditions. Regular: plain, automatic, intermarket sweep, odd lot. Auction: opening, closing, reopening, cross
# and the official open and close.
REGULAR, AUCTION = set(" @EFI"), set("O65XQM9")
# Quote conditions of a closed, halted or non-firm market. The slow ones (A, B, E, F, H, U, W) are firm.
NOT_FIRM = set("DGIJKLMNPQSVXZ")

_LABELS = ("venue", "symbol", "suffix", "condition")
_SPELLINGS = {
    "time": ("dt", "time_m", "time"),
    "date": ("date",),
    "venue": ("ex",),
    "symbol": ("symbol", "sym_root"),
    "suffix": ("sym_suffix",),
    "price": ("price",),
    "size": ("size",),
    "condition": ("cond", "tr_scond", "qu_cond"),
    "correction": ("corr", "tr_corr"),
    "bid": ("bid",),
    "bid_size": ("bidsiz",),
    "ask": ("ofr", "ask"),
    "ask_size": ("ofrsiz", "asksiz"),
}


def recognise(source: Source, settings: IngestSettings) -> Source | None:
    found = set(_columns(source.header))
    if found >= {"time", *BOOK}:
        return replace(source, role="quotes")
    if found >= {"time", "price", "size"} and (found & {"venue", "condition"} or settings.format == "taq"):
        return replace(source, role="trades")
    return None


def read(source: Source, settings: IngestSettings) -> Feed:
    columns = _columns(source.header)
    table = Table.read(source.path, list(columns.values()), text=[columns[name] for name in _LABELS if name in columns])
    time, utc = table.times(columns["time"], columns.get("date"), settings.columns)
    if utc:
        time = pd.DatetimeIndex(time, tz="UTC").tz_convert("America/New_York").tz_localize(None).asi8
    rows: dict[str, Any] = {"time": time} | table.labels_of(symbol=columns.get("symbol"), venue=columns.get("venue"))
    if "suffix" in columns and (suffix := pd.Series(table.labels(columns["suffix"]))).notna().any():
        rows["symbol"] = pd.Categorical(pd.Series(rows["symbol"]).astype(str) + ("." + suffix.astype(str)).fillna(""))

    def where(name: str, test: Callable[[str], bool]) -> np.ndarray:
        if name not in columns:
            return np.zeros(len(table), bool)
        labels = table.labels(columns[name])
        return np.array([*(test(label.upper()) for label in labels.categories), False])[labels.codes]

    if source.role == "quotes":
        firm = ~where("condition", NOT_FIRM.__contains__)
        lot = settings.lot_size or np.where(time < SIZES_IN_SHARES_FROM, np.int32(ROUND_LOT), np.int32(1))
        for side in ("bid", "ask"):
            rows[side] = price = table.numbers(columns[side], gap=0)
            rows[f"{side}_size"] = table.numbers(columns[f"{side}_size"], gap=0) * (lot * (firm & (price > 0)))
        return Feed.of(source, pd.DataFrame(rows, copy=False))
    excluded = {
        "cancelled or corrected": where("correction", lambda code: code.lstrip("0") not in ("", "1")),
        "off exchange": where("venue", OFF_EXCHANGE.__eq__),
        "auction": where("condition", lambda codes: bool(set(codes) & AUCTION)),
        "special sale condition": where("condition", lambda codes: bool(set(codes) - REGULAR)),
    }
    numbers = {name: table.numbers(columns[name]) for name in ("price", "size")}
    opening = where("condition", lambda codes: "O" in codes)
    return Feed.of(source, pd.DataFrame(rows | numbers | {"excluded": reasons(excluded), "opening": opening}))


def _columns(header: tuple[str, ...]) -> dict[str, str]:
    return {name: column for name, spellings in _SPELLINGS.items() for column in spellings[::-1] if column in header}


VENDOR = Vendor(recognise, read, "TAQ's trades and quotes", hours="09:30-16:00")
