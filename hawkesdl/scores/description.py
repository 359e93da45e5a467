"""Tables that describe events before any model: when they come, and what their covariates look like."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hawkesdl.events.table import EventTable
from hawkesdl.scores.curves import MAX_CURVES
from hawkesdl.scores.probabilities import class_label

BINS, MOST_STATES = 60, 8


def activity_table(events: EventTable) -> pd.DataFrame:
    """The `rate` of each common type (`curve`) by `time` since the start of its window, over the windows open then."""
    starts = events.windows["start"].to_numpy(float)
    lengths = events.windows["end"].to_numpy(float) - starts
    edges = np.linspace(0, lengths.max() or 1, BINS + 1)
    exposure = np.diff([np.minimum(lengths, edge).sum() for edge in edges]).clip(1e-12)
    elapsed = pd.Series(events.frame["time"].to_numpy() - np.repeat(starts, np.diff(events.window_edges())))
    types, middles = events.frame["type"], (edges[1:] + edges[:-1]) / 2
    tables = []
    for label in sorted(types.value_counts().index[:MAX_CURVES]):
        counts = np.histogram(elapsed[(types == label).to_numpy()], BINS, (0, edges[-1]))[0]
        tables.append(pd.DataFrame({"curve": class_label(label), "time": middles, "rate": counts / exposure}))
    return pd.concat(tables, ignore_index=True)


def waits_table(events: EventTable) -> pd.DataFrame:
    """The share of waits between events that are at most `wait`: `observed`, and for a `poisson` process as busy."""
    times = events.frame["time"].to_numpy()
    waits = times - events.previous(times, np.nan)
    waits = np.sort(waits[~np.isnan(waits)])
    positive = waits[waits > 0]
    if not len(positive):
        return pd.DataFrame(columns=["wait", "observed", "poisson"])
    steps = np.geomspace(positive[len(positive) // 1000] / 2, positive[-1] * 2, 200)
    observed = np.searchsorted(waits, steps, side="right") / len(waits)
    return pd.DataFrame({"wait": steps, "observed": observed, "poisson": -np.expm1(-steps / waits.mean())})


def histogram_table(rows: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The `share` of events at each `value` of each `covariate`: a bin's middle, or the position of a `level`."""
    tables = []
    for name in names:
        known = rows[name].dropna()
        if known.dtype.kind not in "iuf" or known.iloc[:: 1 + len(known) // 100_000].nunique() <= MOST_STATES:
            counts = known.value_counts().head(MOST_STATES).sort_index()
            levels = {"value": np.arange(len(counts), dtype=float), "level": list(map(level_label, counts.index))}
        else:
            counts, edges = np.histogram(known, *_bins(known))
            levels = {"value": (edges[1:] + edges[:-1]) / 2, "level": ""}
        tables.append(pd.DataFrame({"covariate": name, **levels, "share": np.asarray(counts) / len(rows)}))
    return pd.concat(tables, ignore_index=True)


def _bins(values: pd.Series) -> tuple[int, tuple[float, float]]:
    """The number and range of the bins. Each spans equally many whole numbers, or some would show false peaks."""
    count, (low, high) = BINS // 2, values.quantile([0.005, 0.995], interpolation="nearest").astype(float)
    if (values % 1 != 0).any():
        return count, (low, high)
    width = np.ceil((high - low + 1) / count)
    count = int(np.ceil((high - low + 1) / width))
    return count, (low - 0.5, low - 0.5 + count * width)


def level_label(value: object) -> str:
    return f"{value:g}" if isinstance(value, float | np.floating) else str(value)
