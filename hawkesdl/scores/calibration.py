"""Calibration: do classes that are given a probability of 30% come 30% of the time?"""

import numpy as np
import pandas as pd

from hawkesdl.models.breakdown import Breakdown
from hawkesdl.scores.probabilities import Probabilities, class_label

BINS = 10
EVENTS_PER_POINT = 100


def quantile_bins(values: np.ndarray, bins: int) -> np.ndarray:
    """For each value, which of `bins` groups of about equal size holds it. Equal values stay together."""
    return np.searchsorted(np.quantile(values, np.arange(1, bins) / bins), values)


def binned_frequencies(bins: np.ndarray, probabilities: np.ndarray, occurred: np.ndarray) -> pd.DataFrame:
    """For each bin that has events: their number, their mean `fitted` probability and the `empirical` share."""
    events = np.bincount(bins)
    used = np.flatnonzero(events)
    events, hits = events[used], np.bincount(bins, occurred)[used]
    # Two more hits and misses keep the binomial error of a bin with none of either above zero.
    share = (hits + 2) / (events + 4)
    columns = {
        "events": events,
        "fitted": np.bincount(bins, probabilities)[used] / events,
        "empirical": hits / events,
        "standard_error": np.sqrt(share * (1 - share) / (events + 4)),
    }
    return pd.DataFrame(columns, index=used)


def calibration_table(probabilities: Probabilities, rows: pd.DataFrame) -> pd.DataFrame:
    """For each `class`, `binned_frequencies` by the deciles of its fitted probability."""
    probabilities = probabilities.for_labels_of(rows)
    codes = probabilities.classes.codes(rows)
    tables = {
        class_label(*pair): binned_frequencies(quantile_bins(column, BINS), column, codes == position)
        for position, (pair, column) in enumerate(zip(probabilities.classes.pairs, probabilities.values.T, strict=True))
    }
    return pd.concat(tables, names=["class", "bin"]).reset_index()


def calibration_error(table: pd.DataFrame) -> float:
    """The mean of |empirical - fitted| over events and classes, from a `calibration_table`."""
    return float(np.average((table["empirical"] - table["fitted"]).abs(), weights=table["events"]))


def breakdown_table(probabilities: Probabilities, rows: pd.DataFrame, view: Breakdown) -> pd.DataFrame:
    """`binned_frequencies` of each `class` by the view's panel and curve, along its covariate (the bin's mean).

    The fitted value is the model's mean over the very events in the bin. So it can be set against the empirical one
    however many other covariates the model has, which a curve at fixed values of those could not.
    """
    probabilities = probabilities.for_labels_of(rows)
    codes, tables = probabilities.classes.codes(rows), []
    for (curve, panel), group in view.groups(rows.reset_index(drop=True)).groupby([view.curve, view.panel]):
        members, along = group.index.to_numpy(), group[view.along].astype(float)
        bins = quantile_bins(along.to_numpy(), int(np.clip(len(group) // EVENTS_PER_POINT, 3, 20)))
        place = {view.panel: panel, view.curve: curve, view.along: along.groupby(bins).mean()}
        for position, pair in enumerate(probabilities.classes.pairs):
            table = binned_frequencies(bins, probabilities.values[members, position], codes[members] == position)
            tables.append(table.assign(**{"class": view.class_name(*pair)}, **place))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
