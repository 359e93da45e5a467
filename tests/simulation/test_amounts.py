import numpy as np
import pytest
from scipy import stats

import hawkesdl
from hawkesdl.errors import ConfigError
from hawkesdl.simulation.process import Process

SIZE = "outcome_size"


def simulated(amount, horizon=3000):
    types = {"a": {"intensity": 1, "amounts": {SIZE: amount}}, "b": {"intensity": 0.2}}
    covariates = {"x": {"kind": "markov-chain", "states": [-1, 1], "rates": [[0, 1], [1, 0]]}}
    return hawkesdl.simulate({"simulation": {"horizon": horizon, "covariates": covariates, "types": types}})


def test_an_amount_follows_its_formulas_and_is_missing_in_other_types():
    events = simulated({"law": "student", "shape": 3, "location": "-2 + x", "scale": "exp(x)"})
    frame = events.frame.dropna()
    assert (frame["type"] == "a").all() and events.type_covariates == ("x",)
    assert stats.kstest((frame[SIZE] + 2 - frame["x"]) / np.exp(frame["x"]), stats.t(3).cdf).pvalue > 1e-4


def test_the_true_density_of_rounded_and_repeated_amounts_is_that_of_the_draws():
    events = simulated({"law": "exponential", "scale": 2, "step": 0.5, "repeat": 0.3})
    frame = events.frame.dropna()
    chances = 0.5 * np.exp(Process(events.truth).outcome_log_densities([SIZE], frame))
    assert (frame[SIZE] % 0.5 == 0).all()
    # Under its own law, the mean of q(y) / p(y) is 1 for any other law q.
    assert np.mean((frame[SIZE] <= 2) / 5 / chances) == pytest.approx(1, abs=0.1)


@pytest.mark.slow
def test_a_fit_is_scored_against_the_true_amounts():
    events = simulated({"law": "lognormal", "location": "1 + x", "scale": 0.5}, horizon=400)
    metrics = hawkesdl.evaluate(hawkesdl.fit(events, learner="linear", amounts=[SIZE])).metrics
    score, truth = (metrics[f"amount_{name}log_likelihood_per_event"][SIZE] for name in ("", "true_"))
    assert score == pytest.approx(truth, abs=0.08)


@pytest.mark.parametrize("amount", [{"law": "pareto"}, {"law": "normal", "repeat": 0.5}])
def test_a_law_that_is_not_whole_is_refused(amount):
    with pytest.raises(ConfigError, match=r"shape|step"):
        simulated(amount)
