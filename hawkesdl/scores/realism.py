"""What events look like, in figures that can be set side by side for real and for simulated ones."""

import numpy as np
import pandas as pd

from hawkesdl.events.clock import positive_gaps
from hawkesdl.events.table import EventTable

MEAN, DISPERSION, WAITS, AUTOCORRELATION, SHARES = "mean count", "dispersion", "waits", "autocorrelation", "shares"

_SCALES = np.logspace(-1, 3, 9)  # in mean waits
_BIN, _LAGS = 3, 20  # mean waits in a bin of the autocorrelation, and how many bins apart it goes
_LEAST_BINS, _MOST_BINS = 20, 5_000_000
_LEVELS = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999])


def traits(events: EventTable, wait: float | None = None) -> pd.DataFrame:
    """Rows of `trait`, `at`, `label` and `value`. wait: the unit of the time scales; by default their own mean wait."""
    wait = wait or events.duration / len(events)
    tick, rows = events.observed.tick, []

    def on_clock(seconds: np.ndarray) -> np.ndarray:
        return np.unique(tick * np.rint(seconds / tick).clip(1)) if tick else seconds

    for scale in on_clock(wait * _SCALES):
        if len(counts := _binned(events, scale)[0]) >= _LEAST_BINS and counts.any():
            rows += [(MEAN, scale, "", counts.mean()), (DISPERSION, scale, "", counts.var() / counts.mean())]
    if len(gaps := positive_gaps(events.frame["time"].to_numpy(), events.window_edges())):
        rows += [(WAITS, level, "", gap) for level, gap in zip(_LEVELS, np.quantile(gaps, _LEVELS), strict=True)]
    (scale,) = on_clock(np.array([_BIN * wait]))
    counts, windows = _binned(events, scale)
    if len(counts) >= _LEAST_BINS and counts.var():
        centred = (counts - counts.mean()) / counts.std()
        for lag in range(1, min(_LAGS, len(counts) // 4) + 1):
            if (alike := windows[lag:] == windows[:-lag]).sum() >= _LEAST_BINS:
                rows.append((AUTOCORRELATION, lag * scale, "", (centred[lag:] * centred[:-lag])[alike].mean()))
    shares = events.frame["type"].value_counts(normalize=True, sort=False).sort_index()
    rows += [(SHARES, np.nan, str(label), share) for label, share in shares.items()]
    return pd.DataFrame(rows, columns=["trait", "at", "label", "value"]).assign(unit=wait)


def side_by_side(training: pd.DataFrame, simulated: EventTable) -> pd.DataFrame:
    """The `traits` of the `training` events and of the `simulated` ones, at the same scales."""
    of_simulated = traits(simulated, float(training["unit"].iloc[0]))
    both = training.merge(of_simulated, "outer", ["trait", "at", "label", "unit"])
    return both.drop(columns="unit").rename(columns={"value_x": "training", "value_y": "simulated"})


def _binned(events: EventTable, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """The counts in the whole bins of each window, and each bin's window."""
    starts, ends = (events.windows[name].to_numpy(float) for name in ("start", "end"))
    sizes = np.minimum((ends - starts) / scale + 1e-9, _MOST_BINS / len(starts)).astype(np.intp)
    windows = events.window_positions()
    places = np.ceil((events.frame["time"].to_numpy() - starts[windows] - events.observed.tick / 2) / scale) - 1
    inside = (places >= 0) & (places < sizes[windows])
    bins = (places + (sizes.cumsum() - sizes)[windows])[inside].astype(np.intp)
    return np.bincount(bins, minlength=sizes.sum()), np.arange(len(sizes)).repeat(sizes)
