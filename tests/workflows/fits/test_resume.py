import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, rel_entr

import hawkesdl
from hawkesdl.cli.app import run
from hawkesdl.errors import ConfigError, DataError

QUICK = {"network.ensemble": 2}


def log_odds(frame, shift=0):
    return 2 * np.sin(2 * frame["x0"]) + frame["x1"] * frame["x2"] + shift * frame["x3"]


def day(number, count=4000, shift=0):
    rng = np.random.default_rng(number)
    frame = pd.DataFrame(rng.normal(size=(count, 5))).add_prefix("x")
    times = 10_000 * number + rng.exponential(size=count).cumsum()
    return frame.assign(time=times, type=1 * (rng.logistic(size=count) < log_odds(frame, shift)))


def millinats(fitted, shift=0):
    truth = expit(log_odds(day(9), shift))
    return 1000 * rel_entr(np.c_[1 - truth, truth], fitted.predict(day(9)).to_numpy()).sum(1).mean()


@pytest.fixture(scope="module")
def yesterday():
    return hawkesdl.fit(day(0), holdout=0, overrides=QUICK)


def test_it_keeps_what_was_learned_in_a_third_of_the_steps(yesterday):
    fresh, resumed = hawkesdl.fit(day(1, 1000), holdout=0, overrides=QUICK), hawkesdl.fit(day(1, 1000), start=yesterday)
    assert millinats(resumed) < millinats(fresh) / 1.5
    assert resumed.metrics["steps"] < fresh.metrics["steps"] / 3


def test_it_learns_an_effect_that_is_new_and_leaves_the_earlier_fit_alone(yesterday):
    before = millinats(yesterday, shift=1)
    assert millinats(hawkesdl.fit(day(1, shift=1), start=yesterday), shift=1) < before / 3
    assert millinats(yesterday, shift=1) == before


def test_no_event_that_either_fit_saw_is_scored(yesterday, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yesterday.save("first")
    pd.concat([day(0)[2000:], day(1, 500)]).to_parquet("second.parquet")
    pd.concat([day(0), day(1, 500), day(2, 300)]).to_parquet("all.parquet")
    assert run(["fit", "--data", "second.parquet", "--from", "first", "--holdout", "0.5", "--out", "second"]) == 0
    assert hawkesdl.load("second").metrics["held_out_events"] == 500
    assert hawkesdl.evaluate("second", "all.parquet").metrics["training_events_left_out"] == 4000
    third = hawkesdl.fit(day(1, 500), start="second", holdout=0)
    assert third.trained_on(pd.read_parquet("all.parquet")).tolist() == [True] * 4500 + [False] * 300


@pytest.mark.parametrize("method", ["two-step", "likelihood"])
def test_history_keeps_its_time_scales(method):
    first, second = (day(number, 300)[["time", "type"]] for number in (0, 1))
    earlier = hawkesdl.fit(first, method=method, history=True, overrides={"network.ensemble": 1})
    assert hawkesdl.fit(second.assign(time=100 * second["time"]), start=earlier).model.history == earlier.model.history


def test_a_learner_that_cannot_resume_says_so_and_fits_afresh(capsys):
    earlier = hawkesdl.fit(day(0), learner="linear")
    again = hawkesdl.fit(day(1), start=earlier)
    assert "cannot start from a model" in capsys.readouterr().err
    assert again.coefficients.equals(hawkesdl.fit(day(1), learner="linear").coefficients)
    assert not again.trained_on(day(0)).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"method": "ratio"}, "model.method"), ({"intervals": 0.9}, "Intervals"), ({"config": "paper"}, "Leave out the")],
)
def test_what_would_make_it_another_model_is_refused(yesterday, options, message):
    with pytest.raises(ConfigError, match=message):
        hawkesdl.fit(day(1), start=yesterday, **options)


def test_a_new_class_is_refused(yesterday):
    with pytest.raises(DataError, match="no class '2'"):
        hawkesdl.fit(day(1).replace({"type": {1: 2}}), start=yesterday)


@pytest.mark.parametrize("learner", ["network", "recurrent"])
def test_a_covariate_that_has_left_its_range_is_not_clipped_to_a_constant(learner, capsys):
    def drawn(low, seed):
        rng = np.random.default_rng(seed)
        x = rng.uniform(low, low + 2, 1000)
        types = rng.logistic(size=1000) < 4 * (x - low - 1)
        return pd.DataFrame({"time": rng.exponential(size=1000).cumsum(), "type": 1 * types, "x": x})

    earlier = hawkesdl.fit(drawn(0, 0), learner=learner, overrides={"network.ensemble": 1})
    moved = hawkesdl.fit(drawn(5, 1), start=earlier)
    assert "'x' has values unlike any" in capsys.readouterr().err and "started_from" not in moved.metrics
    assert hawkesdl.evaluate(moved).metrics["log_loss"] < 0.55
    assert "started_from" in hawkesdl.fit(drawn(0, 2), start=earlier).metrics


@pytest.mark.parametrize(("then", "now"), [(["a", "b"], ["b", "c"]), ([1.0], [1.0, 2.0]), ([0.0, 1.0], [1.0, np.nan])])
def test_new_categories_and_values_that_the_earlier_fit_had_no_input_for_start_it_afresh(then, now):
    earlier = hawkesdl.fit(day(0, 120)[["time", "type"]].assign(z=np.resize(then, 120)), overrides=QUICK)
    later = day(1, 120)[["time", "type"]].assign(z=np.resize(now, 120))
    assert "started_from" not in hawkesdl.fit(later, start=earlier).metrics


def test_a_rate_that_has_changed_since_starts_a_recurrent_fit_afresh(capsys, brief_training):
    rng = np.random.default_rng(0)
    steady = np.sort(rng.uniform(0, 300, 900))
    earlier = hawkesdl.fit(pd.DataFrame({"time": steady[steady < 200]}), method="likelihood")
    assert "started_from" in hawkesdl.fit(pd.DataFrame({"time": steady}), start=earlier).metrics
    tripled = np.sort(np.append(steady, rng.uniform(200, 300, 600)))
    assert "started_from" not in hawkesdl.fit(pd.DataFrame({"time": tripled}), start=earlier).metrics
    assert "trend or cycle that the earlier fit lacks" in capsys.readouterr().err


def test_a_rare_new_category_is_learned():
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"time": np.arange(4000), "type": rng.integers(2, size=4000), "x": rng.choice([*"ab"], 4000)})
    earlier = hawkesdl.fit(events[:1000], holdout=0)
    events.loc[1000::80, ["type", "x"]] = 1, "new"
    assert hawkesdl.fit(events, start=earlier, holdout=0).predict(pd.DataFrame({"x": ["new"]}))["p_1"][0] > 0.7
