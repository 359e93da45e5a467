"""The risk (4.17): how much more log loss a fit has than the true process, per unit of time."""

from typing import Any

import numpy as np

from hawkesdl.events.table import EventTable
from hawkesdl.models.interface import Model
from hawkesdl.scores.probabilities import Probabilities, at_codes, first_classes

# Few batches, so that each is long beside the memory of the covariates.
BATCHES = 32
_WHOLE = "all heads"


def risk(
    model: Model | Probabilities, truth: Model | Probabilities, fresh: EventTable, method: str, weight: float = 1
) -> dict[str, Any]:
    """`risk` and `expected_risk` with their standard errors, in all and in `risk_by_head`.

        risk          = 1/T  sum over events of  log p(c | z) - log q(c | z)
        expected_risk = 1/T  sum over events of  sum over classes b of  p(b | z) (log p(b | z) - log q(b | z))

    p: the truth. q: the fit. c, z: an event's class and covariates. T: the observed time of `fresh`, a sample that
    is independent of the fit. The heads' risks add up to the whole, as log q(i, k) = log q(i) + log q(k | i).
    `weight`: how many events each one stands for, where `fresh` is thinned.
    """
    return risk_estimates(risk_batches(model, truth, fresh, method, weight))


def risk_estimates(batches: dict[str, np.ndarray]) -> dict[str, Any]:
    heads = {
        name: estimate("risk", observed) | estimate("expected_risk", expected)
        for name, (observed, expected) in batches.items()
    }
    return heads.pop(_WHOLE) | {"risk_by_head": heads}


def risk_batches(
    model: Model | Probabilities, truth: Model | Probabilities, fresh: EventTable, method: str, weight: float = 1
) -> dict[str, np.ndarray]:
    """Both risks of each head in each batch, as (2, BATCHES). Those of any parts of the events of `fresh` add up."""
    fitted = Probabilities.of(model, fresh.frame)
    true = Probabilities.of(truth, fresh.frame).on(fitted.classes)
    classes, batches = fitted.classes, _batches(fresh)
    codes, firsts = classes.codes(fresh.frame), np.flatnonzero(np.diff(batches, prepend=-1))

    def by_batch(values: np.ndarray) -> np.ndarray:
        return (
            np.bincount(batches[firsts], np.add.reduceat(values, firsts), BATCHES) * weight * BATCHES / fresh.duration
        )

    def head(true_logs: np.ndarray, fitted_logs: np.ndarray, weights: np.ndarray, columns: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            excess = np.where(weights > 0, true_logs - fitted_logs, 0)
        in_head = (columns >= 0) & (columns < excess.shape[1])
        observed = np.where(in_head, at_codes(excess, np.where(in_head, columns, 0)), 0)
        expected = (weights * excess).sum(1)
        return np.array([by_batch(observed), by_batch(expected)])

    whole = head(true.logs, fitted.logs, true.values, codes)
    if classes.marks is None or method == "one-step":
        return {_WHOLE: whole, "type" if classes.marks is None else "type and mark": whole}

    types = true.types
    type_codes = classes.type_index[codes]
    heads = {"type": head(types.logs, fitted.types.logs, types.values, type_codes)}
    for label, marks, first in zip(classes.types, classes.marks, first_classes(classes), strict=True):
        if len(marks) > 1:
            part = np.s_[:, first : first + len(marks)]
            logs = true.log_marks[part], fitted.log_marks[part]
            heads[f"mark of type {label}"] = head(*logs, true.values[part], codes - first)
    return {_WHOLE: whole} | heads


def _batches(events: EventTable) -> np.ndarray:
    """Which of BATCHES equal spans of observed time holds each event, with the windows laid end to end."""
    starts, ends = events.windows["start"].to_numpy(float), events.windows["end"].to_numpy(float)
    offsets = np.cumsum(ends - starts) - ends
    clock = events.frame["time"].to_numpy() + np.repeat(offsets, np.diff(events.window_edges()))
    return np.clip((clock * BATCHES / events.duration).astype(int), 0, BATCHES - 1)


def estimate(name: str, batch_means: np.ndarray) -> dict[str, float]:
    """Batch means: neighbouring events share their covariates, but long batches are nearly independent."""
    error = batch_means.std(ddof=1) / np.sqrt(len(batch_means))
    return {name: float(batch_means.mean()), f"{name}_standard_error": float(error)}
