"""Events and settings to a fitted model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.between import at_events
from hawkesdl.events.table import EventTable
from hawkesdl.learners.network.backfit import backfit
from hawkesdl.learners.network.head_data import HeadData
from hawkesdl.learners.network.linear import coefficients, criteria, plan_linear
from hawkesdl.learners.network.model import NetworkIntensityModel, NetworkModel, encode
from hawkesdl.learners.network.scaling import Scaling, learn_scaling
from hawkesdl.learners.network.tails import with_own_shapes
from hawkesdl.learners.network.timeline import Timeline
from hawkesdl.learners.network.training.plans import TrainingPlan, plan_head
from hawkesdl.learners.network.training.trainer import TrainedHead, train
from hawkesdl.learners.network.workers import choose_device, workers
from hawkesdl.learners.specification import Specification
from hawkesdl.models.heads import classes_for, heads_for, mark_covariates
from hawkesdl.models.settings import ModelSettings


def fit(events: EventTable, specification: Specification) -> NetworkModel:
    model, network, training = specification.model, specification.network, specification.training
    classes, seed = classes_for(model, specification.classes), specification.seed
    if len(classes) < 2 and not model.of_intensities:
        raise DataError(
            f"Every event is of the class {classes.names[0]!r}, so there is no ratio to learn. "
            "To learn when events come, use --method likelihood."
        )
    heads = [head for head in heads_for(model, classes) if head.outputs]
    device, linear = choose_device(training.device), model.learner == "linear"
    names = list(dict.fromkeys(name for head in heads for name in head.covariates))
    history = None if events.history is None or set(names).isdisjoint(events.history.names) else events.history
    timeline = factor = None
    if model.of_intensities:
        history = history and history.strictly()
        events = replace(events, frame=at_events(events, heads[0].covariates, history))
        timeline = Timeline.of(events, heads[0], history, model, seed)

    def scaling_of(name: str) -> Scaling:
        return learn_scaling(
            timeline.column(name) if timeline and name in heads[0].covariates else events.frame[name], linear
        )

    def planner(seen: HeadData) -> TrainingPlan:
        if linear:
            return plan_linear(seen, device)
        return plan_head(seen, network.of_marks() if seen.head.of_marks else network, training.merge, device, seed)

    with workers(training.threads) as team:
        codes = classes.codes(events.frame)
        in_time = slice(None) if events.chronology is None else events.chronology
        frame = events.frame[names].iloc[in_time]
        scalings = team.map(scaling_of, names)
        if not (timeline or network.shaped or network.of_marks().shaped):
            [scalings] = team.map(lambda learned: with_own_shapes(learned, frame, codes[in_time]), [scalings])
        encoded = encode(scalings, frame)
        observations = [
            timeline.observations(head, dict(zip(names, scalings, strict=True)), codes)
            if timeline and head.intensity
            else HeadData(head, [row for name in head.covariates for row in encoded[name]], codes[in_time])
            for head in heads
        ]
        if timeline is None:
            trained = train(observations, planner, team, seed)
        else:
            trained, factor = backfit(timeline, observations, model, lambda seen: train(seen, planner, team, seed))
    report = _report(trained) | (criteria(trained, len(events)) if linear else {})
    if factor is not None:
        report |= factor.summary()
    return (NetworkIntensityModel if timeline else NetworkModel)(
        model.method,
        classes,
        heads[0].covariates if timeline else model.type_covariates or (),
        mark_covariates(model, classes),
        history,
        scalings,
        [head.function for head in trained],
        report,
        _curves(trained),
        coefficients(trained, scalings) if linear else None,
        training.threads,
        factor,
    )


def load(folder: Path, model: ModelSettings, device: str) -> NetworkModel:
    return NetworkModel.load(folder, device)


def _report(trained: list[TrainedHead]) -> dict[str, Any]:
    return {
        "parameters": sum(head.function.parameters for head in trained),
        "ensemble": max(sum(map(len, head.function.stacks)) for head in trained),
        "steps": sum(head.leader.steps for head in trained),
        "stopped": "; ".join(sorted({head.leader.stopped for head in trained})),
        "heads": [head.report for head in trained],
    }


def _curves(trained: list[TrainedHead]) -> pd.DataFrame:
    points = [(head.function.head.name, *point) for head in trained for point in head.leader.curve]
    return pd.DataFrame(points, columns=["head", "step", "training_loss", "validation_loss"])
