"""Models that read no covariates: what any other has to beat."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.events.between.features import timed_rows
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.classes import Classes
from hawkesdl.events.decay import Past
from hawkesdl.events.history import HISTORY_PREFIX, History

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
    def fit(cls, source: Source[Any], classes: Classes) -> "Frequencies":
        return cls(classes, np.sum([classes.counts(chunk.frame) for chunk in source.chunks()], 0))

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
    def fit(cls, source: Source[Any], classes: Classes) -> "ConstantRates":
        counts, duration = np.zeros(len(classes), int), 0.0
        for chunk in source.chunks():
            counts += classes.counts(chunk.frame.filter(["type", "mark"]).iloc[timed_rows(chunk, False)])
            duration += chunk.duration
        return cls(classes, counts, duration)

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
    def fit(cls, source: Source[Any], classes: Classes) -> "ClassTransitions":
        size = len(classes)
        history = LastClass(types=classes.types, marks=classes.marks, scales=())
        if not source.table.observed.ordered_ties:
            history = history.without_tie_order()
        counts = np.zeros((size + 1, size), int)
        for chunk in source.chunks():
            pairs = history.at_events(chunk)[_LAST_CLASS].to_numpy() * size + classes.codes(chunk.frame)
            counts += np.bincount(pairs, minlength=counts.size).reshape(counts.shape)
        smoothed = counts + size * Frequencies(classes, counts.sum(0)).shares
        return cls(classes, history, np.log(smoothed / smoothed.sum(1, keepdims=True)))

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        return self.log_transitions[states[_LAST_CLASS].to_numpy()]
