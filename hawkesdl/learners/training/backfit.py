"""The baseline and a learner's rates, each fitted given the other. Every learner of time uses this loop."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from hawkesdl.models.baseline.choice import refit
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.baseline.tally import BaselineTally, Points

_LEAST_GAIN = 0.1  # nats that are worth another round
_CLEAR_COURSE = 0.25  # as a root mean square about 1


class RateFit(Protocol):
    """A learner's latest fit of the rates that the baseline multiplies."""

    def tally(self) -> BaselineTally:
        """The events that these rates account for, and those that they expect without a baseline."""

    def fit_under(self, baseline: Baseline) -> float:
        """Fit again, and return the gain in nats, or infinity if it is not measured. With none, keep the last fit."""


def backfit(
    rates: RateFit,
    baseline: Baseline,
    rounds: int,
    least_change: float = 0,
    prune: Callable[[Baseline], Baseline] | None = None,
    with_courses: Baseline | None = None,
) -> Baseline:
    """Refit `baseline`, and then the `rates` that were fitted under it, for at most so many `rounds`.

    least_change: of the baseline, as a root mean square. After a smaller one, the rates stay as they are.
    prune: flattens factors of each refitted baseline.
    with_courses: the baseline before `without_settling`. If a common course still shows clearly, the rates have taken
    much of it for excitation, which the rounds would be slow to undo. So they start again under this one.
    """
    while rounds:
        tally = rates.tally()
        refitted = refit(baseline, tally)
        if prune is not None:
            refitted = prune(refitted)
        courses = refitted.flat_where(lambda factor: not factor.is_common_course)
        if with_courses and with_courses != baseline and _change(Baseline(), courses, tally.nodes) > _CLEAR_COURSE:
            refitted = with_courses
        else:
            rounds -= 1
        with_courses = None
        if _change(baseline, refitted, tally.nodes) < least_change:
            return refitted
        del tally  # the fit needs its memory
        gain = rates.fit_under(refitted)
        if gain > 0:
            baseline = refitted
        if gain < _LEAST_GAIN:
            break
    return baseline


def _change(before: Baseline, after: Baseline, nodes: Points) -> float:
    """For the type that changes most."""
    squares = (after.by_type(nodes.times) - before.by_type(nodes.times)) ** 2
    return float(np.average(squares, axis=0, weights=nodes.weights).max() ** 0.5)
