"""Calibration: do classes that are given a probability of 30% come 30% of the time?"""

import numpy as np
import pandas as pd

from hawkesdl.evaluation.forecast import Forecast, class_label

BINS = 10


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


def calibration_table(forecast: Forecast, rows: pd.DataFrame) -> pd.DataFrame:
    """For each `class`, `binned_frequencies` by the deciles of its fitted probability."""
    forecast = forecast.for_labels_of(rows)
    codes = forecast.classes.codes(rows)
    tables = {
        class_label(*pair): binned_frequencies(quantile_bins(column, BINS), column, codes == position)
        for position, (pair, column) in enumerate(zip(forecast.classes.pairs, forecast.probabilities.T, strict=True))
    }
    return pd.concat(tables, names=["class", "bin"]).reset_index()


def calibration_error(table: pd.DataFrame) -> float:
    """The mean of |empirical - fitted| over events and classes, from a `calibration_table`."""
    return float(np.average((table["empirical"] - table["fitted"]).abs(), weights=table["events"]))
