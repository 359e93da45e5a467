"""Positive weights w of a linear rate, by Newton's method. They maximise

    sum over events of log(x . w)  -  e . w                              for a rate, with exposures e
    sum over events of log(x . w)  -  sum over events of log(z . w)      for a share, of the total z . w

plus a faint gamma prior, which keeps each weight above zero.
"""

from dataclasses import dataclass

import numpy as np

from hawkesdl.learners.recurrent.recipe import LinearRecipe
from hawkesdl.learners.training.newton import Box, Expansion, maximise


@dataclass(frozen=True)
class Solution:
    """score: the log-likelihood, less the price of the weights that the data determine."""

    weights: np.ndarray
    score: float


def fit_positive(
    features: np.ndarray, against: np.ndarray, recipe: LinearRecipe, counts: np.ndarray | None = None
) -> Solution:
    """features: x, as (events, weights). against: e as (weights,), or z as (events, weights).

    counts: what each event counts for, if not 1.
    """
    counts = np.ones(len(features), np.float32) if counts is None else counts.astype(np.float32)
    events, size, roots = float(counts.sum(dtype=float)), features.shape[1], np.sqrt(counts)[:, None]
    of_shares, prior = against.ndim == 2, recipe.pseudo_events
    # In these units, a weight is about the share of the events that its feature explains.
    exposures = (against / against.sum(1, keepdims=True)).sum(0, dtype=float) if of_shares else against
    units = np.divide(events, exposures, out=np.zeros(size), where=exposures > 1e-12 * exposures.max())
    x = features * units.astype(np.float32)
    z = against * units.astype(np.float32) if of_shares else None
    costs = np.zeros(size) if of_shares else events * (units > 0)  # e, in these units

    def log_prior(weights: np.ndarray) -> float:
        return prior * float(np.sum(np.log(weights) - size * weights))

    def expansion(weights: np.ndarray) -> Expansion:
        single = weights.astype(np.float32)
        rates = x @ single
        value, scores = (counts * np.log(rates)).sum(dtype=float), x / (rates[:, None] / roots)
        if z is not None:
            totals = z @ single
            value -= (counts * np.log(totals)).sum(dtype=float)
            scores -= z / (totals[:, None] / roots)
        gradient = roots[:, 0] @ scores - costs + prior * (1 / weights - size)
        # A product in float32 is positive definite only up to its rounding.
        information = (scores.T @ scores) * (1 + 1e-5 * np.eye(size)) + np.diag(prior / weights**2)
        return Expansion(value - costs @ weights + log_prior(weights), gradient, information)

    box = Box(np.zeros(size), np.full(size, np.inf), positive=size)
    weights, best, _ = maximise(expansion, np.full(size, 1 / size), box, recipe.tolerance)
    effective = size - np.linalg.inv(best.information).diagonal() @ (prior / weights**2)
    return Solution(weights * units, float(best.value - log_prior(weights) - recipe.price * effective))
