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
from hawkesdl.events.between.held_covariates import HELD, held_names, with_state_rows
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.pooled import pooled
from hawkesdl.events.split import calendar_seconds, cut_on
from hawkesdl.events.table import DAYS_ZONE, SOURCE, EventTable
from hawkesdl.models.baseline.local_clock import LocalClock
from hawkesdl.notices import notify
from hawkesdl.runs.store import Run
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.fits.fitted import Fit
from hawkesdl.workflows.fits.resume import moved_cut, seen_cut
from hawkesdl.workflows.specifying.unread_columns import check_columns, check_ignored

# The sources, by the names to know them by if there are any.
Several: TypeAlias = Sequence[inputs.Data] | Mapping[str, inputs.Data]

_LEAST_PART = 0.25  # of what the share would give a source, to fit and to score, for a cut to be even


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
    cuts = _cuts(names, datasets, holdout, config.table.shared_calendar)
    if earlier is not None:
        cuts = [
            moved_cut(cut, seen_cut(earlier, Source.of(dataset))) for cut, dataset in zip(cuts, datasets, strict=True)
        ]
    if between_events:  # the source is known at every time
        datasets = list(map(with_state_rows, datasets))
    events, cut = pooled(list(zip(names, datasets, cuts, strict=True)))
    if not cut or (holdout and cut == len(events)):
        raise DataError(f"A holdout of {holdout} leaves no events to {'score' if cut else 'fit'}. Change --holdout.")
    pooled_facts = datasets[0].domain.pooled_facts([dataset.facts for dataset in datasets])
    if between_events:
        pooled_facts |= {HELD: [*held_names(events), SOURCE]} | _shared_zone(events, datasets)
    events = replace(events, facts=events.facts | pooled_facts)
    return Dataset.of(events, inputs={name: sha for dataset in datasets for name, sha in dataset.inputs.items()}), cut


def _shared_zone(events: EventTable, datasets: list[Dataset]) -> dict[str, object]:
    """The fact that names one of the sources' zones, if all their clocks change together."""
    zones = dict.fromkeys(dataset.facts.get(DAYS_ZONE) for dataset in datasets)
    if len(zones) < 2:
        return {}
    clocks = [LocalClock.of(replace(events, facts=events.facts | {DAYS_ZONE: zone})) for zone in zones]
    if len({clock and clock.changes for clock in clocks}) > 1:
        notify("The sources' clocks change to summer time at different times, so any daily cycle keeps to UTC.")
        return {}
    return {DAYS_ZONE: next(iter(zones))} if clocks[0] else {}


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


def _cuts(names: list[str], datasets: list[Dataset], holdout: float | date, shared: bool | None) -> list[int]:
    """At one instant, so that no source is trained on another's future. shared: whether plain times have one clock."""
    dated = {at: seconds for at, dataset in enumerate(datasets) if (seconds := calendar_seconds(dataset)) is not None}
    if isinstance(holdout, date):  # which starts earlier in some zones and sessions than in others
        own = [cut_on(dataset, holdout) for dataset in datasets]
        first = min(np.sort(dated[at])[cut:].min(initial=np.inf) for at, cut in enumerate(own))
        return [min(cut, int(np.count_nonzero(dated[at] < first))) for at, cut in enumerate(own)]
    if not holdout:
        return list(map(len, datasets))
    cuts, uneven = _at_one_instant(names, dated, holdout)
    if uneven:
        notify(f"The sources cover different dates. One cut in time holds out {uneven}.")
    plain = {
        at: dataset.frame["time"].to_numpy()
        for at, dataset in enumerate(datasets)
        if at not in dated and (dataset.chronology is not None or dataset.frame["time"].is_monotonic_increasing)
    }
    # One cut does no harm to unrelated clocks either, as long as it leaves each source enough on both sides.
    together, uneven = _at_one_instant(names, plain, holdout)
    if shared or (shared is None and not uneven):
        cuts |= together
    if len(datasets) > 1 and shared is not False and (len(cuts) < len(datasets) or (dated and plain)):
        notify(
            "Sources without dates hold out their own last events, which may come before the others' training events. "
            "Give them dates or, if all their times are on one clock, use --set table.shared_calendar=true."
        )
    return [cuts[at] if at in cuts else Source.of(dataset).training_cut(holdout) for at, dataset in enumerate(datasets)]


def _at_one_instant(names: list[str], times: dict[int, np.ndarray], holdout: float) -> tuple[dict[int, int], str]:
    """The cuts of the sources at these positions, and in words what each holds out, if that is uneven."""
    if not times:
        return {}, ""
    every = pd.Series(np.concatenate(list(times.values())))
    instant = every.quantile(1 - holdout, "lower")
    owners = np.repeat([names[at] for at in times], list(map(len, times.values())))
    later = (every > instant).groupby(owners, sort=False).mean()
    even = later.between(_LEAST_PART * holdout, 1 - _LEAST_PART * (1 - holdout)).all()
    cuts = {at: int(np.count_nonzero(seconds <= instant)) for at, seconds in times.items()}
    return cuts, "" if even else ", ".join(f"{share:.0%} of {name}" for name, share in later.items())
