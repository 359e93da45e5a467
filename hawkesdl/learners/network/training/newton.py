"""Damped Gauss-Newton steps for small networks, under a prior that the evidence adapts at every step."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from hawkesdl.learners.network.stack import Architecture, Stack
from hawkesdl.learners.network.training.evidence import Prior, cholesky
from hawkesdl.learners.network.training.trained_stack import TrainedStack, check_finite
from hawkesdl.models import contrast
from hawkesdl.models.contrast import Batch

MOST_PARAMETERS = 1000
_CURVATURE_ROWS, _ROWS_PER_PARAMETER = 2000, 5
_FREE_STEPS = 3  # before the prior adapts, so that it judges weights that have seen the data
_LEAST_STEPS, _USUAL_STEPS, _MOST_STEPS = 20, 30, 150
_SATURATED = 0.65  # the share of determined weights at which a network is too small for its data
_WORTH_GROWING = 10  # nats


def fit_growing(
    architecture: Architecture, members: int, batch: Batch, generator: torch.Generator, advance: Callable[[float], None]
) -> TrainedStack:
    """Start again with wider networks for as long as the data determine most of the weights."""
    outcome = fit_by_evidence(architecture, members, batch, generator, advance)
    while architecture.hidden and outcome.determined > _SATURATED * architecture.parameters:
        architecture = architecture.widened(1.7)
        if architecture.parameters > MOST_PARAMETERS:
            break
        wider = fit_by_evidence(architecture, members, batch, generator, lambda _: advance(0))
        if min(wider.scores) > min(outcome.scores) - _WORTH_GROWING:
            break
        outcome = wider
    return outcome


def fit_by_evidence(
    architecture: Architecture, members: int, batch: Batch, generator: torch.Generator, advance: Callable[[float], None]
) -> TrainedStack:
    stack = Stack.initial(architecture, members, contrast.constant_outputs(batch), 1.0, generator)
    gradient = Stack(architecture, torch.empty_like(stack.weights))
    prior, sampler = Prior(stack), CurvatureSampler(batch, architecture, generator)
    events = max(1.0, batch.counts.sum().item() / len(batch.counts))
    damping = stack.weights.new_full((members, 1), 1e-3 * events)
    least_steps = _LEAST_STEPS if architecture.hidden else 2 * _FREE_STEPS + 2
    curve, stopped, gains = [], "step limit", []
    for step in range(1, _MOST_STEPS + 1):
        trace = stack.forward(batch.inputs)
        losses = contrast.loss(trace.outputs, batch)
        check_finite(losses, step, stack)
        curve.append((step, losses.mean().item() / events, math.nan))
        stack.gradient(trace, contrast.slope(trace.outputs, batch), gradient)
        curvature = sampler.curvature(stack)
        if step > _FREE_STEPS:
            prior.adapt(stack.weights, curvature)
        precision = prior.precision
        pull = torch.addcmul(gradient.weights, precision, stack.weights).double()
        move = torch.cholesky_solve(pull[..., None], cholesky(curvature, precision + damping))[..., 0].float()
        gains.append(_search_line(stack, move, batch, losses, precision, damping))
        advance(0.1 * 0.9 ** (step - 1))
        # The moving prior always leaves a little to gain, so ever more is asked of late steps.
        wanted = 0.25 if step <= _USUAL_STEPS else math.sqrt(step - _USUAL_STEPS)
        if step >= least_steps and sum(gains[-4:]) / 4 < wanted:
            stopped = "converged"
            break
    determined = prior.determined.sum(1)
    scores = contrast.loss(stack.outputs(batch.inputs), batch) + determined  # as in Akaike's criterion
    return TrainedStack(stack, step, stopped, curve, scores.tolist(), determined.max().item())


def _search_line(stack: Stack, move: Tensor, batch: Batch, losses: Tensor, precision: Tensor, damping: Tensor) -> float:
    """Take as much of `move` as helps each member, and adapt its damping. Returns the mean gain in nats."""

    def penalty(weights: Tensor) -> Tensor:
        return (precision * weights.square()).sum(1) / 2

    before = losses + penalty(stack.weights)
    gain, waiting = torch.zeros_like(before), torch.ones_like(before, dtype=torch.bool)
    for length in (1, 0.4, 0.1):
        trial = Stack(stack.architecture, stack.weights - length * move)
        after = contrast.loss(trial.outputs(batch.inputs), batch) + penalty(trial.weights)
        better = waiting & (after < before)
        stack.weights[better], gain[better] = trial.weights[better], (before - after)[better]
        waiting &= ~better
        damping[better & (length == 1)] /= 3
        damping[waiting] = 2.5 * damping[waiting] + 0.1
        if not waiting.any():
            break
    return gain.mean().item()


class CurvatureSampler:
    """An unbiased estimate of the Gauss-Newton matrix, from a sample of rows and one random direction for each.

    It only shapes the steps and the prior: the gradient and the loss use every row.
    """

    def __init__(self, batch: Batch, architecture: Architecture, generator: torch.Generator) -> None:
        outputs, wanted = architecture.outputs, max(_CURVATURE_ROWS, _ROWS_PER_PARAMETER * architecture.parameters)
        self._batch, self._outputs, self._generator = batch, outputs, generator
        self._size = min(wanted, len(batch) * min(outputs, 3))
        mass = batch.counts.sum((0, 1)).cpu().double()
        if batch.exposure is not None:  # a long quiet stretch matters as much as a short busy one
            mass += (batch.exposure.sum((0, 1)) / batch.exposure.sum()).cpu() * mass.sum()
        # The square root keeps the sparse tails, where one cell has much leverage, in the sample.
        self._chances = mass.sqrt() + 1e-9 if self._size < len(batch) * outputs else torch.ones_like(mass)
        self._chances *= self._size / self._chances.sum()
        self._edges = self._chances.cumsum(0)

    def curvature(self, stack: Stack) -> Tensor:
        points = torch.arange(self._size) + torch.rand(1, generator=self._generator, dtype=torch.float64)
        index = torch.searchsorted(self._edges, points).clamp(max=len(self._batch) - 1)
        sample = self._batch.take(index.to(stack.weights.device))
        signs = torch.randint(2, (self._outputs, self._size), generator=self._generator) * 2 - 1
        directions = (signs / self._chances[index].sqrt()).to(stack.weights)
        trace = stack.forward(sample.inputs)
        root = stack.row_gradients(trace, contrast.curvature_root(trace.outputs, sample, directions))
        return (root @ root.mT).double()
