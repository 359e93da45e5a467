"""Book events as LOBSTER's files of level 1, for the tools that read those."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from hawkesdl.errors import DataError
from hawkesdl.events.table import EventTable
from hawkesdl.markets.settings import DAY
from hawkesdl.markets.top.codes import kind_of, mark_of, side_of
from hawkesdl.markets.top.names import ASK, BID, CLASSES, LIMIT, MOVE, PRICE, QUEUE, SIZE, outcomes_of
from hawkesdl.markets.vendors.lobster import PRICE_SCALE, VISIBLE

_MESSAGE_TYPES = (3, 1, VISIBLE)  # by the kind of event
_FIRST_DAY = "2000-01-03"  # a simulation has no dates, but the files' names need them
_LEAD = 1e-6  # seconds by which the opening book comes before the first event, which may be at the window's start


def write_lobster(events: EventTable, folder: str | Path) -> list[Path]:
    """Write a message file and an orderbook file for each window that has events, and return their paths."""
    codes, outcomes, times = CLASSES.codes(events.frame), outcomes_of(events.frame), events.frame["time"].to_numpy()
    if events.windows["start"].min() < 0 or times.max(initial=0) >= DAY:
        raise DataError("LOBSTER's times lie within one day, and these cross midnight. Simulate shorter windows.")
    symbol = re.sub(r"[^A-Za-z0-9.]", "", str(events.facts.get("symbol") or "")) or "BOOK"
    days, paths = pd.bdate_range(_FIRST_DAY, periods=len(events.windows)), list[Path]()
    Path(folder).mkdir(parents=True, exist_ok=True)
    for window, day, edges in zip(events.windows.itertuples(), days, pairwise(events.window_edges()), strict=True):
        if edges[0] == edges[1]:
            continue
        rows = slice(*edges)
        date = window.window if re.fullmatch(r"\d{4}-\d\d-\d\d", str(window.window)) else day.date()
        for name, columns in _pair(window.start, times[rows], codes[rows], outcomes[rows], events.facts).items():
            span = f"{1000 * window.start:.0f}_{1000 * window.end:.0f}"
            paths.append(Path(folder) / f"{symbol}_{date}_{span}_{name}_1.csv")
            with paths[-1].open("xb") as file:
                table = {
                    str(at): column if (column % 1).any() else column.astype(np.int64)
                    for at, column in enumerate(columns)
                }
                csv.write_csv(pa.table(table), file, csv.WriteOptions(include_header=False))
    return paths


def _pair(start: float, times: np.ndarray, codes: np.ndarray, outcomes: np.ndarray, facts: dict) -> dict[str, list]:
    """A first message sets up the book that the first event met. Orders have no ids."""
    books = np.vstack([_before(codes[0], outcomes[0], facts["tick_size"]), outcomes])
    kinds, sides, rows = np.append(LIMIT, kind_of(codes)), np.append(BID, side_of(codes)), np.arange(len(books))
    books[0, SIZE] = books[0, QUEUE[BID]]
    # Prices too fine for LOBSTER's unit stay in dollars, which `ingest` also reads.
    scale = PRICE_SCALE if round(facts["tick_size"] * PRICE_SCALE, 6) % 1 == 0 else 1
    books[:, PRICE] = (books[:, PRICE] * scale).round(9 if scale == 1 else 0)
    prices = books[rows - (kinds != LIMIT), np.take(PRICE, sides)]
    start = max(min(start, times[0] - _LEAD), 0)
    message = [np.append(start, times).round(9), np.take(_MESSAGE_TYPES, kinds), 0 * rows, books[:, SIZE], prices]
    book = [books[:, column[side]] for side in (ASK, BID) for column in (PRICE, QUEUE)]
    return {"message": [*message, 2 * sides - 1], "orderbook": book}


def _before(code: int, after: np.ndarray, tick: float) -> np.ndarray:
    """A book that an event turns into this one."""
    book, side, sign = after.copy(), side_of(code), -1 if kind_of(code) == LIMIT else 1
    book[PRICE[side]] -= sign * (1 - 2 * side) * tick * after[MOVE]
    book[QUEUE[side]] = after[SIZE] if mark_of(code) else round(after[QUEUE[side]] + sign * after[SIZE], 9)
    return book
