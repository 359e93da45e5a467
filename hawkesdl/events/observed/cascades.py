"""Whether the windows' events died out, as those of a cascade do, or were cut off while they went on."""

import numpy as np
import pandas as pd

from hawkesdl.events.table import EventTable

_LEAST_WINDOWS, _MOST_EVENTS = 10, 200_000
_SIGNIFICANT = 2.5  # standard errors
_LEAST_SHIFT = 0.04  # of a mean rank, which is 0 by chance and 0.5 at most


def die_out(events: EventTable) -> bool:
    """Whether most windows are small and a few large, and their last gaps are long beside their other gaps.

    A steady process that is cut at a count, fixed or random, has a last gap like any other. If it is bursty and cut at
    a time, that gap ranks high, but is mostly shorter than the mean.
    """
    edges = events.window_edges()
    counts = np.diff(edges)
    # Were every event equally likely to be the last, the spread would be about the mean excess over the least size.
    if len(counts) < _LEAST_WINDOWS or counts.std() < max(0.75 * (counts.mean() - counts.min()), 0.3 * counts.mean()):
        return False
    counts = counts[: max(np.searchsorted(edges, _MOST_EVENTS), _LEAST_WINDOWS)]
    windows = np.repeat(np.arange(len(counts)), counts)
    gaps = pd.Series(events.frame["time"].to_numpy()[: len(windows)]).groupby(windows).diff()
    by_window, lasts = gaps.groupby(windows), counts.cumsum()[counts > 2] - 1
    if len(lasts) < _LEAST_WINDOWS or (gaps > by_window.transform("mean"))[lasts].mean() <= 0.5:
        return False
    shifts = (by_window.rank()[lasts].to_numpy() - 0.5) / (counts[counts > 2] - 1) - 0.5
    return bool(shifts.mean() > max(_LEAST_SHIFT, _SIGNIFICANT * np.linalg.norm(shifts) / len(shifts)))
