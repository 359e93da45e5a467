"""How a head is trained, decided from its size, its dimension and the settings alone.

cells:  few inputs. Events merge into cells, and small networks take Gauss-Newton steps under the evidence.
blend:  many inputs. Sparse, dense and linear candidates are trained by folds, and held-out loss weighs them.
shaped: the paper's network, of the depth and width asked for, trained by descent.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from hawkesdl.estimation.blending import blend, weigh_by_scores
from hawkesdl.estimation.contrast import Batch
from hawkesdl.estimation.descent import Recipe, fit_by_descent
from hawkesdl.estimation.folds import Folds, table_of
from hawkesdl.estimation.network import Architecture
from hawkesdl.estimation.newton import fit_by_evidence
from hawkesdl.estimation.observations import Observations
from hawkesdl.estimation.outcome import Outcome
from hawkesdl.estimation.ramps import Ramp, find_ramps, with_ramps
from hawkesdl.estimation.rows import FOLDS, Rows, dispersion, finest_width, pooled
from hawkesdl.estimation.settings import NetworkSettings
from hawkesdl.seeds import stream

T = dict(  # tuning
    members=6,
    group=3,
    cells=2500,
    sparse=dict(rate=0.03, patience=150, pruning=64),
    dense=dict(rate=0.01, patience=100, noise=0.3),
    shaped=dict(rate=0.01, patience=60, decay=0, gain=1.0),
    rows=1500,
    width=32,
    act2="silu",
    cands="sdl",
    hidden=None,
)
_CELL_WIDTHS = np.array([0.015, 0.03, 0.06, 0.09, 0.13, 0.18, 0.24, 0.3, 0.4])


@dataclass(frozen=True)
class Job:
    """`run` takes a random generator and a function that hears of the share of the work just done."""

    run: Callable[[torch.Generator, Callable[[float], None]], Outcome]
    cost: float


@dataclass(frozen=True)
class Plan:
    """`weigh` turns the outcomes of the jobs into the share of each member of each."""

    name: str
    ramps: tuple[Ramp, ...]
    rows: int
    jobs: list[Job]
    weigh: Callable[[list[Outcome]], list[Tensor]]


def plan_head(seen: Observations, network: NetworkSettings, merge: bool, device: torch.device, seed: int) -> Plan:
    inputs, events, outputs = len(seen.encoded), seen.events, seen.head.outputs
    sample, labels = seen.sample(int(np.clip(3e8 / max(1, inputs) ** 2, 50_000, 300_000)))
    ramps = find_ramps(sample, labels)
    sample = with_ramps(sample, ramps)
    if inputs and (network.depth or network.width):
        return _shaped(seen, network, ramps, sample, merge, device)
    activation = network.activation or "tanh"
    hidden = T["hidden"] or (6 + min(inputs + outputs // 2, 8), 5 + min(outputs, 11))
    small = Architecture(inputs=len(sample), hidden=hidden, outputs=outputs, activation=activation, shortcut=True)
    if not inputs:
        small = Architecture(inputs=0, hidden=(), outputs=outputs)
    width = finest_width(sample, _CELL_WIDTHS, T["cells"] * min(max(1, inputs - 1), 3) ** 2 // (1 + (inputs < 2) * 4))
    if width is not None and small.parameters <= 800 and (inputs <= 4 or events > 10 * T["cells"]):
        by_fold = seen.rows(ramps, width)
        rows = pooled(by_fold, width) if merge else seen.rows(ramps)
        excess = dispersion(by_fold, width, stream(seed, "training", "dispersion"))
        batch = Batch.of(rows, device).weighted(1 / excess)
        jobs = [
            Job(partial(fit_by_evidence, small, len(group), batch), len(group) * len(rows) * small.parameters * 200)
            for group in _groups(network.ensemble or T["members"], T["group"])
        ]
        return Plan("cells", ramps, len(rows), jobs, weigh_by_scores)
    return _blend(seen, network, ramps, device)


def _shaped(
    seen: Observations,
    network: NetworkSettings,
    ramps: tuple[Ramp, ...],
    sample: np.ndarray,
    merge: bool,
    device: torch.device,
) -> Plan:
    inputs, members = len(seen.encoded), network.ensemble or 3
    hidden = (network.width or 64,) * ((network.depth or 8) + 1)
    activation = network.activation or "leaky_relu"
    shape = Architecture(
        inputs=inputs, hidden=hidden, outputs=seen.head.outputs, activation=activation, linear_last=True
    )
    width = None
    if merge:
        width = finest_width(sample, _CELL_WIDTHS[2:], T["rows"] // (1 + (inputs < 2) * 4))
        width = width or finest_width(sample, _CELL_WIDTHS[-1:], 4 * T["rows"])
    # The ramps split the cells at jumps, but are no inputs of the paper's network.
    rows = seen.rows() if width is None else pooled(seen.rows(ramps, width), width, members)
    rows = replace(rows, inputs=rows.inputs[:inputs])
    recipe = Recipe(batch_rows=1024, most_steps=_most_steps(len(rows)), **T["shaped"])
    jobs = _descents(shape, rows, table_of(rows, device), recipe, _groups(members, 1 + 2 * (hidden[0] <= 32)), FOLDS)
    return Plan("shaped", (), len(rows), jobs, lambda outcomes: [_equal(outcome, members) for outcome in outcomes])


def _blend(seen: Observations, network: NetworkSettings, ramps: tuple[Ramp, ...], device: torch.device) -> Plan:
    rows = seen.rows(ramps)
    few = len(rows) <= 30_000
    fold_count = FOLDS // 2 if few else FOLDS
    rows = replace(rows, fold=rows.fold % fold_count)
    members = network.ensemble or (5 if few else 4)
    groups, table = _groups(members, 5 if few else 2), table_of(rows, device)
    linear = Architecture(inputs=len(rows.inputs), hidden=(), outputs=seen.head.outputs)
    width = max(T["width"], min(2 * linear.outputs, 128))
    sparse = Architecture(
        inputs=linear.inputs, hidden=(width, width), outputs=linear.outputs, activation=network.activation or "tanh"
    )
    dense = Architecture(
        inputs=linear.inputs, hidden=(width, width), outputs=linear.outputs, activation=network.activation or T["act2"]
    )
    recipe = Recipe(batch_rows=256 if few else 1024, most_steps=_most_steps(len(rows)), **T["sparse"])
    candidates = [_descents(sparse, rows, table, recipe, groups, fold_count)] * ("s" in T["cands"])
    held_out = [member % fold_count for member in range(members)]
    if network.ensemble is None and "d" in T["cands"] and few:
        recipe = Recipe(batch_rows=256, most_steps=_most_steps(len(rows)), **T["dense"])
        candidates.append(_descents(dense, rows, table, recipe, groups, fold_count))
    if network.ensemble is None and len(rows) <= 300_000 and linear.parameters <= 800 and "l" in T["cands"]:
        kept = torch.from_numpy(rows.fold != np.array([*held_out, -1])[:, None])[:, None].to(device)
        batch = Batch.of(rows, device).weighted(kept)
        candidates.append([Job(partial(fit_by_evidence, linear, members + 1, batch), len(rows) * linear.parameters)])
    weigh = partial(blend, [len(jobs) for jobs in candidates], Folds(rows, table, held_out).validation)
    return Plan("blend", ramps, len(rows), [job for jobs in candidates for job in jobs], weigh)


def _descents(
    shape: Architecture, rows: Rows, table: Tensor, recipe: Recipe, groups: list[range], fold_count: int
) -> list[Job]:
    def run(group: range, generator: torch.Generator, advance: Callable[[float], None]) -> Outcome:
        folds = Folds(rows, table, [member % fold_count for member in group])
        return fit_by_descent(shape, folds, recipe, generator, advance)

    cost = shape.parameters * min(len(rows), recipe.batch_rows) * recipe.most_steps
    return [Job(partial(run, group), len(group) * cost) for group in groups]


def _most_steps(rows: int) -> int:
    return int(max(2000, 8 * rows**0.5))


def _groups(members: int, size: int) -> list[range]:
    return [range(first, min(first + size, members)) for first in range(0, members, size)]


def _equal(outcome: Outcome, members: int) -> Tensor:
    return outcome.stack.weights.new_full((len(outcome.stack),), 1 / members)
