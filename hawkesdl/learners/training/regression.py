"""A linear head at the mode of its posterior, by Newton's method in float64 on the CPU."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hawkesdl.learners.training.course import TrainingCourse, check_finite
from hawkesdl.learners.training.linear_prior import LinearPrior
from hawkesdl.models.contrast import Batch
from hawkesdl.models.rows import Rows
from hawkesdl.progress import Advance

_MOST_STEPS = 100
_LEAST_GAIN = 1e-9  # nats
_ROUNDING = 1e-12
_MANY_OUTPUTS = 16  # from here on, the exact curvature costs as much as several steps without it
_MOST_ROUGH_STEPS = 25
_MOST_PRIOR_STEPS = 15
_NEAR = 0.1  # nats from the optimum, within which the curvature and the prior hardly change
_FEW_PRODUCTS = 1e8  # a curvature that takes no more is never reused
_PIECE_VALUES, _LEAST_PIECE_ROWS = 2**19, 1024  # pieces stay in the processor's cache, yet make efficient products
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Regression:
    """weights: (outputs, terms). loss: their contrast, in nats. information: its curvature in the flattened weights."""

    weights: Tensor
    course: TrainingCourse
    loss: float
    information: Tensor
    prior: LinearPrior

    @cached_property
    def inverse(self) -> np.ndarray:
        """Of the information with the prior's: the covariance of the weights, if the model is right."""
        return torch.cholesky_inverse(self.prior.factor(self.information)).numpy()

    @property
    def effective_parameters(self) -> float:
        """A weight of history counts by the share of it that the data determine."""
        of_prior = self.prior.precisions.numpy().ravel() * self.inverse.diagonal()
        return self.weights.numel() - float(of_prior[self.prior.of_history.numpy()].sum())


def regress(rows: Rows, prior: LinearPrior, advance: Advance) -> Regression:
    """With many outputs, rough steps come first. Near the optimum, a curvature serves for as long as it works well."""
    objective, events = LinearObjective(rows), max(1.0, float(rows.counts.sum(dtype=float)))
    weights = pad(objective.constant_outputs()[:, None], (len(rows.inputs), 0))
    loss, rough, gain = objective.value(weights), len(weights) >= _MANY_OUTPUTS, math.inf
    is_cheap, prior_steps = len(rows) * weights.numel() ** 2 < _FEW_PRODUCTS, _MOST_PRIOR_STEPS
    curve, stopped, information, factor = [], "step limit", torch.empty(0), torch.empty(0)
    for step in range(1, _MOST_STEPS + 1):
        check_finite(loss, step, weights)
        curve.append((step, loss.item() / events, math.nan))
        if rough:
            move = objective.rough_move(weights, prior)
        else:
            gradient = objective.gradient(weights)
            prior_steps = prior_steps - 1 if gain > _NEAR else 0
            if is_cheap or gain > _NEAR or newton_move(weights, gradient, factor, prior)[1] > gain / 100:
                information = objective.curvature(weights)
                if prior_steps > 0:
                    prior = prior.refitted(weights, gradient, information, len(rows))
                factor = prior.factor(information)
            move, gain = newton_move(weights, gradient, factor, prior)
            if gain < _LEAST_GAIN:
                stopped = "converged"
                break
        before = loss + prior.penalty(weights)
        while True:
            loss = objective.value(weights - move)
            after = loss + prior.penalty(weights - move)
            if after <= before + _ROUNDING * before.abs() or not move.abs().max() > _ROUNDING:
                break
            move /= 2
        weights = weights - move
        rough = rough and step < _MOST_ROUGH_STEPS and bool(before - after > _NEAR / 10)
        advance(0.5**step)
    return Regression(weights, TrainingCourse(step, stopped, curve), loss.item(), information, prior)


def newton_move(weights: Tensor, gradient: Tensor, factor: Tensor, prior: LinearPrior) -> tuple[Tensor, float]:
    """What to take from the weights, and twice the nats that this promises. `gradient` is that of the contrast."""
    slope = (gradient + prior.precisions * weights).reshape(-1, 1)
    move = torch.cholesky_solve(slope, factor)
    return move.reshape(weights.shape), (slope * move).sum().item()


class LinearObjective:
    """The contrast of some rows, as a function of weights (outputs, terms). The last term is the intercept."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def pieces(self, weights: Tensor, order: np.ndarray | None = None) -> Iterator[tuple[Batch, Tensor, Tensor]]:
        """Some rows, their terms, and their outputs."""
        size = max(_LEAST_PIECE_ROWS, _PIECE_VALUES // weights.numel())
        for start in range(0, max(1, len(self.rows)), size):
            part = slice(start, start + size)
            piece = self.rows.take(part if order is None else order[part]).batch(_CPU, torch.float64)
            terms = pad(piece.inputs[0], (0, 0, 0, 1), value=1)
            yield piece, terms, (weights @ terms)[None]

    def value(self, weights: Tensor) -> Tensor:
        return sum((piece.loss(outputs) for piece, _, outputs in self.pieces(weights)), weights.new_zeros(1))

    def gradient(self, weights: Tensor) -> Tensor:
        parts = (piece.slope(outputs)[0] @ terms.T for piece, terms, outputs in self.pieces(weights))
        return sum(parts, torch.zeros_like(weights))

    def constant_outputs(self) -> Tensor:
        return self.rows.contrast.constant_outputs(self.rows.batch(_CPU))[0].double()

    def highest_outputs(self, weights: Tensor) -> Tensor:
        return torch.stack([outputs[0].amax(1) for _, _, outputs in self.pieces(weights)]).amax(0)

    def curvature(self, weights: Tensor) -> Tensor:
        blocks, coupled = weights.new_zeros(()), np.zeros((weights.numel(),) * 2)
        for piece, terms, outputs in self.pieces(weights):
            diagonal, coupling = piece.contrast.curvature_parts(outputs, piece)
            blocks = blocks + (diagonal[0, :, None] * terms) @ terms.T
            for factor in coupling:
                root = (factor[:, None] * terms).flatten(0, 1).numpy()
                coupled += root @ root.T  # NumPy computes only half of a symmetric product
        curvature = torch.block_diag(*blocks) - torch.from_numpy(coupled)
        curvature.diagonal().mul_(1 + _ROUNDING)
        return curvature

    def rough_move(self, weights: Tensor, prior: LinearPrior) -> Tensor:
        """Newton's step for each column as a Poisson regression of its own. Among many, none moves the others much."""
        gradient, precisions = prior.precisions * weights, prior.precisions
        if has_reference := len(self.rows.counts) > len(weights):  # ratios are to the first column
            gradient = torch.cat([-gradient.sum(0, keepdim=True), gradient])
            precisions = torch.cat([precisions.sum(0, keepdim=True), precisions])
        curvature = precisions.diag_embed()
        for piece, terms, outputs in self.pieces(weights):
            expected = piece.contrast.expected_counts(outputs, piece)[0]
            gradient = gradient + (expected - piece.counts[0]) @ terms.T
            curvature = curvature + (expected[:, None] * terms) @ terms.T
        moves = torch.linalg.solve(curvature, gradient[..., None])[..., 0]
        return moves[1:] - moves[0] if has_reference else moves
