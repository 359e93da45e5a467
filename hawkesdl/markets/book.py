"""A day's best quotes, and which of them each fill met."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hawkesdl.markets.feed import reasons
from hawkesdl.markets.ticks import running_tick


@dataclass(frozen=True, eq=False)
class Book:
    """Row 0 stands for the time before the first quote, so that every moment has a row."""

    time: np.ndarray
    sequence: np.ndarray | None
    bid: np.ndarray
    bid_size: np.ndarray
    ask: np.ndarray
    ask_size: np.ndarray
    fault: pd.Categorical  # why a row cannot be used; missing where it can
    tick: np.ndarray

    @classmethod
    def of(cls, quotes: pd.DataFrame, tick_size: float | None) -> "Book":
        (bid, bid_size), (ask, ask_size) = _side(quotes, "bid"), _side(quotes, "ask")
        before_all = np.zeros(len(bid), bool)
        before_all[0] = True
        two_sided = (bid_size > 0) & (ask_size > 0) & np.isfinite(bid + ask + bid_size + ask_size)
        fault = reasons(
            {
                "no earlier quote": before_all,
                "one-sided book": ~two_sided,
                "locked book": bid == ask,
                "crossed book": bid > ask,
            }
        )
        tick, usable = np.full(len(bid), tick_size or np.nan), fault.isna()
        if tick_size is None:
            tick[usable] = running_tick(bid[usable], ask[usable])
        time = np.r_[np.iinfo(np.int64).min // 2, quotes["time"]]
        sequence = np.r_[-1, quotes["sequence"]] if "sequence" in quotes else None
        return cls(time, sequence, bid, bid_size, ask, ask_size, fault, tick)

    def rows_before(self, fills: pd.DataFrame) -> np.ndarray:
        """Without a sequence, a quote at a fill's own time is passed over: it may already show the fill's effect."""
        if self.sequence is not None:
            return np.searchsorted(self.sequence, fills["sequence"]) - 1
        return np.searchsorted(self.time, fills["time"]) - 1

    def mid(self, rows: np.ndarray) -> np.ndarray:
        return np.where(self.fault.codes[rows] < 0, (self.bid[rows] + self.ask[rows]) / 2, np.nan)

    def changes(self, start: int, end: int) -> np.ndarray:
        """The usable rows that hold for some time between `start` and `end`, and differ from the one before."""
        rows = np.flatnonzero(self.fault.isna())
        rows = rows[np.diff(self.time[rows], append=np.iinfo(np.int64).max) > 0]
        first, stop = np.searchsorted(self.time[rows], [start + 1, end])
        rows = rows[max(first - 1, 0) : stop]
        changed = np.arange(len(rows)) == 0
        for values in (self.bid, self.bid_size, self.ask, self.ask_size):
            held = values[rows]
            changed[1:] |= held[1:] != held[:-1]
        return rows[changed]


def _side(quotes: pd.DataFrame, side: str) -> tuple[np.ndarray, np.ndarray]:
    price, size = (np.r_[0, quotes[name].to_numpy(float)] for name in (side, f"{side}_size"))
    unchanged = np.isnan(size)
    if not unchanged.any():
        return price, size
    last_set = np.maximum.accumulate(np.where(unchanged, 0, np.arange(len(size))))
    return price[last_set], size[last_set]
