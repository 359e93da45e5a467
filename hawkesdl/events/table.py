"""The event table: events, the windows they were observed in, and what is known between them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
from pydantic import Field

from hawkesdl.errors import DataError
from hawkesdl.events.clock import Stamping, unseen_of_last_ticks
from hawkesdl.events.history_recipe import History
from hawkesdl.events.settings import OUTCOME_PREFIX
from hawkesdl.settings import Settings

RESERVED = ("time", "type", "mark", "window")
SOURCE, SOURCES = "source", "sources"  # of pooled events: the covariate that names each one's, and the fact of them all
SUBJECT = "subject"  # a column of `windows`, where gaps in the observation divide a subject into several
OPENED = "opened"  # another, where a cut has moved the starts: those from before
ROW_EVENTS, ROW_START = "events of the row", "start of the row"  # columns of rows that have a count or a status
COHORT = "cohort"  # the fact that the windows are many subjects, each described by the table
KNOWN_AFTER = "known_after"  # the fact in which an ingest or a simulation gives what `model.known_after` would
DAYS_ZONE = "zone_of_days"  # the fact that names the zone whose midnights start the days of times in UTC
HELD_OUT = ", held out"  # ends the labels of the pooled windows that come after the cut
MATERIAL_SHARE = 0.05  # two readings of a table whose results differ by less count as one


def is_covariate(name: str) -> bool:
    return name not in RESERVED and not name.startswith(OUTCOME_PREFIX)


class Observed(Settings):
    """How the events were recorded. It is worked out on reading, and every learner, score and split follows it."""

    tick: float = Field(0, description="The clock's step in seconds, or 0. An event at t came in (t - tick, t].")
    stamping: Stamping | None = Field(None, description="How the times were moved onto that clock, if they were.")
    ordered_ties: bool = Field(False, description="Events at one time are in the order in which they came.")
    shared_calendar: bool = Field(False, description="The windows run side by side, on one clock.")
    stopped_by_events: bool = Field(False, description="The recording of each window stopped with its last event.")
    late_marks: bool = Field(False, description="A mark may rest on what happened up to the next event's time.")
    doubt_about_bounds: str | None = Field(None, description="What the data leave open, and the setting that decides.")
    doubt_about_states: str | None = Field(None, description="The same, for which state holds at an event's stamp.")

    @property
    def doubt(self) -> str | None:
        return self.doubt_about_states or self.doubt_about_bounds

    def check_rates(self) -> None:
        """Ratios between classes do not depend on the time at risk, so only fits and scores of rates call this."""
        if self.doubt is not None:
            raise DataError(self.doubt)


@dataclass(frozen=True, eq=False)
class EventTable:
    """Checked events, ordered by window and then by time.

    frame: `time` (float64 seconds), `type`, optionally `mark` and `window`, covariates and `outcome_*` columns.
    windows: `window`, `start` and `end`, one row per window, in the order of `frame`. One row if it has no `window`.
        A window is observed over (start, end]. Events up to its start are only the past of the later ones.
        Where observation has gaps, each spell is a window, and `subject` says whose. Its spells are together, in order.
    states: covariates over time (`time`, `window` if `frame` has it, covariates), in the same order. A row holds
        from just after its time until the next row.
    states_sampled: the rows of `states` are instead exact values at times drawn uniformly and independently of
        the events, as a simulation keeps for covariates that move continuously.
    type_covariates, mark_covariates: what a fit uses unless told otherwise. None for a bare table.
    facts: what results must carry about the data's origin, as JSON values.
    history: the recipe of the covariates that are computed from earlier events.
    observed: the clock, what the order of ties and of windows means, and any doubt about rates.
    """

    frame: pd.DataFrame
    windows: pd.DataFrame
    states: pd.DataFrame | None = None
    states_sampled: bool = False
    type_covariates: tuple[str, ...] | None = None
    mark_covariates: tuple[str, ...] | None = None
    facts: dict[str, object] = field(default_factory=dict)
    history: History | None = None
    observed: Observed = field(default_factory=Observed)

    @property
    def known_after(self) -> dict[str, float]:
        """For each outcome of which the data tell, the seconds after its event at which it is known."""
        return cast(dict[str, float], self.facts.get(KNOWN_AFTER, {}))

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def covariates(self) -> tuple[str, ...]:
        return tuple(name for name in self.frame if is_covariate(name))

    @cached_property
    def history_names(self) -> tuple[str, ...]:
        return self.history.names if self.history else ()

    def history_among(self, covariates: Iterable[str]) -> History | None:
        """The recipe of the history covariates, if any of them is among these."""
        return None if set(self.history_names).isdisjoint(covariates) else self.history

    @property
    def duration(self) -> float:
        """Observed time, over all windows."""
        return float((self.observed_ends - self.windows["start"].to_numpy(float)).sum())

    @cached_property
    def observed_ends(self) -> np.ndarray:
        """A recording that stopped with an event saw only part of its last tick."""
        starts, ends = (self.windows[name].to_numpy(float) for name in ("start", "end"))
        if not (self.observed.stopped_by_events and self.observed.tick):
            return ends
        windows = self.window_positions()
        last_events = np.bincount(windows, self.frame["time"].to_numpy() == ends[windows], len(ends))
        timed = int(np.count_nonzero(self.frame["time"].to_numpy() > starts[windows]))
        ticks = (ends - starts) / self.observed.tick
        return np.maximum(starts, ends - self.observed.tick * unseen_of_last_ticks(last_events, ticks, timed))

    @cached_property
    def subjects(self) -> np.ndarray:
        """For each window, a code from 0 up. Windows share one if they are spells of one subject, with gaps between."""
        if SUBJECT not in self.windows:
            return np.arange(len(self.windows))
        return pd.factorize(self.windows[SUBJECT])[0]

    @property
    def subject_labels(self) -> pd.Series:
        """For each window, what the user's table calls it."""
        return self.windows[SUBJECT if SUBJECT in self.windows else "window"]

    @property
    def first_observed(self) -> np.ndarray:
        """For each window, the time from which the table has all of its events, also those before its start."""
        starts, edges = self.windows[OPENED if OPENED in self.windows else "start"].to_numpy(float), self.window_edges()
        firsts = np.append(self.frame["time"].to_numpy(float), np.inf)[edges[:-1]]
        return np.fmin(np.fmin(starts, self.windows["start"]), np.where(np.diff(edges) > 0, firsts, np.inf)).to_numpy()

    def window_edges(self, rows: pd.DataFrame | None = None) -> np.ndarray:
        """Window w holds rows `edges[w]:edges[w + 1]` of the events, or of `rows` in the same order."""
        rows = self.frame if rows is None else rows
        if "window" not in rows:
            return np.array([0, len(rows)])
        labels = rows["window"].array
        firsts = np.flatnonzero(np.append(len(rows) > 0, np.asarray(labels[1:] != labels[:-1])))
        sizes = pd.Series(np.diff(firsts, append=len(rows)), labels[firsts])
        sizes = sizes.reindex(self.windows["window"], fill_value=0)
        return np.concatenate([[0], np.cumsum(sizes.to_numpy())])

    def window_positions(self, rows: pd.DataFrame | None = None) -> np.ndarray:
        """For each event, or each of `rows` in the same order, its row in `windows`."""
        return np.repeat(np.arange(len(self.windows)), np.diff(self.window_edges(rows)))

    def previous(self, values: np.ndarray, at_start: float) -> np.ndarray:
        """For each event, the value of the one before it in its window, or `at_start`."""
        shifted, starts = np.roll(values, 1), self.window_edges()[:-1]
        shifted[starts[starts < len(values)]] = at_start
        return shifted

    def in_order_of_time(self, rows: pd.DataFrame) -> np.ndarray | slice:
        """What puts some of the events, given in the table's order, into the order in which they happened."""
        return np.argsort(rows["time"].to_numpy(), kind="stable") if self._on_one_calendar else slice(None)

    @cached_property
    def _on_one_calendar(self) -> bool:
        """Pooled sources are each cut already, so the order of time holds only among the windows before the cut."""
        if not self.observed.shared_calendar:
            return False
        return SOURCES not in self.facts or not self.windows["window"].astype(str).str.endswith(HELD_OUT).any()

    @cached_property
    def chronology(self) -> np.ndarray | None:
        """The rows in the order in which they happened. None where that is their own order."""
        return order if isinstance(order := self.in_order_of_time(self.frame), np.ndarray) else None
