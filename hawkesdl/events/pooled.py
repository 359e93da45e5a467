"""Several event tables as one, whose covariate `source` tells them apart."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.clock import DAY
from hawkesdl.events.ordering import follow_one_another
from hawkesdl.events.split import HeldOut, before, window_dates
from hawkesdl.events.table import HELD_OUT, SOURCE, SOURCES, SUBJECT, EventTable, Observed
from hawkesdl.notices import notify

_FINE_CLOCK = 1e-6  # seconds: a finer step changes no rate


def pooled(sources: Sequence[tuple[str, EventTable, int]]) -> tuple[EventTable, int]:
    """From each source's name, events and cut: all the events before the cuts and then the rest, and the cut between.

    A window that a cut divides is there twice. Its second part repeats the earlier events, as the past of its own.
    """
    names, tables = [name for name, _, _ in sources], _on_one_clock([events for _, events, _ in sources])
    columns = _shared_columns(names, tables)
    earlier, later = [], []
    for name, events, (_, _, cut) in zip(names, tables, sources, strict=True):
        events = replace(events, frame=events.frame[[*columns, *events.frame.filter(["window"])]])
        if cut:
            earlier.append((name, before(events, cut)))
        if cut < len(events):
            later.append((name, HeldOut.between(events, cut).context))
    parts = [_labelled(*part, "") for part in _by_date(earlier)]
    cut = sum(map(len, parts))
    parts += [_labelled(*part, HELD_OUT) for part in _by_date(later)]
    windows = pd.concat([part.windows for part in parts], ignore_index=True)
    if SUBJECT in windows:
        windows[SUBJECT] = windows[SUBJECT].fillna(windows["window"])
    if len(twice := windows["window"][windows["window"].duplicated()]):
        raise DataError(f"Two of the sources hold {twice.iloc[0]}, which would count twice. Give each once.")
    states = [part.states for part in parts if part.states is not None]
    first, several = tables[0], len(set(names)) > 1

    def listed(lists: list[tuple[str, ...] | None]) -> tuple[str, ...] | None:
        if lists[0] is None:
            return None
        known = [other for other in lists if other is not None]
        shared = [name for name in lists[0] if name in columns and all(name in other for other in known)]
        return (*shared, SOURCE) if several else tuple(shared)

    facts = {key: value for key, value in first.facts.items() if all(table.facts.get(key) == value for table in tables)}
    events = EventTable(
        pd.concat([part.frame for part in parts], ignore_index=True),
        windows,
        pd.concat(states, join="inner", ignore_index=True) if len(states) == len(parts) else None,
        first.states_sampled,
        listed([table.type_covariates for table in tables]),
        listed([table.mark_covariates for table in tables]),
        facts | {SOURCES: list(dict.fromkeys(names))},
        first.history if all(table.history == first.history for table in tables) else None,
        _observed(tables),
    )
    return events, cut


def _shared_columns(names: list[str], tables: list[EventTable]) -> list[str]:
    every = dict.fromkeys(name for table in tables for name in table.frame if name != "window")
    shared = [name for name in every if all(name in table.frame for table in tables)]
    if SOURCE in every:
        raise DataError(f"Pooling adds the column {SOURCE!r}, which the events have already. Rename theirs.")
    for name in [name for name in every if name in shared or name == "mark"]:
        kinds = {name in table.frame and (table.frame[name].dtype.kind in "biuf", True) for table in tables}
        if len(kinds) > 1:
            raise DataError(f"{', '.join(names)} must all have {name!r} as numbers, or all as labels, to be pooled.")
    if len({table.states_sampled for table in tables}) > 1:
        raise DataError("A simulation with covariates that move continuously can be pooled only with others like it.")
    if any(table.history != tables[0].history for table in tables):
        shared = [name for name in shared if not any(name in table.history_names for table in tables)]
    if lacking := [name for name in every if name not in shared]:
        notify(f"These covariates are left out, as the sources lack or differ in them: {', '.join(lacking)}.")
    return shared


def _on_one_clock(tables: list[EventTable]) -> list[EventTable]:
    """Tables of date-times each count from their own first midnight. These count from the earliest."""
    if not all("time_origin" in table.facts for table in tables):
        return tables
    origins = np.array([table.facts["time_origin"] for table in tables], "M8[D]")
    return [
        replace(
            table,
            frame=table.frame.assign(time=table.frame["time"] + shift),
            windows=table.windows.assign(start=table.windows["start"] + shift, end=table.windows["end"] + shift),
            states=None if table.states is None else table.states.assign(time=table.states["time"] + shift),
            facts=table.facts | {"time_origin": str(origins.min())},
        )
        for table, shift in zip(tables, DAY * (origins - origins.min()).astype(float), strict=True)
    ]


def _by_date(parts: list[tuple[str, EventTable]]) -> list[tuple[str, EventTable]]:
    """Where windows are days, those of all the sources in order of date, so that a learner validates on each."""
    if any(window_dates(events) is None for _, events in parts):
        return parts
    days = []
    for name, events in parts:
        rows, states = events.window_edges(), None if events.states is None else events.window_edges(events.states)
        for day in range(len(events.windows)):
            held = None if events.states is None or states is None else events.states[states[day] : states[day + 1]]
            frame = events.frame[rows[day] : rows[day + 1]]
            days.append((name, replace(events, frame=frame, windows=events.windows[day : day + 1], states=held)))
    return sorted(days, key=lambda day: str(day[1].windows["window"].iloc[0]))


def _labelled(name: str, events: EventTable, suffix: str) -> EventTable:
    def labelled(rows: pd.DataFrame) -> pd.DataFrame:
        label = "/" + rows["window"].astype(str) if "window" in events.frame else ""
        return rows.assign(window=name + label + suffix)

    def sourced(rows: pd.DataFrame) -> pd.DataFrame:
        source = pd.Series(name, rows.index, name=SOURCE)  # pandas warns if it is assigned to a wide table
        return pd.concat([labelled(rows).drop(columns=SOURCE, errors="ignore"), source], axis=1)

    frame, states = (None if rows is None else sourced(rows) for rows in (events.frame, events.states))
    windows = labelled(events.windows)
    if SUBJECT in windows:
        windows[SUBJECT] = name + "/" + windows[SUBJECT].astype(str) + suffix
    return replace(events, frame=frame, windows=windows, states=states)


def _first_doubt(doubts: list[str | None]) -> str | None:
    return next(filter(None, doubts), None)


# How the sources' values make one, for every field of `Observed`.
_POOLED: dict[str, Callable[[list[Any]], Any]] = {
    "tick": min,
    "stamping": lambda values: values[0] if all(value == values[0] for value in values) else None,
    "ordered_ties": all,
    "shared_calendar": any,
    "stopped_by_events": any,  # it touches only the windows that end at an event
    "late_marks": any,
    "doubt_about_bounds": _first_doubt,
    "doubt_about_states": _first_doubt,
}


def _observed(tables: list[EventTable]) -> Observed:
    values = {name: [getattr(table.observed, name) for table in tables] for name in Observed.model_fields}
    ticks = values["tick"]
    if max(ticks) > max(min(ticks), _FINE_CLOCK):
        values["doubt_about_bounds"].append(
            f"The sources' clocks step by {min(ticks):g} s and by {max(ticks):g} s. Fit each source separately, or "
            "give their common step with --set table.tick."
        )
    if any(values["shared_calendar"]) and any(_has_own_clocks(table) for table in tables):
        raise DataError(
            "The windows of some sources share a calendar, and those of others have clocks of their own. Say which "
            "holds for all, with --set table.shared_calendar=true or false."
        )
    return Observed(**{name: _POOLED[name](each) for name, each in values.items()})


def _has_own_clocks(events: EventTable) -> bool:
    starts, ends = (events.windows[name].to_numpy(float) for name in ("start", "end"))
    return not (events.observed.shared_calendar or follow_one_another(starts, ends))
