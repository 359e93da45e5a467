import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hawkesdl
from hawkesdl.errors import HawkesError
from hawkesdl.events.decay import Past, decayed_counts
from hawkesdl.events.history import History, add_history, with_history
from hawkesdl.events.reader import read_events
from hawkesdl.events.settings import HistorySettings

RECIPE = History(
    types=(0, 1), marks=((0, 1), (0, 1)), scales=(0.001, 1, 50), gap=True, lags=(1, 2), weights={"outcome_size": "log"}
)


@st.composite
def tables(draw):
    """Events in up to three windows, with ties and with gaps far shorter and longer than the scales."""
    gap, bit = st.sampled_from([0, 0, 1e-6, 0.002, 0.7, 1e4]), st.integers(0, 1)
    rows = draw(st.lists(st.tuples(st.integers(0, 2), gap, bit, bit, st.integers(1, 99)), min_size=1, max_size=30))
    frame = pd.DataFrame(rows, columns=["window", "time", "type", "mark", "outcome_size"])
    return read_events(frame.assign(time=frame.groupby("window")["time"].cumsum()))


def slow_columns(earlier, time):
    """The recipe's columns by their definitions, from the events that a query may see."""
    ages, types = time - earlier["time"].to_numpy(), earlier["type"].to_numpy()
    weights = [2 * types + earlier["mark"].to_numpy() == code for code in range(4)]
    weights += [(types == code) * np.log1p(earlier["outcome_size"].to_numpy()) for code in range(2)]
    counts = [np.log1p(weight @ np.exp(-ages / scale)) for weight in weights for scale in RECIPE.scales]
    signs = [0, 0, *(2 * types - 1)]
    return [*counts, np.log(min([5000, *ages]) + 1e-5), signs[-1], signs[-2]]


@given(tables(), st.booleans())
def test_columns_at_events_agree_with_a_slow_sum(events, strict):
    frame, expected = events.frame, []
    for row, (time, window) in enumerate(zip(frame["time"], frame["window"], strict=True)):
        earlier = frame["time"] < time if strict else frame.index < row
        expected.append(slow_columns(frame[earlier & (frame["window"] == window)], time))
    np.testing.assert_allclose((RECIPE.strictly() if strict else RECIPE).at_events(events), expected, atol=1e-5)


@given(
    tables(),
    st.lists(st.tuples(st.sampled_from([-1, 0, 0.002, 0.5, 1e4, 1e5]), st.integers(0, 2)), min_size=1, max_size=5),
)
def test_columns_at_any_times_agree_with_a_slow_sum(events, queries):
    frame, times = events.frame, np.array([time for time, _ in queries], float)
    windows = np.array([window for _, window in queries]) % len(events.windows)
    expected = [
        slow_columns(frame[(frame["time"] < time) & (frame["window"] == label)], time)
        for time, label in zip(times, events.windows["window"].take(windows), strict=True)
    ]
    np.testing.assert_allclose(RECIPE.at_times(events, times, windows), expected, atol=1e-5)


@given(tables(), st.integers(0, 29))
def test_neither_an_event_nor_what_follows_changes_its_covariates(events, row):
    row %= len(events)
    changed = events.frame.copy()
    changed.loc[row:, ["type", "mark"]] = 1 - changed.loc[row:, ["type", "mark"]]
    changed.loc[row:, "outcome_size"] += 7
    changed.loc[row + 1 :, "time"] += 3
    for other in (changed, events.frame[: row + 1]):
        computed = with_history(other, RECIPE)[list(RECIPE.names)]
        np.testing.assert_array_equal(computed[: row + 1], RECIPE.at_events(events)[: row + 1])


def test_raw_counts_keep_double_precision_over_many_events():
    random = np.random.default_rng(0)
    times, codes = 1e6 + np.cumsum(random.exponential(size=40_000)), random.integers(0, 3, 40_000)
    counts = decayed_counts(Past.at_events(times, np.array([0, len(times)])), codes, 3, [0.5, 1e4])
    for row in (1, 16_384, 39_999):
        kernel = np.exp(-(times[row] - times[:row, None]) / [0.5, 1e4])
        np.testing.assert_allclose(counts[row], np.eye(3)[codes[:row]].T @ kernel, rtol=1e-11, atol=1e-100)


def poisson(mean_gap, types=2):
    random = np.random.default_rng(1)
    return pd.DataFrame(
        {"time": np.cumsum(random.exponential(mean_gap, 2000)), "type": random.integers(0, types, 2000)}
    )


@pytest.mark.parametrize("mean_gap", [1e-3, 1, 1e4])
def test_scales_follow_the_training_gaps_alone(mean_gap):
    frame = poisson(mean_gap)
    scales = add_history(read_events(frame), HistorySettings(), 1000).history.scales
    assert scales[0] < mean_gap / 10 and scales[-1] > mean_gap * 10
    frame.loc[1000:, "time"] = frame["time"][999] + np.arange(1, 1001) * mean_gap * 1e-4
    assert add_history(read_events(frame), HistorySettings(), 1000).history.scales == scales
    assert add_history(read_events(frame), HistorySettings()).history.scales != scales


def test_rows_in_any_order_get_their_own_history_and_keep_what_they_supply():
    events = add_history(read_events(poisson(1, types=3)), HistorySettings())
    shuffled = events.frame.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(with_history(shuffled[["time", "type"]], events.history), shuffled)
    assert (with_history(poisson(1).assign(history_gap=7), events.history)["history_gap"] == 7).all()
    with pytest.raises(HawkesError, match="no 'time'"):
        with_history(shuffled[["type"]], events.history)


def test_adding_history_again_replaces_it():
    events = add_history(read_events(poisson(1)), HistorySettings(scales=[5]))
    events = add_history(events, HistorySettings(scales=[2], gap=False, recent=0))
    assert events.covariates == ("history_count_0_2s", "history_count_1_2s")


@pytest.mark.parametrize(
    ("types", "settings", "message"),
    [
        (2, {"weights": {"outcome_sise": "log"}}, "Did you mean 'outcome_size'"),
        (2, {"weights": {"outcome_size": "value"}}, "event 1:"),
        (150, {"recent": 30}, "the limit"),
    ],
)
def test_bad_recipes_are_refused(types, settings, message):
    with pytest.raises(HawkesError, match=message):
        add_history(read_events(poisson(1, types).assign(outcome_size=-1)), HistorySettings(**settings))


def test_500_types_get_two_scales_each_and_no_recent_types():
    frame = pd.DataFrame(
        {"time": np.random.default_rng(0).exponential(size=1000).cumsum(), "type": np.arange(1000) % 500}
    )
    assert len(hawkesdl.read_events(frame, history=True).history.names) == 2 * 500 + 1
