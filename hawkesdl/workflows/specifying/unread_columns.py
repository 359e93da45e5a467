"""Every column of a table is read or answered for.

A fit takes each row for one event of one stream. A column that says otherwise stops it, until the user says what it is.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from hawkesdl.config.tree import Config
from hawkesdl.errors import ConfigError, DataError, suggestion
from hawkesdl.events.between.held_covariates import held_names
from hawkesdl.events.history import HISTORY_PREFIX
from hawkesdl.events.observed.counting_process import RUNNING_COUNTS
from hawkesdl.events.observed.hindsight import HINDSIGHT
from hawkesdl.events.observed.restarts import OVERLAP, RESTARTING, covered_share, groups_of, holds_labels
from hawkesdl.events.reading.layout import folded
from hawkesdl.events.settings import HistorySettings
from hawkesdl.events.table import MATERIAL_SHARE
from hawkesdl.learners.registry import find_learner
from hawkesdl.models.settings import ModelSettings
from hawkesdl.workflows.data.dataset import Dataset

# Words of a name that say nothing of what it holds.
_FILLERS = {"", "id", "no", "nr", "num", "number", "idx", "index", "name", "of", "is", "flag", "right"}
_WINDOW_NAMES = {
    *("trial", "session", "run", "episode", "sequence", "seq", "series", "replicate", "replication", "rep"),
    *("realisation", "realization", "experiment", "recording", "cascade", "day", "date"),
    *("subject", "participant", "patient", "person", "user", "customer", "individual", "id"),
}
_COUNT_NAMES = {"count", "counts", "cnt", "event count", "n events", "events", "multiplicity"}
_VAGUE_COUNT_NAMES = {"n", "freq", "frequency", "weight", "cases"}  # which are as often covariates
_STATUS_NAMES = {"status", "event status", "censored", "censor", "censoring", "cens", "observed", "event", "occurred"}
_NO_EVENT = re.compile(r"(?i)cens|alive|lost|dropout|withdr|^(no|none|n|false|f|0)$")
_MOST_STATUSES = 10
_FINE_TICK = 0.01  # of the mean wait. Rows that far apart are no totals per period
_INTERLEAVED = 0.1  # of the rows, at which the value changes. Days of the week come back too, but in long runs
_LEAST_ROWS, _LEAST_CENSORED = 20, 10  # with fewer, chance gives the pattern


def without_ignored(dataset: Dataset, model: ModelSettings) -> Dataset:
    if not (ignored := [*model.ignored_columns, *unnamed_running_counts(dataset, model)]):
        return dataset

    def kept(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return names and tuple(name for name in names if name not in ignored)

    return replace(
        dataset,
        frame=dataset.frame.drop(columns=[name for name in ignored if name in dataset.covariates]),
        type_covariates=kept(dataset.type_covariates),
        mark_covariates=kept(dataset.mark_covariates),
    )


def unnamed_running_counts(dataset: Dataset, model: ModelSettings) -> list[str]:
    """A treatment changes a subject's count of events, so adjusting for that count would hide part of its effect."""
    answered = {folded(name) for name in (*model.named_covariates, *model.ignored_columns)}
    return [name for name in cast(list[str], dataset.facts.get(RUNNING_COUNTS, [])) if folded(name) not in answered]


def check_ignored(model: ModelSettings, present: Collection[str]) -> None:
    for name in model.ignored_columns:
        if name in model.named_covariates:
            raise ConfigError(f"{name!r} is both a covariate and in model.ignored_columns. Take it out of one.")
        if name not in present:
            raise ConfigError(
                f"model.ignored_columns names {name!r}, which is no covariate of the events. "
                f"{suggestion(name, present) or 'Leave it out.'}"
            )


def check_columns(dataset: Dataset, config: Config) -> None:
    """Stop on a column that could change what the rows mean, unless it is named as a covariate or as ignored."""
    model, learner = config.model, find_learner(config.model.learner)
    held = held_names(dataset)
    of_states = () if dataset.states is None else dataset.states.columns.difference(held)
    if not (names := [name for name in unanswered_columns(dataset, model) if name not in of_states]):
        return
    of_rates = model.of_intensities or learner.has_kernels or dataset.frame["type"].nunique() == 1
    timed = (
        of_rates
        or learner.learns_history
        or config.history not in (HistorySettings(), HistorySettings(enabled=False))
        or any(name.startswith(HISTORY_PREFIX) for name in (*model.named_covariates, *dataset.history_names))
    )
    hindsight = cast(dict[str, str], dataset.facts.get(HINDSIGHT, {}))
    for name in names:
        by_default = model.type_covariates is None and (name in held or not learner.has_kernels)
        if name in hindsight and by_default and of_rates:
            raise DataError(
                f"The column {name!r} tells {hindsight[name]}, so it was not known beforehand and cannot be a "
                f"covariate. Leave it out with --set model.ignored_columns={name}."
            )
        if name in held:  # it describes a time at risk, so at worst it is that time's outcome
            doubt = _of_status(dataset, name, True) if by_default and _gist(name) in _STATUS_NAMES else None
        else:
            doubt = (
                _of_windows(dataset, name, by_default and not timed)
                or (None if config.table.has_counts else _of_counts(dataset, name, by_default, of_rates))
                or _of_status(dataset, name, by_default)
            )
        if doubt:
            as_covariate = "name it in --type-covariates, or " if name in held or not learner.has_kernels else ""
            raise DataError(f"{doubt} Otherwise, {as_covariate}leave it out with --set model.ignored_columns={name}.")


