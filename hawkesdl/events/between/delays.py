"""The recipe of the delayed covariates: what a covariate was some time ago, as further columns of the states.

A delayed covariate moves in steps, so that it holds still between two rows of states as any other does. It is
refreshed whenever a covariate that has delays changes, and then once a step until that change is out of reach.
"""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from hawkesdl.errors import DataError, suggestion
from hawkesdl.events.between.state_path import StatePath
from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.events.split import Events
from hawkesdl.events.table import EventTable
from hawkesdl.settings import Settings

DELAYS_FILE = "delays.json"
MAX_VALUES = 200_000_000  # rows of states times their columns
SLACK = 1e-3  # of a step: times this near are one, whatever their rounding

# In seconds: one delay, or the first and last of those that are averaged.
DelaySeconds = float | tuple[float, float]


class Delay(NamedTuple):
    """The mean of a covariate over the steps from `first` to `last` ago. Step 1 ended at the latest refresh."""

    covariate: str
    first: int
    last: int


class Refreshes(NamedTuple):
    """Rows of states. sources: the rows that they continue. refreshed: when their delayed values were taken."""

    sources: np.ndarray
    times: np.ndarray
    refreshed: np.ndarray


class Delays(Settings):
    """It is saved with a fit, so that every command computes the same columns."""

    step: float = Field(gt=0, description="In seconds.")
    columns: tuple[Delay, ...]

    @classmethod
    def of(cls, seconds: dict[str, tuple[DelaySeconds, ...]], step: float) -> "Delays":
        """Each delay becomes the nearest whole number of steps."""
        columns = {
            Delay(covariate, *(max(1, round(bound(np.atleast_1d(delay)) / step)) for bound in (min, max)))
            for covariate, delays in seconds.items()
            for delay in delays
        }
        return cls(step=step, columns=tuple(sorted(columns)))

    @classmethod
    def saved_in(cls, folder: Path) -> "Delays | None":
        file = folder / DELAYS_FILE
        return cls.model_validate_json(file.read_bytes()) if file.exists() else None

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        """Those that have delays."""
        return tuple(dict.fromkeys(column.covariate for column in self.columns))

    @cached_property
    def covariate_of(self) -> dict[str, str]:
        """For the name of each delayed covariate, that of the covariate which it copies."""
        return {f"{column.covariate}_delay_{self._span(column)}s": column.covariate for column in self.columns}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.covariate_of)

    @property
    def seconds(self) -> dict[str, tuple[DelaySeconds, ...]]:
        """As the setting `model.delays` gives them."""
        seconds = dict.fromkeys(self.covariates, tuple[DelaySeconds, ...]())
        for covariate, *steps in self.columns:
            first, last = map(self._rounded, steps)
            seconds[covariate] += (first if first == last else (first, last),)
        return seconds

    @cached_property
    def most_steps(self) -> int:
        return max(column.last for column in self.columns)

    @property
    def reach(self) -> float:
        """The seconds after which a value has no more bearing."""
        return (self.most_steps + 1) * self.step

    def describe(self) -> dict[str, str]:
        return {
            name: ", ".join(self._span(column) for column in self.columns if column.covariate == name) + " s"
            for name in self.covariates
        }

    def added_to(self, events: Events) -> Events:
        """With the delayed covariates in the states, which gain a row for each refresh, and beside each event."""
        if events.states is None and set(self.names) <= set(events.frame):
            return events
        path = self.path_of(events)
        assert events.states is not None
        rows = self.refreshes(path, events.windows["end"].to_numpy(float))
        windows = path.windows[rows.sources]
        delayed = dict(zip(self.names, self.values(path, rows.refreshed, windows).T, strict=True))
        states = events.states.take(rows.sources).reset_index(drop=True).assign(time=rows.times, **delayed)
        refreshed = StatePath(rows.times, np.searchsorted(rows.sources, path.edges), rows.times[:, None])
        read_at = events.frame["time"].to_numpy() - STATE_LAG * events.observed.tick
        met = refreshed.rows_at(read_at, events.window_positions())
        frame = events.frame.assign(**{name: values[met] for name, values in delayed.items()})
        return replace(events, frame=frame, states=states)

    def path_of(self, events: EventTable) -> StatePath:
        """Of the covariates that have delays."""
        if events.states is None or events.states_sampled:
            raise DataError(
                f"The model reads earlier values of {self.covariates[0]!r}, which the events alone do not show. "
                "Give its values over time with --states."
            )
        states = events.states
        return StatePath(states["time"].to_numpy(float), events.window_edges(states), self._numbers(states))

    def refreshes(self, path: StatePath, ends: np.ndarray) -> Refreshes:
        """The rows of `path`, and further ones for the refreshes that fall between them and before these `ends`."""
        firsts = self._steps_at_rows(path)
        lasts = np.ceil((path.held_until(ends) - path.changed_at) / self.step - SLACK) - 1
        counts = (lasts.clip(firsts, self.most_steps) - firsts + 1).astype(np.intp)
        if counts.sum() * (len(self.columns) + 4) > MAX_VALUES:
            raise DataError(
                f"Delays in steps of {self.step:g} s would need {counts.sum():,} rows of states, which is too many "
                f"for {len(self.columns)} of them. Lengthen model.delay_step, or use --set model.delays=false."
            )
        sources = np.repeat(np.arange(len(counts)), counts)
        later = np.arange(len(sources)) - (counts.cumsum() - counts)[sources]
        refreshed = path.changed_at[sources] + (firsts[sources] + later) * self.step
        return Refreshes(sources, np.where(later > 0, refreshed, path.times[sources]), refreshed)

    def refreshed(self, path: StatePath, times: np.ndarray, windows: np.ndarray) -> np.ndarray:
        """The latest refresh strictly before each time."""
        rows = path.rows_at(times, windows)
        steps = np.ceil((times - path.changed_at[rows]) / self.step) - 1
        return path.changed_at[rows] + steps.clip(self._steps_at_rows(path)[rows], self.most_steps) * self.step

    def values(self, path: StatePath, refreshed: np.ndarray, windows: np.ndarray) -> np.ndarray:
        """(times, names), as they are taken at these refreshes."""
        values = np.empty((len(self.columns), len(refreshed)))
        for column, (covariate, first, last) in zip(values, self.columns, strict=True):
            lows, highs = refreshed - last * self.step, refreshed - (first - 1) * self.step
            column[:] = path.means(self.covariates.index(covariate), lows, highs, windows, SLACK * self.step)
        return values.T

    def at(self, path: StatePath, times: np.ndarray, windows: np.ndarray | None = None) -> np.ndarray:
        """(times, names), from strictly earlier states."""
        windows = np.zeros(len(times), np.intp) if windows is None else windows
        return self.values(path, self.refreshed(path, times, windows), windows)

    def _steps_at_rows(self, path: StatePath) -> np.ndarray:
        return np.floor((path.times - path.changed_at) / self.step + SLACK).clip(max=self.most_steps)

    def _numbers(self, states: pd.DataFrame) -> np.ndarray:
        for name in self.covariates:
            if name not in states:
                raise DataError(
                    f"The states lack {name!r}, whose earlier values the model reads. {suggestion(name, states)}"
                )
            if states[name].dtype.kind not in "biuf":
                raise DataError(f"Only numbers can have delays, but {name!r} holds labels. Code them as 0 and 1.")
        return states[list(self.covariates)].to_numpy(float, na_value=np.nan)

    def _span(self, column: Delay) -> str:
        return "-".join(f"{self._rounded(steps):.12g}" for steps in dict.fromkeys(column[1:]))

    def _rounded(self, steps: int) -> float:
        return float(f"{steps * self.step:.6g}")
