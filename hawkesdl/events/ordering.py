"""Rows in feed order: by window, then by time, with ties as they came."""

import re
from typing import Literal

import numpy as np
import pandas as pd

Order = Literal["oldest first", "newest first", "unsorted"]

_SORTED = 3  # standard errors by which neighbours are more alike than chance


def window_codes(rows: pd.DataFrame) -> tuple[np.ndarray | None, list]:
    """Each row's position among the window labels, and those labels. No positions where there is no `window`."""
    if "window" not in rows:
        return None, [0]
    codes, labels = pd.factorize(rows["window"])
    return codes, labels.tolist()


def follow_one_another(starts: np.ndarray, ends: np.ndarray) -> bool:
    by_time = np.lexsort((ends, starts))
    return bool((starts[by_time][1:] >= ends[by_time][:-1]).all())


def window_order(labels: list, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Windows that follow one another, as days do, go by time. Overlapping ones, such as trials, go by label."""
    if follow_one_another(starts, ends):
        return np.lexsort((ends, starts))
    keys = [label if isinstance(label, int) else re.sub(r"\d+", lambda n: n[0].zfill(20), label) for label in labels]
    return np.argsort(keys, kind="stable")


def mixed_order(labels: pd.Series, covariates: pd.DataFrame, order: np.ndarray) -> np.ndarray:
    """`order`, unless it groups the subjects by a covariate, so that the last would all be of one arm or clinic."""
    for _, values in covariates.take(order).items():
        groups = values > values.mean() if values.dtype.kind in "iuf" else values
        codes = pd.factorize(groups, use_na_sentinel=False)[0]
        chance = np.sum((np.bincount(codes) / len(codes)) ** 2)
        if np.mean(np.diff(codes) == 0) - chance > _SORTED * np.sqrt(chance * (1 - chance) / len(codes)):
            return np.argsort(pd.util.hash_array(labels.astype("str").to_numpy(object)), kind="stable")
    return order


def feed_order(
    times: np.ndarray, codes: np.ndarray | None, windows: int
) -> tuple[np.ndarray | None, np.ndarray, Order]:
    """The rows to take (None if all are in place), the edges of the windows among them, and how the rows came."""
    sizes = [len(times)] if codes is None else np.bincount(codes, minlength=windows)
    edges = np.append(0, np.cumsum(sizes))
    grouped = None if codes is None or (codes[1:] >= codes[:-1]).all() else np.argsort(codes, kind="stable")
    ordered = times if grouped is None else times[grouped]
    borders = edges[(edges > 0) & (edges < len(times))] - 1
    falls = ordered[1:] < ordered[:-1]
    falls[borders] = False
    if not falls.any():
        return grouped, edges, "oldest first"
    rises = ordered[1:] > ordered[:-1]
    rises[borders] = False
    keys = [] if codes is None else [codes]
    if rises.any():
        return np.lexsort([times, *keys]), edges, "unsorted"
    return np.lexsort([-np.arange(len(times)), *keys]), edges, "newest first"
