"""A day's best quotes, and which of them each fill met."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.markets.feed import DEPTHS, RowCounts, reasons
from hawkesdl.markets.ticks import running_tick

# Why a quote cannot be used. A fault is a position among these, or SOUND.
FAULTS = ("no earlier quote", "one-sided book", "locked book", "crossed book")
NO_QUOTE, ONE_SIDED, SOUND = 0, 1, -1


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
    depths: tuple[np.ndarray, ...]  # behind the best bid and ask; none at level 1

    @classmethod
    def of(
        cls, quotes: pd.DataFrame, tick_size: float | None, tally: RowCounts, fills: pd.DataFrame | None = None
    ) -> "Book":
        """Given `fills`, it keeps only the quotes that they met, and those that open and close the day."""
        (bid, bid_size), (ask, ask_size) = _side(quotes, "bid"), _side(quotes, "ask")
        two_sided, usable = soundness(bid, bid_size, ask, ask_size)
        faults = dict(zip(FAULTS[1:], (~two_sided, two_sided & (bid == ask), two_sided & (bid > ask)), strict=True))
        for reason, where in faults.items():
            tally.count(reason, int(np.count_nonzero(where)))
        time, sequence = quotes["time"].to_numpy(), quotes["sequence"].to_numpy() if "sequence" in quotes else None
        wanted = np.full(len(quotes), fills is None)
        if fills is not None:
            wanted[np.r_[_rows_before(time, sequence, fills), usable.argmax(), -1]] = True
        rows = np.flatnonzero(wanted)

        def kept(values: np.ndarray, before_all: float = 0.0) -> np.ndarray:
            return np.concatenate([[before_all], values if fills is None else values[rows]])

        fault = reasons(
            {FAULTS[NO_QUOTE]: np.arange(len(rows) + 1) == 0}
            | {reason: kept(where, False) for reason, where in faults.items()}
        )
        tick = np.full(len(rows), tick_size) if tick_size else running_tick(bid, ask, usable, rows)
        return cls(
            kept(time, np.iinfo(np.int64).min // 2),
            None if sequence is None else kept(sequence, -1),
            kept(bid),
            kept(bid_size),
            kept(ask),
            kept(ask_size),
            fault,
            np.r_[np.nan, tick],
            tuple(kept(quotes[name].to_numpy()) for name in DEPTHS if name in quotes),
        )

    def rows_before(self, fills: pd.DataFrame) -> np.ndarray:
        return _rows_before(self.time, self.sequence, fills)

    def mid(self, rows: np.ndarray) -> np.ndarray:
        return np.where(self.fault.codes[rows] < 0, (self.bid[rows] + self.ask[rows]) / 2, np.nan)

    def followed(self) -> np.ndarray:
        """Which rows events lead to: the usable ones, and those that come of a usable book's losing one side.

        Both sides go at once only in a halt or when the feed starts afresh, which is nobody's order.
        """
        sound, one_sided = self.fault.codes == SOUND, self.fault.codes == ONE_SIDED
        rows = np.flatnonzero(one_sided)
        firsts = np.maximum.accumulate(np.where(one_sided[rows - 1], 0, rows))  # of each run of such rows
        one_sided[rows] = sound[firsts - 1] & ((self.bid_size[firsts] > 0) | (self.ask_size[firsts] > 0))
        return sound | one_sided

    def changes(self, among: np.ndarray | None = None) -> np.ndarray:
        """The usable rows, or those `among` others, that differ from the one before."""
        rows = np.flatnonzero(self.fault.codes < 0 if among is None else among)
        changed = np.arange(len(rows)) == 0
        for values in (self.bid, self.bid_size, self.ask, self.ask_size, *self.depths):
            held = values[rows]
            changed[1:] |= held[1:] != held[:-1]
        return rows[changed]


def soundness(bid: Any, bid_size: Any, ask: Any, ask_size: Any) -> tuple[Any, Any]:
    """Whether quotes are two-sided, and whether they are also neither locked nor crossed. Of numbers or of arrays."""
    two_sided = (bid_size > 0) & (ask_size > 0) & (bid_size < np.inf) & (ask_size < np.inf)
    two_sided &= (bid > -np.inf) & (bid < np.inf) & (ask > -np.inf) & (ask < np.inf)
    return two_sided, two_sided & (bid < ask)


def _rows_before(time: np.ndarray, sequence: np.ndarray | None, fills: pd.DataFrame) -> np.ndarray:
    """Without a sequence, a quote at a fill's own time is passed over: it may already show the fill's effect."""
    if sequence is not None:
        return np.searchsorted(sequence, fills["sequence"]) - 1
    return np.searchsorted(time, fills["time"]) - 1


def _side(quotes: pd.DataFrame, side: str) -> tuple[np.ndarray, np.ndarray]:
    price, size = (quotes[name].to_numpy() for name in (side, f"{side}_size"))
    unchanged = np.isnan(size)
    if not unchanged.any():
        return price, size
    last_set = np.maximum.accumulate(np.where(unchanged, 0, np.arange(len(size))))
    return price[last_set], size[last_set]
