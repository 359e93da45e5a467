"""Tardis: trades, with quotes, book_ticker or book snapshots. Times are UTC microseconds; `side` is the taker's."""

from dataclasses import replace

import pandas as pd

from hawkesdl.markets.feed import BOOK, Feed, Vendor, VendorFile, deeper_levels
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.markets.tables import VendorTable

_TRADES = ("side", "price", "amount")
_QUOTES = ("bid_price", "bid_amount", "ask_price", "ask_amount")
_SNAPSHOTS = ("bids[0].price", "bids[0].amount", "asks[0].price", "asks[0].amount")


def recognise(source: VendorFile, settings: IngestSettings) -> VendorFile | None:
    header = set(source.header)
    # Book deltas and liquidations have the columns of trades too.
    if not {"timestamp", "local_timestamp"} <= header or "is_snapshot" in header or "liquidations" in source.path.name:
        return None
    if header.issuperset(_QUOTES) or header.issuperset(_SNAPSHOTS):
        return replace(source, role="quotes")
    return replace(source, role="trades") if header.issuperset(_TRADES) else None


def read(source: VendorFile, settings: IngestSettings) -> Feed:
    best = _SNAPSHOTS if _SNAPSHOTS[0] in source.header else _QUOTES
    deeper = {side: [f"{side}s[{level}].amount" for level in deeper_levels(settings)] for side in ("bid", "ask")}
    columns = _TRADES if source.role == "trades" else best
    table = VendorTable.read(
        source.path, ("timestamp", *columns), ("symbol", "exchange", *deeper["bid"], *deeper["ask"])
    )
    rows = {"time": table.times("timestamp")[0]} | table.labels_of(symbol="symbol", venue="exchange")
    if source.role == "trades":
        rows["side"] = table.coded("side", {"buy": 1, "sell": -1, "unknown": 0})
        rows |= {"price": table.numbers("price"), "size": table.numbers("amount")}
    else:
        rows |= {name: table.numbers(column, gap=0) for name, column in zip(BOOK, best, strict=True)}
        rows |= table.depths(deeper)
    return Feed.of(source, pd.DataFrame(rows, copy=False), utc=True)


VENDOR = Vendor(recognise, read, "Tardis's trades, and quotes or book snapshots")
