from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hawkesdl.events.reader import read_events
from hawkesdl.events.settings import ReadSettings
from hawkesdl.events.split import HeldOut, before, cut_at, cut_on
from hawkesdl.events.table import EventTable, Observed

WINDOWS = st.lists(st.lists(st.integers(1, 20), max_size=8), min_size=1, max_size=6).filter(
    lambda windows: sum(map(len, windows)) > 1
)


def table(windows, shared_calendar):
    rows = [(window, float(time)) for window, times in enumerate(windows) for time in sorted(times)]
    frame = pd.DataFrame(rows, columns=["window", "time"]).assign(type=0, row=range(len(rows)))
    bounds = pd.DataFrame({"window": range(len(windows)), "start": 0.0, "end": 21.0})
    return EventTable(frame, bounds, observed=Observed(shared_calendar=shared_calendar))


@given(WINDOWS, st.booleans(), st.floats(0.05, 0.95))
def test_a_cut_parts_the_events_and_their_time_with_nothing_later_on_the_training_side(windows, shared, share):
    events = table(windows, shared)
    cut = cut_at(events, share)
    if not 0 < cut < len(events):
        return
    training, held_out = before(events, cut), HeldOut.between(events, cut)
    early, late = training.frame, held_out.events.frame
    assert len(early) == cut
    assert sorted([*early["row"], *late["row"]]) == list(range(len(events)))
    assert training.duration + held_out.context.duration == pytest.approx(events.duration)
    keys = ["time"] if shared else ["window", "time"]
    assert max(map(tuple, early[keys].to_numpy())) < min(map(tuple, late[keys].to_numpy()))

    context = held_out.context
    starts = context.windows["start"].to_numpy()[context.window_positions()]
    assert np.flatnonzero(context.frame["time"] > starts).tolist() == held_out.scored.tolist()
    assert set(events.frame["row"][events.frame["window"].isin(late["window"])]) <= set(context.frame["row"])

    again = HeldOut.between(context, len(context) - len(held_out))  # as a saved fit reads it
    pd.testing.assert_frame_equal(again.events.frame, late)
    pd.testing.assert_frame_equal(again.context.windows, context.windows)


def test_new_windows_among_old_ones_can_be_timed_but_scattered_events_cannot():
    events = table([[1, 2], [3, 4], [5, 6]], False)
    held_out = HeldOut.of(events, np.array([1, 1, 0, 0, 1, 1], bool))
    assert (held_out.timed, held_out.context.duration, list(held_out.events.frame["row"])) == (True, 42, [0, 1, 4, 5])
    scattered = HeldOut.of(events, np.array([1, 0, 0, 1, 1, 0], bool))
    assert (scattered.timed, list(scattered.events.frame["row"])) == (False, [0, 3, 4])


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York"])
def test_a_date_starts_at_midnight_in_the_zone_of_the_table(zone):
    clock = pd.Series(pd.date_range("2024-05-06", periods=72, freq="h"))
    zoned = clock.dt.tz_localize(zone)
    for times, stated in ((clock, None), (clock, zone), (zoned, None), (zoned.dt.tz_convert("UTC"), zone)):
        events = read_events(pd.DataFrame({"time": times}), ReadSettings(time_zone=stated))
        assert cut_on(events, date(2024, 5, 8)) == 48
