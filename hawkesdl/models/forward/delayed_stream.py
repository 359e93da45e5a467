"""The stream of a fit that reads earlier values of its covariates."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hawkesdl.errors import DataError
from hawkesdl.events.between.delays import SLACK
from hawkesdl.events.between.state_path import StatePath
from hawkesdl.events.reading.feed_clock import FeedClock
from hawkesdl.models.forward.delayed import DelayedColumns
from hawkesdl.models.forward.stream import Stream, Values
from hawkesdl.models.joint import JointModel


class DelayedStream(Stream):
    """`observe` takes each row of the states. `covariates` leaves out the delayed ones, which follow from these."""

    def __init__(self, joint: JointModel, identity: str, clock: FeedClock) -> None:
        super().__init__(joint, identity, clock)
        columns = DelayedColumns.of(joint.delays, self._reads)
        assert columns is not None
        self._columns, self._delays = columns, columns.delays
        self._given = [position for position in range(columns.width) if position not in columns.delayed]
        self.covariates = tuple(self.covariates[position] for position in self._given)
        self._times, self._values, self._asked_at = np.empty(0), np.empty((0, columns.width)), math.nan
        # Rounding must not decide which side of a change or a refresh an event with the same stamp is on.
        self._lead = (1 if clock.states_first else -1) * SLACK**2 * self._delays.step

    def observe(self, time: float, covariates: Values) -> None:
        """The covariates take these values at `time`, and hold them until the next call."""
        time = self._checked(time)
        values = self._row(covariates)
        first = max(0, int(np.searchsorted(self._times, time - self._delays.reach)) - 2)
        self._times, self._values = np.append(self._times[first:], time), np.vstack([self._values[first:], values])
        self.time = time

    def delayed(self, time: float) -> dict[str, float]:
        """The delayed covariates that an event at `time` would meet, as an exported graph takes them."""
        values = self._met_at(self._checked(time))[self._columns.delayed]
        return dict(zip(self._delays.names, values.tolist(), strict=True))

    def _add_event(self, time: float, type: object, mark: object, covariates: Values, outcomes: dict[str, Any]) -> None:
        if covariates is None and self._reads.remembers_covariates and self._checked(time) != self._predicted_at:
            self.predict(time)
        super()._add_event(time, type, mark, covariates, outcomes)

    def _checked(self, time: Any) -> float:
        self._asked_at = super()._checked(time)
        return self._asked_at

    def _set_covariates(self, given: Any) -> None:
        """By default, they are those that were observed."""
        self._predicted_at = math.nan
        self._covariates[:] = self._met_at(self._asked_at)
        if given is not None:
            self._covariates[self._given] = self._row(given)[self._given]

    def _met_at(self, time: float) -> np.ndarray:
        if not len(self._times):
            raise DataError(
                f"The model reads earlier values of {self._delays.covariates[0]!r}. Give the stream each row of the "
                "states as it comes, with observe(time, covariates)."
            )
        path = StatePath.of_one_window(self._times, self._values[:, self._columns.sources])
        at = np.array([time + self._lead + math.copysign(4 * math.ulp(time), self._lead)])
        values = self._values[path.rows_at(at, np.zeros(1, np.intp))[0]].copy()
        values[self._columns.delayed] = self._delays.at(path, at)[0]
        return values

    def _row(self, given: Any) -> np.ndarray:
        row = np.zeros(self._columns.width)
        for position, value in zip(self._given, self._in_order(given), strict=True):
            row[position] = self._reads.covariates[position].number(value)
        return row

    def _past(self) -> dict[str, Any]:
        return super()._past() | {"state_times": self._times, "state_values": self._values}

    def _set_past(self, past: Mapping[str, np.ndarray]) -> None:
        super()._set_past(past)
        self._times, self._values = past["state_times"], past["state_values"]
