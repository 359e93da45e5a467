"""Which row of the states each event takes."""

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.clock import DAY
from hawkesdl.events.decay import Past
from hawkesdl.events.table import MATERIAL_SHARE, EventTable
from hawkesdl.notices import notify

STATE_LAG = 0.01  # of a tick: a state is read this long before a stamp, so that rounding cannot change the row

_PLACE = ("window", "time")
_SAME_STAMP = "--set table.states_at_stamp=before"


def just_earlier(times: np.ndarray, tick: float) -> np.ndarray:
    """The times of states that came before the events with the same stamp."""
    return np.nextafter(times - 2 * STATE_LAG * tick, -np.inf)


def on_dates_of(events: pd.DataFrame, states: pd.DataFrame) -> pd.DataFrame:
    """Where the events have only dates, a state at any hour of an event's day shares its stamp."""
    if (events["time"].to_numpy() % DAY).any():
        return states
    states = states.sort_values("time", kind="stable", ignore_index=True)  # so that the day's last state holds
    return states.assign(time=states["time"] // DAY * DAY)


def with_states(events: EventTable, states: pd.DataFrame, place: str) -> pd.DataFrame:
    """Each event takes the covariates of the latest state strictly before it, in place of its own of that name."""
    frame = events.frame
    past = Past.at_times(
        states["time"].to_numpy(), events.window_edges(states), frame["time"].to_numpy(), events.window_positions()
    )
    if len(early := np.flatnonzero(past.stop == past.first)):
        where = f" of window {frame['window'].iloc[early[0]]}" if "window" in frame else ""
        raise DataError(
            f"{place}: no state comes strictly before the event at {past.query_times[early[0]]} s{where}, so its "
            f"covariates are unknown ({len(early):,} events in all). Add an earlier state, or remove those events. "
            f"If a state holds for the events with its own time, use {_SAME_STAMP}."
        )
    taken = states.drop(columns=list(_PLACE), errors="ignore").take(past.stop - 1).reset_index(drop=True)
    for name in taken.columns.intersection(frame.columns):
        if count := _differences(frame[name], taken[name]):
            notify(
                f"{place}: the states give another {name!r} at {count:,} of {len(frame):,} events, and their values "
                "are used. To keep the events' own as well, rename one of the two columns."
            )
    return pd.concat([frame.drop(columns=list(taken), errors="ignore"), taken], axis=1)


def _differences(own: pd.Series, taken: pd.Series) -> int:
    """How many of the `own` values are lost, rounding apart."""
    if own.dtype.kind in "biuf" and taken.dtype.kind in "biuf":
        same = np.isclose(own.to_numpy(float), taken.to_numpy(float), rtol=1e-6, atol=0)
    else:
        same = own.astype("str").to_numpy() == taken.astype("str").to_numpy()
    return int(np.count_nonzero(~same & own.notna().to_numpy()))


def doubt_about_states(events: EventTable) -> str | None:
    """A question, if the states are on the events' clock and change so much in one tick that the answer matters."""
    states, tick = events.states, events.observed.tick
    if states is None or not tick or not events.duration:
        return None
    times, windows = events.frame["time"].to_numpy(), events.window_positions()
    earlier, later = (
        Past.at_times(states["time"].to_numpy(), events.window_edges(states), times + lag * tick, windows).stop
        for lag in (-STATE_LAG, STATE_LAG)
    )
    stamped = later > earlier
    # States that are written only when an event changes them share its stamp too, but few other ticks have one.
    chance = min(stamped.mean(), len(states) * tick / events.duration)
    if chance < MATERIAL_SHARE:
        return None
    for name in states.columns.difference(_PLACE, sort=False):
        if chance * _unlikeness(states[name], (earlier[stamped] - 1).clip(0), later[stamped] - 1) > MATERIAL_SHARE:
            return (
                f"The events and the states share a clock of {tick:g} s, and {name!r} changes from tick to tick. Use "
                f"{_SAME_STAMP} if a state holds for the events with its own time, as a day's weather does, or "
                "table.states_at_stamp=after if it holds only for later ones, as a closing value does."
            )
    return None


def _unlikeness(values: pd.Series, rows: np.ndarray, other_rows: np.ndarray) -> float:
    """1 less the correlation between two sets of rows: the share of an effect that the wrong ones would lose."""
    if values.dtype.kind in "biuf":
        numbers = pd.Series(values.to_numpy(float, na_value=np.nan))
        changes = pd.Series(numbers.array[rows] - numbers.array[other_rows])
        return float((changes**2).mean() / (2 * numbers.var() or 1))
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    return float((codes[rows] != codes[other_rows]).mean() / (1 - np.sum((np.bincount(codes) / len(codes)) ** 2) or 1))
