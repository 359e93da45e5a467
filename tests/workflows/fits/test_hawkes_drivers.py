"""Covariates, named pairs and inhibition in the Hawkes learner."""

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.errors import ConfigError


def fit(events, **keywords):
    return hawkesdl.fit(events, learner="hawkes", **{"holdout": 0} | keywords)


def with_children(rng, times, branching, horizon, decay=4):
    """Sorted, and whether each is one of `times`."""
    generations = [times]
    while len(generations[-1]):
        parents = generations[-1].repeat(rng.poisson(branching, len(generations[-1])))
        children = parents + rng.exponential(1 / decay, len(parents))
        generations.append(children[children < horizon])
    everything = np.concatenate(generations)
    return np.sort(everything), np.argsort(everything) < len(times)


def stepwise(rng, rates, step):
    counts = rng.poisson(rates * step)
    return step * (np.arange(len(rates)).repeat(counts) + rng.random(counts.sum()))


def rows(fitted, parameter):
    table = fitted.coefficients
    return table[table["parameter"] == parameter].set_index(["target", "source"])


def assert_near(row, truth, widest):
    assert abs(row["estimate"] - truth) < 4 * row["standard_error"] < 4 * widest, row


@pytest.fixture(scope="module")
def driven():
    rng = np.random.default_rng(0)
    heat, weather = rng.normal(20, 5, 300), rng.choice(["dry", "rain", "snow"], 300, p=[0.6, 0.38, 0.02])
    heat[rng.random(300) < 0.1] = np.nan
    rates = 0.4 * np.exp(0.1 * np.nan_to_num(heat - 20) + 0.7 * (weather == "rain")) * (weather != "snow")
    a, _ = with_children(rng, stepwise(rng, rates, 10), 0.4, 3000)
    b = stepwise(rng, np.where(weather == "rain", 0.2, 0.5), 10)
    events = pd.DataFrame({"time": np.append(a, b), "type": ["a"] * len(a) + ["b"] * len(b)})
    states = pd.DataFrame({"time": 10 * np.arange(300), "heat": heat, "weather": weather, "site": 1.0})
    return fit(events.sort_values("time"), states=states, holdout=0.1), events.sort_values("time"), states


def test_given_states_multiply_each_background(driven):
    effects, branchings = rows(driven[0], "effect"), rows(driven[0], "branching")
    assert_near(effects.loc["a", "heat"], 0.1, 0.01)
    assert_near(effects.loc["a", "weather=rain"], 0.7, 0.1)
    assert_near(effects.loc["a", "heat is missing"], 0, 0.2)
    assert_near(effects.loc["b", "weather=rain"], np.log(0.4), 0.1)
    assert_near(branchings.loc["a", "a"], 0.4, 0.03)
    assert branchings["estimate"].drop(("a", "a")).max() < 0.06
    assert effects.loc[("a", "weather=snow"), "note"] == "not estimable: no events, or separation"
    assert effects.loc[("b", "site"), "note"] == "not estimable: never varies"


def test_covariates_reach_scores_forecasts_and_simulations(driven, tmp_path):
    fitted = hawkesdl.load(driven[0].save(tmp_path / "fit").run)
    pd.testing.assert_frame_equal(fitted.coefficients, driven[0].coefficients)
    scores = hawkesdl.evaluate(driven[0], overrides={"evaluation.figures": False}).metrics
    assert scores["log_likelihood_per_event"] > scores["poisson_log_likelihood_per_event"] + 0.1
    drawn = hawkesdl.simulate(fit=driven[0], horizon=2000).frame
    shares = (drawn["type"] == "a").groupby(drawn["weather"]).mean()
    assert shares["rain"] > shares["dry"] + 0.15


def test_a_treatment_of_subjects_has_the_error_of_their_number(tmp_path):
    rng, treated = np.random.default_rng(0), np.arange(30) % 2
    counts = rng.poisson(60 * rng.gamma(4, 0.25, 30) * np.exp(-0.7 * treated))
    windows = pd.DataFrame({"window": range(30), "start": 0, "end": 365, "treated": treated, "copy": 2 * treated})
    windows.to_csv(tmp_path / "windows.csv", index=False)
    events = pd.DataFrame({"window": np.arange(30).repeat(counts), "time": rng.uniform(0, 365, counts.sum())})
    settings = {"table.windows": str(tmp_path / "windows.csv")}
    fitted = fit(events.sort_values(["window", "time"]), overrides=settings, type_covariates=["treated"])
    effect = rows(fitted, "effect").iloc[0]
    assert_near(effect, -0.7, 0.3)
    assert effect["standard_error"] > 0.13  # independent events would give 0.06
    assert fitted.metrics["spectral_radius"] < 0.2
    both = fit(events.sort_values(["window", "time"]), overrides=settings)
    assert rows(both, "effect")["note"].tolist() == ["not estimable: collinear"] * 2


def test_only_named_pairs_interact():
    rng = np.random.default_rng(0)
    a, _ = with_children(rng, rng.uniform(0, 1000, 500), 0.4, 1000)
    b = a[rng.random(len(a)) < 0.5]
    times = np.append(a, b + rng.exponential(0.25, len(b)))
    events = pd.DataFrame({"time": times, "type": ["a"] * len(a) + ["b"] * len(b)}).sort_values("time")
    branchings = rows(fit(events, overrides={"model.pairs": [["a", "b"]]}), "branching")
    assert_near(branchings.loc["b", "a"], 0.5, 0.05)
    assert not branchings["estimate"].drop(("b", "a")).any()
    with pytest.raises(ConfigError, match=r"model\.pairs names 'c'"):
        fit(events, overrides={"model.pairs": [["a", "c"]]})


