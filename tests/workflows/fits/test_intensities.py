from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.cli.app import run
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.learners.hawkes.likelihood import log_likelihood
from hawkesdl.learners.hawkes.parameters import ParameterLayout
from hawkesdl.learners.hawkes.sample import Sample

QUICK = {"compare.folds": 1, "compare.resamples": 100, "network.ensemble": 1}


@pytest.fixture(scope="module")
def paper():
    return hawkesdl.simulate("paper", horizon=2000)


@pytest.fixture(scope="module")
def excited():
    return hawkesdl.simulate("hawkes", horizon=1000)


def switching(size=4000):
    """A state that changes each second, and events at the rate exp(0.5 + x)."""
    random = np.random.default_rng(0)
    states = pd.DataFrame({"time": np.arange(size, dtype=float), "x": random.integers(0, 2, size)})
    seconds = np.repeat(np.arange(size - 1), random.poisson(np.exp(0.5 + states["x"][:-1])))
    return pd.DataFrame({"time": np.sort(seconds + random.random(len(seconds)))}), states


def test_the_periodic_baseline_is_recovered_and_a_constant_one_is_rejected(paper, tmp_path):
    fitted = hawkesdl.fit(
        paper, method="mixed", overrides={"model.baseline": "periodic", "network.ensemble": 1}, out=tmp_path / "fit"
    )
    result = hawkesdl.evaluate(fitted)
    metrics = result.metrics
    assert metrics["ks_p_value"] > 0.001
    assert metrics["intensity_error"] < 0.1
    assert (
        abs(metrics["likelihood_risk"] - metrics["expected_likelihood_risk"])
        < 4 * metrics["likelihood_risk_standard_error"]
    )
    assert {"rates", "residual_qq", "residual_autocorrelation"} <= set(result.figures())
    rows = paper.frame[["time", "x0", "x1", "y"]]
    predicted = hawkesdl.load(tmp_path / "fit").predict(rows)
    pd.testing.assert_frame_equal(predicted, fitted.predict(rows))
    assert np.allclose(predicted["rate_2"] / predicted["intensity_2"], 1 + np.cos(2 * np.pi * rows["time"]), atol=0.05)
    share = predicted["intensity_2"] / predicted.filter(like="intensity_").sum(axis=1)
    assert np.allclose(predicted["p_2_0"] + predicted["p_2_1"], share)
    assert not any(name.startswith("rate_") for name in fitted.predict(rows.drop(columns="time")))

    constant = hawkesdl.evaluate(
        hawkesdl.fit(paper, method="likelihood", learner="linear", overrides={"model.baseline": "constant"})
    ).metrics
    assert constant["ks_p_value"] < 1e-10
    # The mean of b log b for b = 1 + cos is 1 - log 2, and there are about 8 events a second.
    assert constant["expected_likelihood_risk"] - constant["expected_risk"] == pytest.approx(
        8 * (1 - np.log(2)), rel=0.05
    )


def test_the_linear_learner_reaches_the_closed_form_maximum():
    events, states = switching()
    fitted = hawkesdl.fit(events, states=states, method="likelihood", learner="linear", holdout=0)
    x = states["x"].to_numpy()
    counts, seconds = np.bincount(x[events["time"].astype(int)]), np.bincount(x[:-1])
    table = fitted.coefficients.set_index("term")
    assert table.loc[["intercept", "x"], "estimate"].cumsum().tolist() == pytest.approx(
        np.log(counts / seconds), abs=1e-4
    )
    assert table.loc["x", "standard_error"] == pytest.approx(np.sqrt((1 / counts).sum()), rel=0.25)


def test_the_quadrature_agrees_with_the_exact_hawkes_likelihood(excited, tmp_path):
    events = replace(excited, truth=None)
    fitted = hawkesdl.load(
        hawkesdl.fit(events, learner="hawkes", overrides={"model.level": "constant"}, out=tmp_path / "fit").run
    )
    metrics, model = hawkesdl.evaluate(fitted).metrics, fitted.model
    sample, terms = Sample.of(fitted.holdout.context, model.classes), model.terms
    layout = ParameterLayout(sample.size, terms.targets * sample.size + terms.sources, 1, 0, per_pair=True)
    point = np.r_[model.backgrounds / sample.mean_rates, terms.branchings, np.log(terms.decays)]
    exact = log_likelihood(sample, layout, point).value
    assert metrics["log_likelihood"] == pytest.approx(exact, abs=0.02)
    predicted = fitted.predict(events.frame[["time", "type"]])
    assert predicted["rate_0"].equals(predicted["intensity_0"].rename("rate_0"))
    assert predicted["intensity_0"][0] == pytest.approx(model.backgrounds[0])


