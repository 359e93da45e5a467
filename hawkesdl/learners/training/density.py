"""Descent for networks whose outputs are the parameters of a density."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hawkesdl.learners.training.autograd import fit_modules
from hawkesdl.learners.training.course import TrainingCourse
from hawkesdl.learners.training.folds import Folds, RowTable
from hawkesdl.learners.training.recipe import DescentRecipe
from hawkesdl.models.contrast import Batch, IntensityContrast
from hawkesdl.models.rows import Rows
from hawkesdl.progress import Advance

# From the outputs (..., rows, outputs) and the targets (..., rows, targets) to the log densities (..., rows).
LogDensity = Callable[[Tensor, Tensor], Tensor]

FOLDS = 5


class _LogLikelihood(IntensityContrast):
    """A row's one output is its log density, and costs what an intensity with no exposure would."""

    def expected_counts(self, outputs: Tensor, batch: Batch) -> Tensor:
        return torch.zeros_like(outputs)

    def constant_outputs(self, batch: Batch) -> Tensor:
        return torch.zeros_like(batch.counts[..., 0])


def fit_densities(
    members: list[nn.Module],
    log_density: LogDensity,
    inputs: np.ndarray,
    targets: np.ndarray,
    folds: np.ndarray,
    recipe: DescentRecipe,
    seed: int,
    advance: Advance,
    penalty: Callable[[Any], Tensor] | None = None,
) -> TrainingCourse:
    """Member m reads rows of `inputs`, and is stopped on those whose `folds` is m, modulo `FOLDS`.

    penalty: of a member's weights, in nats, beside their decay.
    """
    columns, width = np.vstack([inputs.T, targets.T], dtype=np.float32), inputs.shape[1]
    rows = Rows(_LogLikelihood(), columns, np.ones((1, len(folds)), np.float32), None, folds)
    table = RowTable([rows], len(rows), torch.device("cpu"), FOLDS, exact=True)

    def outputs(modules: nn.ModuleList, given: Tensor) -> Tensor:
        by_row = given.mT.contiguous()
        parameters = torch.stack([module(read[:, :width]) for module, read in zip(modules, by_row, strict=True)])
        logs = log_density(parameters, by_row[..., width:])
        if penalty and modules.training:
            logs = logs - torch.stack([penalty(module) for module in modules])[:, None] / len(folds)
        return logs[:, None]

    generator = torch.Generator().manual_seed(seed)
    return fit_modules(members, Folds(table, range(len(members))), recipe, generator, advance, outputs)


def gains_enough(log_densities: np.ndarray, others: np.ndarray, nats: float, standard_errors: float) -> bool:
    """Whether they beat the others by these nats plus these standard errors, on the events that both score."""
    gains = log_densities - others
    gains = gains[~np.isnan(gains)]
    return bool(gains.sum() > nats + standard_errors * gains.std() * np.sqrt(len(gains)))
