"""Stochastic descent for members of any kind, stopped on blocks of time that each member does not see.

It runs at a steady rate until the held-out loss levels off, then anneals the rate to zero. The weights kept are a
running average, from the moment when the held-out loss was lowest.
"""

import math
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from hawkesdl.learners.training.course import TrainingCourse, check_finite
from hawkesdl.learners.training.dropout import with_dropout
from hawkesdl.learners.training.folds import Folds
from hawkesdl.learners.training.recipe import DescentRecipe
from hawkesdl.models.contrast import Batch
from hawkesdl.progress import Advance


class Schedule:
    """first_kept: the step before which no weights may be kept. futile_above: a held-out loss not worth annealing."""

    def __init__(
        self, recipe: DescentRecipe, folds: Folds, first_kept: int = 0, futile_above: float = math.inf
    ) -> None:
        self.recipe, self.first_kept, self._futile_above = recipe, first_kept, futile_above
        self._lowest, self._level, self._levelled_at = math.inf, math.inf, first_kept
        self._noticeable = recipe.least_gain + recipe.least_gain_per_event * folds.held_out_events
        for_rows = int(recipe.steps_per_root_row * len(folds.table) ** 0.5)
        self.end = first_kept + max(recipe.most_steps, for_rows, recipe.most_patiences * recipe.patience)
        self.step, self.annealing_from, self.stopped = 0, 0, "step limit"

    @property
    def pace(self) -> float:
        """The share of the learning rate at this step."""
        if self.annealing_from:
            return (self.end - self.step + 1) / (self.end - self.annealing_from)
        return min(1, self.step / self.recipe.warm_up)

    def observe(self, loss: float) -> None:
        recipe, step, self._lowest = self.recipe, self.step, min(self._lowest, loss)
        if loss < self._level - self._noticeable:
            self._levelled_at, self._level = step, loss
        if self.annealing_from:
            return
        levelled = step - self._levelled_at >= max(recipe.patience, int(recipe.growing_patience * step))
        if self._lowest > self._futile_above:
            if step >= max(recipe.patience, recipe.futile_steps):
                self.end, self.stopped = step, "no better than a constant"
        elif levelled or step >= self.end // 2:
            least = recipe.least_pruning_steps if recipe.pruning else recipe.patience
            self.annealing_from, self.end = step, step + max(least, int(recipe.annealing * step))
            if levelled:
                self.stopped = "held-out loss levelled off"


class Pace(Protocol):
    """What a step reads of a schedule."""

    step: int
    annealing_from: int

    @property
    def pace(self) -> float: ...


class Trainee(Protocol):
    """Members that learn side by side. Their outputs are (members, outputs, rows)."""

    weights: Tensor

    def learn(self, batch: Batch, schedule: Schedule) -> Tensor:
        """Take one step, and return the outputs from before it."""

    def averaged_outputs(self, inputs: Tensor) -> Tensor:
        """Under the running average of the weights."""

    def keep(self) -> None:
        """Remember that average as the best so far."""


def descend(
    trainee: Trainee, folds: Folds, schedule: Schedule, generator: torch.Generator, advance: Advance
) -> TrainingCourse:
    recipe, validation = schedule.recipe, folds.validation
    interval = int(np.clip(2 * (len(validation) // recipe.batch_rows), *recipe.check_steps))
    best_loss, curve, shown = math.inf, list[tuple[int, float, float]](), 0.0
    batches = folds.batches(recipe.batch_rows, generator, recipe.by_importance)
    if recipe.one_order:
        batches = folds.in_one_order(batches, recipe.batch_rows)
    if recipe.dropout:
        batches = with_dropout(batches, recipe.dropout * folds.table.redundancies, generator)
    for step, batch in enumerate(batches, 1):
        schedule.step = step
        outputs = trainee.learn(batch, schedule)
        if step % (interval * recipe.annealing_checks if schedule.annealing_from else interval) and step < schedule.end:
            continue
        losses = validation.loss(trainee.averaged_outputs(validation.inputs))
        if best_loss < math.inf and not losses.isfinite().all():
            return TrainingCourse(step, "the loss overflowed", curve)
        check_finite(losses, step, trainee.weights)
        loss = losses.sum().item()
        curve.append((step, batch.loss(outputs).mean().item(), loss / folds.held_out_events))
        if step >= schedule.first_kept:
            schedule.observe(loss)
            if loss <= best_loss:
                best_loss = loss
                trainee.keep()
        advance(max(0, step / schedule.end - shown))
        shown = max(shown, step / schedule.end)
        if step == schedule.end:
            break
    return TrainingCourse(step, schedule.stopped, curve)
