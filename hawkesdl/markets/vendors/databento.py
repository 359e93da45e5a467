"""Databento's schemas with trades and the book, as DBN or as tables. A trade's row holds the book before that fill."""

from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.markets.feed import (
    DAY_LENGTH,
    NEW_YORK,
    OFF_EXCHANGE,
    SECOND,
    Feed,
    Vendor,
    VendorFile,
    deeper_levels,
    reasons,
)
from hawkesdl.markets.settings import IngestSettings
from hawkesdl.markets.tables import VendorTable
from hawkesdl.markets.vendors.dbn import decoded, is_dbn

PRICE_SCALE = 10**9
NO_PRICE = 2**63 - 1
SNAPSHOT_FLAG, LAST_FLAG = 32, 128
CME_PUBLISHER = 1
FINRA_PUBLISHERS = (17, 18, 19, 54, 55, 56, 68, 69, 70, 82, 83, 130, 131, 132, 133)
OFF_MARKET_PUBLISHERS = (84, 85, 98, 100, 103, 104, 106)  # block trades at ICE, Eurex, EEX and Cboe's futures exchange
# An auction's print has no side and no flag. New York's come within seconds of 09:30 and 16:00.
AUCTIONS, AUCTION_SECONDS = (34_200, 57_600), 3

_PRICES = ("price", "bid_px_00", "ask_px_00")
_MESSAGE = ("ts_event", "action", "side", "size", "price")
_REQUIRED = (*_MESSAGE, "bid_sz_00", "ask_sz_00", "bid_px_00", "ask_px_00")
_BY_ORDER = (*_MESSAGE, "order_id")
_TRADE, _FILL = 1, 2
_LONGEST_EVENT = SECOND // 1000
_BEST_BID_VENUE = "bid_pb_00"  # only consolidated quotes have it
_OPTIONAL = ("ts_recv", "flags", "publisher_id", "instrument_id", "symbol", _BEST_BID_VENUE)


def recognise(source: VendorFile, settings: IngestSettings) -> VendorFile | None:
    header = set(source.header)
    return source if is_dbn(source.path) or {"ts_event", "bid_px_00"} <= header or set(_BY_ORDER) <= header else None


def read(source: VendorFile, settings: IngestSettings) -> Feed:
    path = source.path
    deeper = {side: [f"{side}_sz_{level:02}" for level in deeper_levels(settings)] for side in ("bid", "ask")}
    optional = [*_OPTIONAL, *deeper["bid"], *deeper["ask"]]
    if is_dbn(path):
        table = VendorTable(path, decoded(path, [*_REQUIRED, "order_id", *optional], settings.symbol))
    else:
        table = VendorTable.read(path, _REQUIRED if "bid_px_00" in source.header else _BY_ORDER, optional)
    if not len(table):
        return Feed(str(path), utc=True)
    table, time = _in_stream_order(table, settings)
    if by_order := "bid_px_00" not in table:
        from hawkesdl.markets.vendors.mbo import with_levels  # numba is slow to load

        table = with_levels(table, 1 + len(deeper["bid"]))
    price, bid, ask = _decimal([table.numbers(name, gap=np.nan) for name in _PRICES], is_dbn(path))
    symbols = table.labels_of(symbol="symbol")
    shared = {"time": time} | (symbols or table.labels_of(symbol="instrument_id"))
    venues = table.labels_of(venue="publisher_id")
    sequence = np.arange(len(table))
    quotes = shared | {"sequence": sequence, "bid": bid, "ask": ask} | table.depths(deeper)
    quotes |= {"bid_size": table.numbers("bid_sz_00"), "ask_size": table.numbers("ask_sz_00")}
    if _BEST_BID_VENUE not in table:
        quotes |= venues
    side = table.coded("side", {"b": 1, "a": -1, "n": 0})
    actions = table.coded("action", {"t": _TRADE, "f": _FILL} | dict.fromkeys("acmrn", 0))
    traded = actions == _TRADE
    if (unfinished := _within_events(table, time, traded, by_order)).any():
        quotes["excluded"] = reasons({"within an event": unfinished})
    met = sequence
    if (earlier := _rows_met_if_folded(table, side * traded, price, bid, ask)) is not None:
        met, side = earlier, -side
    fills = {"sequence": met + 1, "price": price, "size": table.numbers("size"), "side": side}
    fills["hidden"] = (side == 0) & (bid[met] < price) & (price < ask[met])
    trades = pd.DataFrame(shared | venues | fills, copy=False)[traded]
    reported = _published_by(trades, *FINRA_PUBLISHERS, *OFF_MARKET_PUBLISHERS)
    excluded = {OFF_EXCHANGE: reported, "auction": _auctions(trades)}
    sides = side[traded]
    sideless = (sides == 0) & ~trades["hidden"].to_numpy()
    if by_order and sideless.any():
        sides[sideless] = _sides_by_fills(table, actions == _FILL, side)[traded][sideless]
    elif (implied := sideless & _published_by(trades, CME_PUBLISHER)).any():
        sides[implied] = _sides_by_losses(table, traded, price, quotes)[traded][implied]
    return Feed(
        str(path),
        trades.assign(side=sides, excluded=reasons(excluded)),
        pd.DataFrame(quotes, copy=False),
        utc=True,
        every_quote=not traded.all(),
        symbols_are_ids=not symbols,
    )


