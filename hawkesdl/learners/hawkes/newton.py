"""Damped Newton ascent inside a box. A pass over the events is dear and its Hessian nearly free, so few passes win."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

Terms = tuple[float, np.ndarray, np.ndarray]  # value, gradient, Hessian
Objective = Callable[[np.ndarray], Terms]

_STEPS = 300
_LEAST_DAMPING = 1e-9
_REACH = 1.5  # of one step, in any parameter


@dataclass(frozen=True, eq=False)
class Optimum:
    point: np.ndarray
    value: float
    hessian: np.ndarray
    converged: bool

    def standard_errors(self, free: np.ndarray) -> np.ndarray:
        """From the observed information of the `free` parameters. NaN for the others, or if it is singular."""
        errors = np.full(len(free), np.nan)
        factor = _factor(-self.hessian[np.ix_(free, free)])
        if factor is not None:
            errors[free] = np.sqrt(np.diag(cho_solve(factor, np.eye(free.sum()))))
        return errors


def maximise(objective: Objective, start: np.ndarray, low: np.ndarray, high: np.ndarray, tolerance: float) -> Optimum:
    """Stops when a step promises to gain less than `tolerance`."""
    point, damping = start.clip(low, high), _LEAST_DAMPING
    value, gradient, hessian = objective(point)
    for _ in range(_STEPS):
        curvature = damping * np.diag(np.maximum(np.abs(np.diag(hessian)), 1)) - hessian
        step = _step(gradient, curvature, np.maximum(low - point, -_REACH), np.minimum(high - point, _REACH))
        promised = -np.inf if step is None else gradient @ step + step @ hessian @ step / 2
        if 0 <= promised < tolerance / (1 + damping):
            return Optimum(point, value, hessian, True)
        if step is not None and promised > 0:
            trial = np.where(step <= low - point, low, np.where(step >= high - point, high, point + step))
            terms = objective(trial)
            if terms[0] > value:
                if terms[0] - value > promised / 4:
                    damping = max(damping / 10, _LEAST_DAMPING)
                point, (value, gradient, hessian) = trial, terms
                continue
        damping = max(damping * 5, 1e-3)
        if damping > 1e12:
            break
    return Optimum(point, value, hessian, False)


def _step(gradient: np.ndarray, curvature: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray | None:
    """Newton's step, with parameters held at the bounds that they press on. None unless the model is concave."""
    step = np.zeros(len(gradient))
    free = np.where(gradient > 0, high > 0, low < 0)
    while free.any():
        factor = _factor(curvature[np.ix_(free, free)])
        if factor is None:
            return None
        step[free] = 0
        wanted = cho_solve(factor, (gradient - curvature @ step)[free], check_finite=False)
        step[free] = wanted.clip(low[free], high[free])
        inside = step[free] == wanted
        if inside.all():
            break
        free[free] = inside
    return step


def _factor(matrix: np.ndarray) -> tuple[np.ndarray, bool] | None:
    try:
        return cho_factor(matrix, check_finite=False)
    except LinAlgError:
        return None
