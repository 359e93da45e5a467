"""Fit a recurrent model: first the linear models, then the networks in parallel, and then the baseline again."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from hawkesdl.events.between.features import measured
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.table import EventTable
from hawkesdl.learners.recurrent.descent import Trained
from hawkesdl.learners.recurrent.encoders import lstm
from hawkesdl.learners.recurrent.ensemble import resume_ensemble, train_ensemble
from hawkesdl.learners.recurrent.features import outcomes_to_read
from hawkesdl.learners.recurrent.fit_setup import FitSetup
from hawkesdl.learners.recurrent.linear_fit import LinearFit
from hawkesdl.learners.recurrent.model import Description, RecurrentModel
from hawkesdl.learners.recurrent.network import Architecture, Encoder, Member, ReadoutSpec, RecurrentNetwork
from hawkesdl.learners.recurrent.recipe import RECIPE, Recipe, Size
from hawkesdl.learners.recurrent.seasons import fit_with_baseline
from hawkesdl.learners.registry import Recurrent
from hawkesdl.learners.specification import Specification, Start
from hawkesdl.learners.training.scaling import Scaling
from hawkesdl.learners.training.timeline import check_no_fixed_delay
from hawkesdl.learners.training.workers import Workers, choose_device, workers
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.heads import Head, classes_for, heads_for
from hawkesdl.models.interface import curve_table
from hawkesdl.models.settings import ModelSettings
from hawkesdl.progress import progress


def fit(source: Source[Any], specification: Specification) -> RecurrentModel:
    recipe = RECIPE.with_settings(specification.network, specification.training)
    if not source.is_large:
        return _fit_table(source.whole(), specification, recipe)
    return _fit_chunks(source, specification, recipe)


def _fit_table(events: EventTable, specification: Specification, recipe: Recipe) -> RecurrentModel:
    model, training = specification.model, specification.training
    classes = classes_for(model, specification.classes)
    # The learned state takes the place of any history covariates.
    heads = heads_for(model, classes)
    heads = [replace(head, covariates=tuple(measured(head.covariates, events.history))) for head in heads]
    device = choose_device(training.device)
    outcomes = list(outcomes_to_read(events, model.outcomes, specification.weights))
    setup = FitSetup(
        events,
        classes,
        specification.classes,
        heads,
        outcomes,
        recipe,
        specification.seed,
        device,
        specification.with_survey,
        specification.offset_on(events),
    )
    if setup.timed:
        check_no_fixed_delay(events)
    with workers(training.threads) as team:
        if specification.start is not None:
            earlier = cast(RecurrentModel, specification.start.model)
            return _fit_under(earlier.description.baseline, setup, specification, team, earlier)
        return fit_with_baseline(setup, model, partial(_fit_under, specification=specification, team=team))


def _fit_chunks(source: Source[Any], specification: Specification, asked: Recipe) -> RecurrentModel:
    """Fit one chunk of windows from all over the source. Then go on through the others, at a rate that falls to 0."""
    parts, usual = source.parts(spread=True), asked.ensemble.through_chunks
    with progress("Fitting all chunks", len(parts)) as advance:
        chunk = source.chunk(parts[0])
        facts = {"chunks": len(parts), "passes": 1, "first_fit_events": len(chunk), "steps": 0}
        model = _fit_table(chunk, specification.surveying(source), asked)
        del chunk
        for number, windows in enumerate(parts[1:]):
            advance(1)
            facts["steps"] += model.summary()["steps"]
            descent = replace(usual, rate=usual.rate * (1 - number / (len(parts) - 1)))
            recipe = replace(asked, ensemble=replace(asked.ensemble, resumed=descent))
            model = _fit_table(source.chunk(windows), replace(specification, start=Start(model, 0)), recipe)
    model.description.report.update(facts | {"steps": facts["steps"] + model.summary()["steps"]})
    return model


def load(folder: Path, model: ModelSettings, device: str) -> RecurrentModel:
    return RecurrentModel.load(folder, device, _encoder(model))


def _encoder(model: ModelSettings) -> Encoder:
    return model.learner if isinstance(model.learner, Recurrent) else lstm


def _fit_under(
    baseline: Baseline,
    setup: FitSetup,
    specification: Specification,
    team: Workers,
    earlier: RecurrentModel | None = None,
) -> RecurrentModel:
    linear_fit = team.run(lambda: LinearFit.of(setup, baseline, earlier.description if earlier else None))
    data, recipe, start = linear_fit.data, setup.recipe.ensemble, specification.start
    if start and earlier and earlier.network.members:
        network, trained = resume_ensemble(earlier.network, data, start.seen, recipe, team)
    else:
        features = linear_fit.linear.features
        size = recipe.size_for(len(features.classes), len(features.scalings), specification.network)
        descent = replace(recipe.descent, precision=size.precision, pruning=size.pruning, rate=size.rate)
        recipe = replace(recipe, descent=descent.with_settings(specification.training))
        shape, encoder = _architecture(setup, linear_fit, size), _encoder(specification.model)
        network, trained = train_ensemble(
            shape, encoder, data, specification.network.ensemble, setup.seed, recipe, team
        )
    report = _report(network, trained, linear_fit) | baseline.summary()
    curves = curve_table({"recurrent": trained[-1].curve if trained else []})
    specs = [cast(Member, member).spec for member in network.members]
    description = Description(
        setup.heads,
        linear_fit.scalings,
        linear_fit.linear,
        network.architecture,
        specs,
        setup.strict,
        baseline,
        report,
    )
    return RecurrentModel.of(description, network, curves, specification.training.threads)


def _architecture(setup: FitSetup, linear_fit: LinearFit, size: Size) -> Architecture:
    first, *of_marks = setup.heads
    linear, read = linear_fit.linear, len(linear_fit.linear.features.classes)
    marked: dict[tuple[int, ...], list[int]] = {}  # types whose marks read the same covariates share a readout
    for head in of_marks:
        classes = [code for code, column in enumerate(head.columns) if column >= 0]
        marked.setdefault(_positions(head, linear_fit.scalings), []).extend(classes)
    return Architecture(
        width=size.width,
        hidden=size.hidden,
        depth=size.depth,
        inputs=linear_fit.data.inputs.shape[1],
        counts=linear.features.counts,
        embedded=read if read > linear.features.class_sources else 0,
        bases=0 if linear.rate is None else len(linear.rate.weights),
        hats=len(linear.features.kernels.knots),
        groups=first.columns,
        first=ReadoutSpec(_positions(first, linear_fit.scalings)),
        marks=tuple(ReadoutSpec(covariates, tuple(classes)) for covariates, classes in marked.items()),
        layers=size.layers,
    )


def _positions(head: Head, scalings: list[Scaling]) -> tuple[int, ...]:
    owners = [scaling.name for scaling in scalings for _ in scaling.inputs]
    return tuple(position for position, name in enumerate(owners) if name in head.covariates)


def _report(network: RecurrentNetwork, trained: list[Trained], linear_fit: LinearFit) -> dict[str, Any]:
    linear, (of_rate, of_classes) = linear_fit.linear, np.round(network.mixture_weights.sum(0).tolist(), 3).tolist()
    report = {
        "parameters": linear.parameters + sum(parameter.numel() for parameter in network.parameters()),
        "ensemble": len(network.members),
        "steps": sum(member.curve[-1][0] for member in trained),
    }
    if linear.rate is not None:
        report |= {"trust_in_rate": of_rate, "delay_kernel": bool(linear.features.kernels.depth)}
    return report | ({"trust_in_classes": of_classes} if len(linear.classes) > 1 else {})
