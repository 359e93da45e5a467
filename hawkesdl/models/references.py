"""Models that read no covariates: what any other has to beat."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hawkesdl.events.between import timed_rows
from hawkesdl.events.classes import Classes
from hawkesdl.events.decay import Past
from hawkesdl.events.history import HISTORY_PREFIX, History
from hawkesdl.events.table import EventTable

_LAST_CLASS = f"{HISTORY_PREFIX}last_class"
_PRIOR_EVENTS = 0.5  # of each class, which keeps the loss finite on a class that comes only later


@dataclass(frozen=True, eq=False)
class Frequencies:
    """The class frequencies of the training events."""

    classes: Classes
    counts: np.ndarray

    type_covariates = mark_covariates = ()
    history = None

    @classmethod
    def fit(cls, events: EventTable, classes: Classes) -> "Frequencies":
        return cls(classes, classes.counts(events.frame))

    @property
    def shares(self) -> np.ndarray:
        return (self.counts + _PRIOR_EVENTS) / (self.counts + _PRIOR_EVENTS).sum()

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        return np.broadcast_to(np.log(self.shares), (len(states), len(self.classes)))


@dataclass(frozen=True, eq=False)
class ConstantRates(Frequencies):
    """A Poisson process. duration: the time in which the training events were observed."""

    duration: float

    @classmethod
    def fit(cls, events: EventTable, classes: Classes) -> "ConstantRates":
        return cls(
            classes,
            classes.counts(events.frame.filter(["type", "mark"]).iloc[timed_rows(events, False)]),
            events.duration,
        )

    @property
    def rates(self) -> np.ndarray:
        """Of each class, per second."""
        return (self.counts + _PRIOR_EVENTS) / self.duration

    def log_intensities(self, states: pd.DataFrame) -> np.ndarray:
        by_type = np.log(np.bincount(self.classes.type_index, self.rates))
        return np.broadcast_to(by_type, (len(states), len(by_type)))

    def baseline(self, times: np.ndarray) -> np.ndarray:
        return np.ones(len(times))


class LastClass(History):
    """One covariate: the position of the latest event's class, or one past the last position if that is unknown."""

    @property
    def names(self) -> tuple[str, ...]:
        return (_LAST_CLASS,)

    def columns(self, frame: pd.DataFrame, past: Past) -> pd.DataFrame:
        codes, unknown = self.classes.codes(frame), len(self.classes)
        if not self.ordered_ties:  # a tie of several classes has no latest one
            least, most = (extreme.reduceat(codes, past.tie_edges[:-1]) for extreme in (np.minimum, np.maximum))
            codes = np.where(least == most, least, unknown).repeat(np.diff(past.tie_edges))
        return pd.DataFrame({_LAST_CLASS: past.latest(codes, unknown)})


@dataclass(frozen=True, eq=False)
class ClassTransitions:
    """p(c | b) = (n(b, c) + C f(c)) / (n(b) + C)

    n(b, c): times that class c followed b. f: the class frequencies. C: the number of classes.
    """

    classes: Classes
    history: LastClass
    log_transitions: np.ndarray

    type_covariates = mark_covariates = (_LAST_CLASS,)

    @classmethod
    def fit(cls, events: EventTable, classes: Classes) -> "ClassTransitions":
        size = len(classes)
        history = LastClass(types=classes.types, marks=classes.marks, scales=())
        if not events.observed.ordered_ties:
            history = history.without_tie_order()
        pairs = history.at_events(events)[_LAST_CLASS].to_numpy() * size + classes.codes(events.frame)
        counts = np.bincount(pairs, minlength=(size + 1) * size).reshape(size + 1, size)
        smoothed = counts + size * Frequencies(classes, counts.sum(0)).shares
        return cls(classes, history, np.log(smoothed / smoothed.sum(1, keepdims=True)))

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        return self.log_transitions[states[_LAST_CLASS].to_numpy()]
