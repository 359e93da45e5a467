"""A linear head at its maximum likelihood, by Newton's method.

The covariance is the sandwich H^-1 B H^-1, where H is the curvature of the contrast and B sums the squared scores of
blocks of consecutive rows. It holds where the model is wrong and where neighbouring events are alike.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hawkesdl.learners.network.stack import Architecture, Stack
from hawkesdl.learners.network.training.course import Course, check_finite
from hawkesdl.models import contrast
from hawkesdl.models.contrast import Batch
from hawkesdl.models.rows import Rows
from hawkesdl.progress import Advance

_RIDGE = 1e-4  # keeps a separated or collinear design finite; far below what one event contributes
_MOST_STEPS = 100
_LEAST_GAIN = 1e-9  # nats
_ROUNDING = 1e-12
_PIECE_VALUES = 2**20  # rows x parameters that stay in the processor's cache


@dataclass(frozen=True)
class Regression:
    """stack: of one linear member. loss: its contrast, in nats. covariance: of its weights."""

    stack: Stack
    course: Course
    loss: float
    covariance: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return self.stack.weights[0].cpu().numpy()


def regress(rows: Rows, outputs: int, device: torch.device, advance: Advance) -> Regression:
    shape = Architecture(inputs=len(rows.inputs), hidden=(), outputs=outputs)
    block = max(1, round(len(rows) ** 0.5))
    size = block * max(1, _PIECE_VALUES // (block * shape.parameters))

    def pieces() -> Iterator[Batch]:
        for start in range(0, max(1, len(rows)), size):
            yield Batch.of(rows.take(slice(start, start + size)), device, torch.float64)

    def objective(weights: Tensor) -> Tensor:
        losses = (contrast.loss(Stack(shape, weights).outputs(piece.inputs), piece) for piece in pieces())
        return sum(losses, _RIDGE / 2 * weights.square().sum(1))

    stack = Stack(shape, torch.zeros(1, shape.parameters, dtype=torch.float64, device=device))
    stack.layers[0][:, :, -1] = contrast.constant_outputs(Batch.of(rows, device))
    events, loss = max(1.0, float(rows.counts.sum(dtype=float))), objective(stack.weights)
    curve, stopped = [], "step limit"
    for step in range(1, _MOST_STEPS + 1):
        check_finite(loss, step, stack.weights)
        curve.append((step, loss.item() / events, math.nan))
        scores, curvature = _derivatives(stack, pieces(), block)
        gradient = scores.sum(1) + _RIDGE * stack.weights[0]
        move = torch.linalg.solve(curvature, gradient)
        if move @ gradient < _LEAST_GAIN:
            stopped = "converged"
            break
        allowed = loss + _ROUNDING * loss.abs()
        while not (loss := objective(stack.weights - move)) <= allowed and move.abs().max() > _ROUNDING:
            move /= 2
        stack.weights -= move
        advance(0.5**step)
    influence = torch.linalg.solve(curvature, scores)
    blocks = scores.shape[1]
    covariance = influence @ influence.T * (blocks / max(1, blocks - 1))
    unpenalised = loss - _RIDGE / 2 * stack.weights.square().sum()
    return Regression(stack, Course(step, stopped, curve), unpenalised.item(), covariance.cpu().numpy())


def _derivatives(stack: Stack, pieces: Iterator[Batch], block: int) -> tuple[Tensor, Tensor]:
    """The gradient of each block of rows, as (parameters, blocks), and the exact curvature."""
    outputs, weights = stack.architecture.outputs, stack.weights
    curvature, scores = _RIDGE * torch.eye(weights.shape[1]).to(weights), []
    for piece in pieces:
        trace = stack.forward(piece.inputs)
        each = stack.row_gradients(trace, contrast.slope(trace.outputs, piece))[0]
        scores.append(torch.nn.functional.pad(each, (0, -len(piece) % block)).view(len(each), -1, block).sum(2))
        for direction in torch.eye(outputs).to(weights):
            root = stack.row_gradients(trace, contrast.curvature_root(trace.outputs, piece, direction[:, None]))[0]
            curvature.addmm_(root, root.T)
    return torch.cat(scores, 1), curvature
