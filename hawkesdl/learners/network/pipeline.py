"""From events to a model, for every learner of heads: the scaling, each head's data, the time at risk and the baseline.

The learners differ only in `train`, which turns each head's data into a function.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.events.between.features import at_events
from hawkesdl.events.table import EventTable
from hawkesdl.learners.network.ceiling import COUNT_MARGIN
from hawkesdl.learners.network.ensemble import Ensemble
from hawkesdl.learners.network.model import NetworkIntensityModel, NetworkModel
from hawkesdl.learners.network.recipe import Recipe
from hawkesdl.learners.network.tails import with_own_shapes
from hawkesdl.learners.network.trained import TrainedHead
from hawkesdl.learners.specification import Specification
from hawkesdl.learners.training.head_data import HeadData
from hawkesdl.learners.training.scaling import Scaling, encode, learn_scaling, scaling_by_range
from hawkesdl.learners.training.workers import Workers, workers
from hawkesdl.models.heads import Head, classes_for, heads_for
from hawkesdl.models.interface import curve_table
from hawkesdl.models.marked_types import mark_covariates

# Up to here a network may learn to dip at its own quadrature nodes, so it is levelled on new ones.
_MEMORISED_EVENTS = 100_000


def fit_heads(
    events: EventTable,
    specification: Specification,
    train: Callable[[list[HeadData], Workers], list[TrainedHead]],
    recipe: Recipe,
    linear: bool = False,
) -> NetworkModel:
    """For `linear` heads, covariates are only shifted and stretched, so that coefficients keep their units."""
    model, threads = specification.model, specification.training.threads
    classes = classes_for(model, specification.classes)
    heads = [head for head in heads_for(model, classes) if head.outputs]
    names = list(dict.fromkeys(name for head in heads for name in head.covariates))
    history = events.history_among(names)
    earlier = NetworkModel.started_from(specification)
    kept = {} if earlier is None else {scaling.name: scaling for scaling in earlier.scalings}

    def scale(column: pd.Series) -> Scaling:
        name = str(column.name)
        if name in kept:
            return kept[name]
        if linear and history is not None and name in history.names:
            margin = COUNT_MARGIN if name in history.count_names else 0
            return scaling_by_range(specification.with_survey(column), margin)
        return learn_scaling(specification.with_survey(column), recipe.scaling, linear)

    codes = classes.codes(events.frame)
    # Folds, blocks and standard errors are cut along the rows, so ratio heads get them in the order of time.
    in_time = slice(None) if events.chronology is None else events.chronology
    subjects = subjects_of(events)[in_time] if linear else None

    with workers(threads) as team:
        if model.of_intensities:
            # Baselines need SciPy, which a ratio fit should not wait for.
            from hawkesdl.learners.network.seasons import fit_with_baseline, level
            from hawkesdl.learners.training.timeline import Timeline, check_no_fixed_delay

            intensity, *ratios = heads
            history, offset = history and history.strictly(), specification.offset_on(events)
            events = replace(events, frame=at_events(events, intensity.covariates, history))
            if history is not None and not linear and set(intensity.covariates) & set(history.names):
                check_no_fixed_delay(events)
            timeline = Timeline.of(events, intensity, history, specification, specification.seed, offset)
            scalings = team.map(
                lambda name: scale(timeline.column(name) if name in intensity.covariates else events.frame[name]), names
            )
            by_name = dict(zip(names, scalings, strict=True))
            seen = timeline.observations(intensity, by_name, codes)
            timeline = timeline.without_history()
            others = ratio_data(ratios, scalings, events.frame[names].iloc[in_time], codes[in_time], subjects)
            trained, factor = fit_with_baseline(timeline, seen, others, model, linear, lambda some: train(some, team))
            if isinstance(ensemble := trained[0].function, Ensemble) and trained[0].report["plan"] == "blend":
                if len(events) <= _MEMORISED_EVENTS:
                    timeline = Timeline.of(events, intensity, history, specification, specification.seed + 1, offset)
                    seen = timeline.observations(intensity, by_name, codes)
                level(ensemble, seen if factor is None else seen.under(factor.by_type(timeline.times)))
            kind: type[NetworkModel] = NetworkIntensityModel
            type_covariates = intensity.covariates
        else:
            frame = events.frame[names].iloc[in_time]
            scalings = team.map(lambda name: scale(frame[name]), names)
            if not kept:
                scalings = team.run(lambda: with_own_shapes(scalings, frame, codes[in_time], recipe))
            trained, factor = train(ratio_data(heads, scalings, frame, codes[in_time], subjects), team), None
            kind, type_covariates = NetworkModel, model.type_covariates or ()
    report = report_of([head.report for head in trained])
    if factor is not None:
        report |= factor.summary()
    return kind(
        method=model.method,
        classes=classes,
        type_covariates=type_covariates,
        mark_covariates=mark_covariates(model, classes),
        history=history,
        scalings=scalings,
        functions=[head.function for head in trained],
        report=report,
        curves=curve_table({head.function.head.name: head.course.curve for head in trained}),
        threads=threads,
        factor=factor,
    )


def subjects_of(events: EventTable) -> np.ndarray:
    """The code of each event's subject. In a sample of a large source, a window's events need not be together."""
    if "window" not in events.frame:
        return np.zeros(len(events), np.int32)
    codes, labels = pd.factorize(events.frame["window"])
    return events.subjects.astype(np.int32)[pd.Index(events.windows["window"]).get_indexer(labels)][codes]


def ratio_data(
    heads: list[Head], scalings: list[Scaling], frame: pd.DataFrame, codes: np.ndarray, subjects: np.ndarray | None
) -> list[HeadData]:
    encoded, found = encode(scalings, frame, heads), []
    by_name = {scaling.name: scaling for scaling in scalings}
    for head in heads:
        inputs = [row for name in head.covariates for row in encoded[name]]
        of_inputs = tuple(by_name[name] for name in head.covariates for _ in encoded[name])
        found.append(HeadData(head, inputs, codes, scalings=of_inputs, subjects=subjects))
    return found


def report_of(heads: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "parameters": sum(head["parameters"] for head in heads),
        "ensemble": max(head["members"] for head in heads),
        "steps": sum(head["steps"] for head in heads),
        "stopped": "; ".join(sorted({head["stopped"] for head in heads})),
        "heads": heads,
    }