def _in_stream_order(table: VendorTable, settings: IngestSettings) -> tuple[VendorTable, np.ndarray]:
    time, _ = table.times("ts_event", columns=settings.columns)
    if np.sign(np.diff(time[:: 1 + len(time) // 1000])).sum() < 0:  # newest first
        table, time = table.reversed(), time[::-1]
    if "flags" in table and "ts_recv" in table:
        # A snapshot keeps the time of the book's last change, which may be days old.
        snapshots = table.numbers("flags").astype(int) & SNAPSHOT_FLAG > 0
        if snapshots.any():
            time = np.where(snapshots, table.times("ts_recv", columns=settings.columns)[0], time)
    return table, time


def _nearest_rows(table: VendorTable, wanted: np.ndarray, step: int) -> np.ndarray:
    """For each row, the `wanted` one of the same book just before it (step -1) or after it (1), or else itself."""
    names = ["instrument_id", "symbol", *(() if _BEST_BID_VENUE in table else ("publisher_id",))]
    keys = [table[name] for name in names if name in table] or np.zeros(len(table))
    places = pd.Series(np.arange(len(table)), table.frame.index)
    neighbours = places.where(wanted).groupby(keys, dropna=False).shift(-step).groupby(keys, dropna=False)
    return (neighbours.bfill() if step > 0 else neighbours.ffill()).fillna(places).to_numpy(np.intp)


def _within_events(table: VendorTable, time: np.ndarray, traded: np.ndarray, by_order: bool) -> np.ndarray:
    """One event, such as a replaced order, may take several records. Nobody can meet the book before the last."""
    flags = table.numbers("flags").astype(int) if "flags" in table else np.zeros(len(table), int)
    if not (flags & (LAST_FLAG | SNAPSHOT_FLAG) == LAST_FLAG).any():  # the table does not mark its events
        return np.zeros(len(table), bool)
    unfinished = flags & LAST_FLAG == 0
    if by_order:  # Nasdaq marks only the end of a packet, in which a later order does meet the earlier ones
        return unfinished & ~(traded & (np.diff(time, prepend=0) > 0))
    unfinished &= ~traded  # such a row states the book that its fill met
    if unfinished.any():  # an event's last record is left out if it changes only deeper levels
        later = _nearest_rows(table, np.ones(len(table), bool), 1)
        unfinished &= (time[later] - time < _LONGEST_EVENT) & (later != np.arange(len(table)))
    return unfinished


def _sides_by_fills(table: VendorTable, filled: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """For each row, the side opposite to that of the resting orders whose fills follow it, if they have only one."""
    trades = _nearest_rows(table, ~filled, -1)[filled]
    sold, bought = (np.bincount(trades, sides[filled] == side, len(table)) > 0 for side in (1, -1))
    return bought.astype(np.int8) - sold


def _sides_by_losses(table: VendorTable, traded: np.ndarray, price: np.ndarray, quotes: dict[str, Any]) -> np.ndarray:
    """For each row, the side that takes from the best queue which its price reaches, if that shrinks at once.

    CME names no aggressor when that is an order implied by other contracts, and levels have no records of fills.
    """
    later = _nearest_rows(table, ~traded, 1)
    at_once = (quotes["time"][later] == quotes["time"]) & ~(quotes["bid"] >= quotes["ask"])
    sides = np.zeros(len(table), np.int8)
    for name, sign in (("ask", 1), ("bid", -1)):
        best, size = sign * quotes[name], quotes[f"{name}_size"]
        shrinks = (size[later] == 0) | (best[later] > best) | ((best[later] == best) & (size[later] < size))
        sides[at_once & shrinks & (sign * price >= best)] = sign
    return sides


def _published_by(trades: pd.DataFrame, *publishers: int) -> np.ndarray:
    if "venue" not in trades:
        return np.zeros(len(trades), bool)
    return trades["venue"].isin(list(map(str, publishers))).to_numpy()


def _rows_met_if_folded(
    table: VendorTable, sides: np.ndarray, price: np.ndarray, bid: np.ndarray, ask: np.ndarray
) -> np.ndarray | None:
    """Some tables fold a trade into the change that it makes: its row has the resting side, and the book after it.

    Their trades are at the named side's quote of the row before. Then this gives that row for each, and otherwise None.
    """
    rows = np.flatnonzero(sides)
    buys, prices = sides[rows] > 0, price[rows]
    if 2 * np.where(buys, prices >= ask[rows], prices <= bid[rows]).sum() >= len(rows):
        return None
    earlier = _nearest_rows(table, np.ones(len(table), bool), -1)
    return earlier if 2 * (prices == np.where(buys, bid[earlier[rows]], ask[earlier[rows]])).sum() > len(rows) else None


def _auctions(trades: pd.DataFrame) -> np.ndarray:
    """CME's opening is not among them: its prints meet a crossed book, and are dropped for that."""
    sideless = (trades["side"] == 0).to_numpy() & ~_published_by(trades, CME_PUBLISHER)
    clock = pd.DatetimeIndex(trades["time"][sideless], tz="UTC").tz_convert(NEW_YORK).tz_localize(None)
    since = np.subtract.outer(clock.asi8 % DAY_LENGTH // SECOND, AUCTIONS)
    sideless[sideless] = ((since >= 0) & (since < AUCTION_SECONDS)).any(axis=1)
    return sideless


def _decimal(columns: list[np.ndarray], in_billionths: bool) -> list[np.ndarray]:
    """A table has decimals or whole billionths, as its user chose. No listed instrument costs a million."""
    first = np.concatenate([prices[:100] for prices in columns])
    first = first[np.isfinite(first) & (first != NO_PRICE)]
    scale = PRICE_SCALE if in_billionths or ((first % 1 == 0).all() and np.abs(first).max(initial=0) >= 1e6) else 1
    return [np.divide(prices, scale, out=np.full(len(prices), np.nan), where=prices != NO_PRICE) for prices in columns]


VENDOR = Vendor(
    recognise, read, "Databento's tbbo, mbp-1, mbp-10, mbo, cmbp-1 and tcbbo", prints=("hidden",), sequenced=True
)
