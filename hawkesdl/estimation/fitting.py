"""Events and settings to a fitted model."""

from typing import Any

import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.estimation.heads import classes_for, heads_for, mark_covariates
from hawkesdl.estimation.linear import coefficients, criteria, plan_linear
from hawkesdl.estimation.model import Model, encode
from hawkesdl.estimation.observations import Observations
from hawkesdl.estimation.plans import Plan, plan_head
from hawkesdl.estimation.scaling import learn_scaling
from hawkesdl.estimation.settings import ModelSettings, NetworkSettings, TrainingSettings
from hawkesdl.estimation.trainer import Trained, train
from hawkesdl.estimation.workers import choose_device, workers
from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable


def fit_model(
    events: EventTable,
    model: ModelSettings,
    network: NetworkSettings,
    training: TrainingSettings,
    seed: int,
    classes: Classes | None = None,
) -> Model:
    """Train on all of `events`, with the covariates that `model` names. `classes` may hold some that never occur."""
    classes = classes_for(model, classes or Classes.of(events.frame))
    if len(classes) < 2:
        raise DataError(f"Every event is of the class {classes.names[0]!r}, so there is no ratio to learn.")
    heads = [head for head in heads_for(model, classes) if head.outputs]
    device, linear = choose_device(training.device), model.learner == "linear"
    names = list(dict.fromkeys(name for head in heads for name in head.covariates))

    def planner(seen: Observations) -> Plan:
        if linear:
            return plan_linear(seen, device)
        return plan_head(seen, network.of_marks() if seen.head.of_marks else network, training.merge, device, seed)

    with workers(training.threads) as team:
        scalings = team.map(lambda name: learn_scaling(events.frame[name], linear), names)
        encoded, codes = encode(scalings, events.frame), classes.codes(events.frame)
        observations = [
            Observations(head, [row for name in head.covariates for row in encoded[name]], codes) for head in heads
        ]
        trained = train(observations, planner, team, seed)
    uses_history = events.history is not None and not set(names).isdisjoint(events.history.names)
    return Model(
        model.method,
        classes,
        model.type_covariates or (),
        mark_covariates(model, classes),
        events.history if uses_history else None,
        scalings,
        [head.ensemble for head in trained],
        _report(trained) | (criteria(trained, len(events)) if linear else {}),
        _curves(trained),
        coefficients(trained, scalings) if linear else None,
        training.threads,
    )


def _report(trained: list[Trained]) -> dict[str, Any]:
    return {
        "parameters": sum(head.ensemble.parameters for head in trained),
        "ensemble": max(sum(map(len, head.ensemble.stacks)) for head in trained),
        "steps": sum(head.leader.steps for head in trained),
        "stopped": "; ".join(sorted({head.leader.stopped for head in trained})),
        "heads": [head.report for head in trained],
    }


def _curves(trained: list[Trained]) -> pd.DataFrame:
    points = [(head.ensemble.head.name, *point) for head in trained for point in head.leader.curve]
    return pd.DataFrame(points, columns=["head", "step", "training_loss", "validation_loss"])
