"""`fit`: choose the events, hold out the last, settle what to fit, and hand it to the learner."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from threading import Thread
from typing import Any, cast

from hawkesdl.config.overrides import Overrides, flag_changes, parse_overrides
from hawkesdl.config.tree import Config, ConfigSource, load_config, setting_origins
from hawkesdl.errors import ConfigError
from hawkesdl.events.chunks.latest import latest, window_tails
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.chunks.totals import TrainingTotals
from hawkesdl.events.seen.trained_on import TrainedOn
from hawkesdl.events.table import SOURCES, EventTable
from hawkesdl.learners.registry import find_learner, is_classifier
from hawkesdl.models.interface import FittedModel
from hawkesdl.models.intervals import check_intervals, fit_intervals
from hawkesdl.models.settings import LearnerChoice
from hawkesdl.notices import notify
from hawkesdl.runs import store
from hawkesdl.runs.recording import check_free, new_run
from hawkesdl.seeds import derive
from hawkesdl.workflows import inputs, pooling
from hawkesdl.workflows.dataset import Dataset
from hawkesdl.workflows.default_data import choose_source
from hawkesdl.workflows.default_learner import specify_by_default
from hawkesdl.workflows.fitted import Fit, choose_fit, label_of
from hawkesdl.workflows.memory import Memory
from hawkesdl.workflows.resume import can_resume, config_after, inherited_origins, resumed
from hawkesdl.workflows.specify import DEFAULT_HOLDOUT, Problem, holdout_share, specify_source, with_usable_method
from hawkesdl.workflows.unread_columns import check_columns, check_ignored
from hawkesdl.workflows.unread_settings import as_read, check_states_are_read, with_needed_learner

_SEVERAL = list | tuple | Mapping


def fit(
    data: inputs.Data | pooling.Several | None = None,
    config: ConfigSource = None,
    *,
    method: str | None = None,
    learner: LearnerChoice | None = None,
    type_covariates: Sequence[str] | None = None,
    mark_covariates: Sequence[str] | Mapping[Any, Sequence[str]] | None = None,
    states: inputs.Table | None = None,
    history: bool | None = None,
    holdout: float | str | date | None = None,
    start: Fit | str | Path | store.Run | None = None,
    intervals: float | None = None,
    device: str | None = None,
    seed: int | None = None,
    overrides: Overrides = None,
    out: store.Out | None = None,
) -> Fit:
    """Fit a model to a DataFrame, a table, a run or a Dataset. With `out`, save it as a run.

    A list of data, or a dictionary of them by name, is pooled.
    The keywords are the flags of `hawkesdl fit`. They win over `overrides`, which win over `config`.
    `start` is `--from`: an earlier fit to continue training.
    """
    if is_classifier(learner):
        raise ConfigError(
            "A classifier cannot be saved as a fit. Rank it with compare(data, models={name: classifier})."
        )
    earlier = None if start is None else choose_fit(start, device)
    flags = {
        "method": method,
        "learner": learner,
        "type_covariates": type_covariates,
        "mark_covariates": mark_covariates,
        "holdout": holdout,
        "intervals": intervals,
        "device": device,
        "history": history,
        "seed": seed,
    }
    changes = parse_overrides(overrides) | flag_changes(flags)
    settings = with_needed_learner(load_config(config if earlier is None else config_after(earlier, config), changes))
    origins = setting_origins(config, changes) if earlier is None else inherited_origins(changes)
    model = with_usable_method(settings.model)
    if method is not None and model.method != method:
        raise ConfigError(
            f"--learner {model.learner_name} is fitted by --method {model.method}, not {method}. Leave out --method."
        )
    if earlier is not None and not can_resume(earlier, settings):
        earlier = None
    (settings,) = as_read([settings], origins)
    if states is not None or (settings.states is not None and "states" not in origins):
        check_states_are_read([model])
    check_free(out)
    # Reading and hashing leave the interpreter free, so the learner's libraries load meanwhile.
    Thread(target=find_learner(model.learner).imported).start()
    source, cut, named = _open_and_split(data, states, settings, earlier, keep=out is not None)
    if "mark" not in source.table.frame:
        (settings,) = as_read([settings], origins, marked=False)
    if earlier is None:
        problem = specify_source(source, settings, cut, specify_by_default)
    else:
        problem, cut = resumed(earlier, source, settings, cut)
    problem.announce(settings.model)
    if settings.training.holdout is None and (share := named.training.holdout):
        notify(f"Holding out the last {share:.0%} of the events for evaluate; --holdout 0 fits them all.")
    if problem.source.before(cut).is_large:
        notify(_reading_notice(problem, cut, settings))
    recorded = problem.recorded(named)
    if out is None:
        return train(problem, cut, recorded, earlier)
    with new_run("fit", label_of(recorded.model), out) as draft:
        fitted = train(problem, cut, recorded, earlier)
        fitted.record(draft)
    return fitted.saved_in(store.open_run(draft.path))


def _reading_notice(problem: Problem, cut: int, config: Config) -> str:
    if config.intervals.level is not None:
        return f"Intervals need all {cut:,} training events in memory at once."
    if not problem.learner.streams:
        return f"The {problem.specification.model.learner_name} learner needs all {cut:,} training events in memory."
    chunks = len(problem.source.before(cut).parts())
    return f"Fitting a sample first, and then all {cut:,} training events in {chunks} chunks."


def _open_and_split(
    data: inputs.Data | pooling.Several | None,
    states: inputs.Table | None,
    config: Config,
    earlier: Fit | None,
    keep: bool,
) -> tuple[Source[Dataset], int, Config]:
    """The events, the cut before those that are held out, and `config` with their source and holdout written out."""
    sources, timed = config.data if data is None else data, with_usable_method(config.model).of_intensities
    if earlier is not None and SOURCES in earlier.origin["facts"] and not isinstance(sources, _SEVERAL | None):
        sources = [sources]  # so that its events say which source they are of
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
    return source, cut, named.changed({"training.holdout": share})


def train(problem: Problem, cut: int, config: Config, earlier: Fit | None = None) -> Fit:
    """Fit the events before `cut`, and hold out the rest. This prints and writes nothing."""
    dataset, learner, specification = problem.dataset, problem.learner, problem.specification
    source, classes, asked = problem.source, specification.classes, specification.model
    training = source.reading(problem.covariates).before(cut)
    if config.intervals.level is not None:
        check_intervals(asked, cut, learner.learns_history)
    if config.intervals.level is not None or not (training.is_large and learner.streams):
        training = Source.of(training.whole())
    measured = tuple(name for name in asked.type_covariates or () if name not in dataset.history_names)
    trace = TrainedOn.of if earlier is None else earlier.memory.trained_on.followed_by
    totals, held_out = TrainingTotals.of(training, classes), source.between(cut) if cut < len(source) else None
    kept = latest(training, problem.covariates) if asked.of_intensities else None
    memory = Memory(
        held_out=held_out,
        trained_on=trace(training if source.stored is None else source.before(cut), classes.without_marks(), measured),
        windows=totals.windows,
        training=kept,
        window_tails=None if kept is None else window_tails(training, problem.covariates, kept, len(totals.windows)),
        reads_source=source.stored is not None,
    )
    learner.imported()  # no part of the fit's time
    clock = time.perf_counter()
    model = learner.fit(training, specification)
    metrics = {
        "method": asked.method,
        "learner": asked.learner_name,
        **problem.choice,
        "events": cut,
        "held_out_events": 0 if held_out is None else sum(map(len, held_out.plain().held_out())),
        "duration": totals.duration,
        **model.summary(),
        "seconds": time.perf_counter() - clock,
    }
    if earlier is not None and specification.start is not None:
        metrics["started_from"] = str(earlier.run.path) if earlier.run else "a fit in memory"
    if config.intervals.level is not None:

        def refit(half: EventTable, seed: int) -> FittedModel:
            return learner.fit(half, replace(specification, seed=seed))

        clock = time.perf_counter()
        intervals = fit_intervals(model, training.whole(), config.intervals, refit, derive(config.seed, "bootstrap"))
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
    return Fit(model, config, metrics, origin, dataset.truth, memory, drawn_from=dataset.drawn_from)
