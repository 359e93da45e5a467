"""A linear head at its maximum likelihood, by Newton's method in float64 on the CPU.

The covariance is the sandwich H^-1 B H^-1, where H is the curvature of the contrast and B sums the squared scores of
blocks of consecutive rows. It holds where the model is wrong and where neighbouring events are alike.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hawkesdl.learners.training.course import TrainingCourse, check_finite
from hawkesdl.models.contrast import Batch
from hawkesdl.models.rows import Rows
from hawkesdl.progress import Advance

_RIDGE = 1e-4  # keeps a separated or collinear design finite; far below what one event contributes
_MOST_STEPS = 100
_LEAST_GAIN = 1e-9  # nats
_ROUNDING = 1e-12
_MANY_OUTPUTS = 16  # from here on, the exact curvature costs as much as several steps without it
_MOST_ROUGH_STEPS = 25
_NEAR = 0.1  # nats from the optimum, within which the curvature hardly changes
_PIECE_VALUES, _LEAST_PIECE_ROWS = 2**19, 1024  # pieces stay in the processor's cache, yet make efficient products
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Regression:
    """weights: (outputs, terms). loss: their contrast, in nats. covariance: of the flattened weights."""

    weights: Tensor
    course: TrainingCourse
    loss: float
    covariance: np.ndarray


def regress(rows: Rows, outputs: int, advance: Advance) -> Regression:
    """With many outputs, rough steps come first. Near the optimum, a curvature serves for as long as it works well."""
    objective, events = LinearObjective(rows, outputs), max(1.0, float(rows.counts.sum(dtype=float)))
    weights = pad(rows.contrast.constant_outputs(rows.batch(_CPU)).double().T, (len(rows.inputs), 0))
    loss, rough, factor, gain = objective.value(weights), outputs >= _MANY_OUTPUTS, None, math.inf
    curve, stopped = [], "step limit"
    for step in range(1, _MOST_STEPS + 1):
        check_finite(loss, step, weights)
        curve.append((step, loss.item() / events, math.nan))
        if rough:
            move = objective.rough_move(weights)
        else:
            scores = objective.scores(weights)
            gradient = objective.gradient(scores, weights)
            if factor is None or gain > _NEAR or (gradient * torch.cholesky_solve(gradient, factor)).sum() > gain / 100:
                factor = torch.linalg.cholesky_ex(objective.curvature(weights)).L
            move = torch.cholesky_solve(gradient, factor).reshape(weights.shape)
            if (gain := (gradient.flatten() @ move.flatten()).item()) < _LEAST_GAIN:
                stopped = "converged"
                break
        before = loss
        while not (loss := objective.value(weights - move)) <= before + _ROUNDING * before.abs():
            if not move.abs().max() > _ROUNDING:
                break
            move /= 2
        weights = weights - move
        rough = rough and step < _MOST_ROUGH_STEPS and bool(before - loss > _NEAR / 10)
        advance(0.5**step)
    assert factor is not None
    influence, blocks = torch.cholesky_solve(scores, factor), scores.shape[1]
    covariance = influence @ influence.T * (blocks / max(1, blocks - 1))
    unpenalised = loss - _RIDGE / 2 * weights.square().sum()
    return Regression(weights, TrainingCourse(step, stopped, curve), unpenalised.item(), covariance.numpy())


class LinearObjective:
    """The contrast and the ridge, as functions of weights (outputs, terms). The last term is the intercept."""

    def __init__(self, rows: Rows, outputs: int) -> None:
        self._rows, self._block = rows, max(1, round(len(rows) ** 0.5))
        wanted = max(_LEAST_PIECE_ROWS, _PIECE_VALUES // (outputs * (len(rows.inputs) + 1)))
        self._size = self._block * math.ceil(wanted / self._block)

    def _pieces(self, weights: Tensor) -> Iterator[tuple[Batch, Tensor, Tensor]]:
        """Some rows, their terms, and their outputs."""
        for start in range(0, max(1, len(self._rows)), self._size):
            piece = self._rows.take(slice(start, start + self._size)).batch(_CPU, torch.float64)
            terms = pad(piece.inputs[0], (0, 0, 0, 1), value=1)
            yield piece, terms, (weights @ terms)[None]

    def value(self, weights: Tensor) -> Tensor:
        losses = (piece.loss(outputs) for piece, _, outputs in self._pieces(weights))
        return sum(losses, _RIDGE / 2 * weights.square().sum())

    def scores(self, weights: Tensor) -> Tensor:
        """The contrast's gradient in each block of rows, as (parameters, blocks)."""

        def in_blocks(values: Tensor) -> Tensor:
            return pad(values, (0, -values.shape[1] % self._block)).reshape(len(values), -1, self._block)

        parts = [
            torch.einsum("obr,tbr->otb", in_blocks(piece.slope(outputs)[0]), in_blocks(terms))
            for piece, terms, outputs in self._pieces(weights)
        ]
        return torch.cat(parts, 2).flatten(0, 1)

    def gradient(self, scores: Tensor, weights: Tensor) -> Tensor:
        return scores.sum(1, keepdim=True) + _RIDGE * weights.reshape(-1, 1)

    def curvature(self, weights: Tensor) -> Tensor:
        blocks, coupled = weights.new_zeros(()), np.zeros((weights.numel(),) * 2)
        for piece, terms, outputs in self._pieces(weights):
            diagonal, coupling = piece.contrast.curvature_parts(outputs, piece)
            blocks = blocks + (diagonal[0, :, None] * terms) @ terms.T
            for factor in coupling:
                root = (factor[:, None] * terms).flatten(0, 1).numpy()
                coupled += root @ root.T  # NumPy computes only half of a symmetric product
        curvature = torch.block_diag(*blocks) - torch.from_numpy(coupled)
        curvature.diagonal().mul_(1 + _ROUNDING).add_(_RIDGE)
        return curvature

    def rough_move(self, weights: Tensor) -> Tensor:
        """Newton's step for each column as a Poisson regression of its own. Among many, none moves the others much."""
        gradient, curvature = weights.new_zeros(()), _RIDGE * torch.eye(weights.shape[1]).to(weights)
        for piece, terms, outputs in self._pieces(weights):
            expected = piece.contrast.expected_counts(outputs, piece)[0]
            gradient = gradient + (expected - piece.counts[0]) @ terms.T
            curvature = curvature + (expected[:, None] * terms) @ terms.T
        moves = torch.linalg.solve(curvature, gradient[..., None])[..., 0]
        return moves if len(moves) == len(weights) else moves[1:] - moves[0]  # ratios are to the first column
