"""Newton's method for a linear head whose rows come in chunks. It starts near the optimum, and each pass is a step."""

import math
from dataclasses import replace

import numpy as np
import torch

from hawkesdl.learners.training.course import TrainingCourse, check_finite
from hawkesdl.learners.training.linear_errors import ClusterSums
from hawkesdl.learners.training.regression import LinearObjective, Regression, newton_move
from hawkesdl.models.rows import Rows

_NEAR = 0.01  # nats from the optimum, from which one more step needs no check
_MOST_PASSES, _PRIOR_PASSES = 50, 3
_SMOOTHING = 0.002


def smoothed(rows: Rows) -> Rows:
    """Rows to start from. A rare covariate may separate the classes of a sample, and send its weight far away."""
    sizes = rows.at_risk
    constant = np.outer(rows.counts.sum(1) / sizes.sum(), sizes)
    return replace(rows, counts=rows.counts + np.float32(_SMOOTHING) * (constant - rows.counts))


class NewtonPasses:
    """`add` each of the `chunks` and then `step`, until it has `stopped`.

    Of the latest pass, it keeps the sums by `subjects` and by `blocks`, and the `highest` value of each output.
    """

    def __init__(self, first: Regression, chunks: int) -> None:
        self.regression, self.stopped, self.rows, self._chunks = first, "", 0, chunks
        self._weights = first.weights
        self._move, self._gain, self._passes = torch.zeros_like(self._weights), 0.0, 0
        self._sums: list[torch.Tensor] = []
        self.subjects: list[ClusterSums] = []
        self.blocks: list[ClusterSums] = []
        self.highest: list[torch.Tensor] = []

    def add(self, rows: Rows, subjects: np.ndarray) -> None:
        objective, weights = LinearObjective(rows), self._weights - self._move
        if not self._sums:
            self.subjects, self.blocks, self.highest = [], [], []
        self.subjects.append(ClusterSums.by_subject(rows, weights, subjects, self._chunks))
        self.blocks.append(ClusterSums.in_blocks(rows, weights, self._chunks))
        self.highest.append(objective.highest_outputs(weights))
        sizes = torch.tensor([rows.counts.sum(dtype=float), len(rows)], dtype=torch.float64)
        gradient = torch.from_numpy(self.blocks[-1].scores.sum(0))
        parts = [objective.value(weights), gradient, objective.curvature(weights), sizes]
        self._sums = [total + part for total, part in zip(self._sums, parts, strict=True)] if self._sums else parts

    def step(self) -> None:
        (loss, gradient, information, sizes), self._sums = self._sums, []
        self._passes += 1
        self.stopped = "step limit" if self._passes == _MOST_PASSES else ""
        prior, weights = self.regression.prior, self._weights - self._move
        rise = float(loss + prior.penalty(weights) - self.regression.loss - prior.penalty(self._weights))
        if self._passes > 1 and not rise <= 0:
            self._shorten(rise, -((gradient + prior.precisions * weights) * self._move).sum().item())
            return
        course, (events, rows) = self.regression.course, sizes.tolist()
        check_finite(loss, course.steps + 1, self._weights)
        self._weights, self.rows = weights, round(rows)
        if self._passes <= _PRIOR_PASSES:
            prior = prior.refitted(weights, gradient, information, self.rows)
        self._move, self._gain = newton_move(weights, gradient, prior.factor(information), prior)
        if self._gain < _NEAR:
            self._weights, self.stopped = weights - self._move, "converged"
            loss = loss - self._gain / 2 + prior.penalty(weights) - prior.penalty(self._weights)
        point = (course.steps + 1, loss.item() / max(1, events), math.nan)
        course = TrainingCourse(point[0], self.stopped or "step limit", [*course.curve, point])
        self.regression = Regression(self._weights, course, loss.item(), information, prior)

    def _shorten(self, rise: float, slope: float) -> None:
        """To where the tangents at both ends of the move meet, which takes far fewer passes than halving does."""
        share = (slope - rise) / (self._gain + slope)
        share = min(share, 0.5) if share > 0 else 0.1  # an overflow gives no number
        self._move, self._gain = share * self._move, share * self._gain
