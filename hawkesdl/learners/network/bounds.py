"""The network class of section 3: weights within a bound, and at most so many of them not zero."""

import torch

from hawkesdl.learners.network.stack import Stack, float32_within
from hawkesdl.learners.settings import NetworkSettings
from hawkesdl.learners.training.recipe import DescentRecipe


class Bounds:
    """Projects each step onto the class. Weights are cut gradually, so that the others can take over their work."""

    def __init__(self, stack: Stack, network: NetworkSettings, recipe: DescentRecipe) -> None:
        self._stack, self._max_nonzero = stack, network.max_nonzero or stack.architecture.parameters
        self._max_weight = None if network.max_weight is None else float32_within(network.max_weight)
        self._cuts, self._memory = recipe.cut_steps, recipe.importance_memory
        self._sparse = self._max_nonzero < stack.architecture.parameters
        self.hold_from = self._cuts[-1] if self._sparse else 0
        if self._sparse:
            self._kept, self._importance = torch.ones_like(stack.weights), torch.zeros_like(stack.weights)

    def observe(self, step: int, gradient: Stack) -> None:
        if not self._sparse or step > self._cuts[-1]:
            return
        # Unlike size alone, this is zero for a weight that no longer reaches the output.
        self._importance.lerp_((self._stack.weights * gradient.weights).square(), 1 - self._memory)
        if step in self._cuts:
            remaining = (self._cuts[-1] - step) / (self._cuts[-1] - self._cuts[0])
            count = round(self._max_nonzero * (self._stack.architecture.parameters / self._max_nonzero) ** remaining)
            merit = Stack(self._stack.architecture, (self._importance + 1e-30) * self._kept)
            merit.layers[-1][:, :, -1] = torch.inf
            self._kept.zero_().scatter_(1, merit.weights.topk(count).indices, 1)

    def project(self, *stacks: Stack) -> None:
        for stack in stacks:
            if self._max_weight is not None:
                stack.weights.clamp_(-self._max_weight, self._max_weight)
            if self._sparse:
                stack.weights *= self._kept
