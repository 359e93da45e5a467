"""Positive weights w of a linear rate, by Newton's method. They maximise

    sum over events of log(x . w)  -  e . w                              for a rate, with exposures e
    sum over events of log(x . w)  -  sum over events of log(z . w)      for a share, of the total z . w

plus a faint gamma prior, which keeps each weight above zero.
"""

from dataclasses import dataclass

import numpy as np

from hawkesdl.learners.recurrent.recipe import LinearRecipe

_MOST_SHRINKING = 0.05  # of a weight, in one step


@dataclass(frozen=True)
class Solution:
    """score: the log-likelihood, less the price of the weights that the data determine."""

    weights: np.ndarray
    score: float


def fit_positive(features: np.ndarray, against: np.ndarray, recipe: LinearRecipe) -> Solution:
    """features: x, as (events, weights). against: e as (weights,), or z as (events, weights)."""
    events, size = features.shape
    of_shares, prior = against.ndim == 2, recipe.pseudo_events
    # In these units, a weight is about the share of the events that its feature explains.
    exposures = (against / against.sum(1, keepdims=True)).sum(0, dtype=float) if of_shares else against
    units = np.divide(events, exposures, out=np.zeros(size), where=exposures > 1e-12 * exposures.max())
    x = features * units.astype(np.float32)
    z = against * units.astype(np.float32) if of_shares else None

    def likelihood(weights: np.ndarray) -> float:
        single = weights.astype(np.float32)
        total = events * weights @ (units > 0) if z is None else np.log(z @ single).sum(dtype=float)
        return float(np.log(x @ single).sum(dtype=float) - total)

    def objective(weights: np.ndarray) -> float:
        return likelihood(weights) + prior * float(np.sum(np.log(weights) - size * weights))

    weights = np.full(size, 1 / size)
    value = objective(weights)
    for _ in range(recipe.most_steps):
        single = weights.astype(np.float32)
        scores = x / (x @ single)[:, None]
        if z is not None:
            scores -= z / (z @ single)[:, None]
        slope = np.ones(events, np.float32) @ scores - (events * (units > 0) if z is None else 0) - prior * size
        information = (scores.T @ scores).astype(float)
        # As in a primal-dual method, a weight that the data push down is held by that push, and so falls fast.
        curvature = information * (1 + 1e-5 * np.eye(size)) + np.diag(np.maximum(-slope, prior / weights) / weights)
        move = np.linalg.solve(curvature, slope + prior / weights)
        for length in 0.5 ** np.arange(10):
            trial = np.maximum(weights + length * move, _MOST_SHRINKING * weights)
            if (gain := objective(trial) - value) > 0:
                weights, value = trial, value + gain
                break
        if gain < recipe.tolerance:
            break
    effective = np.trace(np.linalg.solve(curvature, information))
    return Solution(weights * units, likelihood(weights) - recipe.price * effective)
