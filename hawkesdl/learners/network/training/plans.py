"""How a head is trained, decided from its size, its dimension and the settings alone.

cells:  few inputs. Events merge into cells, and small networks take Gauss-Newton steps under the evidence.
blend:  many inputs. Networks descend on folds of time, and held-out loss weighs them against a linear fit.
shaped: the paper's network, of the depth and width asked for, trained by descent.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from hawkesdl.errors import ConfigError
from hawkesdl.learners.network.head_data import HeadData
from hawkesdl.learners.network.ramps import Ramp, find_ramps, with_ramps
from hawkesdl.learners.network.stack import Architecture, Stack
from hawkesdl.learners.network.training.blending import blend, weigh_against_linear, weigh_by_scores, weigh_equally
from hawkesdl.learners.network.training.descent import Recipe, fit_by_descent
from hawkesdl.learners.network.training.folds import Folds, RowTable
from hawkesdl.learners.network.training.newton import MOST_PARAMETERS, fit_by_evidence, fit_growing
from hawkesdl.learners.network.training.trained_stack import TrainedStack
from hawkesdl.learners.settings import NetworkSettings
from hawkesdl.models.contrast import Batch
from hawkesdl.models.rows import FOLDS, dispersion, finest_width, pooled
from hawkesdl.seeds import stream

MAX_PARAMETERS = 200_000_000  # in one head's ensemble; 20 x 512 has 5 million
_CELL_WIDTHS = np.array([0.015, 0.03, 0.06, 0.09, 0.13, 0.18, 0.24, 0.3, 0.4])  # in standard deviations
_CELLS, _SHAPED_CELLS = (500, 2500, 8000), (170, 1500, 1500)  # for 1, 2 and more inputs, at up to 250,000 events
_FEW_ROWS = 30_000


@dataclass(frozen=True)
class Job:
    """`run` takes a random generator and a function that hears of the share of the work just done."""

    run: Callable[[torch.Generator, Callable[[float], None]], TrainedStack]
    cost: float


@dataclass(frozen=True)
class TrainingPlan:
    """`weigh` turns the outcomes of the jobs into the share of each member of each."""

    name: str
    ramps: tuple[Ramp, ...]
    rows: int
    jobs: list[Job]
    weigh: Callable[[list[TrainedStack]], list[torch.Tensor]]


def plan_head(seen: HeadData, network: NetworkSettings, merge: bool, device: torch.device, seed: int) -> TrainingPlan:
    inputs, outputs = len(seen.encoded), seen.head.outputs
    sample, labels = seen.sample(int(np.clip(3e8 / max(1, inputs) ** 2, 50_000, 300_000)))
    ramps = find_ramps(sample, labels)
    sample = with_ramps(sample, ramps)

    def cell_width(budgets: tuple[int, ...]) -> float | None:
        growth = max(1, seen.events / 250_000) ** 0.25
        return finest_width(sample, _CELL_WIDTHS, round(budgets[min(inputs, 3) - 1] * growth))

    if network.shaped:
        width = cell_width(_SHAPED_CELLS) or finest_width(sample, _CELL_WIDTHS[-1:], 6000)
        return _shaped(seen, network, ramps, width if merge and inputs <= 3 else None, device)
    hidden = (6 + min(inputs + outputs // 2, 8), 5 + min(outputs, 11)) if inputs else ()
    activation = network.activation or "tanh"
    small = Architecture(inputs=len(sample), hidden=hidden, outputs=outputs, activation=activation, shortcut=inputs > 0)
    # Beyond three inputs, cells serve only where the inputs are as good as discrete.
    width = cell_width(_CELLS) if small.parameters <= MOST_PARAMETERS else None
    if width and (inputs <= 3 or finest_width(sample, _CELL_WIDTHS[:1], len(labels) // 10)):
        return _cells(seen, small, network, ramps, width, merge, device, seed)
    return _blend(seen, network, ramps, device)


def _cells(
    seen: HeadData,
    shape: Architecture,
    network: NetworkSettings,
    ramps: tuple[Ramp, ...],
    width: float,
    merge: bool,
    device: torch.device,
    seed: int,
) -> TrainingPlan:
    by_fold = seen.rows(ramps, width)
    rows = pooled(by_fold, width) if merge else seen.rows(ramps)
    batch = Batch.of(rows, device).weighted(1 / dispersion(by_fold, width, stream(seed, "training", "dispersion")))
    # Half of the members are narrower and read no ramps. Where the truth is plain, they are the closer ones.
    kinds = [(fit_growing, shape), (fit_by_evidence, shape.widened(0.7, inputs=len(seen.encoded)))]
    light = len(rows) * shape.parameters < 1e6  # stacking saves nothing on larger products
    members, size = network.ensemble or (6 if light else 4), 3 if light else 1
    counts = [members - members // 2, members // 2]
    if seen.head.intensity and shape.hidden and not (network.ensemble or network.activation):
        # Bounded and unbounded units err differently where little time was spent, so their mean is closer.
        kinds.append((fit_by_evidence, Architecture(**shape.model_dump() | {"activation": "silu"})))
        counts.append(members // 2)
    if with_linear := bool(shape.hidden) and not network.ensemble:
        kinds.append((fit_by_evidence, Architecture(inputs=len(seen.encoded), hidden=(), outputs=shape.outputs)))
        counts.append(1)
    jobs = [
        Job(partial(optimiser, own, len(group), batch), 200 * len(group) * len(rows) * own.parameters)
        for (optimiser, own), count in zip(kinds, counts, strict=True)
        for group in _groups(count, size)
    ]
    return TrainingPlan("cells", ramps, len(rows), jobs, weigh_against_linear if with_linear else weigh_by_scores)


def _blend(seen: HeadData, network: NetworkSettings, ramps: tuple[Ramp, ...], device: torch.device) -> TrainingPlan:
    rows, outputs = seen.rows(ramps), seen.head.outputs
    few = seen.events <= _FEW_ROWS
    rows = replace(rows, fold=rows.fold % (FOLDS // 2)) if few else rows
    members, table = network.ensemble or (5 if few else 4), RowTable(rows, device, FOLDS // 2 if few else FOLDS)
    hidden = (max(32, min(2 * outputs, 128)),) * 2
    shape = Architecture(
        inputs=len(rows.inputs), hidden=hidden, outputs=outputs, activation=network.activation or "tanh"
    )
    recipe = Recipe(
        rate=0.03, batch_rows=256 if len(rows) <= _FEW_ROWS else 1024, patience=150, gain=0.5, decay=1, pruning=64
    )
    jobs = _descents(shape, table, recipe, _groups(members, 5 if few else 2))
    linear = Architecture(inputs=shape.inputs, hidden=(), outputs=outputs)
    if network.ensemble or len(rows) * (linear.inputs + 5 * outputs) > 2e7:
        return TrainingPlan("blend", ramps, len(rows), jobs, weigh_equally)
    # One linear fit without each member's fold, and a last one with every fold.
    if linear.parameters <= MOST_PARAMETERS:
        kept = torch.tensor(rows.fold != np.c_[[*range(members), -1]])[:, None].to(device)
        batch = Batch.of(rows, device).weighted(kept)
        jobs.append(Job(partial(fit_by_evidence, linear, members + 1, batch), 100 * len(rows) * linear.parameters))
    else:
        [job] = _descents(linear, table, replace(recipe, rate=0.003, patience=60, pruning=0), [range(members)])
        jobs.append(Job(lambda generator, advance: _with_mean(job.run(generator, advance)), job.cost))
    return TrainingPlan("blend", ramps, len(rows), jobs, partial(blend, table.validation(range(members))))


def _with_mean(linear: TrainedStack) -> TrainedStack:
    weights = linear.stack.weights
    return replace(linear, stack=Stack(linear.stack.architecture, torch.cat([weights, weights.mean(0, keepdim=True)])))


def _shaped(
    seen: HeadData, network: NetworkSettings, ramps: tuple[Ramp, ...], width: float | None, device: torch.device
) -> TrainingPlan:
    inputs, members = len(seen.encoded), network.ensemble or 3
    shape = Architecture(
        inputs=inputs,
        hidden=(network.width or 64,) * ((network.depth or 8) + 1),
        outputs=seen.head.outputs,
        activation=network.activation or "leaky_relu",
        linear_last=network.linear_last,
        max_output=network.max_output,
    )
    if members * shape.parameters > MAX_PARAMETERS:
        raise ConfigError(
            f"{members} networks of {shape.parameters:,} parameters pass the limit of {MAX_PARAMETERS:,} a head. "
            "Lower network.depth, network.width or network.ensemble."
        )
    # The ramps split the cells at jumps, but are no inputs of the paper's network.
    rows = seen.rows() if width is None else pooled(seen.rows(ramps, width), width, members)
    table = RowTable(replace(rows, inputs=rows.inputs[:inputs]), device, FOLDS)
    recipe = Recipe(rate=0.01, batch_rows=1024, patience=60, gain=1, decay=10, near_identity=True)
    recipe = replace(recipe, max_weight=network.max_weight, max_nonzero=network.max_nonzero)
    jobs = _descents(shape, table, recipe, _groups(members, 3 if shape.hidden[0] <= 32 else 1))
    return TrainingPlan("shaped", (), len(rows), jobs, weigh_equally)


def _descents(shape: Architecture, table: RowTable, recipe: Recipe, groups: list[range]) -> list[Job]:
    def run(group: range, generator: torch.Generator, advance: Callable[[float], None]) -> TrainedStack:
        return fit_by_descent(shape, Folds(table, group), recipe, generator, advance)

    cost = 4 * shape.parameters * min(len(table), recipe.batch_rows) * (200 + len(table) ** 0.5)
    return [Job(partial(run, group), len(group) * cost) for group in groups]


def _groups(members: int, size: int) -> list[range]:
    """Members that train as one stack. The split is fixed, so that the model does not depend on the cores."""
    return [range(first, min(first + size, members)) for first in range(0, members, size)]
