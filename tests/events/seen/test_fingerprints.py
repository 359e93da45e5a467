import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hawkesdl
from hawkesdl.events.classes import Classes
from hawkesdl.events.seen.fingerprints import Fingerprints

TYPES = Classes((0, 1))
CLOCKS = {
    "fine": lambda random: np.cumsum(random.exponential(size=4000)),
    "unix": lambda random: 1.7e9 + np.cumsum(random.exponential(size=4000)),
    "milliseconds": lambda random: np.cumsum(random.exponential(0.05, size=4000)).round(3),
    "row numbers": lambda random: np.arange(4000.0),
}


def events(clock, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {"time": CLOCKS[clock](random), "type": random.integers(2, size=4000), "x": random.random(4000)}
    )


@pytest.mark.parametrize("clock", CLOCKS)
def test_training_events_are_recognised_after_a_trip_through_csv(clock):
    table = events(clock, 0)
    prints = Fingerprints.of(table[:3000], TYPES, ("x",))
    resaved = pd.read_csv(io.StringIO(table.to_csv()))
    assert prints.seen(resaved, TYPES).tolist() == [True] * 3000 + [False] * 1000
    assert prints.seen(resaved[2990:], TYPES).tolist() == [True] * 10 + [False] * 1000
    assert prints.seen(resaved[5:8], TYPES).all()


@pytest.mark.parametrize("clock", CLOCKS)
def test_other_events_on_the_same_clock_are_not(clock):
    prints = Fingerprints.of(events(clock, 0), TYPES, ("x",))
    assert not prints.seen(events(clock, 1), TYPES).any()


def test_a_random_split_is_recognised():
    table = events("fine", 0)
    chosen = np.random.default_rng(1).random(len(table)) < 0.5
    assert (Fingerprints.of(table[chosen], TYPES, ("x",)).seen(table, TYPES) == chosen).all()


@pytest.mark.parametrize("shift", [0, 3600, -12.3456789])
@pytest.mark.parametrize("places", [5, 3, 1])
@pytest.mark.parametrize("rounding", [np.round, np.floor])
def test_a_rounded_or_shifted_copy_is_recognised_either_way(shift, places, rounding):
    table = events("fine", 0)
    copy = table.assign(time=rounding((table["time"] + shift) * 10**places) / 10**places)
    for training, test in ((table, copy), (copy, table)):
        seen = Fingerprints.of(training[:3000], TYPES, ("x",)).seen(test, TYPES)
        assert seen[:3000].all()
        assert not seen[3001:].any()


@pytest.mark.parametrize(("scale", "places"), [(1000, 9), (1000, 0), (1 / 86_400, 15), (1 / 3600, 6), (29.97, 1)])
@pytest.mark.parametrize("shift", [0, 5000.25])
def test_a_copy_in_another_unit_is_recognised_either_way(scale, places, shift):
    table, other = events("fine", 0), events("fine", 1)
    copy = table.assign(time=((table["time"] + shift) * scale).round(places))
    for training, test in ((table, copy), (copy, table)):
        seen = Fingerprints.of(training[:3000], TYPES, ("x",)).seen(test, TYPES)
        assert seen[:3000].all()
        assert not seen[3001:].any()
    assert not Fingerprints.of(other, TYPES, ("x",)).seen(copy, TYPES).any()


def test_a_short_overlap_in_another_unit_is_recognised():
    table = pd.DataFrame({"time": np.random.default_rng(0).exponential(size=40_000).cumsum(), "type": 0})
    seen = Fingerprints.of(table[:20_000], TYPES, ()).seen(table[19_960:].assign(time=table["time"] / 60), TYPES)
    assert seen[:40].all()
    assert seen.sum() == 40


@pytest.mark.parametrize("clock", ["fine", "milliseconds"])
def test_a_random_split_in_another_unit_is_recognised(clock):
    table = events(clock, 0).drop_duplicates("time")
    chosen = np.random.default_rng(1).random(len(table)) < 0.5
    seen = Fingerprints.of(table[chosen], TYPES, ("x",)).seen(table.assign(time=table["time"] / 60), TYPES)
    assert (seen == chosen).all()


def trials(seed, count, size, ticks, types=2):
    random = np.random.default_rng(seed)
    times = np.sort(random.integers(0, ticks, (count, size)))
    times[:, 0] = 0
    columns = {"time": times.ravel().astype(float), "type": random.integers(types, size=times.size)}
    return pd.DataFrame(columns | {"window": np.arange(count).repeat(size)})


@settings(max_examples=25)
@given(
    st.integers(0, 1000),
    st.sampled_from([1, 30, 400]),
    st.sampled_from([3, 40]),
    st.sampled_from([10, 100, 30_000]),
    st.integers(1, 2),
)
def test_fresh_trials_on_any_clock_are_new_even_under_the_same_labels(seed, count, size, ticks, types):
    prints = Fingerprints.of(trials(seed, count, size, ticks, types), TYPES, ())
    assert not prints.seen(trials(seed + 1, 100, size, ticks, types), TYPES).any()


def test_copied_trials_on_a_crowded_clock_are_found_among_new_ones_in_any_order_of_ties():
    training = trials(0, 300, 30, 100)
    copies = training[training["window"] % 50 == 7].sort_values(["window", "time", "type"], ascending=[0, 1, 0])
    seen = Fingerprints.of(training, TYPES, ()).seen(pd.concat([trials(1, 20, 30, 100), copies]), TYPES)
    assert not seen[:599].any()
    assert seen[600:].all()


