"""The parametric model of Muni Toke and Yoshida: each head is linear in its covariates, at the maximum likelihood.

Standard errors come from the sandwich H^-1 B H^-1, where H is the curvature of the contrast and B sums the squared
scores of blocks of consecutive events. They hold where the model is wrong and where neighbouring events are alike.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hawkesdl.errors import ConfigError
from hawkesdl.learners.network.head_data import HeadData
from hawkesdl.learners.network.scaling import NumericScaling, Scaling
from hawkesdl.learners.network.stack import Architecture, Stack
from hawkesdl.learners.network.training.blending import weigh_equally
from hawkesdl.learners.network.training.plans import Job, TrainingPlan
from hawkesdl.learners.network.training.trained_stack import TrainedStack, check_finite
from hawkesdl.learners.network.training.trainer import TrainedHead
from hawkesdl.models import contrast
from hawkesdl.models.contrast import Batch
from hawkesdl.models.rows import Rows

MAX_PARAMETERS = 5000
_RIDGE = 1e-4  # keeps a separated or collinear design finite; far below what one event contributes
_MOST_STEPS = 100
_PIECE_VALUES = 2**20


def plan_linear(seen: HeadData, device: torch.device) -> TrainingPlan:
    shape = Architecture(inputs=len(seen.encoded), hidden=(), outputs=seen.head.outputs)
    if shape.parameters > MAX_PARAMETERS:
        raise ConfigError(
            f"The linear head {seen.head.name!r} would have {shape.parameters:,} coefficients; the limit is "
            f"{MAX_PARAMETERS:,}. Use fewer covariates or categories, or the network learner."
        )
    rows = seen.rows()
    job = Job(partial(_maximise, shape, rows, device), len(rows) * shape.parameters**2 + 1)
    return TrainingPlan("linear", (), len(rows), [job], weigh_equally)


def _maximise(
    shape: Architecture, rows: Rows, device: torch.device, _: torch.Generator, advance: Callable[[float], None]
) -> TrainedStack:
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
        check_finite(loss, step, stack)
        curve.append((step, loss.item() / events, math.nan))
        scores, curvature = _derivatives(stack, pieces(), block)
        gradient = scores.sum(1) + _RIDGE * stack.weights[0]
        move = torch.linalg.solve(curvature, gradient)
        if move @ gradient < 1e-9:
            stopped = "converged"
            break
        while not (after := objective(stack.weights - move)) <= loss + 1e-12 * loss.abs() and move.abs().max() > 1e-12:
            move /= 2
        stack.weights -= move
        loss = after
        advance(0.5**step)
    influence = torch.linalg.solve(curvature, scores)
    blocks = scores.shape[1]
    covariance = influence @ influence.T * (blocks / max(1, blocks - 1))
    unpenalised = loss - _RIDGE / 2 * stack.weights.square().sum()
    return TrainedStack(stack, step, stopped, curve, unpenalised.tolist(), covariance=covariance)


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


def coefficients(trained: list[TrainedHead], scalings: list[Scaling]) -> pd.DataFrame:
    """A row for each coefficient, in the covariates' own units. Ratios are to the head's first class."""
    by_name, tables = {scaling.name: scaling for scaling in scalings}, []
    for fitted in trained:
        head, outcome = fitted.function.head, fitted.leader
        terms, units = _own_units([by_name[name] for name in head.covariates])
        change = np.kron(np.eye(head.outputs), units)
        assert outcome.covariance is not None
        estimates = change @ outcome.stack.weights[0].cpu().numpy()
        errors = np.sqrt(np.einsum("ij,ij->i", change @ outcome.covariance.cpu().numpy(), change).clip(0))
        table = {
            "head": head.name,
            "class": np.repeat(head.labels[-head.outputs :], len(terms)),
            "term": terms * head.outputs,
            "estimate": estimates,
            "standard_error": errors,
            "z": estimates / np.where(errors > 0, errors, np.nan),
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def _own_units(scalings: list[Scaling]) -> tuple[list[str], np.ndarray]:
    """The terms, and the matrix that turns weights of scaled inputs into their coefficients."""
    terms = [*(name for scaling in scalings for name in scaling.inputs), "intercept"]
    units, position = np.eye(len(terms)), 0
    for scaling in scalings:
        if isinstance(scaling, NumericScaling) and not scaling.constant:
            units[position, position], units[-1, position] = 1 / scaling.scale, -scaling.center / scaling.scale
        position += len(scaling.inputs)
    return terms, units


def criteria(trained: list[TrainedHead], events: int) -> dict[str, float]:
    loss = sum(head.leader.scores[0] for head in trained)
    parameters = sum(head.function.parameters for head in trained)
    return {"log_likelihood": -loss, "aic": 2 * (loss + parameters), "bic": 2 * loss + math.log(events) * parameters}
