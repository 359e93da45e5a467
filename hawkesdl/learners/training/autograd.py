"""Descent for any torch modules, by autograd."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy

import torch
from torch import Tensor, nn

from hawkesdl.errors import TrainingError
from hawkesdl.learners.training.course import TrainingCourse
from hawkesdl.learners.training.descent import Schedule, descend
from hawkesdl.learners.training.folds import Folds
from hawkesdl.learners.training.recipe import DescentRecipe
from hawkesdl.learners.training.soap import ModuleSoap, rate_for
from hawkesdl.models.contrast import Batch
from hawkesdl.progress import Advance

_PIECE = 8192  # validation rows that a module reads at a time

Forward = Callable[[nn.ModuleList, Tensor], Tensor]  # from (members, inputs, rows) to (members, outputs, rows)


def _each_on_its_rows(members: nn.ModuleList, inputs: Tensor) -> Tensor:
    rows = (given.T.clone(memory_format=torch.contiguous_format) for given in inputs)
    return torch.stack([member(read).T for member, read in zip(members, rows, strict=True)])


def fit_modules(
    modules: list[nn.Module],
    folds: Folds,
    recipe: DescentRecipe,
    generator: torch.Generator,
    advance: Advance,
    forward: Forward = _each_on_its_rows,
) -> TrainingCourse:
    """Train what each module adds to the best constant outputs. They end at their best weights, in eval mode."""
    members = nn.ModuleList(modules)
    trainee = _ModuleTrainee(members, folds, recipe, forward)
    course = descend(trainee, folds, Schedule(recipe, folds), generator, advance)
    trainee.optimiser.release()
    members.eval().load_state_dict(trainee.best)
    return course


class _ModuleTrainee:
    def __init__(self, members: nn.ModuleList, folds: Folds, recipe: DescentRecipe, forward: Forward) -> None:
        self._members, self._forward, self._offset = members.train(), forward, folds.table.constant_outputs[..., None]
        trainable = [
            [part for part in member.parameters() if part.requires_grad and part.numel()] for member in members
        ]
        if len({tuple(part.shape for part in parameters) for parameters in trainable}) > 1:
            raise TrainingError("The network has other parameters each time that it is built. Give it one shape.")
        shapes = [(rows := len(torch.atleast_1d(part)), part.numel() // rows) for part in trainable[0]]
        self.optimiser = ModuleSoap(trainable, shapes, [rate_for(width, recipe) for _, width in shapes], recipe.soap)
        self.weights = self.optimiser.weights
        # Biases and the scales of normalisations do not decay.
        decays = torch.cat([self.weights.new_full((part.numel(),), part.ndim > 1) for part in trainable[0]])
        self.optimiser.decay.copy_(decays * recipe.decay / folds.events[:, 0])
        self.best: dict[str, Tensor] = {}

    def learn(self, batch: Batch, schedule: Schedule) -> Tensor:
        with torch.enable_grad():
            outputs = self._outputs(batch.inputs)
        if not outputs.requires_grad:
            raise TrainingError("No gradient reaches the network's parameters. Look for detach() or NumPy in forward.")
        self.optimiser.gradient.zero_()
        outputs.backward(batch.slope(outputs.detach()))
        self.optimiser.step(schedule.pace)
        return outputs.detach()

    def averaged_outputs(self, inputs: Tensor) -> Tensor:
        with self._averaged():
            return torch.cat([self._outputs(piece) for piece in inputs.split(_PIECE, 2)], 2)

    def keep(self) -> None:
        with self._averaged():
            self.best = deepcopy(self._members.state_dict())

    def _outputs(self, inputs: Tensor) -> Tensor:
        return self._forward(self._members, inputs) + self._offset

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        self._members.eval()
        with self.optimiser.averaged(), torch.no_grad():
            yield
        self._members.train()
