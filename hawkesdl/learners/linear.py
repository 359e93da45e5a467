"""The parametric model of Muni Toke and Yoshida: each head is linear in its covariates."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from hawkesdl.errors import ConfigError
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.table import EventTable
from hawkesdl.learners.linear_table import Estimates, coefficient_table
from hawkesdl.learners.network.ceiling import Ceiling
from hawkesdl.learners.network.chunks import Chunks
from hawkesdl.learners.network.ensemble import Ensemble
from hawkesdl.learners.network.model import NetworkModel
from hawkesdl.learners.network.pipeline import fit_heads
from hawkesdl.learners.network.recipe import RECIPE
from hawkesdl.learners.network.stack import Architecture, Stack
from hawkesdl.learners.network.trained import TrainedHead
from hawkesdl.learners.specification import Specification
from hawkesdl.learners.training.course import naming
from hawkesdl.learners.training.estimability import collinear, design_of, undetermined
from hawkesdl.learners.training.head_data import HeadData
from hawkesdl.learners.training.linear_errors import ClusterSums
from hawkesdl.learners.training.linear_prior import LinearPrior
from hawkesdl.learners.training.newton_passes import NewtonPasses, smoothed
from hawkesdl.learners.training.regression import LinearObjective, Regression, regress
from hawkesdl.learners.training.workers import Workers, choose_device, workers
from hawkesdl.models.heads import Head
from hawkesdl.models.rows import Rows
from hawkesdl.models.settings import ModelSettings
from hawkesdl.progress import Advance, progress

MAX_PARAMETERS = 5000  # each step solves a system of this size
_SEPARATED_PRECISION = 0.04  # a category with no events then expects about a tenth of one


@dataclass(frozen=True)
class _HeadFit:
    rows: Rows
    subjects: np.ndarray
    regression: Regression
    ceiling: Ceiling | None

    def estimates(self) -> Estimates:
        weights = self.regression.weights
        subjects = ClusterSums.by_subject(self.rows, weights, self.subjects)
        return Estimates(self.regression, design_of(self.rows), subjects, ClusterSums.in_blocks(self.rows, weights))


def fit(source: Source[Any], specification: Specification) -> NetworkModel:
    """Of a large source, a sample is fitted first."""
    fits: dict[Head, _HeadFit] = {}
    if source.is_large:
        fit_sample = partial(_fit_table, fits, as_start=True)
        model, estimates = _fit_chunks(Chunks.after(fit_sample, source, specification, RECIPE.single_pass.sample), fits)
    else:
        model = _fit_table(fits, source.whole(), specification)
        with workers(specification.training.threads) as team:
            estimates = dict(zip(fits, team.map(_HeadFit.estimates, fits.values()), strict=True))
    return _with_estimates(model, estimates, source, specification)


def _fit_chunks(chunks: Chunks, firsts: dict[Head, _HeadFit]) -> tuple[NetworkModel, dict[Head, Estimates]]:
    """From the estimates on the sample, each pass over the chunks is one of Newton's steps."""
    source, specification, count = chunks.source, chunks.specification, 0
    ceilings = {head: first.ceiling for head, first in firsts.items()}
    estimates = {function.head: firsts.pop(function.head).estimates() for function in chunks.model.functions}
    passes = {head: NewtonPasses(first.regression, len(source.parts())) for head, first in estimates.items()}

    def add(data: HeadData) -> None:
        passes[data.head].add(data.rows(), data.subjects_of_rows())

    with workers(specification.training.threads) as team:
        while heads := [head for head, newton in passes.items() if not newton.stopped and chunks.events_of(head)]:
            count += 1
            with progress(f"Fitting all chunks, pass {count}", len(source.parts())) as advance:
                for found in chunks.read(heads):
                    team.map(add, [data for data in found if data.events])
                    advance(1)
            team.map(NewtonPasses.step, [passes[head] for head in heads])
    trained = []
    for head, newton in passes.items():
        if ceiling := ceilings[head]:
            ceiling = ceiling.model_copy(update={"highest": tuple(torch.stack(newton.highest).amax(0).tolist())})
        trained.append(_trained(head, newton.regression, ceiling, chunks.events_of(head), newton.rows, specification))
        if newton.stopped:
            subjects, blocks = ClusterSums.joined(newton.subjects), ClusterSums.joined(newton.blocks)
            estimates[head] = Estimates(newton.regression, estimates[head].design, subjects, blocks)
    return chunks.finished(trained, count), estimates


