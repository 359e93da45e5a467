"""SOAP for any module, with a rate that falls to zero, and a prior that prunes the units that it does not need."""

import torch
from torch import Tensor, nn

from hawkesdl.learners.recurrent.recipe import DescentRecipe
from hawkesdl.learners.training.soap import Soap

_PRIOR_INTERVAL = 10  # updates, in which the sizes of the weights hardly change


class Optimiser:
    """The module's parameters become views of `weights`. steps: the training steps, against which the prior weighs."""

    def __init__(self, module: nn.Module, steps: int, updates: int, recipe: DescentRecipe) -> None:
        self._steps, self._updates, self._recipe, self._done = steps, updates, recipe, 0
        trainable = [own for own in module.parameters() if own.requires_grad]
        self._matrices, vectors = [own for own in trainable if own.ndim > 1], [own for own in trainable if own.ndim < 2]
        self._parameters = self._matrices + vectors
        self.weights = torch.cat([own.detach().flatten() for own in self._parameters])[None]
        # All the vectors count as one layer, which saves many small operations.
        shapes = [*((len(own), own[0].numel()) for own in self._matrices), (1, sum(own.numel() for own in vectors))]
        self._decay = torch.zeros_like(self.weights)
        self._soap = Soap(self.weights, shapes, [recipe.rate_for(steps)] * len(shapes), self._decay, recipe.soap)
        self.average = self._soap.average
        views = zip(self._parameters, self._split(self.weights), self._split(self._soap.gradient), strict=True)
        for own, values, slopes in views:
            own.data, own.grad = values, slopes

    def step(self, loss: Tensor) -> None:
        """loss: per training step."""
        recipe, gradient = self._recipe, self._soap.gradient.zero_()
        loss.backward()
        gradient.nan_to_num_(0, 0, 0).div_((gradient.norm() / recipe.longest_gradient).clamp(min=1))
        if self._done % _PRIOR_INTERVAL == 0:
            self._set_prior()
        self._soap.step(min((self._done + 1) / recipe.warmup, 1 - self._done / self._updates))
        self._done += 1

    def release(self) -> None:
        """Give each parameter its own memory again."""
        for own in self._parameters:
            own.data, own.grad = own.data.clone(), None

    def _set_prior(self) -> None:
        """It comes in slowly: inputs that matter only together show no gain at first, and would be pruned."""
        recipe = self._recipe
        strength = min(1, self._done / self._updates / recipe.prior_onset) ** 3
        for own, decay in zip(self._matrices, self._split(self._decay), strict=False):
            sizes = own.detach().square().sum(0) + recipe.pruned_size * len(own)
            decay.copy_(strength * (recipe.precision + recipe.pruning / sizes) / self._steps)

    def _split(self, flat: Tensor) -> list[Tensor]:
        pieces = flat[0].split([own.numel() for own in self._parameters])
        return [piece.view_as(own) for piece, own in zip(pieces, self._parameters, strict=True)]
