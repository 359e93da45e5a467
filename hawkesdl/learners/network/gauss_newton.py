"""Damped Gauss-Newton steps for small networks, under a prior that the evidence adapts at every step."""

import math

import torch
from torch import Tensor

from hawkesdl.learners.network.evidence import Prior, cholesky
from hawkesdl.learners.network.recipe import NewtonRecipe
from hawkesdl.learners.network.stack import Architecture, Stack
from hawkesdl.learners.network.trained import TrainedStack
from hawkesdl.learners.training.course import TrainingCourse, check_finite
from hawkesdl.models.contrast import Batch
from hawkesdl.progress import Advance


def fit_growing(
    architecture: Architecture,
    members: int,
    batch: Batch,
    recipe: NewtonRecipe,
    generator: torch.Generator,
    advance: Advance,
) -> TrainedStack:
    """Start again with wider networks for as long as the data determine most of the weights."""
    trained = fit_by_evidence(architecture, members, batch, recipe, generator, advance)
    while architecture.hidden and trained.determined > recipe.saturated * architecture.parameters:
        architecture = architecture.widened(recipe.growth)
        if architecture.parameters > recipe.most_parameters:
            break
        wider = fit_by_evidence(architecture, members, batch, recipe, generator, lambda _: advance(0))
        if min(wider.scores) > min(trained.scores) - recipe.worth_growing:
            break
        trained = wider
    return trained


def fit_by_evidence(
    architecture: Architecture,
    members: int,
    batch: Batch,
    recipe: NewtonRecipe,
    generator: torch.Generator,
    advance: Advance,
) -> TrainedStack:
    stack = Stack.initial(architecture, members, batch.contrast.constant_outputs(batch), recipe.start, generator)
    gradient = Stack(architecture, torch.empty_like(stack.weights))
    prior, sampler = Prior(stack, recipe.prior), CurvatureSampler(batch, architecture, recipe, generator)
    events = max(1.0, batch.counts.sum().item())
    damping = stack.weights.new_full((members, 1), recipe.damping * events)
    least_steps = recipe.least_steps if architecture.hidden else recipe.least_linear_steps
    curve, stopped, gains = [], "step limit", []
    for step in range(1, recipe.most_steps + 1):
        trace = stack.forward(batch.inputs)
        losses = batch.loss(trace.outputs)
        check_finite(losses, step, stack.weights)
        curve.append((step, losses.mean().item() / events, math.nan))
        stack.gradient(trace, batch.slope(trace.outputs), gradient)
        curvature = sampler.curvature(stack)
        if step > recipe.free_steps:
            prior.adapt(stack.weights, curvature)
        precision = prior.precision
        pull = torch.addcmul(gradient.weights, precision, stack.weights).double()
        move = torch.cholesky_solve(pull[..., None], cholesky(curvature, precision + damping))[..., 0].float()
        gains.append(_search_line(stack, move, batch, losses, precision, damping, recipe))
        advance(0.1 * 0.9 ** (step - 1))
        wanted = recipe.least_gain if step <= recipe.usual_steps else math.sqrt(step - recipe.usual_steps)
        if step >= least_steps and sum(gains[-recipe.gain_steps :]) / recipe.gain_steps < wanted:
            stopped = "converged"
            break
    determined = prior.determined.sum(1)
    scores = batch.loss(stack.outputs(batch.inputs)) + determined  # as in Akaike's criterion
    return TrainedStack(stack, TrainingCourse(step, stopped, curve), scores.tolist(), determined.max().item())


def _search_line(
    stack: Stack, move: Tensor, batch: Batch, losses: Tensor, precision: Tensor, damping: Tensor, recipe: NewtonRecipe
) -> float:
    """Take as much of `move` as helps each member, and adapt its damping. Returns the mean gain in nats."""

    def penalty(weights: Tensor) -> Tensor:
        return (precision * weights.square()).sum(1) / 2

    before = losses + penalty(stack.weights)
    gain, waiting = torch.zeros_like(before), torch.ones_like(before, dtype=torch.bool)
    for length in recipe.lengths:
        trial = Stack(stack.architecture, stack.weights - length * move)
        after = batch.loss(trial.outputs(batch.inputs)) + penalty(trial.weights)
        better = waiting & (after < before)
        stack.weights[better], gain[better] = trial.weights[better], (before - after)[better]
        waiting &= ~better
        damping[better & (length == 1)] /= recipe.damping_fall
        damping[waiting] = recipe.damping_rise * damping[waiting] + recipe.damping_floor
        if not waiting.any():
            break
    return gain.mean().item()


class CurvatureSampler:
    """An unbiased estimate of the Gauss-Newton matrix, from a sample of rows and one random direction for each.

    It only shapes the steps and the prior: the gradient and the loss use every row.
    """

    def __init__(
        self, batch: Batch, architecture: Architecture, recipe: NewtonRecipe, generator: torch.Generator
    ) -> None:
        outputs = architecture.outputs
        wanted = max(recipe.curvature_rows, recipe.rows_per_parameter * architecture.parameters)
        self._batch, self._outputs, self._generator = batch, outputs, generator
        self._size = min(wanted, len(batch) * min(outputs, recipe.directions_per_row))
        mass = batch.contrast.importance(batch).cpu()
        # The square root keeps the sparse tails, where one bin has much leverage, in the sample.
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
        root = stack.row_gradients(trace, sample.contrast.curvature_root(trace.outputs, sample, directions))
        return (root @ root.mT).double()
