"""SOAP for a member, with a rate that falls to zero, and a prior that prunes the units that it does not need."""

from torch import Tensor, nn

from hawkesdl.learners.recurrent.recipe import DescentRecipe
from hawkesdl.learners.training.soap import ModuleSoap

_PRIOR_INTERVAL = 10  # updates, in which the sizes of the weights hardly change


class Optimiser(ModuleSoap):
    """steps: the training steps, against which the prior weighs."""

    def __init__(self, module: nn.Module, steps: int, updates: int, recipe: DescentRecipe) -> None:
        self._training_steps, self._updates, self._descent = steps, updates, recipe
        trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self._matrices = [parameter for parameter in trainable if parameter.ndim > 1]
        vectors = [parameter for parameter in trainable if parameter.ndim < 2]
        shapes = [(len(matrix), matrix[0].numel()) for matrix in self._matrices]
        shapes.append((1, sum(vector.numel() for vector in vectors)))  # as one layer, which saves many small operations
        super().__init__([self._matrices + vectors], shapes, [recipe.rate_for(steps)] * len(shapes), recipe.soap)

    def update(self, loss: Tensor, done: int) -> None:
        """loss: per training step. done: the updates before this one."""
        recipe, gradient = self._descent, self.gradient.zero_()
        loss.backward()
        gradient.nan_to_num_(0, 0, 0).div_((gradient.norm() / recipe.longest_gradient).clamp(min=1))
        if done % _PRIOR_INTERVAL == 0:
            self._set_prior(done / self._updates)
        self.step(min((done + 1) / recipe.warmup, 1 - done / self._updates))

    def _set_prior(self, progress: float) -> None:
        """It comes in slowly: inputs that matter only together show no gain at first, and would be pruned."""
        recipe = self._descent
        strength = min(1, progress / recipe.prior_onset) ** 3
        for matrix, decay in zip(self._matrices, self.by_parameter(self.decay[0]), strict=False):
            sizes = matrix.detach().square().sum(0) + recipe.pruned_size * len(matrix)
            decay.copy_(strength * (recipe.precision + recipe.pruning / sizes) / self._training_steps)
