"""Known factors on the rates, taken out by weighing the events, as the model's integrals must stay in closed form.

Events that come at the rate m(t) f(t), and each weigh c / m(t), have the mean rate c f(t). So f is fitted to them under
a factor c that is constant on a piece of time and common to all types. It must be known when that piece starts.
"""

from dataclasses import replace

import numpy as np

from hawkesdl.events.between.quadrature import Nodes
from hawkesdl.learners.recurrent.fit_setup import FitSetup
from hawkesdl.models.baseline.factors import Baseline


def offset_on_pieces(setup: FitSetup, ends: Nodes) -> np.ndarray:
    """Return c for the pieces with these `ends`: the offset at their starts."""
    assert setup.offset is not None
    events, starts = setup.events, ends.times - ends.weights
    latest = np.where(
        ends.seen > events.window_edges()[ends.windows], events.frame["time"].to_numpy()[ends.seen - 1], starts
    )
    return _common(setup, setup.offset(replace(ends, times=np.maximum(starts, latest) + events.observed.tick)))


def offset_of_events(setup: FitSetup) -> np.ndarray:
    """Return m for each event, which is that of its type."""
    return _of_type(setup, setup.offset_at_events)


def class_weights(setup: FitSetup, baseline: Baseline) -> np.ndarray | None:
    """Return each event's weight in the loss of the classes, or None if no factor tells the types apart."""
    if not baseline.groups and setup.offset_at_events.shape[1] == 1:
        return None
    factors = setup.offset_at_events * baseline.by_type(setup.events.frame["time"].to_numpy())
    return (_common(setup, factors) / _of_type(setup, factors)).astype(np.float32)


def _common(setup: FitSetup, factors: np.ndarray) -> np.ndarray:
    """With the harmonic mean over the types, the weights' variance equals their mean, as that of counts does."""
    if factors.shape[1] == 1:
        return factors[:, 0]
    counts = np.bincount(setup.types + 1, minlength=factors.shape[1] + 1)[1:]
    return counts.sum() / ((1 / factors) @ counts)


def _of_type(setup: FitSetup, factors: np.ndarray) -> np.ndarray:
    return factors[np.arange(len(factors)), setup.types if factors.shape[1] > 1 else 0]
