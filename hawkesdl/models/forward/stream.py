"""A fitted model on a live feed: one window, scored and updated one event at a time."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hawkesdl.errors import DataError, suggestion
from hawkesdl.events.classes import Classes
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.forward.interface import Events, Stepper

Values = Mapping[str, Any] | Sequence[Any] | np.ndarray | None


class Stream:
    """What `Fit.stream` returns. An event costs the same however many came before. Use it from one thread at a time.

    covariates: those that `predict` takes, in order. columns: what it gives. outcomes: those that `update` takes.
    """

    def __init__(self, stepper: Stepper, classes: Classes, identity: str) -> None:
        reads, self._stepper = stepper.reads, stepper
        self.covariates = tuple(column.name for column in reads.covariates)
        self.outcomes = tuple(column.name for column in reads.outcomes)
        self.columns = tuple(f"p_{name}" for name in classes.names)
        self.time = -math.inf
        self._reads, self._states, self._identity = reads, stepper.start(1), hashlib.sha256(identity.encode()).digest()
        self._state, self._predicted_at = self._states[0], math.nan
        self._codes = {(str(label), str(mark)): code for code, (label, mark) in enumerate(reads.classes.pairs)}
        self._plain = not any(column.levels for column in reads.covariates)
        covariates, outcomes = np.zeros((1, len(self.covariates))), np.zeros((1, len(self.outcomes)))
        self._event = Events(np.zeros(1, np.intp), np.zeros(1), np.zeros(1, np.intp), covariates, outcomes)
        self._covariates, self._outcomes = covariates[0], outcomes[0]

    def predict(self, time: float, covariates: Values = None) -> np.ndarray:
        """The probability of each class, were an event to come at `time`. The past stays as it is."""
        time, shares = self._checked(time), np.empty(len(self.columns))
        self._set_covariates(covariates)
        self._predicted_at = time
        self._stepper.read(self._state, time, self._covariates, shares)
        return shares

    def update(
        self, time: float, type: object, mark: object = None, covariates: Values = None, **outcomes: Any
    ) -> None:
        """Add an event to the past. Its `covariates` are by default those just given to `predict` for this time."""
        time, event = self._checked(time), self._event
        code = self._codes.get((str(type), str(mark)))
        if code is None:
            code = self._code_of(type, mark)
        if outcomes or self.outcomes:
            self._outcomes[:] = self._outcomes_of(outcomes)
        if covariates is not None:
            self._set_covariates(covariates)
        elif self._reads.remembers_covariates and time != self._predicted_at:
            raise DataError(
                "This model remembers each event's covariates. Give them, or first call predict at the same time."
            )
        event.times[0], event.codes[0] = time, code
        self._stepper.update(self._states, event)
        self.time = time

    def save(self) -> bytes:
        """The whole past, for `restore` on a stream of the same fit."""
        body = np.append(self.time, self._state).astype("<f8").tobytes()
        return hashlib.sha256(self._identity + body).digest() + body

    def restore(self, saved: bytes) -> None:
        digest, body = saved[:32], saved[32:]
        if len(body) != 8 * (1 + len(self._state)) or digest != hashlib.sha256(self._identity + body).digest():
            raise DataError(
                "This state is damaged, or was saved by a stream of another fit. Replay the events instead."
            )
        values = np.frombuffer(body, "<f8")
        self.time, self._state[:], self._predicted_at = float(values[0]), values[1:], math.nan

    def _checked(self, time: Any) -> float:
        try:
            seconds = float(time)
        except (TypeError, ValueError):
            seconds = math.nan
        if self.time <= seconds and math.isfinite(seconds):
            return seconds
        if math.isfinite(seconds):
            raise DataError(f"The time {seconds!r} is before the latest event, at {self.time!r}. Time cannot run back.")
        raise DataError(f"The time is {time!r}, but a stream needs a finite number of seconds.")

    def _set_covariates(self, given: Any) -> None:
        self._predicted_at = math.nan
        if type(given) is np.ndarray and given.ndim == 1:
            values = given.tolist()
        elif hasattr(given, "keys"):
            try:
                values = [given[name] for name in self.covariates]
            except KeyError as error:
                name = error.args[0]
                raise DataError(f"The covariate {name!r} is not given. {suggestion(name, given.keys())}") from None
        else:
            values = [] if given is None else np.ravel(np.array(given, object)).tolist()
        if len(values) != len(self.covariates):
            names = ", ".join(self.covariates) or "none"
            raise DataError(
                f"{len(values)} covariates were given, but the model reads {len(self.covariates)}: {names}."
            )
        try:
            sound = self._plain and math.isfinite(sum(values))
        except TypeError:
            sound = False
        self._covariates[:] = values if sound else list(map(_number, self._reads.covariates, values))

    def _outcomes_of(self, given: dict[str, Any]) -> list[float]:
        for name in given:
            if name not in self.outcomes and not name.startswith("outcome_"):
                raise DataError(f"update takes no {name!r}. {suggestion(name, ['covariates', *self.outcomes])}")
        return [_number(column, given.get(column.name)) for column in self._reads.outcomes]

    def _code_of(self, label: object, mark: object) -> int:
        """For labels that are spelt otherwise, such as 1.0 for 1, and for a mark that the model does not read."""
        classes = self._reads.classes
        kind, own = (str(int(x)) if isinstance(x, float) and x.is_integer() else str(x) for x in (label, mark))
        if kind not in map(str, classes.types):
            raise DataError(f"The model knows no type {label!r}. {suggestion(label, classes.types)}")
        if (code := self._codes.get((kind, own if classes.marks else "None"))) is None:
            marks = [known for (other, known) in self._codes if other == kind]
            raise DataError(f"The model knows no mark {mark!r} of the type {label!r}. {suggestion(mark, marks)}")
        return code


def _number(column: Column, value: Any) -> float:
    if column.levels:
        if (position := column.position(value)) == len(column.levels):
            raise DataError(
                f"The model knows no level {value!r} of {column.name!r}. {suggestion(value, column.levels)}"
            )
        return position
    try:
        number = math.nan if value is None else float(value)
    except (TypeError, ValueError):
        raise column.refusal(value) from None
    if column.low <= number <= column.high or (column.optional and math.isnan(number)):
        return number
    raise column.refusal(value)
