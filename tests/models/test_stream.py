"""A stream refuses bad input without a trace, and its past can be saved."""

import copy
import pickle
from datetime import date

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.errors import DataError
from hawkesdl.events.reading.feed_clock import FeedClock
from hawkesdl.events.settings import ReadSettings

GOOD = {"x": 0.3, "kind": "calm"}


def fit(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"time": rng.exponential(size=400).cumsum(), "x": rng.normal(size=400)})
    frame = frame.assign(kind=rng.choice(["calm", "busy"], 400), outcome_size=rng.random(400))
    frame = frame.assign(type=(rng.random(400) < 0.2).cumsum() % 2, mark=rng.choice(["a", "b"], 400))
    return hawkesdl.fit(frame, learner="linear", overrides={"history.weights": {"outcome_size": "value"}})


@pytest.fixture(scope="module")
def fitted():
    return fit(0)


@pytest.fixture
def stream(fitted):
    stream = fitted.stream()
    for time in (1, 2, 2.5):
        stream.update(time, 1, "a", outcome_size=time)
    return stream


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.update(2, 0, "a", outcome_size=1), "before the latest event"),
        (lambda s: s.predict(2, GOOD), "before the latest event"),
        (lambda s: s.update(np.inf, 0, "a", outcome_size=1), "finite number of seconds"),
        (lambda s: s.predict("noon", GOOD), "finite number of seconds"),
        (lambda s: s.predict(np.datetime64("2024-01-01", "ns"), GOOD), "finite number of seconds"),
        (lambda s: s.update(3, 7, "a", outcome_size=1), "no type 7"),
        (lambda s: s.update(3, 0, outcome_size=1), "no mark None"),
        (lambda s: s.update(3, 0, "a"), "'outcome_size' is None"),
        (lambda s: s.update(3, 0, "a", outcome_size=-1), "a number from 0"),
        (lambda s: s.update(3, 0, "a", size=1), "takes no 'size'"),
        (lambda s: s.predict(3, GOOD | {"x": np.nan}), "'x' is nan"),
        (lambda s: s.predict(3, GOOD | {"x": "high"}), "'x' is 'high'"),
        (lambda s: s.predict(3, GOOD | {"kind": "clam"}), "Did you mean 'calm'"),
        (lambda s: s.predict(3, {"x": 1}), "'kind' is not given"),
        (lambda s: s.predict(3, pd.DataFrame([GOOD, GOOD])), "have 2 rows"),
        (lambda s: s.predict(3, np.ones(3)), "reads 2: x, kind"),
        (lambda s: s.restore(s.save()[:-8] + bytes(7) + b"1"), "damaged"),
        (lambda s: s.restore("state.bin"), "takes the bytes"),
        (lambda s: s.restore(fit(1).stream().save()), "another fit"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(stream, call, message):
    saved, before = stream.save(), stream.predict(3, GOOD)
    with pytest.raises(DataError, match=message):
        call(stream)
    assert stream.save() == saved
    np.testing.assert_array_equal(stream.predict(3, GOOD), before)


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy, lambda stream: pickle.loads(pickle.dumps(stream))])
def test_a_copy_has_the_same_past_and_its_own_future(stream, copied):
    before, other = stream.predict(3, GOOD), copied(stream)
    other.update(2.75, 0, "b", outcome_size=2)
    np.testing.assert_array_equal(stream.predict(3, GOOD), before)
    assert not np.allclose(other.predict(3, GOOD), before)
    stream.update(2.75, 0, "b", outcome_size=2)
    np.testing.assert_array_equal(other.predict(3, GOOD), stream.predict(3, GOOD))


def test_coded_levels_and_missing_values_may_come_as_pandas_gives_them():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"time": np.arange(200.0), "type": rng.integers(2, size=200), "code": rng.integers(3, size=200)}
    )
    frame["level"] = pd.array([None, *rng.choice([None, 1, 2, 5], 199)], "Int64")
    fitted = hawkesdl.fit(frame, learner="linear", history=False, overrides={"table.categorical": ["code"]})
    stream, row = fitted.stream(), {"code": np.float32(frame["code"][0]), "level": pd.NA}
    np.testing.assert_allclose([stream.predict(0, row)], fitted.predict(frame[:1]), atol=1e-6)


def test_a_table_of_one_row_gives_the_covariates(stream):
    np.testing.assert_array_equal(stream.predict(3, pd.DataFrame([GOOD])), stream.predict(3, GOOD))


def test_a_duration_counts_as_its_seconds(stream):
    np.testing.assert_array_equal(stream.predict(np.timedelta64(3 * 10**9, "ns"), GOOD), stream.predict(3, GOOD))


def test_the_seconds_of_a_long_history_are_not_taken_for_unix_times():
    table, seconds = ReadSettings(origin=date(1985, 1, 1)), 1.2e9
    assert FeedClock.of(table, {}, None, last_time=1e9).seconds(seconds) == seconds
    assert FeedClock.of(table, {}, None, last_time=1e6).seconds(seconds) == seconds - 473_385_600


def test_a_saved_past_goes_on_in_a_stream_of_the_loaded_fit(fitted, stream, tmp_path):
    other = hawkesdl.load(fitted.save(tmp_path / "fit").run).stream()
    fresh = other.predict(3, GOOD)
    other.restore(stream.save())
    for fed, label in ((stream, 0), (other, 0.0)):
        fed.update(2.5, label, "b", outcome_size=2)
    np.testing.assert_array_equal(other.predict(3, [0.3, "calm"]), stream.predict(3, GOOD))
    assert not np.allclose(fresh, other.predict(3, GOOD))
