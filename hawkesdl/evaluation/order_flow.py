"""The table behind the paper's Figure 7: market orders by imbalance, last sign and spread."""

import numpy as np
import pandas as pd

from hawkesdl.evaluation.calibration import binned_frequencies, quantile_bins
from hawkesdl.evaluation.forecast import Forecast
from hawkesdl.events.classes import Classes

PAPER_COVARIATES = ("imbalance", "last_sign", "spread")
SIDES = {"0": "Sell", "1": "Buy"}
EFFECTS = {"0": ", price unchanged", "1": ", price changed", "None": ""}
SPREAD_GROUPS = 3
EVENTS_PER_POINT = 100
INFERRED_SIDES = "Sides were inferred. The tick rule ties a side to the last sign, which flatters its prediction."


def is_order_flow(classes: Classes, rows: pd.DataFrame) -> bool:
    """Whether the events are market orders, as `ingest` writes them."""
    labelled = all(str(side) in SIDES and str(mark) in EFFECTS for side, mark in classes.pairs)
    numeric = all(name in rows and pd.api.types.is_numeric_dtype(rows[name]) for name in PAPER_COVARIATES)
    return labelled and numeric and bool(_usable(rows).any())


def order_flow_table(forecast: Forecast, rows: pd.DataFrame) -> pd.DataFrame:
    """`binned_frequencies` of each `class` by `last_sign`, `spread` (a label) and `imbalance` (the bin's mean).

    The fitted value is the model's mean over the very orders in the bin. So it can be set against the empirical one
    however many other covariates the model has, which a curve at fixed values of those could not.
    """
    forecast, usable = forecast.for_labels_of(rows), _usable(rows)
    probabilities, codes = forecast.probabilities[usable], forecast.classes.codes(rows)[usable]
    imbalance, last_sign, spread = (rows[name].to_numpy(float)[usable] for name in PAPER_COVARIATES)
    groups = _spread_groups(spread)
    tables = []
    for group in np.unique(groups):
        label = _spread_label(spread[groups == group])
        for sign in np.unique(last_sign[groups == group]):
            members = np.flatnonzero((groups == group) & (last_sign == sign))
            bins = quantile_bins(imbalance[members], int(np.clip(len(members) // EVENTS_PER_POINT, 3, 20)))
            centres = pd.Series(imbalance[members]).groupby(bins).mean()
            for position, (side, mark) in enumerate(forecast.classes.pairs):
                table = binned_frequencies(bins, probabilities[members, position], codes[members] == position)
                name = SIDES[str(side)] + EFFECTS[str(mark)]
                tables.append(table.assign(**{"class": name}, last_sign=int(sign), spread=label, imbalance=centres))
    return pd.concat(tables, ignore_index=True)


def _usable(rows: pd.DataFrame) -> np.ndarray:
    return (rows["last_sign"].isin([-1, 1]) & rows["imbalance"].notna() & rows["spread"].notna()).to_numpy()


def _spread_groups(spread: np.ndarray) -> np.ndarray:
    """Narrow, middle and wide spreads, as equal in number as ties allow: 1, 2 and 3 ticks where it is capped at 3."""
    groups = np.zeros(len(spread), int)
    for group in range(SPREAD_GROUPS - 1):
        rest = spread[groups == group]
        values = np.unique(rest)
        if len(values) < 2:
            break
        remaining = SPREAD_GROUPS - group
        highest = values[max(len(values) - remaining, 0)]  # leaves a value for each later group
        groups[spread > min(np.quantile(rest, 1 / remaining, method="lower"), highest)] = group + 1
    return groups


def _spread_label(spreads: np.ndarray) -> str:
    low, high = spreads.min(), spreads.max()
    return f"{low:g} to {high:g} ticks" if low < high else f"{low:g} tick{'s' * int(low != 1)}"
