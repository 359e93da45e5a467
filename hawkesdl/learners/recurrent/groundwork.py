"""From events to all that the networks build on: what is read, the linear models, and the tables of the loss."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from hawkesdl.events.between import at_events
from hawkesdl.events.classes import Classes
from hawkesdl.events.decay import Past
from hawkesdl.events.table import EventTable
from hawkesdl.learners.network.recipe import RECIPE as NETWORK_RECIPE
from hawkesdl.learners.network.scaling import NumericScaling, Scaling, learn_scaling
from hawkesdl.learners.recurrent.arrays import parts
from hawkesdl.learners.recurrent.exposure import Exposure
from hawkesdl.learners.recurrent.history import Linear
from hawkesdl.learners.recurrent.kernels import Kernels
from hawkesdl.learners.recurrent.knots import choose_kernels
from hawkesdl.learners.recurrent.linear_rate import LinearRate, fit_linear_rate
from hawkesdl.learners.recurrent.linear_shares import LinearShares, fit_linear_shares
from hawkesdl.learners.recurrent.model import covariate_inputs
from hawkesdl.learners.recurrent.recipe import Recipe
from hawkesdl.learners.recurrent.steps import Reading, Steps
from hawkesdl.learners.recurrent.tables import Chunks, LossRows, Tables, tabulated
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.heads import Head
from hawkesdl.seeds import stream


@dataclass(frozen=True, eq=False)
class Task:
    """classes: those predicted. read: those of earlier events, whose marks a `ratio` fit reads too."""

    events: EventTable
    classes: Classes
    read: Classes
    heads: list[Head]
    outcomes: list[str]
    recipe: Recipe
    seed: int
    device: torch.device

    @property
    def timed(self) -> bool:
        return self.heads[0].intensity

    @property
    def strict(self) -> bool:
        return self.timed or not self.events.observed.ordered_ties


@dataclass(frozen=True, eq=False)
class Groundwork:
    """scalings: of the heads' covariates."""

    scalings: list[Scaling]
    linear: Linear
    tables: Tables

    @classmethod
    def of(cls, task: Task, baseline: Baseline) -> "Groundwork":
        events, recipe, rng = task.events, task.recipe, stream(task.seed, "training", "linear")
        names = list(dict.fromkeys(name for head in task.heads for name in head.covariates))
        scalings = [learn_scaling(events.frame[name], NETWORK_RECIPE.scaling) for name in names]
        reading = _reading(task, scalings, baseline)
        past = Past.at_events(events.frame["time"].to_numpy(), events.window_edges(), task.strict)
        steps = Steps.of(reading, past, task.read.codes(events.frame), reading.values(events.frame), task.strict)
        reading = replace(reading, **steps.standards(reading, rng))
        frame, rate, pieces = events.frame, None, None
        counts = task.classes.counts(frame) + 0.5
        starts = {"frequencies": np.log(counts / counts.sum()), "weights": np.zeros(0)}
        if task.timed:
            between = list(task.heads[0].covariates)
            frame = at_events(events, between, None)
            exposure = Exposure.of(events, frame, between, steps, reading.kernels, bool(baseline), recipe, rng)
            scalings = [_over_time(own, frame, exposure) if own.name in between else own for own in scalings]
            factors = baseline.at(exposure.middles)
            rate, kernels = fit_linear_rate(steps, exposure, factors, reading, recipe.linear, rng)
            reading = replace(reading, kernels=kernels)
            pieces = _piece_rows(task, steps, exposure, factors, rate, kernels, scalings)
            starts |= _starting_weights(pieces, rate.weights, len(kernels.knots), recipe.linear.floor)
        shares, rows = _shares(task, steps, past, reading, covariate_inputs(scalings, frame, task.heads), rng)
        numbers = np.arange(len(steps))
        inputs = tabulated(len(steps), lambda part: steps.inputs(reading, numbers[part]), torch.float16, task.device)
        codes = torch.from_numpy(steps.codes).long().to(task.device)
        tables = Tables(Chunks.of(steps.edges, recipe.ensemble.longest_chunk), inputs, codes, pieces, rows, starts)
        return cls(scalings, Linear(task.classes, reading, rate, shares), tables)


def _starting_weights(pieces: LossRows, linear: np.ndarray, hats: int, floor: float) -> dict[str, np.ndarray]:
    """Plain ones give the hazard of the wait. The linear ones get a `floor`, so that each can grow."""
    arrivals, values, integrals = (pieces.columns[name] for name in ("arrivals", "values", "integrals"))
    came = sum(arrivals[part] @ values[part].float() for part in parts(len(values))).cpu().numpy()
    exposed = sum(integrals[part].double().sum(0) for part in parts(len(values))).cpu().numpy()
    shares = np.append(came[:hats] + 1, np.full(len(came) - hats, came[:hats].sum() / (len(came) - hats)))
    spread = np.divide(shares, exposed, out=np.zeros(len(came)), where=exposed > 0)
    plain = np.where(spread[:hats] > 0, spread[:hats], spread[:hats].max())
    return {"weights": linear, "plain": plain, "linear": (1 - floor) * linear + floor * spread / 2}


