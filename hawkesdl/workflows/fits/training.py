"""The steps of a fit: open its events, hold out the last, and train a learner on the rest."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from hawkesdl.config.tree import Config
from hawkesdl.events.chunks.latest import latest, window_tails
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.chunks.totals import TrainingTotals
from hawkesdl.events.seen.trained_on import TrainedOn
from hawkesdl.events.split import DEFAULT_HOLDOUT
from hawkesdl.events.table import EventTable
from hawkesdl.learners.joint import fit_joint
from hawkesdl.markets.likeness import remark_on_unapplied
from hawkesdl.models.interface import FittedModel
from hawkesdl.models.intervals import check_intervals, fit_intervals
from hawkesdl.seeds import derive
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.data.default_data import choose_source
from hawkesdl.workflows.fits import pooling
from hawkesdl.workflows.fits.fitted import Fit
from hawkesdl.workflows.fits.memory import Memory
from hawkesdl.workflows.specifying.problem import (
    Problem,
    holdout_share,
    with_usable_method,
)
from hawkesdl.workflows.specifying.unread_columns import check_columns, check_ignored

_SEVERAL = list | tuple | Mapping


def as_sources(data: inputs.Data | pooling.Several | None) -> pooling.Several | None:
    """One table as a pool of one, whose events say which source they are of."""
    return data if isinstance(data, _SEVERAL | None) else [data]


def open_and_split(
    data: inputs.Data | pooling.Several | None,
    states: inputs.Table | None,
    config: Config,
    earlier: Fit | None,
    keep: bool,
) -> tuple[Source[Dataset], int, Config]:
    """The events, the cut before those that are held out, and `config` with their source and holdout written out."""
    sources = config.data if data is None else data
    # With an outcome to model, events that turn out to be of one class get a model of time.
    timed = with_usable_method(config.model).of_intensities or bool(config.model.outcome_heads)
    if isinstance(sources, _SEVERAL):
        share = DEFAULT_HOLDOUT if config.training.holdout is None else config.training.holdout
        dataset, cut = pooling.pool(sources, config, states, share, timed, earlier)
        source, named = Source.of(dataset), config.changed({"data": pooling.paths_of(sources), "simulation": None})
    else:
        one = cast(inputs.Data | None, data)
        source = choose_source(one, config, states, keep=keep, between_events=timed)
        if earlier is None:  # a later table need not have what the first fit ignored
            check_ignored(config.model, source.table.covariates)
        check_columns(source.table, config)
        share = holdout_share(source.table, config)
        cut, named = source.training_cut(share), inputs.naming_source(config, source.table, one, states)
    remark_on_unapplied(config.ingest, source.table)
    return source, cut, named.changed({"training.holdout": share})


def reading_notice(problem: Problem, cut: int, config: Config) -> str:
    if config.intervals.level is not None:
        return f"Intervals need all {cut:,} training events in memory at once."
    chunks = len(problem.source.before(cut).parts())
    return f"The {cut:,} training events are on disk, in {chunks} chunks."


def train(problem: Problem, cut: int, config: Config, earlier: Fit | None = None) -> Fit:
    """Fit the events before `cut`, and hold out the rest. This prints and writes nothing."""
    dataset, learner, specification = problem.dataset, problem.learner, problem.specification
    source, classes, asked = problem.source, specification.classes, specification.model
    training = source.reading(problem.covariates).before(cut)
    if config.intervals.level is not None:
        check_intervals(cut)
    if config.intervals.level is not None or not training.is_large:
        training = Source.of(training.whole())
    computed = {*dataset.history_names, *(specification.delays.names if specification.delays else ())}
    measured = tuple(name for name in asked.type_covariates or () if name not in computed)
    trace = TrainedOn.of if earlier is None else earlier.memory.trained_on.followed_by
    totals, held_out = TrainingTotals.of(training, classes), source.between(cut) if cut < len(source) else None
    kept = latest(training, problem.covariates) if asked.of_intensities else None
    memory = Memory(
        held_out=held_out,
        trained_on=trace(source.before(cut), classes.without_marks(), measured),
        windows=totals.windows,
        training=kept,
        window_tails=None if kept is None else window_tails(training, problem.covariates, kept, len(totals.windows)),
        reads_source=source.stored is not None,
    )
    learner.imported()  # no part of the fit's time
    clock = time.perf_counter()
    joint = fit_joint(learner, training, specification)
    metrics = {
        "method": asked.method,
        "learner": asked.learner_name,
        "events": cut,
        "held_out_events": 0 if held_out is None else sum(map(len, held_out.plain().held_out())),
        "duration": totals.duration,
        **joint.summary(),
        "seconds": time.perf_counter() - clock,
    }
    if earlier is not None and specification.start is not None:
        metrics["started_from"] = str(earlier.run.path) if earlier.run else "a fit in memory"
    if config.intervals.level is not None:

        def refit(half: EventTable, seed: int) -> FittedModel:
            without_heads = replace(specification, model=asked.without_outcome_heads(), seed=seed)
            return fit_joint(learner, half, without_heads).model

        clock = time.perf_counter()
        intervals = fit_intervals(
            joint.model,
            training.whole(),
            config.intervals,
            refit,
            derive(config.seed, "bootstrap"),
            asked.of_intensities,
            learner.learns_history,
        )
        memory = replace(memory, intervals=intervals)
        metrics |= {"interval_level": intervals.level, "interval_seconds": time.perf_counter() - clock}
    origin = {
        "seeds": {"root": config.seed, "training": specification.seed},
        "parent": dataset.run and str(dataset.run.path),
        "inputs": dataset.inputs,
        "facts": dataset.facts,
        "observed": dataset.observed.model_dump(),
        "class_counts": totals.counts,
        "timed_share": totals.timed / cut,
    }
    return Fit(joint, config, metrics, origin, dataset.truth, memory, drawn_from=dataset.drawn_from)
