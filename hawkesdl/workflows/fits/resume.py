"""`fit --from`: continue training an earlier fit, with its settings, its classes and its history covariates."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from hawkesdl.config.tree import Config, ConfigSource, Origin, unwritten
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.between.features import measured
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.history import History, with_history
from hawkesdl.events.table import SOURCES
from hawkesdl.learners.registry import find_learner
from hawkesdl.learners.specification import Start
from hawkesdl.models.baseline.choice import propose_baseline
from hawkesdl.models.domain import Facts
from hawkesdl.models.interface import covariates_of
from hawkesdl.notices import notify
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.fits.fitted import Fit
from hawkesdl.workflows.specifying.problem import Problem, specify_source
from hawkesdl.workflows.specifying.unread_settings import setting_defaults

_FIXED_SECTIONS = ("model", "network", "history")
_MOST_LOST = 0.02  # of the events, whose covariate the earlier scaling may clip
_JUDGED_EVENTS, _LEARNABLE_CATEGORY = 50_000, 20


def config_after(earlier: Fit, given: ConfigSource) -> Config:
    """The earlier fit's settings, less its events."""
    if given is not None:
        raise ConfigError("--from takes the settings of the earlier fit. Leave out the config, and use --set.")
    cleared = dict.fromkeys(("data", "states", "simulation", "intervals.level"))
    if not isinstance(earlier.config.training.holdout, float):  # a date is no use for later events
        cleared["training.holdout"] = None
    return earlier.config.changed(cleared | {"table": earlier.reading.model_dump()})


def inherited_origins(changes: Mapping[str, Any]) -> dict[str, Origin]:
    """Every setting but the user's `changes` comes from the earlier fit."""
    return unwritten(dict.fromkeys(setting_defaults(), "run"), changes)


def can_resume(earlier: Fit, config: Config) -> bool:
    for section in _FIXED_SECTIONS:
        then, now = (getattr(settings, section).model_dump() for settings in (earlier.config, config))
        if changed := [key for key in then if then[key] != now[key] and key != "ignored_columns"]:
            raise ConfigError(f"--from keeps the earlier fit's {section}.{changed[0]}. To change it, leave out --from.")
    if not find_learner(config.model.learner).resumes:
        notify(f"The {config.model.learner_name} learner cannot start from a model, so only its settings are kept.")
        return False
    if config.intervals.level is not None:
        raise ConfigError("Intervals cannot allow for the error of the earlier fit. Leave out --from or --intervals.")
    return True


def with_time_scales_of(earlier: Fit, config: Config) -> Config:
    """Its covariates name history columns by their scales, which other events would choose otherwise."""
    history = earlier.model.history
    if history is None or not set(history.names) & set(config.model.named_covariates):
        return config
    return config.changed({"history.scales": history.scales})


def seen_cut(earlier: Fit, source: Source[Dataset]) -> int:
    """The cut after every event that the earlier fit was trained on."""
    chunks = zip(source.plain().chunks(), earlier.seen_by_chunk(source), strict=True)
    seen = np.concatenate([in_chunk[chunk.in_order_of_time(chunk.frame)] for chunk, in_chunk in chunks])
    return source.cut_at(1 - int(seen[::-1].argmax()) / len(seen)) if seen.any() else 0


def moved_cut(cut: int, seen: int) -> int:
    if seen > cut:
        notify(f"The earlier fit was trained on {seen - cut:,} of the events to hold out, so they are fitted too.")
    return max(cut, seen)


def resumed(earlier: Fit, source: Source[Dataset], config: Config, cut: int) -> tuple[Problem, int]:
    """The problem, and a cut after every event that the earlier fit was trained on."""
    model, facts = earlier.model, earlier.origin["facts"]
    earlier.domain.check_alike(source.table.facts)
    for chunk in source.plain().chunks():
        if len(unknown := np.flatnonzero(model.classes.codes(chunk.frame) < 0)):
            labels = chunk.frame.filter(["type", "mark"]).iloc[unknown[0]].tolist()
            raise DataError(f"The earlier fit has no class {'_'.join(map(str, labels))!r}. Leave out --from.")
    if (delays := earlier.joint.delays) is not None:
        source = source.changed(delays.added_to)
    source = source.changed(partial(_with_covariates, covariates_of(model), cast(Any, model).history_recipe, facts))
    # Pooled sources were each cut already, and past the cut they repeat earlier events as the past of later ones.
    seen = seen_cut(earlier, source.before(cut) if SOURCES in source.table.facts else source)
    cut = moved_cut(cut, seen)
    no_search = {} if delays else {"model.delays": False}
    problem = specify_source(source, config.changed({"history": {}} | no_search), cut)
    sample = next(problem.source.before(cut).chunks(spread=True))
    is_stale = _has_moved(model, sample.frame) or _has_stale_baseline(model, problem, sample)
    start = None if is_stale else Start(model, seen / cut)
    specification = replace(problem.specification, classes=model.classes, start=start)
    return replace(problem, specification=specification), cut


def _has_moved(model: Any, frame: pd.DataFrame) -> bool:
    """Whether the earlier weights, which suit only their own scaling, would hide part of a covariate. It says so."""
    frame = frame.iloc[:: 1 + len(frame) // _JUDGED_EVENTS]
    moved = {
        scaling.name: share
        for scaling in model.scalings
        if scaling.name in frame
        and (share := scaling.share_lost(frame[scaling.name]))
        and (share > _MOST_LOST or _has_new_category(scaling, frame[scaling.name]))
        and frame[scaling.name].nunique(dropna=False) > 1  # a single new value only moves the constant
    }
    if moved:
        name = max(moved, key=moved.__getitem__)
        notify(
            f"In {moved[name]:.1%} of the events, {name!r} has values unlike any that the earlier fit saw. "
            "So only its settings are kept, and the weights start afresh."
        )
    return bool(moved)


def _has_new_category(scaling: Any, column: pd.Series) -> bool:
    """With enough events to learn from."""
    sizes = column.dropna().astype(str).value_counts() if scaling.kind == "category" else pd.Series()
    return any(size >= _LEARNABLE_CATEGORY and label not in scaling.levels for label, size in sizes.items())


def _has_stale_baseline(model: Any, problem: Problem, events: Dataset) -> bool:
    """A learned past is tied to its baseline, and would take a new trend or cycle for excitation. It says so."""
    settings = problem.specification.model
    if not (settings.of_intensities and problem.learner.learns_history):
        return False
    proposal = propose_baseline(events, settings, bool(measured(model.type_covariates, model.history)))
    if is_stale := proposal is not None and proposal.clearly_beats(model.baseline):
        notify("The rate has a trend or cycle that the earlier fit lacks. So only its settings are kept.")
    return is_stale


def _with_covariates(names: tuple[str, ...], history: History | None, facts: Facts, events: Dataset) -> Dataset:
    events = inputs.with_derived(events, names, facts)
    if history is None:
        return events
    events = inputs.with_history_of(events, history)
    return replace(events, frame=with_history(events.frame, history), history=history)
