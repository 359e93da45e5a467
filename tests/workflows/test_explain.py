import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.cli.app import run
from hawkesdl.errors import ConfigError, DataError

LINEAR = {"method": "likelihood", "learner": "linear"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_near(row, truth, widest):
    """Within twice the interval's half-width, which is some four standard errors."""
    margin = (row["upper"] - row["lower"]) / 2
    assert abs(row["estimate"] - truth) < 2 * margin < 2 * widest


def effect(found, covariate, value):
    return found.effects.set_index(["covariate", "value"]).loc[(covariate, value)].squeeze()


def cohort(rng, counts, **covariates):
    subjects = np.arange(len(counts))
    pd.DataFrame({"window": subjects, "start": 0, "end": 365}).to_csv("windows.csv", index=False)
    events = pd.DataFrame({"window": subjects.repeat(counts), "time": rng.uniform(0, 365, counts.sum())})
    states = pd.DataFrame({"window": subjects, "time": 0.0, **covariates})
    asked = {"states": states, "overrides": {"table.windows": "windows.csv"}}
    return hawkesdl.fit(events.sort_values(["window", "time"]), **asked, **LINEAR)


def labelled(rng, size=1500):
    x = rng.normal(size=size)
    types = np.where(rng.logistic(size=size) < x, "b", "a")
    return pd.DataFrame({"time": rng.exponential(size=size).cumsum(), "type": types, "x": x})


@pytest.mark.parametrize("tick", [None, 0.05])
def test_inhibition_has_its_sign_its_size_and_its_duration(rng, tick):
    a, b = np.sort(rng.uniform(0, 4000, 2000)), np.sort(rng.uniform(0, 4000, 8000))
    b = b[b - np.append(-np.inf, a)[np.searchsorted(a, b)] > 1]
    times = np.append(a, b) if tick is None else np.ceil(np.append(a, b) / tick) * tick
    events = pd.DataFrame({"time": times, "type": ["a"] * len(a) + ["b"] * len(b)}).sort_values("time")
    influence = hawkesdl.explain(hawkesdl.fit(events, **LINEAR)).influence.set_index(["source", "target"])
    assert_near(influence.loc["a", "b"], -2 * np.exp(-0.5), 0.7)
    assert_near(influence.loc["b", "b"], 0, 0.4)
    assert 0.3 < influence.loc[("a", "b"), "median_lag"] < 0.8


def test_a_driver_is_an_effect_and_no_excitation(rng):
    busy = rng.integers(0, 2, 300)
    steps = np.arange(300).repeat(rng.poisson(4 * 5.0**busy))
    events = pd.DataFrame({"time": 10 * np.sort(steps + rng.random(len(steps)))})
    states = pd.DataFrame({"time": 10 * np.arange(300), "busy": busy})
    found = hawkesdl.explain(hawkesdl.fit(events, states=states, **LINEAR))
    assert_near(effect(found, "busy", 1), np.log(5), 0.15)
    assert effect(found, "busy", 0)[["estimate", "lower", "upper"]].tolist() == [0, 0, 0]
    assert_near(found.influence.iloc[0], 0, 0.25)
    assert_near(found.importance.iloc[0], (5 * np.log(5 / 3) + np.log(1 / 3)) / 6, 0.15)


def test_frailty_widens_an_effect_and_is_no_excitation(rng):
    treated = np.arange(40) % 2
    counts = rng.poisson(100 * rng.gamma(2, 0.5, 40))
    found = hawkesdl.explain(cohort(rng, counts, treated=treated))
    groups = pd.Series(counts).groupby(treated)
    row, error = effect(found, "treated", 1), np.sqrt(((groups.sem() / groups.mean()) ** 2).sum())
    assert row["estimate"] == pytest.approx(np.log(groups.mean()).diff()[1], abs=0.02)
    assert row["upper"] - row["estimate"] == pytest.approx(2.024 * error, rel=0.05)
    assert_near(found.influence.iloc[0], 0, 0.3)
    assert (found.metrics["subjects"], found.metrics["errors_by"]) == (40, "subject")


def test_a_small_cohorts_effect_depends_neither_on_the_seed_nor_on_the_order_of_subjects(rng):
    treated, counts = np.arange(140) % 2, rng.poisson(rng.gamma(0.5, 2, 140))
    rows = []
    for seed, order in enumerate([np.arange(140), np.argsort(counts)]):
        fitted = cohort(rng, counts[order], treated=treated[order])
        rows.append(effect(hawkesdl.explain(fitted, seed=seed), "treated", 1)[["estimate", "upper"]].tolist())
    assert rows[0] == pytest.approx(rows[1], abs=0.005)


def test_a_faint_excitation_leaves_a_drivers_effect_estimable():
    rng = np.random.default_rng(12)  # the fitted branching ratio is just above 0
    busy = rng.integers(0, 2, 200)
    steps = np.arange(200).repeat(rng.poisson(4 * 3.0**busy))
    events = pd.DataFrame({"time": 10 * np.sort(steps + rng.random(len(steps)))})
    fitted = hawkesdl.fit(events, states=pd.DataFrame({"time": 10 * np.arange(200), "busy": busy}), learner="hawkes")
    assert_near(effect(hawkesdl.explain(fitted), "busy", 1), np.log(3), 0.2)


def test_a_level_without_events_has_no_estimate(rng):
    counts = np.append([0, 0], rng.poisson(3, 60))
    found = hawkesdl.explain(cohort(rng, counts, clinic=["east"] * 2 + ["north", "south"] * 30))
    assert effect(found, "clinic", "east")[["estimate", "lower", "upper"]].isna().all()
    assert effect(found, "clinic", "south")["reference"] == "north"
    assert_near(effect(found, "clinic", "south"), 0, 0.5)


def test_an_effect_that_rests_on_one_subject_is_not_significant(rng):
    counts = np.append(12, rng.poisson(4, 39))
    row = effect(hawkesdl.explain(cohort(rng, counts, treated=np.arange(40) == 0)), "treated", 1)
    assert row["lower"] < 0 < row["estimate"]


def test_the_command_makes_a_run_that_loads_and_reports(rng, capsys):
    labelled(rng).to_csv("events.csv", index=False)
    hawkesdl.fit("events.csv", learner="linear", out="fit")
    assert run(["explain", "fit", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["events"], printed["held_out_events"]) == (1500, 300)
    found = hawkesdl.load(printed["run"])
    for name in ("influence", "effects", "importance"):
        assert {"estimate", "lower", "upper"} <= set(pd.read_parquet(Path(printed["run"], f"{name}.parquet")))
        assert Path(printed["run"], f"{name}.png").exists()
    highest = found.effects.iloc[-1]
    assert (highest["target"], highest["against"]) == ("b", "a")
    assert_near(highest, highest["value"] - highest["reference"], 0.6)
    np.testing.assert_allclose(found.influence.groupby("source")["estimate"].sum(), 0, atol=1e-3)
    assert found.describe().title == "Explanation: two-step linear"
    labelled(rng).to_csv("events.csv", index=False)
    assert hawkesdl.explain("fit").metrics["events"] == 300


def test_mistakes_are_named(rng):
    events = labelled(rng, 300)
    fitted = hawkesdl.fit(events, learner="linear", holdout=0)
    with pytest.raises(DataError, match="Give them with --data"):
        hawkesdl.explain(fitted)
    with pytest.raises(ConfigError, match="would change nothing"):
        hawkesdl.explain(fitted, events, overrides={"network.depth": 2})
    found = hawkesdl.explain(fitted, events)
    assert found.effects["estimate"].notna().all()
    assert found.importance["estimate"].isna().tolist() == [True]
