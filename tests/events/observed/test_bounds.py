import numpy as np
import pandas as pd
import pytest

from hawkesdl.errors import HawkesError
from hawkesdl.events.between.features import at_events, timed_rows
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.reader import read_events
from hawkesdl.events.settings import ReadSettings
from hawkesdl.events.split import HeldOut, before

RATE, WINDOWS = 0.5, 4000


@pytest.fixture
def random():
    return np.random.default_rng(0)


def trials(random, lengths, starts=0):
    """A Poisson process in windows of these lengths."""
    lengths, starts = np.broadcast_arrays(lengths, starts, np.zeros(WINDOWS))[:2]
    windows = np.repeat(np.arange(WINDOWS), random.poisson(RATE * lengths))
    return pd.DataFrame({"window": windows, "time": starts[windows] + lengths[windows] * random.random(len(windows))})


def rate_of(events):
    events.observed.check_rates()
    return len(timed_rows(events, False)) / events.duration


def right(share=0.03):
    return pytest.approx(RATE, rel=share)


@pytest.mark.parametrize("written", [np.asarray, np.floor, np.ceil])
def test_trials_of_one_length_end_together_even_with_the_silent_ones_missing(random, written):
    table = trials(random, 5)
    table["time"] = written(table["time"])
    assert rate_of(read_events(table)) == right()
    assert rate_of(read_events(table, ReadSettings(window_length=5))) == right()
    assert rate_of(read_events(table, ReadSettings(window_end="last_event"))) > 1.3 * RATE


@pytest.mark.parametrize("counts", [[3], [2, 3, 5]])
def test_sequences_stop_at_their_last_event(random, counts):
    windows = np.repeat(np.arange(WINDOWS), random.choice(counts, WINDOWS))
    times = pd.Series(random.exponential(1 / RATE, len(windows))).groupby(windows).cumsum()
    if len(counts) > 1:  # of several lengths, they are known by their first event at 0
        times -= times.groupby(windows).transform("first")
    assert rate_of(read_events(pd.DataFrame({"window": windows, "time": times}))) == right()


@pytest.mark.parametrize("tick", [1, 4, 10])
def test_sequences_of_one_count_keep_their_rate_on_a_crowded_clock(random, tick):
    times = random.exponential(1 / RATE, (WINDOWS, 10)).cumsum(axis=1) + random.uniform(0, tick, (WINDOWS, 1))
    table = pd.DataFrame({"window": np.arange(WINDOWS).repeat(10), "time": tick * np.floor(times.ravel() / tick)})
    assert rate_of(read_events(table, ReadSettings(tick=tick, window_end="last_event"))) == right(0.02)


def test_short_windows_of_unknown_lengths_leave_rates_in_doubt(random):
    events = read_events(trials(random, random.exponential(8, WINDOWS)))
    with pytest.raises(HawkesError, match=r"table\.window_length.*table\.window_end=last_event"):
        rate_of(events)
    assert rate_of(read_events(trials(random, random.uniform(60, 300, WINDOWS)))) == right()


def test_customers_watched_from_their_first_event_for_unknown_times_leave_rates_in_doubt(random):
    lengths = random.uniform(0, 20, WINDOWS)
    table = pd.concat([pd.DataFrame({"window": range(WINDOWS), "time": 0.0}), trials(random, lengths)])
    assert rate_of(read_events(table, ReadSettings(window_end="last_event"))) > 1.15 * RATE
    with pytest.raises(HawkesError, match=r"table\.window_end=last_event.*table\.windows"):
        rate_of(read_events(table))
    windows = pd.DataFrame({"window": range(WINDOWS), "start": 0, "end": lengths})
    assert rate_of(read_events(table, windows=windows)) == right()


def cascades(random, least, size=3000):
    """Each event triggers 0.8 others on average, a mean of 1 s later. Only those of `least` events are kept."""
    generations = [pd.DataFrame({"window": range(size), "time": 0.0})]
    while len(parents := generations[-1]):
        children = parents.iloc[np.repeat(np.arange(len(parents)), random.poisson(0.8, len(parents)))]
        generations.append(children.assign(time=children["time"] + random.exponential(1, len(children))))
    table = pd.concat(generations).sort_values(["window", "time"])
    return table[table.groupby("window")["time"].transform("size") >= least]


@pytest.mark.parametrize("least", [2, 20])
@pytest.mark.parametrize("remedy", [{"window_length": 500}, {"window_end": "together"}])
def test_finished_cascades_need_their_ends_and_then_keep_their_branching(random, least, remedy):
    table = cascades(random, least)
    with pytest.raises(HawkesError, match=r"finished cascades.*table\.window_length.*table\.window_end=together"):
        rate_of(read_events(table))
    events = read_events(table, ReadSettings(**remedy))
    events.observed.check_rates()
    waited = events.windows["start"].to_numpy()[events.window_positions()] - events.frame["time"].to_numpy()
    triggers = np.exp(-waited.clip(0)).sum()  # the share of each event's effect that falls in observed time
    assert len(timed_rows(events, False)) / triggers == pytest.approx(0.8, abs=0.04)


def test_steady_sequences_with_the_sizes_of_cascades_stop_at_their_last_event(random):
    windows = np.repeat(np.arange(WINDOWS), cascades(random, 2, 3 * WINDOWS).groupby("window").size()[:WINDOWS])
    times = pd.Series(random.exponential(1 / RATE, len(windows))).groupby(windows).cumsum()
    events = read_events(pd.DataFrame({"window": windows, "time": times - times.groupby(windows).transform("first")}))
    assert rate_of(events) == right()
    assert not events.windows["start"].any()


