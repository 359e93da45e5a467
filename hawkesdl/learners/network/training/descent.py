"""Stochastic descent for networks of any shape, stopped on blocks of time that each member does not see.

It runs at a steady rate until the held-out loss levels off, then anneals the rate to zero. The weights kept are a
running average, from the moment when the held-out loss was lowest.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from hawkesdl.learners.network.stack import Architecture, Stack
from hawkesdl.learners.network.training.bounds import Bounds
from hawkesdl.learners.network.training.folds import Folds
from hawkesdl.learners.network.training.soap import Soap
from hawkesdl.learners.network.training.trained_stack import TrainedStack, check_finite
from hawkesdl.models import contrast

_WARM_UP, _LEAST_PRUNING = 20, 350  # steps


@dataclass(frozen=True)
class Recipe:
    """patience: steps without a gain after which the loss counts as level. gain: the size of the first layer's start.

    decay: the prior precision of each weight. pruning: the nats that an input pays, while annealing, for each factor
    e in the size of its weights.
    """

    rate: float
    batch_rows: int
    patience: int
    gain: float
    decay: float
    pruning: float = 0
    near_identity: bool = False
    max_weight: float | None = None
    max_nonzero: int | None = None


def fit_by_descent(
    architecture: Architecture,
    folds: Folds,
    recipe: Recipe,
    generator: torch.Generator,
    advance: Callable[[float], None],
) -> TrainedStack:
    outputs = folds.table.constant_outputs
    stack = Stack.initial(architecture, len(folds), outputs, recipe.gain, generator, recipe.near_identity)
    gradient, average = (Stack(architecture, stack.weights.clone()) for _ in range(2))
    optimiser = Soap(stack, gradient, _rates(architecture, recipe.rate))
    bounds = Bounds(stack, recipe.max_weight, recipe.max_nonzero)
    decay = Stack(architecture, (recipe.decay / folds.events[:, 0]).expand_as(stack.weights).clone())
    for layer in decay.layers:
        layer[:, :, -1] = 0
    validation, held_out = folds.validation, max(1.0, folds.validation.counts.sum().item())
    constant_loss = contrast.loss(outputs[..., None].expand(len(folds), -1, len(validation)), validation).sum().item()
    # With many events an input, a network that found nothing has no useless inputs to blame.
    futile_above = constant_loss - 3 if recipe.pruning and folds.events.min() > 300 * architecture.inputs else math.inf
    schedule = _Schedule(recipe, len(folds.table), held_out, bounds.hold_from, futile_above)
    interval = max(5, min(100, 2 * (len(validation) // recipe.batch_rows)))
    best, best_loss, curve, shown = average.weights, math.inf, list[tuple[int, float, float]](), 0.0
    for step, batch in enumerate(folds.batches(recipe.batch_rows, generator), 1):
        trace = stack.forward(batch.inputs)
        stack.gradient(trace, contrast.slope(trace.outputs, batch), gradient)
        bounds.observe(step, gradient)
        gradient.weights.addcmul_(decay.weights, stack.weights)
        if schedule.annealing_from and recipe.pruning:
            _prune(stack, gradient, recipe.pruning / folds.events)
        optimiser.step(schedule.pace(step))
        average.weights.lerp_(stack.weights, 8 / (step + 8))
        bounds.project(stack, average)
        if step % interval and step < schedule.end:
            continue
        losses = contrast.loss(average.outputs(validation.inputs), validation)
        if best_loss < math.inf and not losses.isfinite().all():
            return TrainedStack(Stack(architecture, best), step, "the loss overflowed", curve)
        check_finite(losses, step, stack)
        loss = losses.sum().item()
        curve.append((step, contrast.loss(trace.outputs, batch).mean().item(), loss / held_out))
        if step >= bounds.hold_from:
            schedule.observe(step, loss)
            if loss <= best_loss:
                best, best_loss = average.weights.clone(), loss
        advance(max(0, step / schedule.end - shown))
        shown = max(shown, step / schedule.end)
        if step == schedule.end:
            break
    return TrainedStack(Stack(architecture, best), step, schedule.stopped, curve)


class _Schedule:
    def __init__(self, recipe: Recipe, rows: int, held_out_events: float, start: int, futile_above: float) -> None:
        self._futile_above = futile_above
        self._recipe, self._level, self._levelled_at = recipe, math.inf, start
        self._noticeable = 0.5 + 2e-5 * held_out_events  # nats
        self.end, self.annealing_from, self.stopped = start + int(max(3000, 8 * rows**0.5)), 0, "step limit"

    def pace(self, step: int) -> float:
        if self.annealing_from:
            return (self.end - step + 1) / (self.end - self.annealing_from)
        return min(1, step / _WARM_UP)

    def observe(self, step: int, loss: float) -> None:
        if loss < self._level - self._noticeable:
            self._levelled_at, self._level = step, loss
        levelled = step - self._levelled_at >= max(self._recipe.patience, step // 4)
        if not self.annealing_from and step >= self._recipe.patience and self._level > self._futile_above:
            self.end, self.stopped = step, "no better than a constant"
        elif not self.annealing_from and (levelled or step >= self.end // 2):
            # Pruning changes the optimum, so it needs longer than settling alone.
            self.annealing_from = step
            self.end = step + (
                max(_LEAST_PRUNING, step) if self._recipe.pruning else max(self._recipe.patience, step // 2)
            )
            self.stopped = "held-out loss levelled off" if levelled else self.stopped


def _rates(architecture: Architecture, rate: float) -> list[float]:
    """Smaller in wide and deep networks, so that a step moves the outputs about equally in every shape."""
    depth = max(1, len(architecture.hidden) - 1)
    rates = [rate * min(1, 32 / (width - 1)) for _, width in architecture.shapes[1:]]
    return [rate, *(inner / depth**0.5 for inner in rates[:-1]), *rates[-1:]]


def _prune(stack: Stack, gradient: Stack, strength: Tensor) -> None:
    """Add the slope of strength * log |weights of an input|, which removes weak inputs and spares strong ones."""
    weights = stack.layers[0][:, :, :-1]
    sizes = weights.square().sum(1, keepdim=True) + 1e-4 * weights.shape[1]
    gradient.layers[0][:, :, :-1].addcdiv_(weights * strength, sizes)
