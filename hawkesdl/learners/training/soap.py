"""SOAP: Adam in the eigenbasis of each layer's gradient covariances (Vyas et al., arXiv:2409.11321)."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from hawkesdl.learners.training.recipe import DescentRecipe, SoapRecipe


def as_layers(flat: Tensor, shapes: list[tuple[int, int]]) -> list[Tensor]:
    """Views of (members, parameters) as one (members, *shape) matrix per layer."""
    pieces = flat.split([units * width for units, width in shapes], 1)
    return [piece.view(len(flat), *shape) for piece, shape in zip(pieces, shapes, strict=True)]


def rate_for(width: int, recipe: DescentRecipe) -> float:
    """The learning rate of a layer that reads `width` values."""
    return recipe.rate * min(1, recipe.soap.full_rate_width / width)


class Soap:
    """Each step reads `gradient`, changes the weights in place, and updates their running `average`."""

    def __init__(
        self, weights: Tensor, shapes: list[tuple[int, int]], rates: list[float], decay: Tensor, recipe: SoapRecipe
    ) -> None:
        """`weights` and `decay` are (members, parameters). `shapes` and `rates` are those of the layers."""
        self.weights, self._rates, self.decay, self._recipe, self._step = weights, rates, decay, recipe, 0
        self.gradient, self.average = torch.zeros_like(weights), weights.clone()
        self._layers, self._gradients = as_layers(weights, shapes), as_layers(self.gradient, shapes)
        self._factors = [(gradient, gradient.mT) for gradient in self._gradients]
        self._sides = [(_Side(layer, recipe), _Side(layer.mT, recipe)) for layer in self._layers]
        # These are in the eigenbases, layer after layer, so that one operation serves all layers.
        self._rotated, self._mean, self._squares, self._move = weights.new_zeros(4, weights.numel())
        self._rotated_layers, self._means, self._moves = map(self._by_layer, (self._rotated, self._mean, self._move))

    def step(self, pace: float, by_row: Callable[[], list[tuple[Tensor, Tensor]]] | None = None) -> None:
        """by_row: gives `Stack.row_factors`. One batch of them has covariances of full rank, which stay fresh."""
        self._step += 1
        recipe, step = self._recipe, self._step
        refresh = step in recipe.early_refreshes or step % recipe.refresh == 0
        pace *= (1 - recipe.second_moment**step) ** 0.5 / (1 - recipe.momentum**step)
        self.gradient.addcmul_(self.decay, self.weights)
        if by_row is None or refresh:
            factors = self._factors if by_row is None else by_row()
            for (left, right), (of_left, of_right) in zip(self._sides, factors, strict=True):
                left.observe(of_left)
                right.observe(of_right)
        if refresh:
            self._refresh()
        for (left, right), gradient, rotated in zip(self._sides, self._gradients, self._rotated_layers, strict=True):
            _product(left.transposed, gradient, right.basis, out=rotated)
        self._mean.lerp_(self._rotated, 1 - recipe.momentum)
        self._squares.mul_(recipe.second_moment).addcmul_(self._rotated, self._rotated, value=1 - recipe.second_moment)
        heading = self._mean.lerp(self._rotated, 1 - recipe.momentum) if recipe.nesterov else self._mean
        torch.mul(heading, (self._squares + 1e-18).rsqrt_(), out=self._move)
        for (left, right), move, layer, rate in zip(self._sides, self._moves, self._layers, self._rates, strict=True):
            layer.sub_(_product(left.basis, move, right.transposed), alpha=pace * rate)
        self.average.lerp_(self.weights, recipe.averaging / (step + recipe.averaging))

    def _refresh(self) -> None:
        """Renew the eigenbases, and carry the momentum over to them."""
        for (left, right), mean in zip(self._sides, self._means, strict=True):
            plain = _product(left.basis, mean.clone(), right.transposed)
            left.refresh()
            right.refresh()
            _product(left.transposed, plain, right.basis, out=mean)

    def _by_layer(self, flat: Tensor) -> list[Tensor]:
        pieces = flat.split([layer.numel() for layer in self._layers])
        return [piece.view(layer.shape) for piece, layer in zip(pieces, self._layers, strict=True)]


class ModuleSoap(Soap):
    """For torch modules. Their parameters become views of `weights`, and autograd adds into `gradient`."""

    def __init__(
        self, members: list[list[nn.Parameter]], shapes: list[tuple[int, int]], rates: list[float], recipe: SoapRecipe
    ) -> None:
        """members: the parameters of each, in the order of the layers. `decay` starts at 0."""
        weights = torch.stack([torch.cat([part.detach().flatten() for part in member]) for member in members])
        super().__init__(weights, shapes, rates, torch.zeros_like(weights), recipe)
        self._members = members
        for member, values, slopes in zip(members, self.weights, self.gradient, strict=True):
            for parameter, value, slope in zip(
                member, self.by_parameter(values), self.by_parameter(slopes), strict=True
            ):
                parameter.data, parameter.grad = value, slope

    def by_parameter(self, flat: Tensor) -> list[Tensor]:
        """Views of one member's row, in the shapes of its parameters."""
        parameters = self._members[0]
        pieces = flat.split([parameter.numel() for parameter in parameters])
        return [piece.view_as(parameter) for piece, parameter in zip(pieces, parameters, strict=True)]

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Meanwhile, the modules have the running average of their weights."""
        latest = self.weights.clone()
        self.weights.copy_(self.average)
        yield
        self.weights.copy_(latest)

    def release(self) -> None:
        """Give each parameter its own memory again."""
        for member in self._members:
            for parameter in member:
                parameter.data, parameter.grad = parameter.data.clone(), None


class _Side:
    """The eigenbasis of the covariance between a gradient's rows. None stands for the identity."""

    def __init__(self, layer: Tensor, recipe: SoapRecipe) -> None:
        members, size, _ = layer.shape
        self._covariance = layer.new_zeros(members, size, size) if 1 < size <= recipe.widest_rotated else None
        self._memory = recipe.covariance_memory
        self.basis: Tensor | None = None
        self.transposed: Tensor | None = None

    def observe(self, gradient: Tensor) -> None:
        if self._covariance is not None:
            self._covariance.baddbmm_(gradient, gradient.mT, beta=self._memory)

    def refresh(self) -> None:
        if self._covariance is not None:
            self.basis = torch.linalg.eigh(self._covariance.double().nan_to_num(0, 0, 0))[1].float()
            self.transposed = self.basis.mT


def _product(left: Tensor | None, middle: Tensor, right: Tensor | None, out: Tensor | None = None) -> Tensor:
    middle = middle if left is None else torch.bmm(left, middle)
    if right is None:
        return middle if out is None else out.copy_(middle)
    return torch.bmm(middle, right, out=out)
