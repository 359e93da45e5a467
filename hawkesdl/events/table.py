"""The event table: events, the windows they were observed in, and what is known between them."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError

if TYPE_CHECKING:
    from hawkesdl.events.history import History

RESERVED = ("time", "type", "mark", "window")
OUTCOME_PREFIX = "outcome_"


@dataclass(frozen=True, eq=False)
class EventTable:
    """Checked events, ordered by window and then by time.

    frame: `time` (float64 seconds), `type`, optionally `mark` and `window`, covariates and `outcome_*` columns.
    windows: `window`, `start` and `end`, a row a window, in the order of `frame`. One row if it has no `window`.
    states: covariates over time (`time`, `window` if `frame` has it, covariates), in the same order. A row holds
        from just after its time until the next row.
    states_sampled: the rows of `states` are instead exact values at times drawn uniformly and independently of
        the events, as a simulation keeps for covariates that move continuously.
    type_covariates, mark_covariates: what a fit uses unless told otherwise. None for a bare table.
    facts: what results must carry about the data's origin, as JSON values.
    history: the recipe of the covariates that are computed from earlier events.
    """

    frame: pd.DataFrame
    windows: pd.DataFrame
    states: pd.DataFrame | None = None
    states_sampled: bool = False
    type_covariates: tuple[str, ...] | None = None
    mark_covariates: tuple[str, ...] | None = None
    facts: dict[str, object] = field(default_factory=dict)
    history: "History | None" = None

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def covariates(self) -> tuple[str, ...]:
        return tuple(name for name in self.frame if name not in RESERVED and not name.startswith(OUTCOME_PREFIX))

    @property
    def history_names(self) -> tuple[str, ...]:
        return self.history.names if self.history else ()

    @property
    def duration(self) -> float:
        """Observed time, over all windows."""
        return float((self.windows["end"] - self.windows["start"]).sum())

    def window_edges(self, rows: pd.DataFrame | None = None) -> np.ndarray:
        """Window w holds rows `edges[w]:edges[w + 1]` of the events, or of `rows` in the same order."""
        rows = self.frame if rows is None else rows
        if "window" not in rows:
            return np.array([0, len(rows)])
        sizes = rows["window"].value_counts().reindex(self.windows["window"], fill_value=0)
        return np.concatenate([[0], np.cumsum(sizes.to_numpy())])

    def part(self, first: int, stop: int) -> "EventTable":
        """Events `first:stop`, in windows that are cut at the last event before each end of the range."""
        edges, times = self.window_edges(), self.frame["time"].to_numpy()
        low = 0 if first == 0 else int(np.searchsorted(edges, first))
        high = len(self.windows) if stop == len(self) else int(np.searchsorted(edges, stop))
        cuts_first, cuts_last = edges[low] != first, edges[high] != stop
        windows = self.windows.iloc[low - int(cuts_first) : high].astype({"start": float, "end": float})
        windows = windows.reset_index(drop=True)
        if cuts_first:
            windows.loc[0, "start"] = times[first - 1]
        if cuts_last:
            windows.loc[len(windows) - 1, "end"] = times[stop - 1]
        states = self.states
        if states is not None and "window" in states:
            states = states[states["window"].isin(windows["window"])].reset_index(drop=True)
        return replace(self, frame=self.frame.iloc[first:stop].reset_index(drop=True), windows=windows, states=states)

    def cut_at(self, share: float) -> int:
        """The first row after about `share` of the events, moved forward so that tied times stay together."""
        cut = round(share * len(self))
        if not 0 < cut < len(self):
            return cut
        edges, times = self.window_edges(), self.frame["time"].to_numpy()
        window_end = edges[np.searchsorted(edges, cut)]
        return cut + int(np.searchsorted(times[cut:window_end], times[cut - 1], side="right"))

    def training_rows(self, holdout: float) -> int:
        """How many of the first events remain once the last share `holdout` is kept aside."""
        cut = self.cut_at(1 - holdout)
        if holdout and not 0 < cut < len(self):
            raise DataError(
                f"A holdout of {holdout} leaves {cut:,} of {len(self):,} events to fit and {len(self) - cut:,} to "
                "test (events at one time stay together). Change --holdout, or bring more events."
            )
        return cut
