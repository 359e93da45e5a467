"""What every learner must do, by each of its methods. A line in the registry is enough to be tested here."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import trim_mean
from torch import nn

import hawkesdl
from hawkesdl.events.decay import Past
from hawkesdl.events.split import HeldOut
from hawkesdl.learners.registry import LEARNERS, find_learner
from hawkesdl.scores.residuals import rescaled_waits, residual_tests
from hawkesdl.scores.trial import ScoringSet, Trial

pytestmark = pytest.mark.usefixtures("brief_training_in_module")

EVENTS, TRAINED = 500, 400
QUICK = {"network.ensemble": 1, "history.scales": [1], "history.by": "type", "history.recent": 0, "history.gap": False}
NO_FIGURES = {"evaluation.figures": False}


def own_network(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 4), nn.LayerNorm(4), nn.GELU(), nn.Linear(4, outputs))


def pair(learner, method):
    """A learner that is made of others, which run every method, leaves all but two to the slow tests."""
    is_slow = learner in ("mixture", own_network) and method not in ("two-step", "mixed")
    return pytest.param((learner, method), marks=[pytest.mark.slow] * is_slow)


PAIRS = [pair(learner, method) for learner in [*LEARNERS, own_network] for method in find_learner(learner).methods]
PAIRS += [(hawkesdl.Recurrent(nn.GRU), method) for method in ("two-step", "mixed")]


def bursts():
    """Events that come in bursts of one type, with marks that follow a state."""
    rng = np.random.default_rng(0)
    opens = rng.random(EVENTS) < 0.2
    times = rng.exponential(np.where(opens, 5, 0.2)).cumsum()
    states = pd.DataFrame({"time": np.arange(0, times[-1], 10)})
    states["x"] = rng.normal(size=len(states))
    x = states["x"].to_numpy()[(times // 10).astype(int)]
    types = rng.choice(["a", "b"], EVENTS)[opens.cumsum()]
    return pd.DataFrame({"time": times, "type": types, "mark": 1 * (rng.logistic(size=EVENTS) < x), "x": x}), states


FRAME, STATES = bursts()


def altered(first):
    """Other labels from the row `first` on, and other times and covariates after it."""
    frame, later = FRAME.copy(), FRAME.index > first
    frame.loc[first:, "type"] = frame["type"].map({"a": "b", "b": "a"})
    frame.loc[first:, "mark"] = 1 - frame["mark"]
    frame.loc[later, "time"] += 0.37 * np.arange(later.sum()) + 0.1
    frame.loc[later, "x"] *= -10
    return frame


def fit(frame, learner, method):
    reader = find_learner(learner)
    quick = {key: value for key, value in QUICK.items() if key in reader.reads}
    settings = {"history": True, "holdout": 1 - TRAINED / EVENTS, "overrides": quick}
    return hawkesdl.fit(frame, states=STATES, learner=learner, method=method, **settings)


@pytest.fixture(scope="module", params=PAIRS, ids=lambda pair: f"{getattr(pair[0], '__name__', pair[0])}-{pair[1]}")
def fitted(request):
    return fit(FRAME, *request.param)


def test_it_gives_a_probability_for_each_class(fitted):
    probabilities = fitted.predict(FRAME).filter(regex="^p_")
    marks = [""] if fitted.metrics["method"] == "ratio" else ["_0", "_1"]
    assert list(probabilities) == [f"p_{label}{mark}" for label in "ab" for mark in marks]
    assert (probabilities > 0).all(axis=None)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_it_is_the_same_once_saved_and_loaded(fitted, tmp_path):
    learner = fitted.config.model.learner
    loaded = hawkesdl.load(fitted.save(tmp_path / "fit").run, learner=None if learner in LEARNERS else learner)
    pd.testing.assert_frame_equal(loaded.predict(FRAME), fitted.predict(FRAME), check_exact=True)
    assert loaded.trained_on(FRAME).tolist() == (FRAME.index < TRAINED).tolist()


def test_it_is_scored_on_what_it_predicts_and_beats_the_frequencies(fitted):
    metrics = hawkesdl.evaluate(fitted, overrides=NO_FIGURES).metrics
    loss = metrics["type_log_loss" if fitted.metrics["method"] == "ratio" else "log_loss"]
    codes = fitted.model.classes.codes(FRAME)
    given = fitted.predict(FRAME).filter(regex="^p_").to_numpy()[np.arange(EVENTS), codes]
    assert loss == pytest.approx(-np.log(given[TRAINED:]).mean(), rel=1e-5)
    frequencies = np.bincount(codes[:TRAINED]) / TRAINED
    # Trimmed, as one burst of a kind that so few events did not show can cost all that the others gain.
    assert trim_mean(np.log(given / frequencies[codes])[TRAINED:], 0.1) > 0.15
    assert ("log_likelihood" in metrics) == fitted.config.model.of_intensities


def test_one_event_at_a_time_it_gives_what_it_gives_for_a_table(fitted):
    stream, expected = fitted.stream(), fitted.predict(FRAME)
    streamed = []
    for event in FRAME.to_dict("records"):
        streamed.append(stream.predict(event["time"], event))
        stream.update(event["time"], event["type"], event["mark"])
    np.testing.assert_allclose(streamed, expected[list(stream.columns)], atol=1e-5)


def test_its_graph_gives_what_it_gives_for_a_table(fitted, exported):
    assert exported(fitted).gap(FRAME, fitted.predict(FRAME)) < 1e-5


def test_its_own_draws_pass_its_residual_test_if_it_knows_time(fitted):
    if not fitted.config.model.of_intensities:
        with pytest.raises(hawkesdl.HawkesError, match=r"ratio model.*hawkesdl fit --method"):
            hawkesdl.simulate(fit=fitted)
        return
    events = hawkesdl.simulate(fit=fitted, horizon=30, windows=60)
    test = ScoringSet(HeldOut(events, np.arange(len(events))))
    rates = Trial(fitted.model, test, 0).rates
    assert residual_tests(rescaled_waits(rates, np.random.default_rng(0)))["ks_p_value"] > 0.001
    misses = np.eye(4)[fitted.model.classes.codes(events.frame)] - rates.probabilities.values
    assert (np.abs(misses.mean(0)) < 4 * misses.std(0) / len(events) ** 0.5).all()


def test_it_forecasts_what_its_rate_says_if_it_knows_time(fitted):
    if not fitted.config.model.of_intensities:
        with pytest.raises(hawkesdl.HawkesError, match="ratio model"):
            hawkesdl.forecast(fitted, horizon=1)
        return
    origin, horizon = FRAME["time"][TRAINED] + 0.01, 0.005
    rates = hawkesdl.rates(fitted, at=[origin + horizon / 2]).filter(regex="^rate_").sum(axis=None)
    table = hawkesdl.forecast(fitted, at=origin, horizon=horizon, paths=20_000, overrides=NO_FIGURES).table
    assert table["expected"].sum() == pytest.approx(rates * horizon, rel=0.1, abs=5 * (rates * horizon / 20_000) ** 0.5)


def reads_ahead(fitted, row=450):
    before, after = (fitted.predict(frame)[: row + 1] for frame in (FRAME, altered(row)))
    return not np.allclose(before, after, rtol=1e-5, atol=0)


def test_a_prediction_reads_neither_its_own_event_nor_later_ones(fitted):
    assert not reads_ahead(fitted)


def test_the_held_out_events_have_no_say_in_the_model(fitted):
    other = fit(altered(TRAINED), fitted.config.model.learner, fitted.metrics["method"])
    pd.testing.assert_frame_equal(other.predict(FRAME), fitted.predict(FRAME), check_exact=True)


def test_a_model_that_counts_its_own_event_is_caught(monkeypatch):
    fitted, honest = fit(FRAME, "linear", "ratio"), Past.at_events
    monkeypatch.setattr(Past, "at_events", lambda *given: replace(honest(*given), stop=honest(*given).stop + 1))
    assert reads_ahead(fitted)
