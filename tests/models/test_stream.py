"""A stream refuses bad input without a trace, and its past can be saved."""

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.errors import DataError

GOOD = {"x": 0.3, "kind": "calm"}


def fit(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"time": rng.exponential(size=400).cumsum(), "x": rng.normal(size=400)})
    frame = frame.assign(kind=rng.choice(["calm", "busy"], 400), outcome_size=rng.random(400))
    frame = frame.assign(type=rng.integers(2, size=400), mark=rng.choice(["a", "b"], 400))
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
        (lambda s: s.update(3, 7, "a", outcome_size=1), "no type 7"),
        (lambda s: s.update(3, 0, outcome_size=1), "no mark None"),
        (lambda s: s.update(3, 0, "a"), "'outcome_size' is None"),
        (lambda s: s.update(3, 0, "a", outcome_size=-1), "a number from 0"),
        (lambda s: s.update(3, 0, "a", size=1), "takes no 'size'"),
        (lambda s: s.predict(3, GOOD | {"x": np.nan}), "'x' is nan"),
        (lambda s: s.predict(3, GOOD | {"x": "high"}), "'x' is 'high'"),
        (lambda s: s.predict(3, GOOD | {"kind": "clam"}), "Did you mean 'calm'"),
        (lambda s: s.predict(3, {"x": 1}), "'kind' is not given"),
        (lambda s: s.predict(3, np.ones(3)), "reads 2: x, kind"),
        (lambda s: s.restore(s.save()[:-8] + bytes(7) + b"1"), "damaged"),
        (lambda s: s.restore(fit(1).stream().save()), "another fit"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(stream, call, message):
    saved, before = stream.save(), stream.predict(3, GOOD)
    with pytest.raises(DataError, match=message):
        call(stream)
    assert stream.save() == saved
    np.testing.assert_array_equal(stream.predict(3, GOOD), before)


def test_a_saved_past_goes_on_in_a_stream_of_the_loaded_fit(fitted, stream, tmp_path):
    other = hawkesdl.load(fitted.save(tmp_path / "fit").run).stream()
    fresh = other.predict(3, GOOD)
    other.restore(stream.save())
    for own, label in ((stream, 0), (other, 0.0)):
        own.update(2.5, label, "b", outcome_size=2)
    np.testing.assert_array_equal(other.predict(3, [0.3, "calm"]), stream.predict(3, GOOD))
    assert not np.allclose(fresh, other.predict(3, GOOD))
