"""Damped Newton ascent inside a box, for likelihoods of rates. A pass over the events is costly, so steps are big."""

from collections import deque
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

Matrix = Any  # a NumPy array, or a sparse one
Solver = Callable[[np.ndarray], np.ndarray]

_STEPS = 300
_LEAST_DAMPING, _SOME_DAMPING, _MOST_DAMPING = 1e-9, 1e-4, 1e12
_REACH = 1.5  # of one step, in any parameter
_SHRINKING = 10  # the most that a positive parameter is divided by in one step, as it could only double back
_HOPE = 4  # times what a step promises: the most that all further steps are expected to gain
_DIFFERENCE = 1e-3
_SECANTS, _FLATTEST = 3, 1e-3  # the steps that correct an information, and the least share of it that one may leave
_RELEASES = 4  # rounds in which a step may free a parameter from its bound. More could go in circles.


class Expansion(NamedTuple):
    """A function about a point. information: minus its Hessian, or nearly."""

    value: float
    gradient: np.ndarray
    information: Matrix


class Box(NamedTuple):
    """Bounds. The first `positive` parameters are rates, to be kept well away from 0."""

    low: np.ndarray
    high: np.ndarray
    positive: int


def maximise(
    objective: Callable[[np.ndarray], Expansion], start: np.ndarray, box: Box, tolerance: float, needed: float = -np.inf
) -> tuple[np.ndarray, Expansion, bool]:
    """Until a step promises less than `tolerance`, or the value `needed` is out of reach. False if neither came."""
    point, damping, reach = start.clip(box.low, box.high), _LEAST_DAMPING, _REACH
    here = objective(point)
    for _ in range(_STEPS):
        low, high = np.maximum(box.low, point - reach), np.minimum(box.high, point + reach)
        low[: box.positive] = np.maximum(low, point / _SHRINKING)[: box.positive]
        step = _step(here, damping, low - point, high - point)
        promised = -np.inf if step is None else here.gradient @ step - step @ (here.information @ step) / 2
        if 0 <= promised * (1 + damping) < max(tolerance, (needed - here.value) / _HOPE):
            return point, here, True
        if step is not None and promised > 0:
            trial = np.where(step <= low - point, low, np.where(step >= high - point, high, point + step))
            there = objective(trial)
            gain = there.value - here.value
            if gain > 0:
                point, here = trial, there
            if gain > promised / 4:
                damping, reach = max(damping / 10, _LEAST_DAMPING), min(2 * reach, _REACH)
                continue
            reach = np.abs(step).max() / 2  # the decay of a weak kernel overshoots, and damping hardly holds it
        damping = max(damping * 10, _SOME_DAMPING)
        if damping > _MOST_DAMPING:
            break
    return point, here, False


def by_differences(function: Callable[[np.ndarray], float]) -> Callable[[np.ndarray], Expansion]:
    """For a smooth function of a few parameters. Where it is convex, the curvature's sign is reversed."""

    def expansion(point: np.ndarray) -> Expansion:
        value, steps = function(point), _DIFFERENCE * np.eye(len(point))
        ups, downs = (np.array([function(point + sign * step) for step in steps]) for sign in (1, -1))
        hessian = np.diag(ups + downs - 2 * value)
        for row, column in zip(*np.tril_indices(len(point), -1), strict=True):
            hessian[row, column] = function(point + steps[row] + steps[column]) - ups[row] - ups[column] + value
        curvatures, axes = np.linalg.eigh(hessian / _DIFFERENCE**2)
        return Expansion(value, (ups - downs) / (2 * _DIFFERENCE), axes * np.abs(curvatures) @ axes.T)

    return expansion


def with_secants(objective: Callable[[np.ndarray], Expansion]) -> Callable[[np.ndarray], Expansion]:
    """For an information that overstates the curvature, as EM's does, so that steps would crawl.

    Along each of the latest steps, it takes the curvature that the gradients showed, by BFGS's update.
    """
    visits = deque[tuple[np.ndarray, np.ndarray]](maxlen=_SECANTS + 1)

    def expansion(point: np.ndarray) -> Expansion:
        here = objective(point)
        if not isinstance(information := here.information, np.ndarray) or not np.isfinite(here.value):
            return here
        visits.append((point, here.gradient))
        for (start, slopes), (end, later_slopes) in pairwise(visits):
            step, fall = end - start, slopes - later_slopes
            expected = information @ step
            if _FLATTEST * (step @ expected) < step @ fall < step @ expected:
                information = information - np.outer(expected, expected) / (step @ expected)
                information += np.outer(fall, fall) / (step @ fall)
        return here._replace(information=information)

    return expansion


def solver(information: Matrix, free: np.ndarray, damping: float = _LEAST_DAMPING) -> Solver | None:
    """Multiplies by the inverse over the `free` parameters, and gives 0 for the others. None unless it is positive."""
    block = information[np.ix_(free, free)]
    ridge = damping * np.maximum(np.abs(block.diagonal()), 1)
    if isinstance(block, np.ndarray):
        factor, failed = dpotrf(block + np.diag(ridge))
    else:
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import splu

        factor = splu((block + diags_array(ridge)).tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        failed = factor.U.diagonal().min(initial=1) <= 0

    def solve(right: np.ndarray) -> np.ndarray:
        solution = np.zeros(right.shape)
        if free.any():
            solution[free] = (
                dpotrs(factor, right[free])[0] if isinstance(block, np.ndarray) else factor.solve(right[free])
            )
        return solution

    return None if failed else solve


def _step(here: Expansion, damping: float, low: np.ndarray, high: np.ndarray) -> np.ndarray | None:
    """Newton's step, with parameters held at the bounds that they press on. None unless the model is concave."""
    step, slopes = np.zeros(len(low)), here.gradient
    free = np.where(slopes > 0, high > 0, low < 0)
    for attempt in range(len(low) + _RELEASES):
        if (solve := solver(here.information, free, damping)) is None:
            return None
        step[free] = 0
        wanted = step + solve(here.gradient - here.information @ step)
        step, was_free = wanted.clip(low, high), free
        free = was_free & (step == wanted)
        if attempt < _RELEASES:
            slopes = here.gradient - here.information @ wanted
            free |= ~was_free & np.where(slopes > 0, step < high, step > low)
        if (free == was_free).all():
            break
    return step