def _fit_table(
    fits: dict[Head, _HeadFit], events: EventTable, specification: Specification, as_start: bool = False
) -> NetworkModel:
    """Each head's fit is left in `fits`. A baseline refits its head, and the last fit stands."""
    history = set(events.history_names)

    def train_head(data: HeadData, advance: Advance) -> TrainedHead:
        _check_size(data)
        rows = smoothed(data.rows()) if as_start else data.rows()
        prior = LinearPrior.first(data.head.outputs, [scaling.name in history for scaling in data.scalings])
        with naming(data.head):
            regression = regress(rows, prior, advance)
            predicting, ceiling = _for_prediction(regression, rows), None
        if data.head.intensity:
            objective = LinearObjective(rows)
            highest = objective.highest_outputs(predicting.weights)
            ceiling = Ceiling.of(highest, objective.constant_outputs(), data.scalings, events.history)
        fits[data.head] = _HeadFit(rows, data.subjects_of_rows(), regression, ceiling)
        return _trained(data.head, predicting, ceiling, data.events, len(rows), specification)

    def train(heads: list[HeadData], team: Workers) -> list[TrainedHead]:
        return team.map_with_progress(train_head, heads, [len(data.codes) for data in heads])

    return fit_heads(events, specification, train, RECIPE, linear=True)


def _for_prediction(regression: Regression, rows: Rows) -> Regression:
    """Where the likelihood peaks at an infinite weight, a weak prior leaves a chance to what has not yet come."""
    terms, prior = np.eye(regression.weights.shape[1]), regression.prior
    separated = undetermined(regression, terms) & ~prior.history_terms.numpy()
    if not separated.any() or not (separated := separated & ~collinear(design_of(rows), terms)).any():
        return regression
    separated[:, -1] = False  # an intercept has no natural size, so a class that never came gets half an event
    added = np.outer(0.5 * (rows.counts.sum(1) == 0), rows.at_risk / rows.at_risk.sum()).astype(np.float32)
    precisions = prior.precisions.masked_fill(torch.from_numpy(separated), _SEPARATED_PRECISION)
    return regress(replace(rows, counts=rows.counts + added), replace(prior, precisions=precisions), lambda _: None)


def _trained(
    head: Head, regression: Regression, ceiling: Ceiling | None, events: int, rows: int, specification: Specification
) -> TrainedHead:
    inputs = regression.weights.shape[1] - 1
    architecture = Architecture(inputs=inputs, hidden=(), outputs=head.outputs, ceiling=ceiling)
    weights = regression.weights.reshape(1, -1).to(choose_device(specification.training.device))
    function = Ensemble(head, (), [Stack(architecture, weights)], [weights.new_ones(1)])
    facts = {"rows": rows, "plan": "linear", "hidden": []} | function.summary()
    return TrainedHead.of(function, events, regression.course, facts)


def _with_estimates(
    model: NetworkModel, estimates: dict[Head, Estimates], source: Source[Any], specification: Specification
) -> NetworkModel:
    heads, shared_calendar = [function.head for function in model.functions], source.table.observed.shared_calendar
    tables = [
        coefficient_table(head, estimates[head], model.scalings, shared_calendar, specification.offset_errors)
        for head in heads
    ]
    loss = sum(estimates[head].regression.loss for head in heads)
    size = sum(estimates[head].regression.effective_parameters for head in heads)
    criteria = {"log_likelihood": -loss, "aic": 2 * (loss + size), "bic": 2 * loss + math.log(len(source)) * size}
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
