"""Weight decay chosen by the evidence, for each weight of a small network.

Weight w has a normal prior of precision alpha = (its group's precision) * (its own factor). With H the curvature of
the contrast, and gamma = 1 - alpha * [(H + diag alpha)^-1]_ww the share of w that the data determine, MacKay's rule is

    group precision <- sum gamma / sum (factor * w^2)
    own factor      <- (nu + gamma) / (nu + group precision * w^2)

Groups switch off whole inputs and layers. The factors make the prior heavy-tailed, so that a few weights can be large.
"""

import torch
from torch import Tensor

from hawkesdl.learners.network.recipe import PriorRecipe
from hawkesdl.learners.network.stack import Stack
from hawkesdl.learners.training.soap import as_layers


class Prior:
    """Groups: each input's weights into hidden units, and each layer's other weights and biases."""

    def __init__(self, stack: Stack, recipe: PriorRecipe) -> None:
        self._recipe = recipe
        architecture, weights = stack.architecture, stack.weights
        groups, inputs = torch.zeros(1, architecture.parameters, dtype=torch.long), architecture.inputs
        layers = as_layers(groups, architecture.shapes)
        for depth, layer in enumerate(layers):
            layer[...] = inputs + 2 * depth
            layer[:, :, -1] += 1
        if architecture.hidden:
            layers[0][:, :, :-1] = torch.arange(inputs)
        self._groups = groups[0].to(weights.device)
        self._membership = torch.nn.functional.one_hot(self._groups).to(weights)
        self._heavy_tailed = (self._groups != inputs + 1) & (self._groups != self._groups[-1])
        self._shared = weights.new_ones(len(weights), self._membership.shape[1])
        self._shared[:, -2] = recipe.output_precision
        self._shared[:, -1] = recipe.bias_precision
        self._factors, self.determined = torch.ones_like(weights), torch.zeros_like(weights)

    @property
    def precision(self) -> Tensor:
        return self._shared[:, self._groups] * self._factors

    def adapt(self, weights: Tensor, curvature: Tensor) -> None:
        nu, change = self._recipe.freedom, self._recipe.fastest_change
        precision, squares = self.precision, weights.square()
        variances = torch.cholesky_inverse(cholesky(curvature, precision)).diagonal(dim1=1, dim2=2)
        self.determined = (1 - precision * variances.float()).clamp(min=0)
        wanted = (self.determined @ self._membership) / ((self._factors * squares) @ self._membership + 1e-10)
        wanted.clamp_(*self._recipe.precisions)
        self._shared[:, :-1] = wanted.clamp(self._shared / change, self._shared * change)[:, :-1]
        factors = (nu + self.determined) / (nu + self._shared[:, self._groups] * squares)
        self._factors = torch.where(self._heavy_tailed, factors, 1)


def cholesky(curvature: Tensor, diagonal: Tensor) -> Tensor:
    """The factor of curvature + diag(diagonal)."""
    matrix = curvature.clone()
    # A product in float32 is positive definite only up to its rounding.
    matrix.diagonal(dim1=1, dim2=2).mul_(1 + 2e-5).add_(diagonal)
    return torch.linalg.cholesky_ex(matrix).L
