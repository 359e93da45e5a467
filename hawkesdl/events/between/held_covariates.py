"""Covariates that hold over an interval or a whole window, and so are known between events."""

from collections.abc import Collection
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError, suggestion
from hawkesdl.events.split import Events
from hawkesdl.events.table import EventTable

HELD, OF_SUBJECTS = "held_covariates", "subject_covariates"  # the facts that name them, and those that never change

_CHANCE = 1e-3  # that a covariate which varies from event to event is taken for a subject's
_GLANCE = 1000  # rows in which nearly any such covariate changes


def changed(values: pd.Series) -> np.ndarray:
    """Whether each value differs from the one before. Missing values are equal."""
    return np.diff(pd.factorize(values)[0], prepend=-2) != 0


def held_names(events: EventTable, fact: str = HELD) -> list[str]:
    return cast(list[str], events.facts.get(fact, []))


def with_held_states(events: EventTable, windows: np.ndarray, times: np.ndarray, values: pd.DataFrame) -> EventTable:
    """With states that take these `values` after these `times`. windows: their positions, in order.

    The first row of a window holds from its start.
    """
    if values.empty:
        return events
    opens, same_subject = np.diff(windows, prepend=-1) > 0, np.diff(events.subjects[windows], prepend=-1) == 0
    changes = {name: changed(values[name]) for name in values}
    constant = [name for name in values if not (changes[name] & same_subject).any()]
    facts = {HELD: [*held_names(events), *values], OF_SUBJECTS: [*held_names(events, OF_SUBJECTS), *constant]}
    times = np.where(opens, events.windows["start"].to_numpy(float)[windows], times)
    rows = np.flatnonzero(np.logical_or.reduce([opens, *changes.values()]))
    windows, times, parts = windows[rows], times[rows], [values.take(rows)]
    if (states := events.states) is not None:
        owners = events.window_positions(states)
        # Complex numbers sort by window, and then by time.
        keys, state_keys = windows + 1j * times, owners + 1j * states["time"].to_numpy()
        every = np.union1d(keys, state_keys)
        rows, state_rows = (np.searchsorted(among, every, side="right") - 1 for among in (keys, state_keys))
        windows = every.real.astype(np.intp)
        known = (state_rows >= 0) & (owners[state_rows] == windows)
        rows = np.maximum(rows, np.searchsorted(keys.real, windows))
        others = states.drop(columns=["window", "time", *values], errors="ignore")
        windows, times = windows[known], every.imag[known]
        parts = [others.take(state_rows[known]), parts[0].take(rows[known])]
    place = pd.DataFrame({"time": times})
    if "window" in events.frame:
        place["window"] = events.windows["window"].array.take(windows)
    states = pd.concat([place, *(part.reset_index(drop=True) for part in parts)], axis=1)
    return replace(events, states=states, facts=events.facts | facts)


def with_state_rows(events: Events) -> Events:
    """If it has no states: with a row of them that opens each window, and to which covariates can be added."""
    if events.states is not None:
        return events
    rows = pd.DataFrame({"time": events.first_observed})
    return replace(
        events, states=rows.assign(window=events.windows["window"].array) if "window" in events.frame else rows
    )


def with_subject_covariates(events: EventTable, stated: Collection[str] | None) -> EventTable:
    """With states for the covariates that are `stated` to be each subject's or, by default, that evidently are."""
    if lacking := [name for name in stated or () if name not in events.covariates]:
        raise ConfigError(
            f"{lacking[0]!r} is to be a covariate of each subject, but neither the events nor their windows have that "
            f"column. {suggestion(lacking[0], events.covariates) or 'Add it, or change table.subject_covariates.'}"
        )
    names = [name for name in events.covariates if events.states is None or name not in events.states]
    names = [name for name in names if name in stated] if stated is not None else names
    if not names or (stated is None and not events.subjects.any()):
        return events
    frame, subjects = events.frame, events.subjects[events.window_positions()]
    continues = np.diff(subjects, prepend=-1) == 0
    firsts = np.flatnonzero(~continues)
    if stated is not None:
        _check_stated(events, names, continues, subjects[firsts])
    elif len(firsts) <= events.subjects.max():  # a subject without events has no value
        return events
    else:
        repeats = int(np.count_nonzero(continues & (np.diff(frame["time"].to_numpy(), prepend=0) > 0)))
        names = [name for name in names if _is_evident(frame[name], continues, repeats)]
    if not names:
        return events
    each, values = np.arange(len(events.windows)), frame[names].take(firsts[events.subjects])
    return with_held_states(events, each, events.windows["start"].to_numpy(float), values)


def _is_evident(values: pd.Series, continues: np.ndarray, repeats: int) -> bool:
    """Whether it stays the same within each subject, in more `repeats` at a later time than chance would allow."""
    if (changed(values.iloc[:_GLANCE]) & continues[:_GLANCE]).any() or (changed(values) & continues).any():
        return False
    shares = values.value_counts(normalize=True, dropna=False).to_numpy()
    return bool((shares @ shares) ** repeats < _CHANCE)


def _check_stated(events: EventTable, names: list[str], continues: np.ndarray, with_events: np.ndarray) -> None:
    for name in names:
        if (differs := changed(events.frame[name]) & continues).any():
            label = events.subject_labels.iloc[events.window_positions()[differs.argmax()]]
            raise DataError(
                f"{name!r} is read as a covariate of the subject, but it changes within the window {label}. Fix it, "
                "or give its values over time with --states."
            )
    if len(silent := np.flatnonzero(~np.isin(events.subjects, with_events))):
        raise DataError(
            f"The window {events.subject_labels.iloc[silent[0]]} has no event, so the events do not give its "
            f"{names[0]!r}. Add that column to the table of windows."
        )
