"""A head's training as independent jobs, each of which trains one stack of members."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from hawkesdl.learners.network.descent import fit_by_descent
from hawkesdl.learners.network.ensemble import Ensemble
from hawkesdl.learners.network.stack import Architecture
from hawkesdl.learners.network.trained import TrainedStack
from hawkesdl.learners.settings import NetworkSettings
from hawkesdl.learners.training.folds import Folds, RowTable
from hawkesdl.learners.training.ramps import Ramp
from hawkesdl.learners.training.recipe import DescentRecipe
from hawkesdl.progress import Advance

ROUGH_STEPS = 200  # a job's cost only orders the jobs and paces the progress bar


@dataclass(frozen=True)
class Job:
    """`run` takes a random generator and a function that hears of the share of the work just done."""

    run: Callable[[torch.Generator, Advance], TrainedStack]
    cost: float


@dataclass(frozen=True)
class TrainingPlan:
    """linear_share: from the networks and the linear fit, which is then the last job, to the latter's share."""

    name: str
    ramps: tuple[Ramp, ...]
    rows: int
    jobs: list[Job]
    linear_share: Callable[[list[TrainedStack], TrainedStack], float] | None = None


def descent_jobs(
    shape: Architecture,
    table: RowTable,
    recipe: DescentRecipe,
    network: NetworkSettings,
    groups: list[range],
    earlier: Ensemble | None,
) -> list[Job]:
    def run(group: range, generator: torch.Generator, advance: Advance) -> TrainedStack:
        start = None if earlier is None else earlier.weights_for(shape, group)
        return fit_by_descent(shape, Folds(table, group), recipe, network, start, generator, advance)

    cost = 4 * shape.parameters * min(len(table), recipe.batch_rows) * (ROUGH_STEPS + len(table) ** 0.5)
    return [Job(partial(run, group), len(group) * cost) for group in groups]


def in_groups(members: int, size: int) -> list[range]:
    """Members that train as one stack. The split is fixed, so that the model does not depend on the cores."""
    return [range(first, min(first + size, members)) for first in range(0, members, size)]
