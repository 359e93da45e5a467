"""Scores and predictions on tables as they come: with a hole, on a crowded clock, or without their past."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import hawkesdl
from hawkesdl.errors import ConfigError, DataError

QUICK = {"compare.folds": 2, "compare.resamples": 100, "compare.intensities": False, "network.ensemble": 1}


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    x, kind = random.normal(size=900), random.choice(["calm", "wild"], 900)
    odds = 2 * x + (kind == "wild")
    columns = {"time": random.exponential(size=900).cumsum(), "x": x, "kind": kind}
    return pd.DataFrame(columns | {"type": np.where(odds > random.logistic(size=900), "up", "down")})


def test_training_events_in_another_unit_are_left_out_or_refused_by_a_model_that_reads_times(table):
    converted = table.assign(time=table["time"] * 1000)
    metrics = hawkesdl.evaluate(hawkesdl.fit(table, learner="linear"), converted).metrics
    assert (metrics["training_events_left_out"], metrics["events"]) == (720, 180)
    fitted = hawkesdl.fit(table, learner="linear", history=True)
    with pytest.raises(DataError, match=r"another unit.*multiply them by 0\.001,"):
        hawkesdl.evaluate(fitted, converted)
    stated = hawkesdl.evaluate(fitted, converted, overrides={"table.time_unit": "ms"}).metrics
    assert stated["log_loss"] == pytest.approx(hawkesdl.evaluate(fitted).metrics["log_loss"])


def test_a_missing_value_among_the_held_out_events_is_named_and_the_rest_are_scored(table, caplog):
    whole = hawkesdl.evaluate(hawkesdl.fit(table, learner="linear")).metrics
    intact = table.copy()
    table.loc[880, "x"] = np.nan
    fitted = hawkesdl.fit(table, learner="linear")
    holed = hawkesdl.evaluate(fitted).metrics
    assert "'x' is missing in 1 " in caplog.text
    before, after = (fitted.predict(rows)[f"p_{table['type'][880]}"][880] for rows in (intact, table))
    assert holed["events"] == 180
    assert holed["log_loss"] == pytest.approx(whole["log_loss"] + np.log(before / after) / 180, abs=1e-5)
    board = hawkesdl.compare(table, models={"logistic": LogisticRegression()}, overrides=QUICK).leaderboard
    assert board["log_loss"].notna().all()


def test_any_classifier_joins_a_comparison(table):
    models = {"logistic": LogisticRegression(C=1e6), "forest": RandomForestClassifier(3, random_state=0)}
    losses = hawkesdl.compare(table, models=models, overrides=QUICK).leaderboard.set_index("model")["log_loss"]
    assert losses["logistic"] == pytest.approx(losses["linear"], abs=0.002)
    assert losses["linear"] < losses["forest"] < np.inf
    assert not hasattr(models["logistic"], "coef_")


def test_a_classifier_cannot_take_a_name_in_use_or_be_a_fit(table):
    with pytest.raises(ConfigError, match="Two models"):
        hawkesdl.compare(table, models={"markov": LogisticRegression()}, overrides=QUICK)
    with pytest.raises(ConfigError, match="compare"):
        hawkesdl.fit(table, learner=LogisticRegression())


def test_fresh_trials_on_a_crowded_clock_all_have_a_log_likelihood():
    random = np.random.default_rng(0)
    times = np.sort(random.integers(0, 60, (260, 25))).ravel()
    trials = pd.DataFrame({"window": np.arange(260).repeat(25), "time": times})
    model = hawkesdl.fit(trials[:5000], method="likelihood", learner="linear", holdout=0)
    metrics = hawkesdl.evaluate(model, trials[5000:]).metrics
    assert (metrics["training_events_left_out"], metrics["events"]) == (0, 1500)
    assert metrics["expected_events"] == pytest.approx(1500, rel=0.1)


def test_rows_without_their_past_are_not_taken_for_the_start_of_their_window(table, tmp_path, capsys):
    hawkesdl.fit(table, history=True, learner="linear", out=tmp_path / "fit")
    model = hawkesdl.load(tmp_path / "fit")
    capsys.readouterr()
    model.predict(table)
    model.predict(table.head(1))
    model.predict(table.tail(1).assign(window="another"))
    assert capsys.readouterr().err == ""
    with pytest.raises(DataError, match="past of these rows is missing"):
        model.predict(table.tail(1))
    model.predict(table.tail(300))
    assert "past of the first" in capsys.readouterr().err
