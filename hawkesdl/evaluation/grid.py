"""The errors (4.19) and (4.20): the distance from the true probabilities over a grid of covariates."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from hawkesdl.evaluation.forecast import Forecast
from hawkesdl.events.history import with_history
from hawkesdl.events.predictor import Predictor, covariates_of

DiscreteStates = Mapping[str, Sequence[object]]

MAX_CONTINUOUS = 4
MAX_POINTS = 1_000_000
SOBOL_POINTS = 2**14
CHUNK_VALUES = 2**21


def grid_errors(
    predictor: Predictor, truth: Predictor, rows: pd.DataFrame, discrete_states: DiscreteStates, intervals: int = 20
) -> dict[str, float]:
    """`l2_error` and `linf_error`, on a grid that spans the covariates of `rows`.

        l2_error   = sum over classes c of  sqrt(mean over z of (q(c | z) - p(c | z))^2)
        linf_error = max over c and z of  |q(c | z) - p(c | z)|

    p: the truth. q: the fit. z: a point of the grid.
    """
    names = tuple(dict.fromkeys(covariates_of(truth) + covariates_of(predictor)))
    points = grid(with_history(rows, predictor.history), names, discrete_states, intervals)
    squares, largest = np.zeros(len(predictor.classes)), 0.0
    step = CHUNK_VALUES // len(truth.classes)
    for first in range(0, len(points), step):
        fitted, true = fitted_and_true(predictor, truth, points.iloc[first : first + step])
        errors = fitted.probabilities - true.probabilities
        squares += np.square(errors).sum(0)
        largest = max(largest, float(np.abs(errors).max()))
    return {"l2_error": float(np.sqrt(squares / len(points)).sum()), "linf_error": largest}


def fitted_and_true(predictor: Predictor, truth: Predictor, points: pd.DataFrame) -> tuple[Forecast, Forecast]:
    """Both forecasts, on the fit's classes, at points that give every covariate."""
    true = Forecast(truth.classes, truth.log_probabilities(points))
    return Forecast(predictor.classes, predictor.log_probabilities(points)), true.on(predictor.classes)


def span(values: pd.Series, intervals: int) -> np.ndarray:
    """(4.18): equal steps from the 1% to the 99% quantile."""
    low, high = np.quantile(values.to_numpy(float), [0.01, 0.99])
    return np.linspace(low, high, intervals + 1)


def grid(rows: pd.DataFrame, names: Sequence[str], discrete_states: DiscreteStates, intervals: int) -> pd.DataFrame:
    """Every combination of the covariates' values, or fixed Sobol points over the same box where those are too many."""
    if not names:
        return pd.DataFrame(index=range(1))
    axes = {
        name: pd.Index(discrete_states[name] if name in discrete_states else span(rows[name], intervals))
        for name in names
    }
    sizes = [len(axis) for axis in axes.values()]
    if sum(name not in discrete_states for name in names) <= MAX_CONTINUOUS and math.prod(sizes) <= MAX_POINTS:
        positions = np.indices(sizes).reshape(len(sizes), -1)
        return pd.DataFrame({name: axes[name][place] for name, place in zip(names, positions, strict=True)})

    from scipy.stats import qmc

    points = {}
    for (name, axis), unit in zip(axes.items(), qmc.Sobol(len(names), rng=0).random(SOBOL_POINTS).T, strict=True):
        discrete = name in discrete_states
        points[name] = axis[(unit * len(axis)).astype(int)] if discrete else axis[0] + unit * (axis[-1] - axis[0])
    return pd.DataFrame(points)
