"""The parametric model of Muni Toke and Yoshida: each head is linear in its covariates, at the maximum likelihood."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.table import EventTable
from hawkesdl.learners.network.chunks import Chunks
from hawkesdl.learners.network.ensemble import Ensemble
from hawkesdl.learners.network.model import NetworkModel
from hawkesdl.learners.network.pipeline import fit_heads
from hawkesdl.learners.network.recipe import RECIPE
from hawkesdl.learners.network.stack import Architecture, Stack
from hawkesdl.learners.network.trained import TrainedHead
from hawkesdl.learners.specification import Specification
from hawkesdl.learners.training.course import naming
from hawkesdl.learners.training.head_data import HeadData
from hawkesdl.learners.training.newton_passes import NewtonPasses, smoothed
from hawkesdl.learners.training.regression import Regression, regress
from hawkesdl.learners.training.scaling import NumericScaling, Scaling
from hawkesdl.learners.training.workers import Workers, choose_device, workers
from hawkesdl.models.heads import Head
from hawkesdl.models.settings import ModelSettings
from hawkesdl.progress import Advance, progress

MAX_PARAMETERS = 5000  # each step solves a system of this size


def fit(source: Source[Any], specification: Specification) -> NetworkModel:
    """Of a large source, a sample is fitted first."""
    regressions: dict[Head, Regression] = {}
    if not source.is_large:
        events = source.whole()
        return _with_estimates(_fit_table(regressions, events, specification), regressions, len(events))
    fit_sample = partial(_fit_table, regressions, as_start=True)
    return _fit_chunks(Chunks.after(fit_sample, source, specification, RECIPE.single_pass.sample), regressions)


def _fit_chunks(chunks: Chunks, firsts: dict[Head, Regression]) -> NetworkModel:
    """From the estimates on the sample, each pass over the chunks is one of Newton's steps."""
    source, specification, count = chunks.source, chunks.specification, 0
    passes = {function.head: NewtonPasses(firsts[function.head]) for function in chunks.model.functions}
    with workers(specification.training.threads) as team:
        while heads := [head for head, newton in passes.items() if not newton.stopped and chunks.events_of(head)]:
            count += 1
            with progress(f"Fitting all chunks, pass {count}", len(source.parts())) as advance:
                for found in chunks.read(heads):
                    team.map(lambda data: passes[data.head].add(data.rows()), [data for data in found if data.events])
                    advance(1)
            team.map(NewtonPasses.step, [passes[head] for head in heads])
    regressions = {head: newton.regression for head, newton in passes.items()}
    trained = [
        _trained(head, regressions[head], chunks.events_of(head), passes[head].rows, specification) for head in passes
    ]
    return _with_estimates(chunks.finished(trained, count), regressions, len(source))


def _fit_table(
    regressions: dict[Head, Regression], events: EventTable, specification: Specification, as_start: bool = False
) -> NetworkModel:
    """Each head's regression is left in `regressions`. A baseline refits its head, and the last fit stands."""

    def train_head(data: HeadData, advance: Advance) -> TrainedHead:
        _check_size(data)
        rows = smoothed(data.rows()) if as_start else data.rows()
        with naming(data.head):
            regression = regressions[data.head] = regress(rows, data.head.outputs, advance)
        return _trained(data.head, regression, data.events, len(rows), specification)

    def train(heads: list[HeadData], team: Workers) -> list[TrainedHead]:
        return team.map_with_progress(train_head, heads, [len(data.codes) for data in heads])

    return fit_heads(events, specification, train, RECIPE, linear=True)


def _trained(head: Head, regression: Regression, events: int, rows: int, specification: Specification) -> TrainedHead:
    architecture = Architecture(inputs=regression.weights.shape[1] - 1, hidden=(), outputs=head.outputs)
    weights = regression.weights.reshape(1, -1).to(choose_device(specification.training.device))
    function = Ensemble(head, (), [Stack(architecture, weights)], [weights.new_ones(1)])
    facts = {"rows": rows, "plan": "linear", "hidden": []} | function.summary()
    return TrainedHead.of(function, events, regression.course, facts)


def _with_estimates(model: NetworkModel, regressions: dict[Head, Regression], events: int) -> NetworkModel:
    heads = [function.head for function in model.functions]
    tables = [_coefficients(head, regressions[head], model.scalings) for head in heads]
    loss, size = sum(regressions[head].loss for head in heads), model.report["parameters"]
    criteria = {"log_likelihood": -loss, "aic": 2 * (loss + size), "bic": 2 * loss + math.log(events) * size}
    return replace(model, coefficients=pd.concat(tables, ignore_index=True), report=model.report | criteria)


def load(folder: Path, model: ModelSettings, device: str) -> NetworkModel:
    return NetworkModel.load(folder, device, Ensemble.restore)


def _check_size(data: HeadData) -> None:
    parameters = (len(data.encoded) + 1) * data.head.outputs
    if parameters > MAX_PARAMETERS:
        raise ConfigError(
            f"The linear head {data.head.name!r} would have {parameters:,} coefficients; the limit is "
            f"{MAX_PARAMETERS:,}. Use fewer covariates or categories, or the network learner."
        )


def _coefficients(head: Head, regression: Regression, scalings: list[Scaling]) -> pd.DataFrame:
    """A row for each coefficient, in the covariates' own units. Ratios are to the head's first class."""
    by_name = {scaling.name: scaling for scaling in scalings}
    terms, units = _own_units([by_name[name] for name in head.covariates])
    change = np.kron(np.eye(head.outputs), units)
    estimates = change @ regression.weights.numpy().ravel()
    errors = np.sqrt(np.einsum("ij,ij->i", change @ regression.covariance, change).clip(0))
    table = {
        "head": head.name,
        "class": np.repeat(head.labels[-head.outputs :], len(terms)),
        "term": terms * head.outputs,
        "estimate": estimates,
        "standard_error": errors,
        "z": estimates / np.where(errors > 0, errors, np.nan),
    }
    return pd.DataFrame(table)


def _own_units(scalings: list[Scaling]) -> tuple[list[str], np.ndarray]:
    """The terms, and the matrix that turns weights of scaled inputs into their coefficients."""
    terms = [*(name for scaling in scalings for name in scaling.inputs), "intercept"]
    units, position = np.eye(len(terms)), 0
    for scaling in scalings:
        if isinstance(scaling, NumericScaling) and not scaling.constant:
            units[position, position], units[-1, position] = 1 / scaling.scale, -scaling.center / scaling.scale
        position += len(scaling.inputs)
    return terms, units
