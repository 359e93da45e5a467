"""Delayed covariates, against slow sums."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hawkesdl.errors import DataError
from hawkesdl.events.between.delays import Delays
from hawkesdl.events.table import EventTable

DELAYS = Delays.of({"x": (1.0, 3.0, (2.0, 6.0))}, 1.0)
ROWS = st.lists(st.tuples(st.integers(1, 40), st.sampled_from([0.0, 1.0, 2.5, np.nan])), min_size=1, max_size=12)


def table(rows, windows=1):
    """Each row comes some quarters of a second after the one before, and an event comes in every quarter."""
    gaps, values = np.array(rows).T
    states = pd.DataFrame({"time": (gaps.cumsum() - gaps[0]) / 4, "x": values})
    end = states["time"].iloc[-1] + 10
    frame = pd.DataFrame({"time": np.arange(0.125, end, 0.25), "type": 0})
    frame, states = (
        pd.concat([part.assign(window=window) for window in range(windows)], ignore_index=True)
        for part in (frame, states)
    )
    return EventTable(frame, pd.DataFrame({"window": range(windows), "start": 0.0, "end": end}), states)


def slowly(states, time):
    earlier = states[states["time"] < time]
    changed = earlier["time"][earlier["x"].fillna(-1).diff() != 0].iloc[-1]
    refreshed = changed + np.floor(time - changed)
    for _, first, last in DELAYS.columns:
        quarters = np.arange(refreshed - last, refreshed - first + 1, 0.25) + 0.125
        yield earlier["x"].iloc[(np.searchsorted(earlier["time"], quarters) - 1).clip(0)].mean()


@settings(max_examples=12, deadline=None)
@given(ROWS)
def test_delayed_covariates_are_means_of_earlier_values_in_each_window(rows):
    events = table(rows, windows=2)
    frame = DELAYS.added_to(events).frame.iloc[::11]
    expected = [list(slowly(events.states.query("window == 0"), time)) for time in frame["time"]]
    np.testing.assert_allclose(frame[list(DELAYS.names)], expected, atol=1e-9)
    at_once = DELAYS.at(DELAYS.path_of(events), frame["time"].to_numpy(), frame["window"].to_numpy())
    np.testing.assert_allclose(at_once, expected, atol=1e-9)


@settings(max_examples=12, deadline=None)
@given(ROWS, ROWS)
def test_later_states_change_no_earlier_value_and_nor_do_the_added_rows(rows, later):
    short, long = (DELAYS.added_to(table(part)) for part in (rows, rows + later))
    known = np.count_nonzero(short.frame["time"] < table(rows + later).states["time"].iloc[len(rows)])
    pd.testing.assert_frame_equal(short.frame[:known], long.frame[:known])
    pd.testing.assert_frame_equal(DELAYS.added_to(long).states, long.states)


def test_regular_states_gain_no_rows_and_are_copied_exactly():
    x, delays = np.random.default_rng(0).normal(size=500), Delays.of({"x": (0.003,)}, 0.001)
    states = pd.DataFrame({"time": 86_400 + np.arange(500) / 1000, "x": x})
    windows = pd.DataFrame({"window": [0], "start": 86_400, "end": 86_400.5})
    added = delays.added_to(EventTable(pd.DataFrame({"time": [86_400.25], "type": 0}), windows, states)).states
    np.testing.assert_array_equal(added["x_delay_0.003s"], np.append([x[0]] * 3, x[:-3]))
    assert delays.covariate_of == {"x_delay_0.003s": "x"}


def test_delays_need_numbers_over_time():
    events = table([(1, 0.0)])
    with pytest.raises(DataError, match="--states"):
        DELAYS.added_to(replace(events, states=None))
    with pytest.raises(DataError, match="labels"):
        DELAYS.added_to(replace(events, states=events.states.assign(x="on")))