@pytest.mark.parametrize(("size", "ticks"), [(5, 12), (40, 30_000)])
def test_trials_in_another_unit_are_told_from_new_ones(size, ticks):
    table = trials(0, 400, size, ticks)
    early = table["window"] < 300
    seen = Fingerprints.of(table[early], TYPES, ()).seen(table.assign(time=table["time"] / 7.3), TYPES)
    assert (seen == early).all()


def test_users_with_few_events_on_a_daily_clock_are_known_by_their_labels():
    users = trials(0, 2000, 4, 1000).query("time > 0")
    early = users["time"] < 800
    assert (Fingerprints.of(users[early], TYPES, ()).seen(users, TYPES) == early).all()


def test_users_on_a_crowded_clock_are_known_by_how_their_windows_start():
    users = trials(0, 150, 6, 12)
    early = users["time"] < 9
    assert (Fingerprints.of(users[early], TYPES, ()).seen(users, TYPES) == early).all()


def test_short_trials_on_a_crowded_clock_are_known_among_trials_with_new_labels():
    table = trials(0, 400, 5, 12)
    early = table["window"] < 300
    assert (Fingerprints.of(table[early], TYPES, ()).seen(table, TYPES) == early).all()


def test_an_export_that_overlaps_the_end_of_the_training_days_is_known():
    random = np.random.default_rng(0)
    columns = {"window": random.integers(0, 200, 3000), "time": random.integers(0, 100, 3000) * 1.0}
    users = pd.DataFrame(columns | {"type": random.integers(0, 2, 3000)}).sort_values(["window", "time"])
    later = users[users["time"] >= 50]
    assert (Fingerprints.of(users[users["time"] < 75], TYPES, ()).seen(later, TYPES) == (later["time"] < 75)).all()


@pytest.mark.parametrize(("windows", "cues"), [(1, np.arange(0, 1000, 5)), (100, [2]), (100, [0, 2, 5])])
def test_cues_at_the_same_times_in_a_new_session_are_new(windows, cues):
    def session(seed):
        random = np.random.default_rng(seed)
        spikes = {"window": random.integers(0, windows, 1500), "time": random.uniform(0, 1000 / windows, 1500)}
        stimuli = {"window": np.arange(windows).repeat(len(cues)), "time": np.tile(cues, windows), "type": 1}
        return pd.concat([pd.DataFrame(spikes).assign(type=0), pd.DataFrame(stimuli)]).sort_values(["window", "time"])

    prints = Fingerprints.of(session(0), TYPES, ())
    assert not prints.seen(session(1), TYPES).any()
    assert prints.seen(session(0), TYPES).all()


def test_long_runs_of_one_type_on_row_numbers_are_no_evidence():
    def sticky(seed):
        switches = np.random.default_rng(seed).random(3000) < 0.01
        return pd.DataFrame({"time": np.arange(3000.0), "type": switches.cumsum() % 2})

    prints = Fingerprints.of(sticky(0), TYPES, ())
    assert not any(prints.seen(sticky(seed), TYPES).any() for seed in range(1, 10))
    assert prints.seen(sticky(0), TYPES).all()


@pytest.mark.parametrize("name", ["taxi", "taobao"])
def test_a_published_test_set_is_new(real_data, name):
    training, test = (pd.read_parquet(real_data / "sequences" / name / f"{part}.parquet") for part in ("train", "test"))
    types = Classes.of(training)
    prints = Fingerprints.of(training, types, ())
    assert not prints.seen(test, types).any()
    assert prints.seen(training[:2000], types).all()


def busy_days(seed, days):
    """Bursts on a clock of milliseconds, which starts again each day: one time in ten recurs on another."""
    random = np.random.default_rng(seed)
    gaps = random.exponential(1, (days, 3000)) * random.choice([0.001, 0.1], (days, 3000))
    return pd.DataFrame({"time": gaps.cumsum(axis=1).round(3).ravel(), "type": random.integers(2, size=gaps.size)})


def test_other_days_on_a_crowded_clock_are_not():
    training, others = busy_days(0, 20), busy_days(1, 10)
    prints = Fingerprints.of(training, TYPES, ())
    assert not prints.seen(others, TYPES).any()
    mixed = pd.concat([others[:3000], training[6000:9000], others[3000:]])
    seen = prints.seen(mixed, TYPES)
    assert seen[3000:6000].all()
    assert seen.sum() == 3000


@pytest.mark.parametrize(
    ("folder", "settings"), [("resaved", {}), (".", {"merge_tolerance": 0.1}), (".", {"hidden": True})]
)
def test_a_real_day_is_recognised_however_it_was_ingested(real_data, folder, settings):
    usual = hawkesdl.ingest((real_data / "lobster").glob("*.csv")).frame
    overrides = {f"ingest.{key}": value for key, value in settings.items()}
    other = hawkesdl.ingest((real_data / "lobster" / folder).glob("*.csv"), overrides=overrides).frame
    for training, test in ((usual, other), (other, usual)):
        seen = Fingerprints.of(training[training["time"] < 50_000], TYPES, ()).seen(test, TYPES, between=True)
        assert seen[test["time"].between(34_210, 49_900)].all()
        assert not seen[test["time"] > 50_000].any()


def test_a_related_instrument_on_the_same_days_is_not(real_data):
    bitcoin, ether = (hawkesdl.ingest((real_data / "binance").glob(f"{name}*")).frame for name in ("BTC", "ETH"))
    assert not Fingerprints.of(bitcoin, TYPES, ("imbalance",)).seen(ether, TYPES).any()
