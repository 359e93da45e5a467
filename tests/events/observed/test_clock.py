from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hawkesdl.events.clock import BUSINESS_DAY, DAY, ON_TICK, rows_on_clock
from hawkesdl.events.reader import read_events, read_rows
from hawkesdl.events.settings import ReadSettings

SIZE = 3000


def nudged(stamps, step):
    return stamps + step * pd.Series(stamps).groupby(stamps).cumcount().to_numpy()


# Each takes the times of a Poisson process in ticks, and gives them as written.
CLOCKS = {
    "50 Hz with an offset": (0.02, lambda t, _: (np.floor(t) / 50 + 0.0137).round(3)),
    "90 Hz in ms": (1 / 90, lambda t, _: (np.floor(t) / 90).round(3)),
    "29.97 Hz": (1001 / 30_000, lambda t, _: (np.floor(t) * 1001 / 30_000).round(3)),
    "24 Hz in 2 decimals": (1 / 24, lambda t, _: (np.floor(t) / 24).round(2)),
    "Unix times at 30 Hz": (1 / 30, lambda t, _: (1.7e9 + np.floor(t) / 30).round(3)),
    "jittered frames": (0.04, lambda t, rng: np.floor(t) / 25 + rng.normal(0, 0.002, int(t[-1]) + 1)[t.astype(int)]),
    "jittered events": (1, lambda t, rng: np.floor(t) + rng.uniform(0, 0.01, len(t))),
    "ties broken at random": (1, lambda t, rng: np.floor(t) + rng.uniform(0, 0.4, len(t))),
    "minutes as hours": (1 / 60, lambda t, _: (np.floor(t) / 60).round(4)),
    "strays": (5, lambda t, _: 5 * np.where(np.arange(len(t)) % 400 == 7, t, np.floor(t))),
    "nudged ties": (60, lambda t, _: nudged(60 * np.floor(t), 0.01)),
    "a finer clock later": (1, lambda t, _: np.where(t < t[len(t) // 3], np.floor(t), t.round(3))),
    "two sources": (1, lambda t, rng: np.where(rng.random(len(t)) < 0.3, np.floor(t), t)),
}


def tick_of(times, **columns):
    return read_events(pd.DataFrame({"time": times, **columns})).observed.tick


@pytest.mark.parametrize("per_tick", [0.05, 3])
@pytest.mark.parametrize("name", CLOCKS)
def test_the_clock_is_found_and_the_times_are_put_on_it(name, per_tick):
    (tick, written), random = CLOCKS[name], np.random.default_rng(0)
    table = pd.DataFrame({"time": written(random.exponential(1 / per_tick, SIZE).cumsum(), random)})
    events = read_events(table)
    assert events.observed.tick == pytest.approx(tick, rel=1e-4)
    ticks = np.diff(events.frame["time"]) / events.observed.tick
    np.testing.assert_allclose(ticks, ticks.round(), atol=ON_TICK)
    assert (
        np.abs(events.frame["time"] - np.sort(read_rows(table)["time"])).max()
        < (0.51 if "source" not in name and "finer" not in name else 1) * tick
    )


@pytest.mark.parametrize("per_turn", [0.5, 5])
def test_a_polling_loop_that_drifts_is_a_clock_and_batches_at_random_times_are_not(per_turn):
    random = np.random.default_rng(0)
    counts = random.poisson(per_turn, SIZE)
    assert tick_of((2 + random.exponential(0.1, SIZE)).cumsum().repeat(counts)) == pytest.approx(2.1, rel=0.01)
    assert tick_of(random.exponential(2, SIZE).cumsum().repeat(counts)) == 0


def test_ties_nudged_apart_in_every_tick_of_a_busy_clock_are_put_back():
    assert tick_of(nudged(np.sort(np.random.default_rng(0).integers(0, SIZE // 8, SIZE)), 0.01)) == 1


@pytest.mark.parametrize("per_tick", [0.1, 2, 20])
@pytest.mark.parametrize(("ahead", "extra"), [(0, 0), (0.5, 0), (1, 1)])
def test_ties_spread_evenly_over_their_second_are_put_back(ahead, extra, per_tick):
    seconds = pd.Series(np.floor(np.random.default_rng(0).exponential(1 / per_tick, SIZE).cumsum()))
    ties = seconds.groupby(seconds)
    spread = seconds + (ties.cumcount() + ahead) / (ties.transform("size") + extra)
    events = read_events(pd.DataFrame({"time": spread.round(3)}))
    assert events.observed.tick == 1
    np.testing.assert_array_equal(events.frame["time"], seconds)


def test_a_pulse_shows_the_clock_that_it_was_sampled_on():
    assert tick_of(np.random.default_rng(0).normal(200, 9, SIZE).round().cumsum() / 256) == 1 / 256


def test_a_coarser_source_is_found_among_sparse_events_on_any_seed():
    for seed in range(20):
        times = np.random.default_rng(seed).exponential(3, 1500).cumsum()
        assert tick_of(np.where(np.arange(1500) % 2, np.floor(times), times.round(3))) == 1


def test_scheduled_jobs_and_retries_leave_a_log_its_own_clock():
    random = np.random.default_rng(0)
    times = random.exponential(10, SIZE).cumsum()
    minutes = np.arange(0, times[-1], 60)
    for jobs in (minutes, minutes[random.random(len(minutes)) < 0.7], np.append(minutes, minutes[::5])):
        assert tick_of(np.floor(np.append(times, jobs))) == 1
    retries = [3 * times[random.random(SIZE) < share] + delay for share, delay in [(1, 0), (0.4, 1), (0.2, 3)]]
    assert tick_of(np.concatenate(retries).round(3)) == 0.001


def test_finer_times_go_to_the_tick_that_they_are_in_whatever_part_is_read():
    times = np.random.default_rng(0).exponential(1, SIZE).cumsum()
    times = times[times % 10 < 9.99]
    for part in (times, times[1000:1500]):
        events = read_events(pd.DataFrame({"time": part}), ReadSettings(tick=10))
        assert events.frame["time"].tolist() == (part // 10 * 10).tolist()


@pytest.mark.parametrize("holdout", [None, 0.5, date(2024, 1, 2)])
@pytest.mark.parametrize("windows", [1, 5])
def test_held_out_times_have_no_say_in_the_clock(holdout, windows):
    random = np.random.default_rng(0)
    fine = np.sort(random.uniform(0, SIZE, SIZE)).round(3)
    frames = np.floor(25 * fine) / 25 + random.uniform(-0.002, 0.002, SIZE)
    cut = SIZE // 2 if holdout else SIZE * 4 // 5
    start = pd.Timestamp("2024-01-02").timestamp() - fine[cut] + 0.1

    def training_events(earlier, later):
        times = np.append(earlier[:cut], later[cut:]) + np.ceil(start)
        table = pd.DataFrame({"time": times, "window": np.arange(SIZE) % windows, "row": np.arange(SIZE)})
        events = read_events(table, holdout=holdout)
        return events.observed.tick, events.frame.query("row < @cut")["time"].tolist()

    assert training_events(fine, np.ceil(fine)) == training_events(fine, fine)
    assert training_events(frames, fine + 0.1) == training_events(frames, frames)


def test_each_window_may_have_its_own_offset():
    random = np.random.default_rng(0)
    windows = np.arange(SIZE) // 20
    frames = random.integers(0, 200, SIZE)
    table = pd.DataFrame({"window": windows, "time": (frames / 60 + random.random(SIZE)[windows]).round(3)})
    gaps = read_events(table).frame.groupby("window")["time"].diff().dropna()
    assert (gaps * 60).tolist() == pytest.approx(np.diff(np.sort(frames.reshape(-1, 20))).ravel())


def test_a_sparse_clock_without_ties_is_found_and_nothing_moves(capsys):
    hours = np.random.default_rng(0).integers(1, 2000, SIZE).cumsum() / 3600
    events = read_events(pd.DataFrame({"time": hours}))
    assert events.observed.tick == 1 / 3600
    assert events.frame["time"].tolist() == hours.tolist()
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("frequency", "days"), [("MS", 30.44), ("ME", 30.44), ("QS", 91.31), ("YE", 365.24), ("W", 7), ("B", 1.4)]
)
def test_calendar_steps_are_clocks(frequency, days):
    dates = pd.date_range("1960-01-01", periods=70, freq=frequency)
    chosen = np.sort(np.random.default_rng(0).integers(0, 70, 500))
    events = read_events(pd.DataFrame({"time": dates[chosen]}))
    assert events.observed.tick / DAY == pytest.approx(days, rel=2e-3)
    assert np.diff(events.frame["time"]) / events.observed.tick == pytest.approx(np.diff(chosen), abs=ON_TICK)


def test_behaviour_that_gathers_events_at_one_phase_is_no_clock():
    random = np.random.default_rng(0)
    times = random.exponential(1, SIZE).cumsum()
    days = np.floor(times / 20) * DAY
    for name, continuous in {
        "bursts": np.cumsum(random.exponential(1, SIZE) * random.choice([0.001, 5], SIZE)),
        "a cycle": times[2 * random.random(SIZE) < 1 + np.cos(2 * np.pi * times)],
        "office hours": days + 3600 * random.uniform(9, 17, SIZE),
        "sparse office hours": np.floor(5 * times) * DAY + 3600 * random.uniform(9, 12, SIZE),
        "daily sessions": days + random.uniform(0, 600, SIZE),
        "brief trials on one clock": 3 * np.floor(times / 10) + random.uniform(0, 0.3, SIZE),
        "a pulse": random.normal(0.8, 0.02, SIZE).cumsum(),
        "a stimulus each second": np.append(times, np.arange(SIZE)),
        "an echo": np.append(times, times + 0.25),
    }.items():
        assert tick_of(continuous) == 0, name
    hours = np.floor(times * 6)
    assert tick_of(3600 * np.append(hours, hours[hours % 24 == 9].repeat(2))) == 3600  # a rush hour


def test_a_stated_clock_wins_and_moving_times_is_announced(capsys):
    table = pd.DataFrame({"time": np.append(np.random.default_rng(0).integers(0, 500, 300), 7.25)})
    assert 7.25 in read_events(table, ReadSettings(tick=0)).frame["time"].tolist()
    assert not capsys.readouterr().err
    assert (np.diff(read_events(table, ReadSettings(tick=10)).frame["time"]) % 10 == 0).all()
    assert "clock of 10 s" in capsys.readouterr().err


@given(st.lists(st.floats(0, 20), min_size=1, max_size=20), st.lists(st.floats(0, 20), max_size=20))
def test_no_state_moves_ahead_of_an_event_that_it_followed(times, changes):
    states = pd.DataFrame({"time": [-5, *changes]}).assign(written=lambda rows: rows["time"])
    table = pd.DataFrame({"time": times, "outcome_written": times})
    events = read_events(table, ReadSettings(tick=3), states)
    assert (events.frame["written"] < events.frame["outcome_written"]).all()
    pairs = events.frame[["time", "outcome_written"]].merge(events.states, how="cross")
    assert not ((pairs["written"] >= pairs["outcome_written"]) & (pairs["time_y"] < pairs["time_x"])).any()


def test_rows_in_any_order_get_the_times_of_the_table():
    random = np.random.default_rng(0)
    weekdays = pd.bdate_range("2024-01-03", periods=200).to_series().sample(500, replace=True, random_state=0)
    for times, tick in [((random.integers(0, 9000, 500) / 60).round(3), 1 / 60), (weekdays.to_numpy(), BUSINESS_DAY)]:
        table = pd.DataFrame({"time": times})
        events = read_events(table)
        rows = rows_on_clock(read_rows(table), tick, np.datetime64(events.facts.get("time_origin", "NaT"), "D"))
        assert sorted(rows["time"]) == events.frame["time"].tolist()


def test_real_tables_keep_their_times(real_data):
    messages = pd.read_csv(real_data / "lobster/AMZN_2012-06-21_34200000_57600000_message_1.csv", header=None)
    for table in (
        pd.DataFrame({"time": messages[0]}),
        pd.read_csv(real_data / "other/san-jacinto-earthquakes.csv", usecols=["time"]),
        pd.read_csv(real_data / "binance/BTCUSDT-trades-2024-07-19.zip", usecols=["time"]),
        pd.read_parquet(real_data / "sequences/taxi/test.parquet"),
    ):
        events = read_events(table)
        assert sorted(events.frame["time"]) == sorted(read_rows(table)["time"])
        assert events.observed.doubt is None
