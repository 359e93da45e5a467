"""Descent for the built-in networks, by their written derivatives."""

import math
from functools import partial

import torch
from torch import Tensor

from hawkesdl.learners.network.bounds import Bounds
from hawkesdl.learners.network.stack import Architecture, Stack
from hawkesdl.learners.network.trained import TrainedStack
from hawkesdl.learners.settings import NetworkSettings
from hawkesdl.learners.training.descent import Pace, Schedule, descend
from hawkesdl.learners.training.folds import Folds
from hawkesdl.learners.training.recipe import DescentRecipe
from hawkesdl.learners.training.soap import Soap, rate_for
from hawkesdl.models.contrast import Batch
from hawkesdl.progress import Advance


def fit_by_descent(
    architecture: Architecture,
    folds: Folds,
    recipe: DescentRecipe,
    network: NetworkSettings,
    start: Tensor | None,
    generator: torch.Generator,
    advance: Advance,
) -> TrainedStack:
    stack = Stack.initial(architecture, len(folds), folds.table.constant_outputs, recipe.start, generator)
    if start is not None:
        stack.weights.copy_(start)
    bounds = Bounds(stack, network, recipe)
    trainee = StackTrainee(stack, bounds, folds.events, recipe)
    futile_above = math.inf
    if recipe.pruning and folds.events.min() > recipe.futile_events * architecture.inputs:
        constant = folds.table.constant_outputs[..., None].expand(len(folds), -1, len(folds.validation))
        futile_above = folds.validation.loss(constant).sum().item() - recipe.futile_gain
    course = descend(trainee, folds, Schedule(recipe, folds, bounds.hold_from, futile_above), generator, advance)
    return TrainedStack(Stack(architecture, trainee.best), course, [0.0] * len(stack))


class StackTrainee:
    def __init__(self, stack: Stack, bounds: Bounds, events: Tensor, recipe: DescentRecipe) -> None:
        """events: how many each member trains on, as (members, 1, 1)."""
        architecture = stack.architecture
        self._stack, self._bounds, self._events, self._recipe = stack, bounds, events, recipe
        decay = (recipe.decay / events[:, 0]).expand_as(stack.weights).clone()
        for layer in Stack(architecture, decay).layers:
            layer[:, :, -1] = 0
        self._optimiser = Soap(stack.weights, architecture.shapes, _rates(architecture, recipe), decay, recipe.soap)
        self._gradient = Stack(architecture, self._optimiser.gradient)
        self._average = Stack(architecture, self._optimiser.average)
        self.weights = self.best = stack.weights

    def learn(self, batch: Batch, schedule: Pace) -> Tensor:
        trace = self._stack.forward(batch.inputs)
        slope = batch.slope(trace.outputs)
        self._stack.gradient(trace, slope, self._gradient)
        self._bounds.observe(schedule.step, self._gradient)
        if schedule.annealing_from and self._recipe.pruning:
            self._prune()
        by_row = partial(self._stack.row_factors, trace, slope) if self._recipe.soap.by_row else None
        self._optimiser.step(schedule.pace, by_row)
        self._bounds.project(self._stack, self._average)
        return trace.outputs

    def averaged_outputs(self, inputs: Tensor) -> Tensor:
        return self._average.outputs(inputs)

    def keep(self) -> None:
        self.best = self._average.weights.clone()

    def _prune(self) -> None:
        """Add the slope of pruning * log |weights of an input|, which removes weak inputs and spares strong ones."""
        weights = self._stack.layers[0][:, :, :-1]
        sizes = weights.square().sum(1, keepdim=True) + self._recipe.pruned_size * weights.shape[1]
        self._gradient.layers[0][:, :, :-1].addcdiv_(weights * (self._recipe.pruning / self._events), sizes)


def _rates(architecture: Architecture, recipe: DescentRecipe) -> list[float]:
    """Smaller in wide and deep networks, so that a step moves the outputs about equally in every shape."""
    depth = max(1, len(architecture.hidden) - 1)
    rates = [rate_for(width - 1, recipe) for _, width in architecture.shapes[1:]]
    return [recipe.rate, *(inner / depth**0.5 for inner in rates[:-1]), *rates[-1:]]
