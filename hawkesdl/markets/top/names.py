"""The events at the best quotes, and their columns."""

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable
from hawkesdl.markets.feed import BOOK

KIND = "book events"

# An event's code is its place among the classes, which `codes.py` takes apart. A buy takes from the ask.
TYPES = ("cancel_ask", "cancel_bid", "limit_ask", "limit_bid", "market_buy", "market_sell")
CLASSES = Classes(TYPES, ((0, 1),) * len(TYPES))
CANCEL, LIMIT, MARKET = range(3)
ASK, BID = range(2)
SIDES = ("ask", "bid")

# An event's size, the ticks by which it moved its side's price, and the book that it left.
OUTCOMES = ("outcome_size", "outcome_move", *(f"outcome_{name}_after" for name in BOOK))
SIZE, MOVE = 0, 1
PRICE, QUEUE = (4, 2), (5, 3)  # by side
VENDOR_TIME = "outcome_vendor_time"
# Any function of these includes the tables of Huang, Lehalle and Rosenbaum (arXiv:1312.0563).
QUEUE_REACTIVE = ("log_bid_queue", "log_ask_queue", "imbalance", "spread")


def twin_of(name: str) -> str:
    """The column that tells of the other side what this one tells of its own. A price stays as it is."""
    if name in (OUTCOMES[PRICE[ASK]], OUTCOMES[PRICE[BID]]):
        return name
    return name.replace("bid", "ask") if "bid" in name else name.replace("ask", "bid")


def outcomes_of(events: pd.DataFrame) -> np.ndarray:
    if lacking := [name for name in OUTCOMES if name not in events]:
        raise DataError(f"The events have no column {lacking[0]!r}. Make them with `hawkesdl ingest --events book`.")
    return np.array(events[list(OUTCOMES)], float, order="C")


def best_quotes(events: EventTable) -> pd.DataFrame:
    """The book after each event, row for row. An ingest's has the vendor's own times. An empty side has no price."""
    frame, outcomes = events.frame, outcomes_of(events.frame)
    outcomes[:, PRICE] = np.where(outcomes[:, QUEUE] > 0, outcomes[:, PRICE], np.nan)
    place = {"window": frame.get("window", 0), "time": frame.get(VENDOR_TIME, frame["time"])}
    return pd.DataFrame(place | dict(zip(BOOK, outcomes.T[MOVE + 1 :], strict=True)))
