from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import hawkesdl
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.table import EventTable
from hawkesdl.models import intervals
from hawkesdl.models.settings import IntervalSettings

FEW = {"intervals.pairs": 2}


@dataclass
class Frequency:
    """The simplest estimator, whose intervals can be checked hundreds of times."""

    share: float

    def log_probabilities(self, rows):
        return np.log([[1 - self.share, self.share]])


def coverage_of_a_frequency(run_length, repeats=400):
    """The true share is 0.3, and each label is repeated `run_length` times."""
    rng, covered = np.random.default_rng(0), 0
    for seed in range(repeats):
        labels = np.repeat(rng.random(6400 // run_length) < 0.3, run_length)
        events = EventTable(pd.DataFrame({"type": labels}), pd.DataFrame())
        fitted = intervals.fit_intervals(
            Frequency(labels.mean()),
            events,
            IntervalSettings(level=0.9, pairs=3),
            lambda half, _: Frequency(half.frame["type"].to_numpy().mean()),
            seed,
        )
        lower, upper = fitted.bounds(None)
        covered += lower[0, 1] <= 0.3 <= upper[0, 1]
    return covered / repeats


@pytest.mark.parametrize("run_length", [1, 20])
def test_intervals_cover_at_their_level_even_if_events_are_dependent(run_length):
    assert coverage_of_a_frequency(run_length) == pytest.approx(0.9, abs=0.05)  # 3.3 standard errors


def test_halves_that_ignore_the_blocks_cover_too_seldom(monkeypatch):
    monkeypatch.setattr(intervals, "BLOCKS", 6400)
    assert coverage_of_a_frequency(20, repeats=100) < 0.6


def test_each_event_is_in_one_half_of_each_pair():
    drawn = np.array(list(intervals.draw_halves(1000, 3, seed=1)))
    assert (drawn[::2] ^ drawn[1::2]).all()
    assert np.abs(drawn.mean(1) - 0.5).max() < 0.02
    assert len(np.unique(drawn, axis=0)) == 6


def table(size=600):
    rng = np.random.default_rng(0)
    x = rng.normal(size=size)
    frame = pd.DataFrame({"time": np.arange(size), "type": (rng.random(size) < expit(x)).astype(int), "x": x})
    frame.loc[5, "x"] = np.nan  # one half of each pair never sees a missing value
    return frame


def test_intervals_leave_the_fit_alone_and_survive_a_move(tmp_path):
    rows = table().head(10).set_axis(list("abcdefghij"))
    fitted = hawkesdl.fit(table(), learner="linear", intervals=0.9, overrides=FEW, out=tmp_path / "fit")
    predicted = fitted.predict(rows)
    assert list(predicted) == ["p_0", "p_1", "lower_0", "lower_1", "upper_0", "upper_1"]
    assert ((predicted["lower_1"] <= predicted["p_1"]) & (predicted["p_1"] <= predicted["upper_1"])).all()
    np.testing.assert_allclose(predicted["lower_0"], 1 - predicted["upper_1"], atol=1e-6)
    plain = hawkesdl.fit(table(), learner="linear").predict(rows)
    pd.testing.assert_frame_equal(predicted[list(plain)], plain)
    moved = (tmp_path / "fit").rename(tmp_path / "moved")
    pd.testing.assert_frame_equal(hawkesdl.load(moved).predict(rows), predicted)


def test_held_out_events_do_not_touch_the_intervals():
    changed = table()
    changed.loc[480:, "type"] = 1 - changed.loc[480:, "type"]
    first, second = (
        hawkesdl.fit(events, learner="linear", intervals=0.9, overrides=FEW) for events in (table(), changed)
    )
    pd.testing.assert_frame_equal(first.predict(table(20)), second.predict(table(20)))


def test_what_cannot_be_done_soundly_is_refused():
    with pytest.raises(ConfigError, match="Intervals are for ratio fits"):
        hawkesdl.fit(hawkesdl.simulate(horizon=50), method="likelihood", intervals=0.9)
    with pytest.raises(DataError, match="need 128 training events"):
        hawkesdl.fit(table(100), intervals=0.9)
    with pytest.raises(ConfigError, match=r"intervals\.level"):
        hawkesdl.fit(table(), intervals=90)
