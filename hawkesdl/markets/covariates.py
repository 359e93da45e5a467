"""The names of an ingest's covariates, and which of them a fit reads. `basic.py` and `flow.py` compute them."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

CAPPED_SPREAD, PAPER_SPREAD_CAP = "capped_spread", 3

PAPER_COVARIATES = ("imbalance", "last_sign", "spread")
TIME_OF_DAY = "time_of_day"
# Of the flow's covariates, these tell how large an order is beside its queue. The rest only help to predict the side.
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

# What becomes of each column when buys and sells, bids and asks, and rises and falls all change places.
_SAME = re.compile(
    r"time|mark|source|time_of_day|outcome_size|log_last_order|(capped_|relative_)?spread"
    r"|log_(bid|ask)_(queue|depth)|(bid|ask)_(reach|long_reach|age|growth)"
)
_OPPOSITE = re.compile(
    r"(mean_)?imbalance|last_sign|fill_from_mid|(ofi|return)_\d+|(bid|ask)_(move|direction|from_fill)"
    r"|(order|hidden|away|off_exchange)_(fresh|(position|signs)_\d+)"
)


def mirror_image(orders: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame | None:
    """These columns of the same market with its prices upside down. None if any is a user's own, and so unknown."""
    image = {}
    for name in columns:
        twin = name.replace("bid", "ask") if "bid" in name else name.replace("ask", "bid")
        if name == "type":
            image[name] = 1 - orders[name]
        elif name == "outcome_price":
            image[name] = orders[name].min() + orders[name].max() - orders[name]
        elif twin in orders and _SAME.fullmatch(name):
            image[name] = orders[twin]
        elif twin in orders and _OPPOSITE.fullmatch(name):
            image[name] = -orders[twin]
        else:
            return None
    return pd.DataFrame(image)


def capped(spread: np.ndarray, cap: int | None) -> np.ndarray:
    """The spread as section 4.2 of the paper has it."""
    return np.minimum(spread, cap or PAPER_SPREAD_CAP)


def hours_of(times: Any) -> Any:
    return times / 3600


def with_capped_spread(rows: pd.DataFrame, wanted: Collection[str], cap: int | None) -> pd.DataFrame:
    if CAPPED_SPREAD in wanted and CAPPED_SPREAD not in rows and _is_numeric(rows, "spread"):
        return rows.assign(**{CAPPED_SPREAD: capped(rows["spread"].to_numpy(), cap)})
    return rows


def with_time_of_day(rows: pd.DataFrame, wanted: Collection[str]) -> pd.DataFrame:
    if TIME_OF_DAY in wanted and TIME_OF_DAY not in rows and _is_numeric(rows, "time"):
        return rows.assign(**{TIME_OF_DAY: hours_of(rows["time"])})
    return rows


def _is_numeric(rows: pd.DataFrame, name: str) -> bool:
    return name in rows and rows[name].dtype.kind in "iuf"


def defaults(names: Collection[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Which of the columns a fit reads for the type, and which for the mark. Each that it need not read adds noise."""
    further = [name for name in names if name not in (*BASIC_COVARIATES, CAPPED_SPREAD)]
    of_types = [name for name in further if not name.endswith(_OF_MARKS)]
    of_marks = [name for name in further if name.endswith((*_OF_MARKS, *_OF_BOTH))]
    return (*BASIC_COVARIATES, *of_types), (*BASIC_COVARIATES, *of_marks)
