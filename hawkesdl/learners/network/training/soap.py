"""SOAP: Adam in the eigenbasis of each layer's gradient covariances (Vyas et al., arXiv:2409.11321)."""

import torch
from torch import Tensor

from hawkesdl.learners.network.stack import Stack

_MOMENTUM, _SECOND_MOMENT, _COVARIANCE_MEMORY = 0.9, 0.95, 0.98
_WIDEST_ROTATED = 130  # on a wider side, the rotations would cost more than the gradient


class Soap:
    def __init__(self, stack: Stack, gradient: Stack, rates: list[float]) -> None:
        """`rates` are the learning rates of the layers. Each step reads the weights of `gradient`."""
        self._stack, self._gradient, self._rates, self._step = stack, gradient, rates, 0
        self._mean = Stack(stack.architecture, torch.zeros_like(stack.weights))
        self._squares = [torch.zeros_like(layer) for layer in stack.layers]
        self._sides = [(_Side(layer), _Side(layer.mT)) for layer in stack.layers]

    def step(self, pace: float) -> None:
        self._step += 1
        refresh = self._step in (1, 4, 10) or self._step % 25 == 0
        pace *= (1 - _SECOND_MOMENT**self._step) ** 0.5 / (1 - _MOMENTUM**self._step)
        self._mean.weights.lerp_(self._gradient.weights, 1 - _MOMENTUM)
        for depth, (left, right) in enumerate(self._sides):
            gradient, squares = self._gradient.layers[depth], self._squares[depth]
            left.observe(gradient, refresh)
            right.observe(gradient.mT, refresh)
            rotated = _product(left.transposed, gradient, right.basis)
            squares.mul_(_SECOND_MOMENT).addcmul_(rotated, rotated, value=1 - _SECOND_MOMENT)
            move = _product(left.transposed, self._mean.layers[depth], right.basis) * (squares + 1e-18).rsqrt_()
            self._stack.layers[depth].sub_(
                _product(left.basis, move, right.transposed), alpha=pace * self._rates[depth]
            )


class _Side:
    """The eigenbasis of the covariance between a gradient's rows. None stands for the identity."""

    def __init__(self, layer: Tensor) -> None:
        members, size, _ = layer.shape
        self._covariance = layer.new_zeros(members, size, size) if 1 < size <= _WIDEST_ROTATED else None
        self.basis: Tensor | None = None
        self.transposed: Tensor | None = None

    def observe(self, gradient: Tensor, refresh: bool) -> None:
        if self._covariance is not None:
            self._covariance.baddbmm_(gradient, gradient.mT, beta=_COVARIANCE_MEMORY)
            if refresh:
                self.basis = torch.linalg.eigh(self._covariance.double().nan_to_num(0, 0, 0))[1].float()
                self.transposed = self.basis.mT


def _product(left: Tensor | None, middle: Tensor, right: Tensor | None) -> Tensor:
    middle = middle if left is None else torch.bmm(left, middle)
    return middle if right is None else torch.bmm(middle, right)