def test_windows_that_seldom_hold_two_events_are_not_cut_to_their_events(random):
    events = read_events(trials(random, 0.05))
    assert events.observed.doubt or events.duration > 0.02 * len(events.windows)


def test_a_few_sequences_of_one_count_and_bursty_trials_of_one_length_raise_no_doubt(random):
    for _ in range(20):
        times = random.exponential(1, (10, 20)).cumsum(axis=1).ravel()
        assert read_events(pd.DataFrame({"window": np.arange(200) // 20, "time": times})).observed.doubt is None
    bursts = trials(random, 22)
    bursts = bursts.loc[bursts.index.repeat(random.geometric(0.3, len(bursts)))]
    events = read_events(bursts.assign(time=bursts["time"] - random.exponential(0.01, len(bursts))))
    assert events.observed.doubt is None
    assert events.windows["end"].to_numpy() == pytest.approx(22, abs=0.05)


def test_a_stated_length_finds_its_starts(random):
    table = trials(random, 20, starts=40 * np.arange(WINDOWS))
    assert read_events(table, ReadSettings(window_length=20)).windows["start"].tolist()[:3] == [0, 40, 80]
    with pytest.raises(HawkesError, match=r"table\.window_start=first_event"):
        read_events(table.assign(time=table["time"] + 7), ReadSettings(window_length=20))


@pytest.mark.parametrize(
    ("written", "start", "end"),
    [(np.floor, 0, 6), (np.ceil, 0, 6), (np.floor, 0, 5), (lambda times: np.floor(times) + 0.5, 0, 6)],
    ids=["rounded down", "rounded up", "first and last stamp", "centres"],
)
@pytest.mark.parametrize("tick", [1, 0.1])
def test_given_bounds_on_a_coarse_clock_are_unbiased(random, written, start, end, tick):
    table = trials(random, 6)
    windows = pd.DataFrame({"window": range(WINDOWS), "start": start * tick, "end": end * tick})
    events = read_events(table.assign(time=written(table["time"]) * tick), windows=windows)
    assert len(timed_rows(events, False)) == len(table)
    assert events.duration == pytest.approx(6 * WINDOWS * tick)


def test_users_on_one_calendar_have_the_right_rate_on_both_sides_of_a_cut(random):
    table = trials(random, 12)
    events = read_events(table.assign(time=pd.Timestamp("2024-05-01") + pd.to_timedelta(table["time"], unit="s")))
    cut = Source.of(events).training_cut(0.2)
    training, held_out = before(events, cut), HeldOut.between(events, cut)
    assert training.frame["time"].max() < held_out.events.frame["time"].min()
    assert (rate_of(training), rate_of(held_out.context)) == (right(), right(0.05))


@pytest.mark.parametrize(("first", "last"), [(-3000, 4000), (0, 6000)])
def test_states_that_outlast_the_events_ask_for_the_bounds(random, first, last):
    table = pd.DataFrame({"time": random.uniform(0, 4000, 2000)})
    states = pd.DataFrame({"time": np.arange(first, last + 1.0), "x": 0})
    with pytest.raises(HawkesError, match=r"table\.window_start=first_event"):
        rate_of(read_events(table, states=states))
    by_events = ReadSettings(window_start="first_event", window_end="last_event")
    assert rate_of(read_events(table, by_events, states)) == right()
    by_states = ReadSettings(window_start="first_state", window_end="last_state")
    assert read_events(table, by_states, states).duration == last - first
    slightly = states[states["time"].between(-60, 4100)]
    assert rate_of(read_events(table, states=slightly)) == right(0.005)


def test_states_on_the_events_own_clock_ask_which_tick_is_meant(random):
    days = pd.date_range("2020-01-01", periods=300)
    table = pd.DataFrame({"date": days[1:].repeat(random.poisson(2, 299))})
    states = pd.DataFrame({"date": days, "x": random.normal(size=300)})
    with pytest.raises(HawkesError, match=r"'x' changes.*table\.states_at_stamp=before"):
        rate_of(read_events(table, states=states))
    for stated, lag in [("before", 0), ("after", 1)]:
        events = read_events(table, ReadSettings(states_at_stamp=stated), states)
        expected = states.set_index("date")["x"].shift(lag)[table["date"]].tolist()
        assert events.frame["x"].tolist() == at_events(events, ["x"], None)["x"].tolist() == expected
        assert rate_of(events) * 86_400 == pytest.approx(len(table) / 299, rel=0.01)
    assert read_events(table, states=states.assign(x=np.arange(300))).observed.doubt is None  # a day changes little


def test_events_with_only_a_date_ask_about_states_from_any_hour_of_their_day(random):
    days = pd.date_range("2020-01-01", periods=300)
    table = pd.DataFrame({"date": days[1:].repeat(random.poisson(2, 299))})
    states = pd.DataFrame({"time": days + pd.Timedelta(hours=12), "x": random.normal(size=300)})
    with pytest.raises(HawkesError, match=r"table\.states_at_stamp=before"):
        rate_of(read_events(table, states=states))
    for stated, lag in [("before", 0), ("after", 1)]:
        events = read_events(table, ReadSettings(states_at_stamp=stated), states)
        assert events.frame["x"].tolist() == states.set_index(days)["x"].shift(lag)[table["date"]].tolist()


def test_states_that_the_events_themselves_change_raise_no_doubt(random):
    times = random.exponential(1, 2000).cumsum().round(3)
    states = pd.DataFrame({"time": [0, *times], "x": random.normal(size=2001)})
    assert read_events(pd.DataFrame({"time": times}), states=states).observed.doubt is None
