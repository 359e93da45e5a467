"""A fitted model on a live feed: one window, scored and updated one event at a time."""

import hashlib
import io
import math
import struct
from collections.abc import Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, cast

import numpy as np
import pandas as pd

from hawkesdl.compiled import compiled
from hawkesdl.errors import ConfigError, DataError, suggestion
from hawkesdl.events.reading.feed_clock import FeedClock, is_bare_number
from hawkesdl.events.reading.stated_unit import LEAST_EVENTS, StatedUnit
from hawkesdl.events.settings import OUTCOME_PREFIX
from hawkesdl.models.forward.columns import label_of
from hawkesdl.models.forward.interface import Events
from hawkesdl.models.forward.stepper import TracedStepper
from hawkesdl.models.joint import JointModel
from hawkesdl.notices import notify
from hawkesdl.version import __version__

Values = Mapping[str, Any] | Sequence[Any] | np.ndarray | None

_DIGEST = hashlib.sha256().digest_size


class Stream:
    """What `Fit.stream` returns. An event costs the same however many came before. Use it from one thread at a time.

    covariates: those that `predict` takes, in order. columns: what it gives. outcomes: those that `update` takes.
    outputs: what `predict_outcomes` gives.
    """

    def __init__(self, joint: JointModel, identity: str, clock: FeedClock) -> None:
        model, stepper = joint.model, joint.stepper()
        reads = self._reads = stepper.reads
        self.covariates = tuple(column.name for column in reads.covariates)
        self.outcomes = tuple(column.name for column in reads.outcomes)
        self.columns = tuple(f"p_{name}" for name in model.classes.names)
        self.outputs = tuple(name for head in joint.heads for name in head.outputs)
        self._stepper = cast(TracedStepper, stepper)
        self.time, self._predicted_at = -math.inf, math.nan
        self._anew, self._clock = partial(type(self), joint, identity, clock), clock
        self._identity = hashlib.sha256(f"{__version__} {identity}".encode()).digest()
        self._read, self._update, self._states = stepper.read, stepper.update, stepper.start(1)
        self._state, self._classes = self._states[0], len(model.classes)
        self._codes = {(str(label), str(mark)): code for code, (label, mark) in enumerate(reads.classes.pairs)}
        covariates, outcomes = np.zeros((1, len(self.covariates))), np.ones((1, len(self.outcomes)))
        self._event = Events(np.zeros(1, np.intp), np.zeros(1), np.zeros(1, np.intp), covariates, outcomes)
        self._covariates, self._outcomes = covariates[0], outcomes[0]
        self._left_out, self._first_number, self._numbers = {c.name for c in reads.outcomes if c.late}, math.nan, 0
        # The quick way in, for covariates that are all finite numbers.
        self._numeric = len(self.covariates) > 1 and not any(column.levels for column in reads.covariates)
        self._named = itemgetter(*self.covariates or [""])
        self._pack = struct.Struct(f"{len(self.covariates)}d").pack_into
        self._warm_up()

    def predict(self, time: float, covariates: Values = None) -> np.ndarray:
        """The probability of each class, were an event to come at `time`. The past stays as it is."""
        time, shares = self._checked(time), np.empty(self._classes)
        self._set_covariates(covariates)
        self._predicted_at = time
        self._read(self._state, time, self._covariates, shares)
        return shares

    def predict_outcomes(
        self, time: float, covariates: Values = None, type: object = None, mark: object = None
    ) -> dict[str, float]:
        """What the modelled outcomes would be, were an event of this type and mark, or of any, to come at `time`."""
        if not self.outputs:
            raise ConfigError("This fit models no outcome. Fit it with --amount or --place.")
        code = -1 if type is None else self._code_of(type, mark, mark_needed=False)
        time, state, values = self._present(time, covariates)
        self._event.times[0], self._event.codes[0] = time, code
        outputs = self._stepper.summarise(state, self._event._replace(covariates=values[None]), self._event.paths, 1)
        return dict(zip(self.outputs, outputs[0].tolist(), strict=True))

    def update(
        self, time: float, type: object, mark: object = None, covariates: Values = None, **outcomes: Any
    ) -> None:
        """Add an event to the past. Its `covariates` are by default those just given to `predict` for this time."""
        self._add_event(time, type, mark, covariates, outcomes)

    def save(self) -> bytes:
        """The whole past, for `restore` on a stream of the same fit."""
        body = io.BytesIO()
        np.savez(body, **self._past())
        return hashlib.sha256(self._identity + body.getvalue()).digest() + body.getvalue()

    def restore(self, saved: bytes) -> None:
        """Go back to the past that `save` gave."""
        if not isinstance(saved, bytes | bytearray):
            raise DataError(f"restore takes the bytes that `save` gave, not a {type(saved).__name__}.")
        digest, body = saved[:_DIGEST], saved[_DIGEST:]
        if digest != hashlib.sha256(self._identity + body).digest():
            raise DataError(
                "This state is damaged, or is of another fit or another version of hawkesdl. Replay the events instead."
            )
        self._set_past(dict(np.load(io.BytesIO(body))))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle is a new stream with this past, since the arrays of one are views of one another."""
        return self._anew, (), self.save()

    __setstate__ = restore

    def _present(self, time: float, covariates: Values) -> tuple[float, np.ndarray, np.ndarray]:
        """The time in seconds, and the state and the covariates that an event would meet then."""
        time = self._checked(time)
        self._set_covariates(covariates)
        self._predicted_at = time
        return time, self._state, self._covariates

    def _warm_up(self) -> None:
        """Load the compiled loops now, and not at the feed's first event."""
        scratch = self._states.copy()
        self._read(scratch[0], 0.0, self._covariates, np.empty(self._classes))
        self._update(scratch, self._event)
        _all_finite(self._covariates)
        if self.outputs:
            self._stepper.summarise(scratch[0], self._event, self._event.paths, 1)

    def _add_event(self, time: float, type: object, mark: object, covariates: Values, outcomes: dict[str, Any]) -> None:
        if self._clock.stated_unit and is_bare_number(time):
            self._check_unit(self._clock.stated_unit, float(time))
        time, event = self._checked(time), self._event
        code = self._codes.get((str(type), str(mark)))
        if code is None:
            code = self._code_of(type, mark)
        for name in outcomes:
            if name not in self.outcomes and not name.startswith(OUTCOME_PREFIX):
                raise DataError(f"update takes no {name!r}. {suggestion(name, ['covariates', *self.outcomes])}")
        for position, column in enumerate(self._reads.outcomes):
            self._outcomes[position] = column.number(outcomes.get(column.name))
            if column.name not in outcomes and column.name not in self._left_out:
                self._left_out.add(column.name)
                notify(f"The model reads {column.name!r}. If update is not given it, a typical value stands in.")
        if covariates is not None:
            self._set_covariates(covariates)
        elif self._reads.remembers_covariates and time != self._predicted_at:
            raise DataError(
                "This model remembers each event's covariates. Give them, or first call predict at the same time."
            )
        event.times[0], event.codes[0] = time, code
        self._update(self._states, event)
        self.time = time

    def _past(self) -> dict[str, Any]:
        return {"time": np.array(self.time), "state": self._state}

    def _set_past(self, past: Mapping[str, np.ndarray]) -> None:
        self._state[:], self.time, self._predicted_at = past["state"], float(past["time"]), math.nan

    def _checked(self, time: Any) -> float:
        if (seconds := self._clock.seconds(time)) < self.time:
            raise DataError(f"The time {seconds!r} is before the latest event, at {self.time!r}. Give events in order.")
        return seconds

    def _check_unit(self, unit: StatedUnit, number: float) -> None:
        if not self._numbers:
            self._first_number = number
        elif self._numbers % LEAST_EVENTS == 0:
            wait = (number - self._first_number) / self._numbers
            if unit.evident_in(number, wait) == unit.name:
                raise DataError(
                    f"These times look like the table's, in {unit.name}, but a stream takes a plain number as seconds. "
                    f"Start a new stream, and multiply them by {unit.seconds:g}. If they are seconds, give timedeltas."
                )
        self._numbers += 1

    def _set_covariates(self, given: Any) -> None:
        self._predicted_at, row = math.nan, self._covariates
        if self._numeric:
            try:
                if type(given) is np.ndarray and given.shape == row.shape:
                    row[...] = given
                else:
                    self._pack(row, 0, *(self._named(given) if hasattr(given, "keys") else given))
                if _all_finite(row):
                    return
            except (KeyError, TypeError, ValueError, OverflowError, struct.error):
                pass  # the slow way names the fault
        for position, value in enumerate(self._in_order(given)):
            row[position] = self._reads.covariates[position].number(value)

    def _in_order(self, given: Any) -> list[Any]:
        if isinstance(given, pd.DataFrame):
            if len(given) != 1:
                raise DataError(f"A stream takes one event at a time, but the covariates have {len(given)} rows.")
            given = given.iloc[0]
        if hasattr(given, "keys"):
            try:
                return [given[name] for name in self.covariates]
            except KeyError as error:
                name = error.args[0]
                raise DataError(f"The covariate {name!r} is not given. {suggestion(name, given.keys())}") from None
        values = [] if given is None else np.ravel(np.array(given, object)).tolist()
        if len(values) != len(self.covariates):
            names = ", ".join(self.covariates) or "none"
            raise DataError(
                f"{len(values)} covariates were given, but the model reads {len(self.covariates)}: {names}."
            )
        return values

    def _code_of(self, label: object, mark: object, mark_needed: bool = True) -> int:
        """For labels that are spelt otherwise, such as 1.0 for 1, and for a mark that the model does not read."""
        classes = self._reads.classes
        kind, mark_label = label_of(label), label_of(mark)
        if kind not in map(str, classes.types):
            raise DataError(f"The model knows no type {label!r}. {suggestion(label, classes.types)}")
        if mark is None and classes.marks and not mark_needed:
            return len(classes) + list(map(str, classes.types)).index(kind)
        if (code := self._codes.get((kind, mark_label if classes.marks else "None"))) is None:
            marks = [known for (other, known) in self._codes if other == kind]
            raise DataError(f"The model knows no mark {mark!r} of the type {label!r}. {suggestion(mark, marks)}")
        return code


@compiled
def _all_finite(values: np.ndarray) -> bool:
    finite = True
    for index in range(len(values)):
        finite &= math.isfinite(values[index])
    return finite
