"""The default's mixture. The contract test covers what it shares with every learner."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.events.history import with_history
from hawkesdl.events.split import HeldOut
from hawkesdl.learners.mixture import learner
from hawkesdl.learners.mixture.likelihood import log_likelihoods
from hawkesdl.learners.specification import Specification
from hawkesdl.scores.trial import ScoringSet, Trial


def events(count, seed=0, lag=4, of_past=0.0):
    """The type follows `x`, and the type of the event `lag` before, which the history covariates do not give."""
    rng = np.random.default_rng(seed)
    x, noise, types = rng.normal(size=count), rng.logistic(size=count), np.zeros(count, int)
    for n in range(count):
        types[n] = noise[n] < x[n] + of_past * (2 * types[n - lag] - 1)
    return pd.DataFrame({"time": rng.exponential(size=count).cumsum(), "type": types, "x": x})


def loss(model, frame):
    logs = model.log_probabilities(with_history(frame, model.history))
    return -logs[np.arange(len(frame)), frame["type"]].mean()


@pytest.fixture(scope="module")
def fitted():
    return hawkesdl.fit(events(1000), history=True, holdout=0)


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        (["x"], {}, "network"),
        (["x"], {"history": True}, "mixture"),
        (["x"], {"overrides": {"history.scales": [1]}}, "network"),
        ([], {"history": True}, "recurrent"),
        ([], {"method": "likelihood"}, "recurrent"),
    ],
)
def test_the_default_follows_from_what_the_fit_reads(columns, options, expected):
    assert hawkesdl.fit(events(25)[["time", "type", *columns]], **options).metrics["learner"] == expected


def test_parts_that_are_about_as_good_are_averaged(fitted):
    frame, model = events(200, seed=1), fitted.model
    parts = [part.log_probabilities(with_history(frame, part.history)) for part in (model.network, model.recurrent)]
    assert fitted.metrics["weight_of_recurrent"] == 0.5
    np.testing.assert_allclose(fitted.predict(frame), np.exp(parts).mean(0), atol=1e-9)


@pytest.mark.parametrize(("of_past", "is_used"), [(0, False), pytest.param(3, True, marks=pytest.mark.slow)])
def test_on_many_events_the_recurrent_part_has_to_show_its_worth(monkeypatch, tmp_path, of_past, is_used):
    for name, value in {"_MANY": 3000, "_SAMPLE": 1500, "_WORTH": 0.01}.items():
        monkeypatch.setattr(learner, name, value)
    frame = events(3000, of_past=of_past)
    fitted = hawkesdl.fit(frame, history=True, holdout=0, out=tmp_path / "fit")
    assert fitted.model.weight >= 0.8 if is_used else fitted.model.weight == 0
    assert any("learned" in name for name in fitted.model.type_covariates) == is_used
    pd.testing.assert_frame_equal(hawkesdl.load(tmp_path / "fit").predict(frame), fitted.predict(frame))


def test_both_parts_go_on_from_an_earlier_fit(fitted):
    later = events(1000).assign(x=lambda frame: -frame["x"].clip(-2, 2), time=lambda frame: frame["time"] * 1.001)
    resumed = hawkesdl.fit(later, start=fitted, holdout=0)
    assert "started_from" in resumed.metrics
    for name in ("network", "recurrent"):
        assert loss(getattr(resumed.model, name), later) < loss(getattr(fitted.model, name), later) - 0.05


def test_noise_gains_nothing():
    training, test = (
        events(count, seed).assign(x=events(count, seed + 1)["x"]) for count, seed in ((300, 0), (3000, 2))
    )
    assert loss(hawkesdl.fit(training, history=True, holdout=0).model, test) < np.log(2) + 0.03


def test_the_likelihood_of_mixed_rates_is_that_which_evaluate_gives(brief_training):
    rng = np.random.default_rng(0)
    states = pd.DataFrame({"time": np.arange(400.0), "x": rng.normal(size=400)})
    counts = rng.poisson(np.exp(states["x"] / 2 + np.sin(states["time"] * np.pi / 10)))
    times = np.sort(states["time"].to_numpy().repeat(counts) + rng.random(counts.sum()))
    table = hawkesdl.read_events(pd.DataFrame({"time": times}), states=states)
    settings = {"model.baseline": "periodic", "model.period": 20, "model.level": "constant", "model.delays": False}
    fitted = hawkesdl.fit(table, method="likelihood", history=True, holdout=0, overrides=settings)
    model, specification = fitted.model, Specification(fitted.model.classes, fitted.config.model)
    assert model.network.factor == model.recurrent.description.baseline

    scores, test = log_likelihoods(model, table, specification).sum(0), ScoringSet(HeldOut.after(table, 0))
    exact = [Trial(replace(model, weight=weight), test, 0).rates for weight in (0, 0.5, 1)]
    np.testing.assert_allclose(np.diff(scores[::5]), np.diff([rates.terms.sum() for rates in exact]), atol=4)
    # A network that learned the cycle again, or never saw it, would be far off.
    assert [rates.expected.sum() for rates in exact] == pytest.approx([len(table)] * 3, rel=0.1)