def unanswered_columns(dataset: Dataset, model: ModelSettings) -> list[str]:
    """Those of a user's table that `model` does not name. A run says itself what its columns are."""
    if dataset.type_covariates is not None:
        return []
    answered = {folded(name) for name in (*model.named_covariates, *model.ignored_columns, *dataset.history_names)}
    return [name for name in dataset.covariates if folded(name) not in answered]


def _of_windows(dataset: Dataset, name: str, harmless: bool) -> str | None:
    """harmless: it is a covariate of a fit that reads no times, so its name alone is no reason to stop."""
    frame = dataset.frame
    remedy = (
        "If each value is a separate recording, join it with 'window' into one column of that name."
        if "window" in frame
        else f"If each value is a separate recording, make it the `window` with --set table.columns.window={name}."
    )
    if name in dataset.facts.get(RESTARTING, ()):  # type: ignore[operator]
        return (
            f"The times start again with each value of {name!r}, and a fit would stack them into one stream. {remedy}"
        )
    if harmless or _gist(name) not in _WINDOW_NAMES or not holds_labels(frame[name]):
        return None
    groups = groups_of(frame, name)
    count = groups.max() + 1
    if count > len(frame) / 2:
        return None
    covered, changes = covered_share(frame, groups), np.count_nonzero(np.diff(groups))
    if covered > OVERLAP and changes > _INTERLEAVED * len(frame):
        return f"The values of {name!r} run side by side, and a fit would stack them into one stream. {remedy}"
    if covered < 1 - MATERIAL_SHARE - 3 * count / len(frame):  # one wait lies between any two
        return f"Time passes between the values of {name!r}, and a fit would count it as observed. {remedy}"
    return None


def _of_counts(dataset: Dataset, name: str, by_default: bool, of_rates: bool) -> str | None:
    values, gist = dataset.frame[name], _gist(name)
    if values.dtype.kind not in "iuf" or not values.min() >= 0 or (values == 1).all():
        return None
    named = gist in _COUNT_NAMES or (gist in _VAGUE_COUNT_NAMES and not by_default and values.min() <= 1)
    if by_default and not of_rates and dataset.observed.tick * len(dataset) < _FINE_TICK * dataset.duration:
        return None  # a covariate of what each row is, whatever it counts
    if not (named or of_rates) or not holds_labels(values) or not (named or _has_a_row_per_tick(dataset)):
        return None
    return (
        f"The column {name!r} looks like a number of events, but a fit takes each row for one event. If it is, use "
        f"--set table.columns.count={name}."
    )


def _of_status(dataset: Dataset, name: str, by_default: bool) -> str | None:
    values = dataset.frame[name]
    if not 2 <= values.iloc[:: 1 + len(values) // 100_000].nunique() <= _MOST_STATUSES:
        return None
    named = _gist(name) in _STATUS_NAMES and _could_deny_an_event(values, by_default)
    if not named and not _marks_the_ends(dataset, values):
        return None
    return (
        f"The column {name!r} may say which rows are events, but a fit takes every row for one. If some are not, "
        f"use --set table.columns.status={name}. If it is the kind of event, use --set table.columns.type={name}."
    )


def _could_deny_an_event(values: pd.Series, is_covariate: bool) -> bool:
    """Small codes could, unlike a server's 404. Words that the fit reads, such as a customer's tier, must say so."""
    if values.dtype.kind in "biuf":
        return bool(values.max() < _MOST_STATUSES)
    return not is_covariate or any(_NO_EVENT.search(str(label)) for label in values.dropna().unique())


def _gist(name: str) -> str:
    """`TrialID` and `trial_no` are both `trial`."""
    words = re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold())
    return " ".join(word for word in words if word not in _FILLERS) or words[0]


def _has_a_row_per_tick(dataset: Dataset) -> bool:
    """As counts per period have, and events have not."""
    if not (tick := dataset.observed.tick) or len(dataset) < _LEAST_ROWS:
        return False
    ticks = np.rint(np.diff(dataset.frame["time"].to_numpy()) / tick)[np.diff(dataset.window_positions()) == 0]
    return bool(len(ticks) and ticks.all() and np.mean(ticks == 1) > 0.5)


def _marks_the_ends(dataset: Dataset, values: pd.Series) -> bool:
    """Whether one of two values comes in many windows, and only in their last rows."""
    windows = dataset.window_positions()
    last = np.append(np.diff(windows) > 0, True)
    if last.mean() > 0.5 or values.nunique() != 2 or values[~last].nunique() != 1:
        return False
    return bool((values[last] != values[~last].dropna().iloc[0]).sum() >= _LEAST_CENSORED)
