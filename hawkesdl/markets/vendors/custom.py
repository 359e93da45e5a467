"""Any other trades and quotes, through the column map in `ingest.columns`."""

from dataclasses import replace
from fnmatch import fnmatch

import numpy as np
import pandas as pd

from hawkesdl.events.reading.layout import folded
from hawkesdl.markets.feed import BOOK, Feed, Role, Vendor, VendorFile
from hawkesdl.markets.settings import Column, ColumnMap, IngestSettings, QuoteMap, TradeMap
from hawkesdl.markets.tables import VendorTable

_SIDE_REMEDY = "List the labels in ingest.columns.buy and ingest.columns.sell."


def recognise(source: VendorFile, settings: IngestSettings) -> VendorFile | None:
    """By the pattern of names if there is one; else by the columns, or failing those by a word in the name."""
    maps: dict[Role, TradeMap | QuoteMap] = {"quotes": settings.columns.quotes, "trades": settings.columns.trades}
    name = source.path.name.lower()
    roles = [role for role, table_map in maps.items() if table_map.files and fnmatch(name, table_map.files.lower())]
    if not roles:
        header = set(source.header)
        open_roles = [role for role, table_map in maps.items() if not table_map.files]
        roles = [role for role in open_roles if header >= {folded(column) for column in required(maps[role])}]
        if len(roles) != 1 and (roles or settings.format == "custom"):
            roles = [role for role in open_roles if role[:-1] in name]
    return replace(source, role=roles[0]) if roles else None


def read(source: VendorFile, settings: IngestSettings) -> Feed:
    columns = settings.columns
    table_map = columns.trades if source.role == "trades" else columns.quotes
    named = [column for column in (table_map.date, table_map.symbol, table_map.venue, table_map.side) if column]
    tested = [*table_map.keep, *table_map.leave_out]
    wanted = list(dict.fromkeys([*required(table_map), *named, *tested]))
    whole = VendorTable.read(source.path, wanted, ["symbol", "side"], [table_map.symbol or "symbol", *tested])
    table = _chosen_rows(whole, table_map)
    time, utc = table.times(table_map.time, table_map.date, columns)
    rows = {"time": time} | table.labels_of(symbol=table_map.symbol or "symbol", venue=table_map.venue)
    rows |= (
        _trades(table, table_map, columns) if isinstance(table_map, TradeMap) else _quotes(table, table_map, settings)
    )
    return Feed.of(source, pd.DataFrame(rows, copy=False), utc, left_out=len(whole) - len(table))


def required(table_map: TradeMap | QuoteMap) -> list[Column]:
    if isinstance(table_map, TradeMap):
        return [table_map.time, table_map.price, table_map.size]
    return (
        [table_map.time, table_map.side, table_map.price, table_map.size]
        if table_map.side
        else [table_map.time, *(getattr(table_map, name) for name in BOOK)]
    )


def _chosen_rows(table: VendorTable, table_map: TradeMap | QuoteMap) -> VendorTable:
    """Rows are left out before their other cells are checked, as a cancellation or an auction may lack some."""
    kept = np.ones(len(table), bool)
    for tests, wanted in ((table_map.keep, True), (table_map.leave_out, False)):
        for column, values in tests.items():
            kept &= table.where(column, {str(value).upper() for value in values}.__contains__) == wanted
    return table if kept.all() else VendorTable(table.path, table.frame[kept])


def _signs(columns: ColumnMap) -> dict[str, int]:
    return {str(label).lower(): sign for labels, sign in ((columns.buy, 1), (columns.sell, -1)) for label in labels}


def _scaled(prices: np.ndarray, columns: ColumnMap) -> np.ndarray:
    return prices / (1 / columns.price_scale)


def _trades(table: VendorTable, table_map: TradeMap, columns: ColumnMap) -> dict[str, np.ndarray]:
    rows = {"price": _scaled(table.numbers(table_map.price), columns), "size": table.numbers(table_map.size)}
    if table.labels_of(side=table_map.side or "side"):
        rows["side"] = table.coded(table_map.side or "side", {"": 0, "unknown": 0} | _signs(columns), _SIDE_REMEDY)
    return rows


def _quotes(table: VendorTable, table_map: QuoteMap, settings: IngestSettings) -> dict[str, np.ndarray]:
    columns = settings.columns
    if table_map.side:
        is_bid = table.coded(table_map.side, _signs(columns), _SIDE_REMEDY) > 0
        price, size = table.numbers(table_map.price, gap=0), table.numbers(table_map.size, gap=0)
        values = [np.where(side, column, np.nan) for side in (is_bid, ~is_bid) for column in (price, size)]
    else:
        values = [table.numbers(getattr(table_map, name), gap=np.nan) for name in BOOK]
    rows = dict(zip(BOOK, values, strict=True))
    for side in ("bid", "ask"):
        rows[side] = _scaled(rows[side], columns)
        at_zero = 0 if table_map.zero_price == "empty" else np.nan
        rows[f"{side}_size"] = np.where(rows[side] == 0, at_zero, rows[f"{side}_size"] * (settings.lot_size or 1))
    return rows


VENDOR = Vendor(
    recognise, read, "trades (time, price, size) and quotes (time, bid, bid_size, ask, ask_size)", round_lots=True
)
