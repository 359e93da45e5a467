"""The network class of section 3: weights within a bound, and at most so many of them not zero."""

import torch

from hawkesdl.learners.network.stack import Stack, float32_within

_FIRST_CUT, _LAST_CUT, _BETWEEN_CUTS = 100, 400, 10


class Bounds:
    """Projects each step onto the class. Weights are cut gradually, so that the others can take over their work."""

    def __init__(self, stack: Stack, max_weight: float | None, max_nonzero: int | None) -> None:
        self._stack, self._max_nonzero = stack, max_nonzero or stack.architecture.parameters
        self._max_weight = None if max_weight is None else float32_within(max_weight)
        self._sparse = self._max_nonzero < stack.architecture.parameters
        self.hold_from = _LAST_CUT if self._sparse else 0
        if self._sparse:
            self._kept, self._importance = torch.ones_like(stack.weights), torch.zeros_like(stack.weights)

    def observe(self, step: int, gradient: Stack) -> None:
        if not self._sparse or step > _LAST_CUT:
            return
        # Unlike size alone, this is zero for a weight that no longer reaches the output.
        self._importance.lerp_((self._stack.weights * gradient.weights).square(), 0.05)
        if step >= _FIRST_CUT and step % _BETWEEN_CUTS == 0:
            remaining = (_LAST_CUT - step) / (_LAST_CUT - _FIRST_CUT)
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
