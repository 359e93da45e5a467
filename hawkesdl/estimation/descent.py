"""Stochastic descent for networks of any shape, stopped on blocks of time that each member does not see.

It runs at a steady rate until the held-out loss levels off, then anneals the rate to zero. The weights kept are a
running average, from the moment when the held-out loss was lowest.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from hawkesdl.estimation import contrast
from hawkesdl.estimation.folds import Folds
from hawkesdl.estimation.network import Architecture, Stack
from hawkesdl.estimation.outcome import Outcome, check_finite
from hawkesdl.estimation.soap import Soap

_WARM_UP = 20


@dataclass(frozen=True)
class Recipe:
    """decay: prior precision of each weight. pruning: nats that an input pays for each factor e in its weights'
    size, while annealing. noise: standard deviation of the noise added to the inputs.
    """

    rate: float
    batch_rows: int
    patience: int
    most_steps: int
    gain: float = 0.5
    decay: float = 1
    pruning: float = 0
    noise: float = 0


def fit_by_descent(
    architecture: Architecture,
    folds: Folds,
    recipe: Recipe,
    generator: torch.Generator,
    advance: Callable[[float], None],
) -> Outcome:
    stack = Stack.initial(architecture, len(folds), folds.constant_outputs, recipe.gain, generator)
    gradient, average = (Stack(architecture, stack.weights.clone()) for _ in range(2))
    optimiser = Soap(stack, gradient, _rates(architecture, recipe.rate))
    decay = Stack(architecture, (recipe.decay / folds.events[:, 0]).expand_as(stack.weights).clone())
    for layer in decay.layers:
        layer[:, :, -1] = 0
    batches = folds.batches(recipe.batch_rows, generator)
    validation, held_out = folds.validation, max(1.0, folds.validation.counts.sum().item())
    interval = max(5, min(100, len(validation) // recipe.batch_rows * 2))
    best, best_loss, levelled_at, level = average.weights.clone(), math.inf, 0, math.inf
    annealing_from, end, stopped, curve, shown = None, recipe.most_steps, "step limit", [], 0.0
    step = 0
    while step < end:
        step += 1
        batch = next(batches)
        inputs = batch.inputs
        if recipe.noise:
            inputs = inputs + recipe.noise * torch.randn(inputs.shape, generator=generator).to(inputs)
        trace = stack.forward(inputs)
        stack.gradient(trace, contrast.slope(trace.outputs, batch), gradient)
        if recipe.decay:
            gradient.weights.addcmul_(decay.weights, stack.weights)
        if annealing_from is not None and recipe.pruning:
            _prune(stack, gradient, recipe.pruning / folds.events)
        optimiser.step(min(1, step / _WARM_UP) if annealing_from is None else (end - step + 1) / (end - annealing_from))
        average.weights.lerp_(stack.weights, 8 / (step + 8))
        if step % interval and step < end:
            continue
        losses = contrast.loss(average.outputs(validation.inputs), validation)
        check_finite(losses, step, stack)
        loss = losses.sum().item()
        curve.append((step, contrast.loss(trace.outputs, batch).mean().item(), loss / held_out))
        if loss < best_loss:
            best, best_loss = average.weights.clone(), loss
        if loss < level - 0.5 - 2e-5 * held_out:
            levelled_at, level = step, loss
        if annealing_from is None:
            levelled = step - levelled_at >= max(recipe.patience, step // 4)
            if levelled or step >= recipe.most_steps // 2:
                annealing_from, end = step, step + max(recipe.patience, step * (1 + bool(recipe.pruning)) // 2)
                stopped = "held-out loss levelled off" if levelled else stopped
        advance(max(0, step / end - shown))
        shown = max(shown, step / end)
    return Outcome(Stack(architecture, best), step, stopped, curve)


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