def test_ties_on_a_coarse_clock_give_a_network_nothing():
    times = np.sort(np.random.default_rng(0).integers(0, 3000, 4000)).astype(float)
    fitted = hawkesdl.fit(pd.DataFrame({"time": times}), method="likelihood", overrides={"network.ensemble": 1})
    assert fitted.model.history.strict  # a bare table gets history
    metrics = hawkesdl.evaluate(fitted).metrics
    assert metrics["log_likelihood_per_event"] == pytest.approx(metrics["poisson_log_likelihood_per_event"], abs=0.02)
    assert metrics["ks_p_value"] > 0.001


def test_what_cannot_work_is_refused(paper):
    with pytest.raises(DataError, match="'x0', 'x1', 'y' are known only at the events"):
        hawkesdl.fit(paper.frame, method="mixed")
    with pytest.raises(DataError, match=r"ingest\.states=true"):
        hawkesdl.fit(replace(paper, states=None, facts={"sides_inferred": False}), method="mixed")
    with pytest.raises(ConfigError, match="likelihood, not ratio"):
        hawkesdl.fit(paper, method="ratio", learner="hawkes")


def test_new_events_without_states_are_scored_on_their_classes_alone(paper, capsys):
    fitted = hawkesdl.fit(paper, method="mixed", learner="linear")
    metrics = hawkesdl.evaluate(fitted, hawkesdl.simulate("paper", horizon=50, seed=1).frame).metrics
    assert "log_likelihood" not in metrics
    assert metrics["type_log_loss"] == pytest.approx(np.log(4), abs=0.1)
    assert "Add --states" in capsys.readouterr().err


def test_one_class_is_compared_by_its_times(excited, tmp_path, capsys):
    excited.frame[["time"]].assign(magnitude=1.5).to_csv(tmp_path / "quakes.csv", index=False)
    words = ["compare", "--data", str(tmp_path / "quakes.csv"), "--out", str(tmp_path / "run")]
    assert run([*words, *(f"--set={key}={value}" for key, value in QUICK.items())]) == 0
    board = pd.read_parquet(tmp_path / "run" / "leaderboard.parquet")
    assert board["log_likelihood"].is_monotonic_decreasing
    assert board["model"].iloc[-1] == "poisson"
    assert board.set_index("model").loc[["hawkes", "poisson"], "in_confidence_set"].tolist() == [True, False]
    assert "leave out magnitude" in capsys.readouterr().err


def test_the_rats_place_field_is_found(real_data):
    spikes, position = real_data / "other/rat-spikes.csv", real_data / "other/rat-position.csv.gz"
    rates = hawkesdl.evaluate(hawkesdl.fit(spikes, states=position, method="likelihood")).tables["rates"]
    field = rates[rates["curve"] == "type cell-1"].set_index("value")["fitted"]
    assert 55 < field.idxmax() < 72
    assert field.max() > 20 * field[field.index < 30].max()


@pytest.mark.slow
def test_richer_models_beat_one_exponential_on_earthquakes(real_data):
    quakes = pd.read_csv(real_data / "other/san-jacinto-earthquakes.csv", usecols=["time", "magnitude"])
    quakes = quakes.rename(columns={"magnitude": "outcome_magnitude"})

    def score(learner, **overrides):
        fitted = hawkesdl.fit(quakes, method="likelihood", learner=learner, overrides=overrides)
        return hawkesdl.evaluate(fitted).metrics["log_likelihood_per_event"]

    summed = score("hawkes")
    assert (
        min(score("network"), summed) > score("hawkes", **{"model.decay": "shared", "model.level": "constant"}) + 0.05
    )
    assert score("hawkes", **{"history.weights.outcome_magnitude": "exp"}) > summed + 0.02


def test_a_blend_expects_as_many_events_as_it_was_trained_on():
    rng = np.random.default_rng(0)
    waits = rng.exponential(np.where(rng.random(1500) < 0.7, 0.001, 1))
    settings = {"training.plan": "blend", "model.baseline": "constant"}
    fit = hawkesdl.fit(
        pd.DataFrame({"time": waits.cumsum()}), method="likelihood", learner="network", holdout=0, overrides=settings
    )
    assert len(hawkesdl.simulate(fit=fit, windows=10)) / 10 == pytest.approx(1500, rel=0.1)
