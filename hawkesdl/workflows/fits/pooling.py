"""Several sources of events as one table to fit, each with events of its own held out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from hawkesdl.config.tree import Config
from hawkesdl.errors import DataError
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.pooled import pooled
from hawkesdl.events.split import calendar_seconds, cut_on
from hawkesdl.notices import notify
from hawkesdl.runs.store import Run
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.fits.fitted import Fit
from hawkesdl.workflows.fits.resume import moved_cut, seen_cut
from hawkesdl.workflows.specifying.unread_columns import check_columns, check_ignored

# The sources, by the names to know them by if there are any.
Several: TypeAlias = Sequence[inputs.Data] | Mapping[str, inputs.Data]

_LEAST_PART = 0.25  # of what the share would give a source, to fit and to score, for one instant to cut them all


def pool(
    sources: Several,
    config: Config,
    states: inputs.Table | None,
    holdout: float | date,
    between_events: bool,
    earlier: Fit | None = None,
) -> tuple[Dataset, int]:
    """The pooled events, and the cut before those that are held out. None of those is one that `earlier` saw."""
    given = list(sources.values() if isinstance(sources, Mapping) else sources)
    if not given:
        raise DataError("The list of data is empty. Give a run or a table of events, or several to pool.")
    datasets = [inputs.open_data(data, config, states, between_events) for data in given]
    if earlier is None:
        check_ignored(config.model, {name: None for dataset in datasets for name in dataset.covariates})
    for dataset in datasets:
        check_columns(dataset, config)
    names = list(map(str, sources)) if isinstance(sources, Mapping) else _names(given, datasets)
    for name, dataset in zip(names[1:], datasets[1:], strict=True):
        datasets[0].domain.check_alike(dataset.facts, name, names[0])
    cuts = _cuts(names, datasets, holdout)
    if earlier is not None:
        cuts = [
            moved_cut(cut, seen_cut(earlier, Source.of(dataset))) for cut, dataset in zip(cuts, datasets, strict=True)
        ]
    events, cut = pooled(list(zip(names, datasets, cuts, strict=True)))
    if not cut or (holdout and cut == len(events)):
        raise DataError(f"A holdout of {holdout} leaves no events to {'score' if cut else 'fit'}. Change --holdout.")
    pooled_facts = datasets[0].domain.pooled_facts([dataset.facts for dataset in datasets])
    events = replace(events, facts=events.facts | pooled_facts)
    return Dataset.of(events, inputs={name: sha for dataset in datasets for name, sha in dataset.inputs.items()}), cut


def paths_of(sources: Several) -> tuple[Path, ...] | None:
    """What a config can record of the sources: nothing, unless all are on disk."""
    paths = [Path(data).expanduser() for data in sources if isinstance(data, str | Path | Run)]
    return tuple(paths) if len(paths) == len(sources) and not isinstance(sources, Mapping) else None


def _names(given: list[inputs.Data], datasets: list[Dataset]) -> list[str]:
    """Runs of one instrument share a name. Files that only happen to are told apart by their positions."""
    names = [inputs.pooled_name(data, dataset.facts) for data, dataset in zip(given, datasets, strict=True)]
    counts = Counter(names)
    return [
        name if name and (counts[name] == 1 or dataset.domain.instrument) else f"{name or 'source'} {number}"
        for number, (name, dataset) in enumerate(zip(names, datasets, strict=True), 1)
    ]


def _cuts(names: list[str], datasets: list[Dataset], holdout: float | date) -> list[int]:
    """At one instant where the sources share a span of dates, so that none is trained on another's future."""
    if isinstance(holdout, date):
        return [cut_on(dataset, holdout) for dataset in datasets]
    dated = [seconds for dataset in datasets if (seconds := calendar_seconds(dataset)) is not None]
    if not holdout or len(dated) < len(datasets):
        return [Source.of(dataset).training_cut(holdout) for dataset in datasets]
    times, owners = pd.Series(np.concatenate(dated)), np.repeat(names, list(map(len, dated)))
    instants = dict.fromkeys(names, times.quantile(1 - holdout, "lower"))
    later = (times > instants[names[0]]).groupby(owners).mean()
    if not later.between(_LEAST_PART * holdout, 1 - _LEAST_PART * (1 - holdout)).all():
        notify("The sources cover different times, so each holds out its own last events. --holdout DATE aligns them.")
        instants = times.groupby(owners).quantile(1 - holdout, "lower").to_dict()
    return [int(np.count_nonzero(seconds <= instants[name])) for name, seconds in zip(names, dated, strict=True)]
