"""Forecasts that use no covariates: what a model has to beat."""

import numpy as np
import pandas as pd

from hawkesdl.evaluation.forecast import Forecast
from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable


def class_counts(classes: Classes, rows: pd.DataFrame) -> np.ndarray:
    return np.bincount(classes.codes(rows), minlength=len(classes))


def frequency_forecast(classes: Classes, counts: np.ndarray, rows: int) -> Forecast:
    """The class frequencies of the training events, for each of `rows` events."""
    return Forecast(classes, np.broadcast_to(np.log(_frequencies(counts)), (rows, len(classes))))


def markov_forecast(classes: Classes, events: EventTable, first: int, stop: int) -> Forecast:
    """A Markov chain on the last class, counted on events `:first`, for events `first:stop`.

        p(c | b) = (n(b, c) + C f(c)) / (n(b) + C)

    n(b, c): times that class c followed b. f: the class frequencies. C: the number of classes.
    """
    size = len(classes)
    codes = classes.codes(events.frame)
    last = previous(codes, events, size)  # a window's start is a state of its own
    counts = np.bincount(last[:first] * size + codes[:first], minlength=(size + 1) * size).reshape(size + 1, size)
    smoothed = counts + size * _frequencies(counts.sum(0))
    return Forecast(classes, np.log(smoothed / smoothed.sum(1, keepdims=True))[last[first:stop]])


def previous(values: np.ndarray, events: EventTable, at_start: float) -> np.ndarray:
    """For each event, the value of the one before it in its window, or `at_start`."""
    shifted = np.roll(values, 1)
    starts = events.window_edges()[:-1]
    shifted[starts[starts < len(values)]] = at_start
    return shifted


def _frequencies(counts: np.ndarray) -> np.ndarray:
    # Half an event for each class keeps the loss finite on a class that comes only later.
    return (counts + 0.5) / (counts + 0.5).sum()
