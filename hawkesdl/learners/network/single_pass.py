"""One pass of descent over every chunk, from the weights of a first fit, at a rate that falls to zero.

No row is seen twice in the pass, so there is nothing to overfit, and no row is held out to stop on.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from hawkesdl.learners.network.bounds import Bounds
from hawkesdl.learners.network.descent import StackTrainee
from hawkesdl.learners.network.ensemble import Ensemble
from hawkesdl.learners.network.recipe import PassRecipe
from hawkesdl.learners.network.stack import Stack
from hawkesdl.learners.settings import NetworkSettings
from hawkesdl.learners.training.course import check_finite, naming
from hawkesdl.learners.training.head_data import HeadData
from hawkesdl.learners.training.recipe import DescentRecipe


@dataclass
class _Pace:
    step: int = 0
    pace: float = 0
    annealing_from: int = 0


class SinglePass:
    """The pass of one head, which has `events` in all. curve: the step and the mean loss of each chunk."""

    def __init__(
        self, first: Ensemble, events: int, usual: DescentRecipe, recipe: PassRecipe, network: NetworkSettings
    ) -> None:
        self.head, self.rows, self.curve = first.head, 0, list[tuple[int, float, float]]()
        self._first, self._events, self._done, self._pace = first, events, 0.0, _Pace()
        self._batch_events = float(np.clip(events / recipe.least_steps, *recipe.batch_events))
        # The weights that network.max_nonzero has cut stay cut.
        self._recipe = replace(usual, rate=recipe.rate * usual.rate, cut_steps=range(2))
        self._annealing, self._trainees = recipe.annealing, []
        for earlier in first.stacks:
            stack = Stack(earlier.architecture, earlier.weights.clone())
            each = stack.weights.new_full((len(stack), 1, 1), max(1, events))
            self._trainees.append(StackTrainee(stack, Bounds(stack, network, self._recipe), each, self._recipe))

    @property
    def steps(self) -> int:
        return self._pace.step

    def learn(self, data: HeadData, rng: np.random.Generator) -> None:
        if not data.events:
            return
        share, losses = data.events / len(data), []  # of events among the rows
        for rows in data.shuffled_pieces(self._first.ramps, rng):
            piece = rows.batch(self._first.stacks[0].weights.device)
            size = math.ceil(len(rows) / max(1, round(share * len(rows) / self._batch_events)))
            piece = piece.weighted(1 / (share * size))
            for start in range(0, len(rows), size):
                batch = piece.take(slice(start, start + size))
                self._advance()
                outputs = [trainee.learn(batch, self._pace) for trainee in self._trainees]
                self._done += share * len(batch)
            losses.append(batch.loss(outputs[0]) * (size / len(batch)))
        self.rows += len(data)
        with naming(self.head):
            check_finite(torch.cat(losses), self.steps, self._trainees[0].weights)
        self.curve.append((self.steps, torch.cat(losses).mean().item(), math.nan))

    def _advance(self) -> None:
        """As in a whole descent, inputs are pruned only while annealing, so those that the sample lost can return."""
        pace, left = self._pace, (1 - self._done / self._events) / self._annealing
        pace.step += 1
        pace.pace = min(1, pace.step / self._recipe.warm_up, left)
        if left < 1 and not pace.annealing_from:
            pace.annealing_from = pace.step

    def ensemble(self) -> Ensemble:
        for trainee in self._trainees:
            trainee.keep()
        pairs = zip(self._first.stacks, self._trainees, strict=True)
        return replace(self._first, stacks=[Stack(stack.architecture, trainee.best) for stack, trainee in pairs])
