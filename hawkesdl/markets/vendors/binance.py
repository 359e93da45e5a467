"""Binance's public dumps: trades or aggTrades, with bookTicker. Spot files have no header, so positions are used."""

import re
from dataclasses import replace

import pandas as pd

from hawkesdl.markets.feed import Feed, Source, Vendor
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.markets.tables import Table

_NAME = re.compile(r"(\w+)-(trades|aggTrades|bookTicker)-\d{4}-\d\d", re.IGNORECASE)
# The columns are positions; the id comes first in every dump.
_LAYOUTS = {
    "trades": {"price": 2, "size": 3, "time": 5, "buyer_is_maker": 6},
    "aggtrades": {"price": 2, "size": 3, "time": 6, "buyer_is_maker": 7},
    "bookticker": {"bid": 2, "bid_size": 3, "ask": 4, "ask_size": 5, "time": 6},
}
_TELLING_COLUMNS = {"agg_trade_id": "aggtrades", "is_buyer_maker": "trades", "best_bid_qty": "bookticker"}


def recognise(source: Source, settings: IngestSettings) -> Source | None:
    dump, named = _dump(source), _NAME.match(source.path.name)
    if dump is None:
        return None
    return replace(source, role="quotes" if dump == "bookticker" else "trades", symbol=named and named[1])


def read(source: Source, settings: IngestSettings) -> Feed:
    layout = dict(_LAYOUTS[str(_dump(source))])
    table = Table.read(source.path, [1, *layout.values()])
    rows = {"time": table.times(layout.pop("time"))[0]}  # milliseconds, or microseconds in spot dumps since 2025
    if source.role == "trades":
        rows["side"] = table.coded(layout.pop("buyer_is_maker"), {"true": -1, "false": 1, "1": -1, "0": 1})
    frame = pd.DataFrame(rows | {name: table.numbers(column) for name, column in layout.items()}, copy=False)
    ids = pd.Series(table.numbers(1))
    if not ids.is_monotonic_increasing:  # some dumps are shuffled, and only the id orders one millisecond's rows
        frame = frame.iloc[ids.argsort(kind="stable")]
    return Feed.of(source, frame, utc=True)


def _dump(source: Source) -> str | None:
    header, named = source.header, _NAME.match(source.path.name)
    by_header = next((dump for column, dump in _TELLING_COLUMNS.items() if column in header), None)
    return by_header or (named[2].lower() if named and not {"side", "symbol", "bid"} & set(header) else None)


VENDOR = Vendor(recognise, read, "Binance's trades or aggTrades, and bookTicker")
