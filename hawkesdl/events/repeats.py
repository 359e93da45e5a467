"""Identical rows: those that a coarse clock or a burst gives, and those of a table that was copied into itself."""

from typing import Literal

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.observed import MATERIAL_SHARE

_LEAST_RUN = 40  # chance repeats a row an even number of times in under half of the cases, and 2^-40 is never
_LEAST_TRIPLES = 20


def without_repeats(
    frame: pd.DataFrame, rows: np.ndarray | None, place: str, choice: Literal["keep", "drop"] | None
) -> np.ndarray | None:
    """Which events of the ordered `frame` to keep, or None for all. rows: where each was in the file, if elsewhere."""
    times = frame["time"].to_numpy()
    ties = times[1:] == times[:-1]
    if choice == "keep" or not ties.any():
        return None
    tied = np.flatnonzero(np.append(ties, False) | np.append(False, ties))
    firsts = np.arange(len(frame))  # for each row, the first that is identical to it
    codes = pd.factorize(pd.util.hash_pandas_object(frame.take(tied), index=False))[0]
    firsts[tied] = tied[np.unique(codes, return_index=True)[1]][codes]
    counts, repeats = np.bincount(firsts), firsts != np.arange(len(frame))
    counts = counts[counts > 0]
    if choice == "drop":
        copies = np.gcd.reduce(counts)  # of the whole table, whose own repeats stay
        return pd.Series(firsts).groupby(firsts).cumcount().to_numpy() % copies == 0 if copies > 1 else ~repeats
    if _come_in_runs(counts) or (_are_all_pairs(counts) and _tell_events_apart(frame[~repeats])):
        example = np.array([firsts[repeats.argmax()], repeats.argmax()])
        first, second = np.sort(example if rows is None else rows[example]) + 1
        raise DataError(
            f"{place}: {repeats.sum():,} of {len(frame):,} rows are repeated in every column, as row {second:,} "
            f"repeats row {first:,}, and chance does not explain it. Use --set table.repeated_rows=drop if they are "
            "copies, or table.repeated_rows=keep if they are separate events."
        )
    return None


def _come_in_runs(counts: np.ndarray) -> bool:
    """Whether stretches of the table are there several times. counts: of each different row, in order."""
    for copies in (2, 3, 5, 7):
        runs = np.diff(np.flatnonzero(np.r_[True, counts % copies != 0, True])) - 1
        if runs[runs >= _LEAST_RUN].sum() > MATERIAL_SHARE * len(counts):
            return True
    return False


def _tell_events_apart(rows: pd.DataFrame) -> bool:
    """Whether neighbours nearly always differ in more than their time. If not, a pair may be two real events."""
    values = rows.drop(columns="time")
    return bool((values == values.shift()).all(axis=1).mean() < MATERIAL_SHARE)


def _are_all_pairs(counts: np.ndarray) -> bool:
    """Whether scattered rows are there twice. Poisson counts with as many pairs have triples, and bursts have more."""
    singles, pairs, more = np.bincount(counts.clip(max=3), minlength=4)[1:]
    expected = 2 / 3 * pairs**2 / max(1, singles)
    return bool(pairs > MATERIAL_SHARE * len(counts) and expected > max(_LEAST_TRIPLES, 10 * more))
