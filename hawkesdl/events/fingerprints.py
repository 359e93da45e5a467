"""Which events a model was trained on, so that none of them is ever scored as held out."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hawkesdl.events.alignment import copied
from hawkesdl.events.classes import Classes

FILE = "trained_on.parquet"
_NEIGHBOURS = 32
_NEARBY_ROWS = 1000
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """Each training event's `time`, the code of its `type` and, if there are `columns`, a `hash` of those."""

    table: pd.DataFrame
    columns: tuple[str, ...]

    @classmethod
    def of(cls, events: pd.DataFrame, types: Classes, covariates: tuple[str, ...]) -> "Fingerprints":
        """On a coarse clock (row numbers, bins) other events share the same times, so covariates must agree too.

        So must the imbalance of market orders, as related instruments trade in the same milliseconds.
        """
        gaps = np.diff(events["time"].to_numpy()[:1000]).round(6)
        coarse = len(np.unique(gaps)) < len(gaps) / 10
        columns = tuple(
            name
            for name in covariates
            if (coarse or name == "imbalance") and pd.api.types.is_numeric_dtype(events[name])
        )
        return cls(_table(events, types, columns), columns)

    def seen(self, events: pd.DataFrame, types: Classes) -> np.ndarray:
        """Whether each event was trained on.

        Other settings cut the same fills into other market orders, so any between two training ones count too.
        """
        comparable = set(self.columns) <= set(events)
        table = _table(events, types, self.columns if comparable else ())
        times, codes, own_times, own_codes = (
            rows[name].to_numpy() for rows in (table, self.table) for name in ("time", "type")
        )
        altered = copied(times, codes, own_times, own_codes, between="last_sign" in events)
        return altered | self._unaltered(table) if comparable else altered

    def _unaltered(self, table: pd.DataFrame) -> np.ndarray:
        """A lone match is chance: a third of its neighbours must match too, and in the same part of the training."""
        known = pd.Series(_keys(self.table)).drop_duplicates()
        positions = pd.Index(known).get_indexer(_keys(table))
        matches = positions >= 0
        near = np.abs(np.diff(known.index.to_numpy()[positions[matches]])) <= _NEARBY_ROWS
        linked = matches.copy()
        linked[matches] = (np.r_[False, near] | np.r_[near, False])[: matches.sum()]
        span = min(_NEIGHBOURS, len(table), len(self.table))
        totals = np.cumsum(np.pad(linked, (span, span - 1)), dtype=np.int32)
        ending_at = totals[span:] - totals[:-span]  # matches among the `span` events that end at each position
        in_company = 3 * np.maximum(ending_at[: len(table)], ending_at[span - 1 :]) >= span
        # A table that overlaps the training events by only a few rows does so at one of its ends.
        at_an_end = np.logical_and.accumulate(matches) | np.logical_and.accumulate(matches[::-1])[::-1]
        return (matches & in_company) | at_an_end

    def save(self, folder: Path) -> None:
        self.table.to_parquet(folder / FILE, compression=None, use_dictionary=["type"], write_statistics=False)

    @classmethod
    def load(cls, file: Path, columns: list[str]) -> "Fingerprints":
        return cls(pd.read_parquet(file), tuple(columns))


def _table(events: pd.DataFrame, types: Classes, columns: tuple[str, ...]) -> pd.DataFrame:
    """Covariates count to float32, so that a trip through CSV changes nothing."""
    table = {"time": events["time"].to_numpy(float), "type": types.codes(events).astype(np.int16)}
    if columns:
        values = (pd.to_numeric(events[name], errors="coerce").to_numpy(np.float32) for name in columns)
        with np.errstate(over="ignore"):  # beyond float32, the time and the type still tell events apart
            table["hash"] = _mixed(column.view(np.uint32) for column in values)
    return pd.DataFrame(table, copy=False)


def _keys(table: pd.DataFrame) -> np.ndarray:
    """One number an event, with its time to the microsecond."""
    others = (table[name].to_numpy().astype(np.uint64) for name in table if name != "time")
    return _mixed([np.rint(table["time"].to_numpy() * 1e6).view(np.uint64), *others])


def _mixed(words: Iterable[np.ndarray]) -> np.ndarray:
    state = np.zeros(1, np.uint64)
    for word in words:
        state = (state ^ word) * _ODD
        state = (state ^ (state >> np.uint64(32))) * _ODD
    return state
