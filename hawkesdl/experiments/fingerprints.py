"""Which events a model was trained on, so that none of them is ever scored as held out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hawkesdl.events.classes import Classes

FILE = "trained_on.parquet"
_NEIGHBOURS = 32
_CHUNK = 1 << 16
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """A 32-bit hash of each training event's time, type and `columns`. It survives renaming, cutting and resaving."""

    hashes: np.ndarray
    columns: tuple[str, ...]

    @classmethod
    def of(cls, events: pd.DataFrame, types: Classes, covariates: tuple[str, ...]) -> "Fingerprints":
        """On a coarse clock (row numbers, bins) other events share the same times, so covariates must agree too."""
        gaps = np.diff(events["time"].to_numpy()[:1000]).round(6)
        coarse = len(np.unique(gaps)) < len(gaps) / 10
        columns = tuple(name for name in covariates if coarse and pd.api.types.is_numeric_dtype(events[name]))
        return cls(_hashes(events, types, columns), columns)

    def seen(self, events: pd.DataFrame, types: Classes) -> np.ndarray:
        """Whether each event was trained on. A lone match is chance: a third of its neighbours must match too."""
        if not set(self.columns) <= set(events):
            return np.zeros(len(events), bool)
        matches = pd.Index(_hashes(events, types, self.columns)).isin(self.hashes)
        span = min(_NEIGHBOURS, len(events), len(self.hashes))
        totals = np.cumsum(np.pad(matches, (span, span - 1)), dtype=np.int32)
        ending_at = totals[span:] - totals[:-span]  # matches among the `span` events that end at each position
        in_company = 3 * np.maximum(ending_at[: len(events)], ending_at[span - 1 :]) >= span
        # A table that overlaps the training events by only a few rows does so at one of its ends.
        at_an_end = np.logical_and.accumulate(matches) | np.logical_and.accumulate(matches[::-1])[::-1]
        return (matches & in_company) | at_an_end

    def save(self, folder: Path) -> None:
        table = pd.DataFrame({"hash": self.hashes}, copy=False)
        table.to_parquet(folder / FILE, compression=None, use_dictionary=False)

    @classmethod
    def load(cls, file: Path, columns: list[str]) -> "Fingerprints":
        return cls(pd.read_parquet(file)["hash"].to_numpy(), tuple(columns))


def _hashes(events: pd.DataFrame, types: Classes, columns: tuple[str, ...]) -> np.ndarray:
    """Times count to the microsecond and covariates to float32, so that a trip through CSV changes nothing."""
    codes, times = types.codes(events), events["time"].to_numpy()
    values = [pd.to_numeric(events[name], errors="coerce").to_numpy() for name in columns]
    hashes = np.empty(len(events), np.uint32)
    for start in range(0, len(events), _CHUNK):
        rows = slice(start, start + _CHUNK)
        words = [np.rint(times[rows] * 1e6).view(np.uint64), codes[rows].astype(np.uint64)]
        words += [column[rows].astype(np.float32).view(np.uint32) for column in values]
        state = np.zeros(len(words[0]), np.uint64)
        for word in words:
            state = (state ^ word) * _ODD
            state = (state ^ (state >> np.uint64(32))) * _ODD
        hashes[rows] = state >> np.uint64(32)
    return hashes