def _reading(task: Task, covariates: list[Scaling], baseline: Baseline) -> Reading:
    events, recipe = task.events, task.recipe.kernels
    kernels = choose_kernels(events, recipe)
    outcomes = [learn_scaling(events.frame[name], NETWORK_RECIPE.scaling) for name in task.outcomes]
    outcomes = [own for own in outcomes if not _is_level(own, events.frame[own.name], task.recipe.level)]
    firsts = np.cumsum([0, *(len(own.inputs) for own in outcomes)]).tolist()
    weighing = [first for first, own in zip(firsts, outcomes, strict=False) if _is_number(own)][: recipe.most_weighing]
    most = int(np.clip(recipe.most_counts / len(events) / len(kernels.scales) - len(weighing), 4, recipe.most_sources))
    ranks = np.argsort(np.argsort(-task.read.counts(events.frame), kind="stable"))
    settled = int(np.clip(len(events) // 50, 2, recipe.settled))
    return Reading(task.read, np.minimum(ranks, most - 1), outcomes + covariates, weighing, settled, kernels, baseline)


def _is_number(scaling: Scaling) -> bool:
    return isinstance(scaling, NumericScaling) and not scaling.constant


def _is_level(scaling: Scaling, column: pd.Series, autocorrelation: float) -> bool:
    if not _is_number(scaling):
        return False
    values = scaling.encode(column)[0]
    return bool(np.mean(np.diff(values) ** 2) < 2 * (1 - autocorrelation) * values.var())


def _over_time(scaling: Scaling, frame: pd.DataFrame, exposure: Exposure) -> Scaling:
    """One that covers the values at which no event came, too."""
    column = pd.concat([frame[scaling.name], exposure.covariates[scaling.name]], ignore_index=True)
    return learn_scaling(column, NETWORK_RECIPE.scaling)


def _piece_rows(
    task: Task,
    steps: Steps,
    exposure: Exposure,
    factors: np.ndarray,
    rate: LinearRate,
    kernels: Kernels,
    scalings: list[Scaling],
) -> LossRows:
    pieces, ends = exposure.pieces, exposure.ends(kernels.tick)
    seconds = (exposure.weights * factors * pieces.lengths).astype(np.float32)[:, None]
    covariates = covariate_inputs(scalings, exposure.covariates, task.heads[:1])
    functions = {
        "values": lambda part: rate.bases(steps, ends[part], kernels),
        "integrals": lambda part: rate.bases(steps, pieces[part], kernels) * seconds[part],
    }
    columns = {name: tabulated(len(pieces), own, torch.bfloat16, task.device) for name, own in functions.items()}
    weights = torch.tensor(rate.weights, dtype=torch.float32, device=task.device)
    for name, bases in {"linear_rates": columns["values"], "linear_expected": columns["integrals"]}.items():
        columns[name] = torch.cat([bases[part].float() @ weights for part in parts(len(bases))])
    columns["covariates"] = torch.tensor(covariates, dtype=torch.float16, device=task.device).contiguous()
    columns["arrivals"] = torch.tensor(exposure.arrivals, dtype=torch.float32, device=task.device)
    return LossRows(pieces.steps, columns)


def _shares(
    task: Task, steps: Steps, past: Past, reading: Reading, covariates: np.ndarray, rng: np.random.Generator
) -> tuple[LinearShares, LossRows | None]:
    size, sources, kernels = len(task.classes), steps.jumps.shape[1], reading.kernels
    if size == 1:
        return LinearShares.constant(np.ones(1), sources * (len(kernels.scales) + 1)), None
    codes, moments = task.classes.codes(task.events.frame), steps.moments(past, kernels)
    belongs = np.zeros((sources, size), np.float32)
    belongs[reading.sources, np.arange(size) if task.read == task.classes else task.read.type_index] = 1
    belongs[belongs.sum(1) > 1] = 0
    shares = fit_linear_shares(steps, moments, codes, belongs, reading, task.recipe.linear, rng)
    habits = shares.habits(steps, codes)

    def logs(part: slice) -> np.ndarray:
        return shares.logs(habits[moments.steps[part]], steps.counts_at(moments[part], kernels))

    columns = {
        "linear": tabulated(len(codes), logs, torch.float16, task.device),
        "waits": torch.from_numpy(kernels.describe(moments.ages)).to(task.device),
        "covariates": torch.tensor(covariates, dtype=torch.float16, device=task.device).contiguous(),
        "codes": torch.from_numpy(codes).long().to(task.device),
    }
    return shares, LossRows(moments.steps, columns)
