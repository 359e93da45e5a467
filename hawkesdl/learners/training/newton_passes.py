"""Newton's method for a linear head whose rows come in chunks. It starts near the optimum, and each pass is a step."""

import math
from dataclasses import replace

import numpy as np
import torch

from hawkesdl.learners.training.course import TrainingCourse, check_finite
from hawkesdl.learners.training.regression import LinearObjective, Regression
from hawkesdl.models.rows import Rows

_NEAR = 0.01  # nats from the optimum, from which one more step needs no check
_MOST_PASSES = 50
_SMOOTHING = 0.002


def smoothed(rows: Rows) -> Rows:
    """Rows to start from. A rare covariate may separate the classes of a sample, and send its weight far away."""
    sizes = rows.at_risk
    constant = np.outer(rows.counts.sum(1) / sizes.sum(), sizes)
    return replace(rows, counts=rows.counts + np.float32(_SMOOTHING) * (constant - rows.counts))


class NewtonPasses:
    """`add` every chunk and then `step`, until it has `stopped`."""

    def __init__(self, first: Regression) -> None:
        self.regression, self.stopped, self.rows = first, "", 0
        self._weights = first.weights
        self._move, self._gain, self._passes = torch.zeros_like(self._weights), 0.0, 0
        self._sums: list[torch.Tensor] = []

    def add(self, rows: Rows) -> None:
        objective, weights = LinearObjective(rows, len(self._weights)), self._weights - self._move
        scores = objective.scores(weights)
        sizes = torch.tensor([scores.shape[1], rows.counts.sum(dtype=float), len(rows)], dtype=torch.float64)
        value, gradient = objective.value(weights), objective.gradient(scores, weights)
        parts = [value, gradient, objective.curvature(weights), scores @ scores.T, sizes]
        self._sums = [total + part for total, part in zip(self._sums, parts, strict=True)] if self._sums else parts

    def step(self) -> None:
        (loss, gradient, curvature, spread, sizes), self._sums = self._sums, []
        self._passes += 1
        self.stopped = "step limit" if self._passes == _MOST_PASSES else ""
        if self._passes > 1 and not loss <= self.regression.loss:
            self._shorten(loss.item(), -(gradient.flatten() @ self._move.flatten()).item())
            return
        course, (blocks, events, rows) = self.regression.course, sizes.tolist()
        check_finite(loss, course.steps + 1, self._weights)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky_ex(curvature).L)
        self._weights, self.rows = self._weights - self._move, round(rows)
        self._move = (inverse @ gradient).reshape(self._weights.shape)
        self._gain = (gradient.flatten() @ self._move.flatten()).item()
        if self._gain < _NEAR:
            self._weights, loss, self.stopped = self._weights - self._move, loss - self._gain / 2, "converged"
        point = (course.steps + 1, loss.item() / max(1, events), math.nan)
        self.regression = Regression(
            self._weights,
            TrainingCourse(point[0], self.stopped or "step limit", [*course.curve, point]),
            loss.item(),
            (inverse @ spread @ inverse * (blocks / max(1, blocks - 1))).numpy(),
        )

    def _shorten(self, loss: float, slope: float) -> None:
        """To where the tangents at both ends of the move meet, which takes far fewer passes than halving does."""
        share = (self.regression.loss - loss + slope) / (self._gain + slope)
        share = min(share, 0.5) if share > 0 else 0.1  # an overflow gives no number
        self._move, self._gain = share * self._move, share * self._gain