def test_inhibition_has_a_negative_branching_ratio():
    rng = np.random.default_rng(0)
    a, b = np.sort(rng.uniform(0, 1500, 750)), np.sort(rng.uniform(0, 1500, 3000))
    last = np.searchsorted(a, b) - 1
    b = b[(last < 0) | (b - a[last] > 0.5) | (rng.random(len(b)) < 0.2)]
    events = pd.DataFrame({"time": np.append(a, b), "type": ["a"] * len(a) + ["b"] * len(b)}).sort_values("time")
    fitted = fit(events)
    branchings = rows(fitted, "branching")
    assert_near(branchings.loc["b", "a"], -0.8 * 2 * 0.5 * np.exp(-0.25), 0.08)
    assert branchings["estimate"].max() < 0.08

    drawn = hawkesdl.simulate(fit=fitted, horizon=1500).frame
    a, b = (drawn["time"][drawn["type"] == label].to_numpy() for label in "ab")
    soon = np.searchsorted(b, a + 0.2) - np.searchsorted(b, a)
    assert soon.mean() < 0.5 * 0.2 * len(b) / 1500
    stream, expected = fitted.stream(), fitted.predict(events.head(50))
    streamed = []
    for event in events.head(50).to_dict("records"):
        streamed.append(stream.predict(event["time"])[1])
        stream.update(event["time"], event["type"])
    np.testing.assert_allclose(streamed, expected["p_b"], rtol=1e-6)


def test_excitation_that_starts_late_is_no_inhibition():
    rng = np.random.default_rng(0)
    parents = rng.uniform(0, 3000, 1500)
    times = np.sort(np.append(parents, parents + rng.gamma(10, 0.05, 1500)))
    assert not fit(pd.DataFrame({"time": times})).model.inhibitions


def test_predict_gives_the_chance_of_being_background_at_the_level():
    rng, frames = np.random.default_rng(0), []
    for window, level in enumerate(np.tile([0.3, 1.7], 8)):
        times, first = with_children(rng, rng.uniform(0, 100, rng.poisson(100 * level)), 0.4, 100)
        frames.append(pd.DataFrame({"window": window, "time": times, "level": level, "first": first}))
    events = pd.concat(frames, ignore_index=True)
    chances = fit(events[["window", "time"]]).predict(events[["window", "time"]])["background_0"]
    np.testing.assert_allclose(chances.groupby(events["level"]).mean(), 0.6, atol=0.07)
    assert chances[events["first"]].mean() > chances[~events["first"]].mean() + 0.2


def test_a_slow_driver_is_not_taken_for_the_level_of_a_learner_with_a_past():
    rng, busy = np.random.default_rng(0), np.tile([0, 1, 1, 0, 1, 0, 0, 0, 1, 1], 2)
    times, _ = with_children(rng, stepwise(rng, np.where(busy, 0.75, 0.25), 150), 0.3, 3000)
    states = pd.DataFrame({"time": 150 * np.arange(20), "busy": busy})
    settings = {"model.delays": False, "model.baseline": "constant"}
    asked = {"learner": "linear", "method": "likelihood", "history": True, "holdout": 0, "overrides": settings}
    fitted = hawkesdl.fit(pd.DataFrame({"time": times}), states=states, **asked)
    assert fitted.coefficients.set_index("term").loc["busy", "estimate"] > 0.5
    assert fitted.metrics["level_variance"] < 0.05


def test_explain_gives_the_effect_on_the_background(driven):
    effects = hawkesdl.explain(driven[0]).effects.set_index(["covariate", "value", "target"])
    rain = effects.loc["weather", "rain", "a"]
    margin = rain["upper"] - rain["estimate"]
    assert abs(rain["estimate"] - 0.7) < 1.5 * margin < 0.25


def test_a_refit_of_a_fits_simulation_reads_its_covariates(driven):
    refitted = fit(hawkesdl.simulate(fit=driven[0], horizon=3000))
    assert_near(rows(refitted, "effect").loc["a", "heat"], 0.1, 0.02)
    assert_near(rows(refitted, "branching").loc["a", "a"], 0.4, 0.05)


def test_the_chance_of_being_background_follows_the_level_beside_a_covariate():
    rng, frames, busy = np.random.default_rng(0), [], np.tile([0, 1], 5)
    for window, level in enumerate(np.tile([0.3, 1.7], 8)):
        times, _ = with_children(rng, stepwise(rng, level * (0.5 + busy), 10), 0.4, 100)
        frames.append(pd.DataFrame({"window": window, "time": times, "level": level}))
    events = pd.concat(frames, ignore_index=True)
    states = pd.DataFrame({"window": np.arange(16).repeat(10), "time": np.tile(10 * np.arange(10), 16)})
    states["busy"], rows = np.tile(busy, 16), events[["window", "time"]]
    fitted = hawkesdl.fit(rows, states=states, learner="hawkes", holdout=0)
    assert "busy" in fitted.model.drivers.covariates
    chances = fitted.predict(rows, states=states)["background_0"]
    np.testing.assert_allclose(chances.groupby(events["level"]).mean(), 0.6, atol=0.07)
