"""Identical rows: those that a coarse clock or a burst gives, and those of a table that was copied into itself."""

from typing import Literal

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.table import MATERIAL_SHARE

_LEAST_RUN = 40  # chance repeats a row an even number of times in under half of the cases, and 2^-40 is never
_LEAST_TRIPLES = 20
_SAMPLED_BLOCKS, _BLOCK = 100, 400  # a long table is judged on so many runs of consecutive stamps


def without_repeats(
    frame: pd.DataFrame, rows: np.ndarray | None, place: str, choice: Literal["keep", "drop"] | None
) -> np.ndarray | None:
    """Which events of the ordered `frame` to keep, or None for all. rows: where each was in the file, if elsewhere."""
    times = frame["time"].to_numpy()
    ties = times[1:] == times[:-1]
    if choice == "keep" or not ties.any():
        return None
    if choice == "drop":
        firsts = pd.Series(_first_alike(frame))
        copies = np.gcd.reduce(np.bincount(firsts))  # of the whole table, whose own repeats stay
        earlier = firsts.groupby(firsts).cumcount().to_numpy()
        return (earlier % copies if copies > 1 else earlier) == 0
    stamps = np.flatnonzero(np.r_[True, ~ties])
    blocks = np.append(stamps[::_BLOCK], len(frame))
    sampled = np.arange(len(blocks) - 1) % (1 + len(blocks) // _SAMPLED_BLOCKS) == 0
    if not _look_copied(frame[np.repeat(sampled, np.diff(blocks))]):
        return None
    firsts = _first_alike(frame)
    repeats = np.flatnonzero(firsts != np.arange(len(frame)))
    example = np.array([firsts[repeats[0]], repeats[0]])
    first, second = np.sort(example if rows is None else rows[example]) + 1
    raise DataError(
        f"{place}: {len(repeats):,} of {len(frame):,} rows are repeated in every column, as row {second:,} repeats row "
        f"{first:,}, and chance does not explain it. Use --set table.repeated_rows=drop if they are copies, or "
        "table.repeated_rows=keep if they are separate events."
    )


def _first_alike(frame: pd.DataFrame) -> np.ndarray:
    """For each row, the first that is identical to it."""
    codes = pd.factorize(pd.util.hash_pandas_object(frame, index=False))[0]
    return np.unique(codes, return_index=True)[1][codes]


def _look_copied(frame: pd.DataFrame) -> bool:
    different, counts = np.unique(_first_alike(frame), return_counts=True)
    return _come_in_runs(counts) or (_are_all_pairs(counts) and _tell_events_apart(frame.take(different)))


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
