from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import hawkesdl
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.between.features import at_events, timed_rows
from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable
from hawkesdl.models import intervals
from hawkesdl.models.settings import IntervalSettings

FEW = {"intervals.pairs": 2}


@dataclass
class Frequency:
    """The simplest estimator, whose intervals can be checked hundreds of times."""

    share: float
    classes, history = Classes((0, 1)), None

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
        lower, upper = fitted.bounds(events.frame[:1])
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


def test_halves_of_time_divide_the_events_and_the_time_at_risk():
    states = pd.DataFrame({"time": np.arange(-1, 600, 7.0)}).assign(x=lambda rows: rows["time"] % 5)
    events = hawkesdl.read_events(table()[["type"]].assign(time=np.arange(600) ** 1.5 / 25 + 0.1), states=states)
    halves = []
    intervals.fit_intervals(
        None, events, IntervalSettings(level=0.9, pairs=2), lambda half, _: halves.append(half), 0, timed=True
    )
    for pair in (halves[:2], halves[2:]):
        assert sum(half.duration for half in pair) == pytest.approx(events.duration)
        timed = pd.concat([at_events(half, ["x"], None).iloc[timed_rows(half, True)] for half in pair])
        whole = at_events(events, ["x"], None).iloc[timed_rows(events, True)]
        np.testing.assert_array_equal(timed.sort_values("time")[["time", "x"]], whole[["time", "x"]])


def test_the_interval_of_a_rate_allows_for_differences_between_subjects():
    rng = np.random.default_rng(0)
    counts = rng.poisson(100 * rng.gamma(2, 0.5, 40))
    events = pd.DataFrame({"window": np.arange(40).repeat(counts), "time": rng.uniform(0, 100, counts.sum())})
    settings = {"model.level": "constant"}
    asked = {"method": "likelihood", "learner": "linear", "history": False, "holdout": 0, "overrides": settings}
    predicted = hawkesdl.fit(events.sort_values(["window", "time"]), intervals=0.95, **asked).predict(events.head(1))
    error = counts.std() / counts.mean() / np.sqrt(40)
    assert 0.3 < np.log(predicted["upper_rate_0"] / predicted["rate_0"]).item() / (2.3 * error) < 2.5


def test_refits_that_read_the_past_in_their_own_ways_give_bounds(brief_training, tmp_path):
    events = table(300)[["time", "type"]]
    fitted = hawkesdl.fit(events, learner="recurrent", intervals=0.9, overrides=FEW, out=tmp_path / "fit")
    predicted = fitted.predict(events)
    assert not fitted.intervals.share_history
    assert ((predicted["lower_1"] < predicted["p_1"]) & (predicted["p_1"] < predicted["upper_1"])).all()
    pd.testing.assert_frame_equal(hawkesdl.load(tmp_path / "fit").predict(events), predicted, atol=1e-5)


def test_what_cannot_be_done_soundly_is_refused():
    with pytest.raises(DataError, match="need 128 training events"):
        hawkesdl.fit(table(100), intervals=0.9)
    with pytest.raises(ConfigError, match=r"intervals\.level"):
        hawkesdl.fit(table(), intervals=90)
