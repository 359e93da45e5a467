"""The covariates of an ingest. The basic ones need only the book and the orders; `flow.py` has the others."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hawkesdl.markets.book import Book
from hawkesdl.markets.tape import Tape

RECENT_ORDERS = 20
CAPPED_SPREAD, PAPER_SPREAD_CAP = "capped_spread", 3

PAPER_COVARIATES = ("imbalance", "last_sign", "spread")
TIME_OF_DAY = "time_of_day"
# Of the flow's covariates, these tell how large an order is beside its queue. The rest tell only which side is keen.
_OF_MARKS = ("relative_spread", "_direction", "_long_reach")
_OF_BOTH = ("_growth", "_from_fill", "_depth", "_fresh", "ofi_8")

BASIC_COVARIATES = (
    "imbalance",
    "last_sign",
    "spread",
    "log_bid_queue",
    "log_ask_queue",
    "bid_move",
    "ask_move",
    "bid_reach",
    "ask_reach",
    "log_last_order",
)


def capped(spread: np.ndarray, cap: int | None) -> np.ndarray:
    """The spread as section 4.2 of the paper has it."""
    return np.minimum(spread, cap or PAPER_SPREAD_CAP)


def hours_of(times: pd.Series) -> pd.Series:
    return times / 3600


def defaults(names: Collection[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Which of the columns a fit reads for the type, and which for the mark. Each that it need not read adds noise."""
    further = [name for name in names if name not in (*BASIC_COVARIATES, CAPPED_SPREAD)]
    of_types = [name for name in further if not name.endswith(_OF_MARKS)]
    of_marks = [name for name in further if name.endswith((*_OF_MARKS, *_OF_BOTH))]
    return (*BASIC_COVARIATES, *of_types), (*BASIC_COVARIATES, *of_marks)


@dataclass(frozen=True, eq=False)
class Covariates:
    """Of one day. Without a `tape`, they are the basic ones."""

    orders: pd.DataFrame
    book: Book
    tape: Tape | None
    spread_cap: int | None

    def at_orders(self) -> dict[str, np.ndarray]:
        """Just before each order that has no fault."""
        kept = self.orders[self.orders["fault"].isna()]
        times = kept["time"].to_numpy()
        # Two orders at one instant are on opposite sides, so neither may know of the other, or of its effect.
        return self._before(times, kept["row"].to_numpy()[np.searchsorted(times, times)])

    def over_time(self, start: int, stop: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The times at which any of them changes, and their values from just after each."""
        rows = self.book.changes()
        prints = self.orders["complete"] if self.tape is None else self.tape.changes()
        times = np.sort(np.concatenate([[start], self.book.time[rows], prints]), kind="stable")
        times = times[slice(*np.searchsorted(times, [start, stop]))]
        times = times[np.diff(times, append=stop) > 0]
        return times, self._before(times + 1, rows[np.searchsorted(self.book.time[rows], times, "right") - 1])

    def _before(self, times: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
        if self.tape is None:
            return self._of_book(times, rows)
        with ThreadPoolExecutor(1) as pool:  # the compiled loop leaves the interpreter free
            of_flow = pool.submit(self.tape.before, times)
            return self._of_book(times, rows) | of_flow.result()

    def _of_book(self, times: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
        book, sound = self.book, self.orders["fault"].isna().to_numpy()
        complete = np.searchsorted(self.orders["complete"], times)
        earlier, last_sign = np.r_[0, np.cumsum(sound)][complete], np.r_[0, self.orders["side"]][complete]
        values = _covariates(book, rows, self.orders[sound], earlier, last_sign, self.spread_cap)
        for side, queue, depth in zip(("bid", "ask"), (book.bid_size, book.ask_size), book.depths, strict=False):
            values[f"log_{side}_depth"] = np.log(queue[rows] + depth[rows])
        return values


def _covariates(
    book: Book, rows: np.ndarray, kept: pd.DataFrame, earlier: np.ndarray, last_sign: np.ndarray, spread_cap: int | None
) -> dict[str, np.ndarray]:
    """At moments when the book stands at `rows` and the first `earlier` (ascending) of the orders `kept` are past."""
    bid, ask, tick = book.bid[rows], book.ask[rows], book.tick[rows]
    bid_queue, ask_queue = book.bid_size[rows], book.ask_size[rows]
    spread = np.maximum(np.rint((ask - bid) / tick), 1).astype(np.int64)
    sizes = kept["size"].to_numpy()
    # Before the first order, the book itself stands in for the last one.
    last_rows = np.where(earlier > 0, np.r_[0, kept["row"]][earlier], rows)
    last_size = np.where(earlier > 0, np.r_[0, sizes][earlier], (bid_queue + ask_queue) / 2)
    bid_reach, ask_reach = _reach(np.stack([bid_queue, ask_queue]), sizes, earlier)
    return {
        "imbalance": (bid_queue - ask_queue) / (bid_queue + ask_queue),
        "last_sign": last_sign.astype(np.int64),
        "spread": np.minimum(spread, spread_cap) if spread_cap else spread,
        CAPPED_SPREAD: capped(spread, spread_cap),
        "log_bid_queue": np.log(bid_queue),
        "log_ask_queue": np.log(ask_queue),
        "bid_move": np.arcsinh(np.rint((bid - book.bid[last_rows]) / tick)),
        "ask_move": np.arcsinh(np.rint((ask - book.ask[last_rows]) / tick)),
        "bid_reach": bid_reach,
        "ask_reach": ask_reach,
        "log_last_order": np.log(last_size),
    }


def _reach(queues: np.ndarray, sizes: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """log (k + 1/2) / (n - k + 1/2), where k of the last n orders were large enough to empty the queue."""
    padded = np.r_[np.zeros(RECENT_ORDERS), sizes * (1 + 1e-6)].astype(np.float32)
    queues = queues.astype(np.float32)
    large = np.zeros(queues.shape, np.int8)
    for lag in range(RECENT_ORDERS):
        large += padded[lag:].take(earlier) >= queues
    log_halves = np.log(np.arange(RECENT_ORDERS + 1) + 0.5)
    return log_halves[large] - log_halves[np.minimum(earlier, RECENT_ORDERS) - large]
