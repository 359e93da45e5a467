"""The errors (4.19) and (4.20): the distance from the true probabilities over a grid of covariates."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from hawkesdl.events.history import with_history
from hawkesdl.events.history_recipe import LEARNED_PREFIX
from hawkesdl.models.interface import Model, covariates_of
from hawkesdl.scores.probabilities import Probabilities

DiscreteStates = Mapping[str, Sequence[object]]

MAX_CONTINUOUS = 4
MAX_POINTS = 1_000_000
SOBOL_POINTS = 2**14
CHUNK_VALUES = 2**21


def grid_errors(
    model: Model, truth: Model, rows: pd.DataFrame, discrete_states: DiscreteStates, intervals: int = 20
) -> dict[str, float]:
    """`l2_error` and `linf_error`, on a grid that spans the covariates of `rows`.

        l2_error   = sum over classes c of  sqrt(mean over z of (q(c | z) - p(c | z))^2)
        linf_error = max over c and z of  |q(c | z) - p(c | z)|

    p: the truth. q: the fit. z: a point of the grid.
    """
    names = tuple(dict.fromkeys(covariates_of(truth) + covariates_of(model)))
    rows, learned = with_history(rows, model.history), learned_columns(names)
    points = grid(rows, [name for name in names if name not in learned], discrete_states, intervals)
    if learned:  # each point gets the past of a real event
        pasts = rows[learned].iloc[np.random.default_rng(0).integers(len(rows), size=len(points))]
        points = pd.concat([points, pasts.set_axis(points.index)], axis=1)
    squares, largest = np.zeros(len(model.classes)), 0.0
    step = CHUNK_VALUES // len(truth.classes)
    for first in range(0, len(points), step):
        fitted, true = fitted_and_true(model, truth, points.iloc[first : first + step])
        errors = fitted.values - true.values
        squares += np.square(errors).sum(0)
        largest = max(largest, float(np.abs(errors).max()))
    return {"l2_error": float(np.sqrt(squares / len(points)).sum()), "linf_error": largest}


def learned_columns(names: Sequence[str]) -> list[str]:
    """Those of a learned state. They mean something only together, so they are never varied one by one."""
    return [name for name in names if name.startswith(LEARNED_PREFIX)]


def fitted_and_true(model: Model, truth: Model, points: pd.DataFrame) -> tuple[Probabilities, Probabilities]:
    """Both models' probabilities, on the fit's classes, at points that give every covariate."""
    true = Probabilities(truth.classes, truth.log_probabilities(points))
    return Probabilities(model.classes, model.log_probabilities(points)), true.on(model.classes)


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


class Factored:
    """A two-step model on a grid, which has few distinct X and Y: p(i, k | X, Y) = p(i | X) p(k | i, Y)."""

    def __init__(self, model: Model) -> None:
        self._model, self.classes, self.history = model, model.classes, model.history
        self.type_covariates, self.mark_covariates = model.type_covariates, model.mark_covariates

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        of_types, at_x = self._distinct(states, self.type_covariates)
        of_marks, at_y = self._distinct(states, self.mark_covariates)
        return of_types.types.logs[at_x][:, self.classes.type_index] + of_marks.log_marks[at_y]

    def _distinct(self, states: pd.DataFrame, names: tuple[str, ...]) -> tuple[Probabilities, np.ndarray]:
        groups = states.groupby(list(names), sort=False).ngroup()
        _, first, positions = np.unique(groups, return_index=True, return_inverse=True)
        return Probabilities(self.classes, self._model.log_probabilities(states.iloc[first])), positions
