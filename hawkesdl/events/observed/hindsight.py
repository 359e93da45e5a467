"""Covariates of a time at risk that tell how it ended, which nobody knew while it ran."""

import numpy as np
import pandas as pd

from hawkesdl.events.between.held_covariates import OF_SUBJECTS, held_names
from hawkesdl.events.table import EventTable

HINDSIGHT = "hindsight"  # the fact that names them, with what each tells

_LEAST_ROWS = 20  # with fewer, chance gives the pattern
_SAME = 0.9999  # a correlation that only rounding keeps below 1


def known_in_hindsight(
    covariates: pd.DataFrame, counts: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> dict[str, str]:
    """Of times at risk, each with its count of events."""
    if len(covariates) < _LEAST_ROWS:
        return {}
    summaries = {
        "whether an event came": counts > 0,
        "how many events came": counts,
        "when the time at risk ended": ends,
        "how long the time at risk lasted": ends - starts,
    }
    found = {}
    for name, column in covariates.items():
        values = column.to_numpy(float) if column.dtype.kind in "iuf" else pd.factorize(column)[0]
        told = [what for what, summary in summaries.items() if _same(values, summary)]
        if told and not _same(values, starts):  # an age at the start follows the end too, if the rows are equally long
            found[str(name)] = told[0]
    return found


def subjects_in_hindsight(events: EventTable) -> dict[str, str]:
    """Of those covariates among the states that hold for a whole subject."""
    names = held_names(events, OF_SUBJECTS)
    if not names or events.states is None:
        return {}
    present, firsts = np.unique(events.subjects[events.window_positions(events.states)], return_index=True)
    counts = np.bincount(events.subjects[events.window_positions()], minlength=len(events.windows))
    spans = events.windows.groupby(events.subjects).agg({"start": "min", "end": "max"}).to_numpy(float)
    return known_in_hindsight(events.states[names].take(firsts), counts[present], *spans[present].T)


def _same(values: np.ndarray, others: np.ndarray) -> bool:
    pair = np.array([values, others], float)
    return bool((np.ptp(pair, axis=1) > 0).all() and abs(np.corrcoef(pair)[0, 1]) > _SAME)
