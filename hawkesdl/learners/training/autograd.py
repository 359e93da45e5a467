"""Descent for any torch modules, by autograd."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import torch
from torch import Tensor, nn

from hawkesdl.errors import TrainingError
from hawkesdl.learners.training.course import TrainingCourse
from hawkesdl.learners.training.folds import Folds
from hawkesdl.learners.training.recipe import DescentRecipe
from hawkesdl.learners.training.schedule import Schedule, descend
from hawkesdl.learners.training.soap import Soap, rate_for
from hawkesdl.models.contrast import Batch
from hawkesdl.progress import Advance

_PIECE = 8192  # validation rows that a module reads at a time


def fit_modules(
    modules: list[nn.Module], folds: Folds, recipe: DescentRecipe, generator: torch.Generator, advance: Advance
) -> TrainingCourse:
    """Train what each module adds to the best constant outputs. They end at their best weights, in eval mode."""
    members = nn.ModuleList(modules)
    trainee = _ModuleTrainee(members, folds, recipe)
    course = descend(trainee, folds, Schedule(recipe, folds), generator, advance)
    for parameter in members.parameters():
        parameter.data, parameter.grad = parameter.data.clone(), None
    members.eval().load_state_dict(trainee.best)
    return course


class _ModuleTrainee:
    """The members' parameters become views of one (members, parameters) tensor, so that one step moves them all."""

    def __init__(self, members: nn.ModuleList, folds: Folds, recipe: DescentRecipe) -> None:
        self._members, self._offset = members.train(), folds.table.constant_outputs[..., None]
        trainable = [[own for own in member.parameters() if own.requires_grad and own.numel()] for member in members]
        if len({tuple(own.shape for own in parameters) for parameters in trainable}) > 1:
            raise TrainingError("The network has other parameters each time that it is built. Give it one shape.")
        first = trainable[0]
        self.weights = torch.stack([torch.cat([own.detach().flatten() for own in each]) for each in trainable])
        shapes = [(rows := len(torch.atleast_1d(own)), own.numel() // rows) for own in first]
        # Biases and the scales of normalisations do not decay.
        decays = torch.cat([self.weights.new_full((own.numel(),), own.ndim > 1) for own in first])
        rates = [rate_for(width, recipe) for _, width in shapes]
        self._optimiser = Soap(self.weights, shapes, rates, decays * recipe.decay / folds.events[:, 0], recipe.soap)
        sizes = [own.numel() for own in first]
        for parameters, weights, gradient in zip(trainable, self.weights, self._optimiser.gradient, strict=True):
            for own, values, slopes in zip(parameters, weights.split(sizes), gradient.split(sizes), strict=True):
                own.data, own.grad = values.view_as(own), slopes.view_as(own)
        self.best: dict[str, Tensor] = {}

    def learn(self, batch: Batch, schedule: Schedule) -> Tensor:
        with torch.enable_grad():
            outputs = self._outputs(batch.inputs)
        if not outputs.requires_grad:
            raise TrainingError("No gradient reaches the network's parameters. Look for detach() or NumPy in forward.")
        self._optimiser.gradient.zero_()
        outputs.backward(batch.slope(outputs.detach()))
        self._optimiser.step(schedule.pace)
        return outputs.detach()

    def averaged_outputs(self, inputs: Tensor) -> Tensor:
        with self._averaged():
            return torch.cat([self._outputs(piece) for piece in inputs.split(_PIECE, 2)], 2)

    def keep(self) -> None:
        with self._averaged():
            self.best = deepcopy(self._members.state_dict())

    def _outputs(self, inputs: Tensor) -> Tensor:
        rows = (own.T.clone(memory_format=torch.contiguous_format) for own in inputs)
        return torch.stack([member(own).T for member, own in zip(self._members, rows, strict=True)]) + self._offset

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        latest = self.weights.clone()
        self.weights.copy_(self._optimiser.average)
        self._members.eval()
        with torch.no_grad():
            yield
        self._members.train()
        self.weights.copy_(latest)
