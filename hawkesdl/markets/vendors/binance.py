"""Binance's public dumps: trades or aggTrades, with bookTicker. Spot files have no header."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.markets.feed import Feed, Vendor, VendorFile, reasons
from hawkesdl.markets.settings import Column, IngestSettings
from hawkesdl.markets.tables import VendorTable, first_row
from hawkesdl.notices import notify

_NAME = re.compile(r"(\w+)-(trades|aggTrades|bookTicker)-\d{4}-\d\d", re.IGNORECASE)
# Each column's name, and its position in a file without a header.
_LAYOUTS = {
    "trades": {
        "id": ("id", 1),
        "price": ("price", 2),
        "size": ("qty", 3),
        "time": ("time", 5),
        "buyer_is_maker": ("is_buyer_maker", 6),
    },
    "aggtrades": {
        "id": ("agg_trade_id", 1),
        "price": ("price", 2),
        "size": ("quantity", 3),
        "time": ("transact_time", 6),
        "buyer_is_maker": ("is_buyer_maker", 7),
    },
    "bookticker": {
        "id": ("update_id", 1),
        "bid": ("best_bid_price", 2),
        "bid_size": ("best_bid_qty", 3),
        "ask": ("best_ask_price", 4),
        "ask_size": ("best_ask_qty", 5),
        "time": ("transaction_time", 6),
    },
}
_JOINS_ORDERS = "has a future's aggTrades, where one row joins the fills of up to 100 ms"
_TELLING_COLUMNS = {"agg_trade_id": "aggtrades", "is_buyer_maker": "trades", "best_bid_qty": "bookticker"}


def recognise(source: VendorFile, settings: IngestSettings) -> VendorFile | None:
    dump, named = _dump(source), _NAME.match(source.path.name)
    if dump is None:
        return None
    if dump == "aggtrades" and settings.events == "book" and not _is_spot(source):
        raise DataError(
            f"{source.path} {_JOINS_ORDERS}, so the book's later losses would count as cancellations. "
            "With --events book, give the `trades` files of the same days."
        )
    return replace(source, role="quotes" if dump == "bookticker" else "trades", symbol=named and named[1])


def pair(sources: list[VendorFile]) -> list[VendorFile]:
    """Spot and futures dumps have the same names, but are of two markets."""
    futures = [source for source in sources if source.role == "quotes" and "transaction_time" in source.header]
    for source in sources:
        if futures and source.role == "trades" and _is_spot(source):
            raise DataError(
                f"{source.path} has spot trades, as its last column (is_best_match) shows, but {futures[0].path} is "
                "the book of a futures contract. Download both from the same market, such as data/futures/um."
            )
    if joined := next((source for source in sources if _dump(source) == "aggtrades" and not _is_spot(source)), None):
        notify(f"{joined.path} {_JOINS_ORDERS}. They count as one order: the `trades` files tell them apart.")
    return sources


def _is_spot(source: VendorFile) -> bool:
    """A spot trade has two flags, and a futures trade one."""
    flags = [cell for cell in first_row(source.path) if cell.lower() in ("true", "false")]
    return len(flags) > 1 or "is_best_match" in source.header


def read(source: VendorFile, settings: IngestSettings) -> Feed:
    columns = _LAYOUTS[str(_dump(source))]
    named = all(name in source.header for name, _ in columns.values())
    layout: dict[str, Column] = {key: name if named else position for key, (name, position) in columns.items()}
    table = VendorTable.read(source.path, list(layout.values()))
    ids = pd.Series(table.numbers(layout.pop("id")))
    rows = {"time": table.times(layout.pop("time"))[0]}  # milliseconds, or microseconds in spot dumps since 2025
    if source.role == "trades":
        rows["side"] = table.coded(layout.pop("buyer_is_maker"), {"true": -1, "false": 1, "1": -1, "0": 1})
    frame = pd.DataFrame(rows | {name: table.numbers(column) for name, column in layout.items()}, copy=False)
    if source.role == "trades" and not (np.diff(ids) > 0).all():
        frame["excluded"] = reasons({"repeated": pd.concat([ids, frame], axis=1).duplicated().to_numpy()})
    if not ids.is_monotonic_increasing:  # some dumps are shuffled, and only the id orders one millisecond's rows
        frame = frame.iloc[ids.argsort(kind="stable")]
    return Feed.of(source, frame, utc=True)


def _dump(source: VendorFile) -> str | None:
    header, named = source.header, _NAME.match(source.path.name)
    by_header = next((dump for column, dump in _TELLING_COLUMNS.items() if column in header), None)
    return by_header or (named[2].lower() if named and not {"side", "symbol", "bid"} & set(header) else None)


VENDOR = Vendor(recognise, read, "Binance's trades or aggTrades, and bookTicker", pair)
