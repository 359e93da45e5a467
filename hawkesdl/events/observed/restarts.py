"""Columns with whose values the times start again, as they do where trials are listed one after another."""

import numpy as np
import pandas as pd

from hawkesdl.events.table import RESERVED

RESTARTING = "restarting_columns"  # the fact that names them, since sorting the rows removes the evidence
OVERLAP = 1.2  # the spans of the values add up to this many times the time that they cover


def restarting_columns(frame: pd.DataFrame) -> list[str]:
    """Of rows in the order in which they were written: each value has one run of rows, and their times overlap."""
    found = []
    for name in frame.columns.difference(RESERVED, sort=False):
        if not holds_labels(frame[name]):
            continue
        groups = groups_of(frame, name)
        runs = 1 + np.count_nonzero(np.diff(groups))
        if runs == groups.max() + 1 and runs <= len(frame) / 2 and covered_share(frame, groups) > OVERLAP:
            found.append(name)
    return found


def holds_labels(values: pd.Series) -> bool:
    return values.dtype.kind != "f" or not (values % 1).any()


def groups_of(frame: pd.DataFrame, name: str) -> np.ndarray:
    """A code for each value of a column within each window."""
    keys = [*frame.filter(["window"]), name]
    return frame.groupby(keys, sort=False, dropna=False, observed=True).ngroup().to_numpy()


def covered_share(frame: pd.DataFrame, groups: np.ndarray) -> float:
    """The groups' spans of time, added up, as a share of those of the windows."""

    def total_span(keys: np.ndarray | pd.Series) -> float:
        times = frame["time"].groupby(keys, sort=False, observed=True)
        return float((times.max() - times.min()).sum())

    whole = total_span(frame["window"] if "window" in frame else np.zeros(len(frame)))
    return total_span(groups) / whole if whole else 1
