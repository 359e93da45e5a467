"""`fit`: choose the events, settle the defaults, keep the last events aside, train."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from threading import Thread
from typing import Any

from hawkesdl.errors import ConfigError
from hawkesdl.events.classes import Classes
from hawkesdl.events.covariates import choose_covariates, mark_covariate_names
from hawkesdl.events.table import EventTable
from hawkesdl.experiments.configuration.config import Config, ConfigSource, load_config
from hawkesdl.experiments.configuration.overrides import Overrides
from hawkesdl.experiments.data import sources
from hawkesdl.experiments.data.datasets import Dataset, counts_by_name
from hawkesdl.experiments.fits.fingerprints import Fingerprints
from hawkesdl.experiments.fits.fitted import Fit, Holdout, label_of
from hawkesdl.experiments.fits.intensity_defaults import for_hawkes, for_intensities
from hawkesdl.experiments.fits.learners import learn, learner_module
from hawkesdl.experiments.notices import notify
from hawkesdl.experiments.storage import runs
from hawkesdl.experiments.storage.recording import check_free, new_run
from hawkesdl.seeds import derive

DEFAULT_HOLDOUT = 0.2


def fit(
    data: sources.Data | None = None,
    config: ConfigSource = None,
    *,
    method: str | None = None,
    learner: str | None = None,
    type_covariates: Sequence[str] | None = None,
    mark_covariates: Sequence[str] | Mapping[Any, Sequence[str]] | None = None,
    states: sources.Table | None = None,
    history: bool | None = None,
    holdout: float | None = None,
    intervals: float | None = None,
    device: str | None = None,
    seed: int | None = None,
    overrides: Overrides = None,
    out: runs.Out | None = None,
) -> Fit:
    """Fit a model to a DataFrame, a table, a run or a Dataset. With `out`, save it as a run.

    The keywords are the flags of `hawkesdl fit`. They win over `overrides`, which win over `config`.
    """
    settings = load_config(
        config,
        overrides,
        method=method,
        learner=learner,
        type_covariates=type_covariates,
        mark_covariates=mark_covariates,
        holdout=holdout,
        intervals=intervals,
        device=device,
        history=history,
        seed=seed,
    )
    if settings.model.learner == "hawkes" and method not in (None, "likelihood", "mixed"):
        raise ConfigError(
            f"--learner hawkes is fitted by its likelihood, not by --method {method}. Leave out --method."
        )
    check_free(out)
    # Reading and hashing leave the interpreter free, so torch loads meanwhile.
    Thread(target=import_module, args=[learner_module(settings)]).start()
    between_events, asked_holdout = settings.model.of_intensities, settings.training.holdout
    dataset = sources.choose_data(data, settings, states, keep=out is not None, between_events=between_events)
    dataset, settings = prepare(dataset, sources.naming_source(settings, dataset, data, states))
    if asked_holdout is None and settings.training.holdout:
        notify(f"Keeping the last {DEFAULT_HOLDOUT:.0%} of the events aside for evaluate; --holdout 0 fits them all.")
    if out is None:
        return _train_with_intervals(dataset, settings)
    with new_run("fit", label_of(settings), out) as draft:
        fitted = _train_with_intervals(dataset, settings)
        fitted.record(draft)
    return replace(fitted, run=runs.open_run(draft.path))


def prepare(dataset: Dataset, config: Config, aloud: bool = True) -> tuple[Dataset, Config]:
    """Add the history that `config` asks for, and settle its covariates and holdout, saying which were chosen."""
    asked, holdout = config.model, config.training.holdout
    if holdout is None:
        holdout = 0 if dataset.truth is not None else DEFAULT_HOLDOUT
    if asked.learner == "hawkes":
        config = for_hawkes(config)
    else:
        dataset, config = _with_covariates(dataset, config, dataset.training_rows(holdout), aloud)
    return dataset, config.changed({"training.holdout": holdout})


def _with_covariates(dataset: Dataset, config: Config, training_rows: int, aloud: bool) -> tuple[Dataset, Config]:
    asked = config.model
    config = for_intensities(dataset, config) if asked.of_intensities else config
    dataset = sources.with_asked_history(dataset, config.history, training_rows)
    type_covariates, mark_covariates = choose_covariates(dataset, asked.type_covariates, asked.mark_covariates)
    if config.history.enabled and dataset.history is not None:
        type_covariates, mark_covariates = _joined_by_history(type_covariates, mark_covariates, dataset.history.names)
        type_covariates = type_covariates or (dataset.history.names if asked.of_intensities else ())
    if aloud and asked.type_covariates != type_covariates:
        notify(f"Type covariates: {_listed(type_covariates, dataset)}.")
    if aloud and asked.mark_covariates != mark_covariates and "mark" in dataset.frame and asked.method != "ratio":
        notify(f"Mark covariates: {_listed(mark_covariate_names(mark_covariates), dataset)}.")
    changes = {"model.type_covariates": type_covariates, "model.mark_covariates": mark_covariates}
    return dataset, config.changed(changes)


def train(dataset: Dataset, config: Config) -> Fit:
    """Fit what `prepare` returned. This prints and writes nothing."""
    cut = dataset.training_rows(config.training.holdout or 0)
    events = dataset if cut == len(dataset) else dataset.part(0, cut)
    classes = _classes(dataset)
    measured = tuple(name for name in config.model.type_covariates or () if name not in dataset.history_names)
    trained_on = Fingerprints.of(events.frame, classes.without_marks(), measured)
    counts, held_out = counts_by_name(events, classes), Holdout.of(dataset, cut)

    import_module(learner_module(config))  # no part of the fit's time
    clock, seed = time.perf_counter(), derive(config.seed, "training")
    model = learn(events, config, classes)
    metrics = {
        "method": config.model.method,
        "learner": config.model.learner,
        "events": cut,
        "held_out_events": len(dataset) - cut,
        **({"duration": events.duration} if config.model.of_intensities else {}),
        **model.summary(),
        "seconds": time.perf_counter() - clock,
    }
    origin = {
        "seeds": {"root": config.seed, "training": seed},
        "parent": dataset.run and str(dataset.run.path),
        "inputs": dataset.inputs,
        "facts": dataset.facts,
        "class_counts": counts,
    }
    return Fit(model, config, metrics, origin, dataset.truth, lambda: held_out, lambda: trained_on)


def _train_with_intervals(dataset: Dataset, config: Config) -> Fit:
    if config.intervals.level is None:
        return train(dataset, config)

    from hawkesdl.estimation.fitting import fit_model
    from hawkesdl.estimation.intervals.halves import check_intervals, fit_intervals

    events = dataset.part(0, dataset.training_rows(config.training.holdout or 0))
    check_intervals(config.model, len(events))
    fitted, clock = train(dataset, config), time.perf_counter()
    model: Any = fitted.model

    def refit(half: EventTable, seed: int) -> Any:
        return fit_model(half, config.model, config.network, config.training, seed, model.classes, model.scalings)

    intervals = fit_intervals(model, events, config.intervals, refit, derive(config.seed, "bootstrap"))
    metrics = fitted.metrics | {"interval_level": intervals.level, "interval_seconds": time.perf_counter() - clock}
    return replace(fitted, metrics=metrics, _intervals=lambda: intervals)


def _classes(dataset: Dataset) -> Classes:
    """A short sample may lack a class that its process has, and that a fresh sample will show."""
    if dataset.truth is None:
        return Classes.of(dataset.frame)

    from hawkesdl.simulation.process import Process

    return Process(dataset.truth).classes


def _listed(names: tuple[str, ...], dataset: Dataset) -> str:
    own = [name for name in names if name not in dataset.history_names]
    computed = len(names) - len(own)
    return ", ".join(own + [f"{computed} computed from earlier events"] * (computed > 0)) or "none"


def _joined_by_history(
    type_covariates: tuple[str, ...], mark_covariates: Any, history: Sequence[str]
) -> tuple[Any, Any]:
    """History that was asked for joins the named covariates, unless they already choose among its columns."""
    if set(history) & {*type_covariates, *mark_covariate_names(mark_covariates)}:
        return type_covariates, mark_covariates
    if isinstance(mark_covariates, Mapping):
        return (*type_covariates, *history), {label: (*names, *history) for label, names in mark_covariates.items()}
    return (*type_covariates, *history), (*mark_covariates, *history)
