"""Older TAQ quotes count round lots, of 100 shares in all but a few stocks. A stock's trades show which it has."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hawkesdl.markets.feed import Feed

SIZES_IN_SHARES_FROM = pd.Timestamp("2025-11-03").value
_USUAL_LOT, _SMALL_LOTS = 100, (10, 1)


def in_shares(feeds: list[Feed]) -> list[Feed]:
    """The feeds without the columns `in_lots` of their quotes and `odd_lot` of their trades."""
    lots = _small_lots(feeds)
    return [_in_shares(feed, lots) for feed in feeds]


def _small_lots(feeds: list[Feed]) -> dict[str, int]:
    """A trade of less than a round lot has the condition I, and before December 2013 was not reported."""
    flagged = [feed.trades for feed in feeds if feed.trades is not None and "odd_lot" in feed.trades]
    if not flagged:
        return {}
    trades = pd.concat([rows.filter(["time", "symbol", "size", "odd_lot", "excluded"]) for rows in flagged])
    trades = trades[trades["excluded"].isna() & (trades["size"] > 0) & (trades["time"] < SIZES_IN_SHARES_FROM)]
    lots = {}
    for symbol, rows in trades.groupby("symbol", observed=True) if "symbol" in trades else [("", trades)]:
        odd, whole = rows["size"][rows["odd_lot"]], rows["size"][~rows["odd_lot"]]
        for lot in _SMALL_LOTS:
            if (odd < lot).all() and whole.min() >= lot and whole.quantile(0.25) < 10 * lot:
                lots[str(symbol)] = lot
    return lots


def _in_shares(feed: Feed, lots: dict[str, int]) -> Feed:
    if feed.trades is not None:
        return replace(feed, trades=feed.trades.drop(columns="odd_lot", errors="ignore"))
    if (rows := feed.quotes) is None or "in_lots" not in rows:
        return feed
    in_lots, remarks = rows["in_lots"].to_numpy(), list(feed.remarks)
    shares = np.where(in_lots, np.int8(_USUAL_LOT), np.int8(1))
    for symbol, lot in lots.items():
        own = in_lots & (rows["symbol"] == symbol).to_numpy() if symbol and "symbol" in rows else in_lots
        if own.any():
            shares[own] = lot
            remarks.append(
                f"The trades of {symbol or 'this stock'} show a round lot of {lot}, so its quotes are read in such "
                "lots. To choose another, set ingest.lot_size."
            )
    sizes = {name: rows[name] * shares for name in ("bid_size", "ask_size")}
    return replace(feed, quotes=rows.drop(columns="in_lots").assign(**sizes), remarks=tuple(remarks))
