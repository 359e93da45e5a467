"""The aggressor's side, where the feed does not give it."""

import numpy as np
import pandas as pd


def lee_ready(price: np.ndarray, mid: np.ndarray) -> np.ndarray:
    """1 for a buy, -1 for a sell, 0 where nothing tells (Lee and Ready, 1991).

    A fill above the earlier mid-price is a buy, and one below it a sell. At the mid-price, or without one, the tick
    rule takes the direction of the last change in the traded price.
    """
    quote_rule = _direction(price, mid)
    changes = _direction(price, np.r_[np.nan, price[:-1]])
    last_change = np.maximum.accumulate(np.where(changes != 0, np.arange(len(price)), 0))
    return np.where(quote_rule != 0, quote_rule, changes[last_change])


def complete_sides(fills: pd.DataFrame, mid: np.ndarray) -> np.ndarray:
    """The feed's sides. A withheld one is that of a fill at the same instant, or else is inferred."""
    known = fills["side"].where(fills["side"] != 0)
    if known.notna().any():
        known = known.fillna(known.groupby(fills["time"]).transform("first"))
    return np.where(known.notna(), known, lee_ready(fills["price"].to_numpy(), mid)).astype(np.int8)


def _direction(price: np.ndarray, reference: np.ndarray) -> np.ndarray:
    margin = 1e-12 * np.abs(price)  # (0.1 + 0.2) / 2 is not 0.15 in floating point
    return (price > reference + margin).astype(np.int8) - (price < reference - margin)
