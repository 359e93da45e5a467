import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.optimize import brentq

import hawkesdl
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.classes import Classes
from hawkesdl.events.history import History
from hawkesdl.models import waits as waits_module
from hawkesdl.models.predictions import wait_predictions
from hawkesdl.models.references import ConstantRates
from hawkesdl.models.waits import QUANTILES, next_event


@dataclass
class Excited:
    """Type 0 comes at rate 0.2, and each of its events adds 3 exp(-2 s) to the rate of type 1."""

    classes = Classes((0, 1))
    history = History(types=(0, 1), scales=(0.5,), log=False, strict=True)
    type_covariates, mark_covariates = history.names, ()

    def log_probabilities(self, states): ...

    def log_intensities(self, states):
        return np.log(np.column_stack([np.full(len(states), 0.2), 1e-12 + 3 * states[self.history.names[0]]]))

    def baseline(self, times):
        return np.ones(len(times))


def test_the_law_of_the_next_event_matches_direct_integration():
    events = hawkesdl.read_events(pd.DataFrame({"time": [0, 0.3, 0.71, 5.2], "type": [0, 0, 1, 1]}))
    law = next_event(Excited(), events, np.arange(4))
    for row, now in enumerate(events.frame["time"]):
        height = 3 * sum(np.exp(-2 * (now - time)) for time in (0, 0.3) if time <= now)

        def survival(wait, height=height):
            return np.exp(-0.2 * wait + height / 2 * np.expm1(-2 * wait))

        mean = quad(survival, 0, np.inf)[0]
        quantiles = [brentq(lambda wait, p=p: 1 - survival(wait) - p, 0, 100) for p in QUANTILES.values()]
        assert law.mean_wait[row] == pytest.approx(mean, rel=0.01)
        assert law.quantiles[row] == pytest.approx(quantiles, rel=0.01)
        assert law.type_probabilities[row] == pytest.approx([0.2 * mean, 1 - 0.2 * mean], abs=0.005)


@dataclass
class Pulsed(Excited):
    """Also a pulse every 7 s, which lies between any few ages for some of the events."""

    def baseline(self, times):
        return 1 + 30.0 * (times % 7 < 0.2)


@pytest.mark.parametrize(("model", "most_share"), [(Excited(), 0.4), (Pulsed(), 1.3)])
def test_many_waits_by_a_shortcut_match_those_in_full(model, most_share, monkeypatch):
    random, asked, log_intensities = np.random.default_rng(0), [], model.log_intensities
    gaps, types = random.exponential(1, 6000), random.integers(2, size=6000)
    gaps[3001:3005], types[3000:3005] = 1e-3, 0  # a burst that the sample misses
    events = hawkesdl.read_events(pd.DataFrame({"time": gaps.cumsum(), "type": types}))
    monkeypatch.setattr(model, "log_intensities", lambda states: asked.append(len(states)) or log_intensities(states))
    full = next_event(model, events, np.arange(6000))
    monkeypatch.setattr(waits_module, "_MOST_IN_FULL", 0)
    in_full = sum(asked)
    short = next_event(model, events, np.arange(6000), types=False)
    assert sum(asked) - in_full < most_share * in_full
    errors = np.abs(np.column_stack([short.mean_wait / full.mean_wait, short.quantiles / full.quantiles]) - 1).max(1)
    assert np.quantile(errors, 0.99) < 0.01
    assert errors[3000:3005].max() < 0.01
    types = next_event(model, events, np.arange(6000)).type_probabilities
    assert np.abs(types - full.type_probabilities).mean() < 0.03


@pytest.mark.parametrize("rate", [0.01, 0.7, 5])
def test_on_a_clock_the_wait_is_geometric(rate):
    model = ConstantRates(Classes((0,)), np.array([99.5]), 100 / rate)
    waits = wait_predictions(model, pd.DataFrame({"time": [4.0]}), tick=2).iloc[0]
    law = stats.geom(-np.expm1(-2 * rate))
    assert waits.to_numpy() == pytest.approx(2 * np.r_[law.mean(), law.ppf([*QUANTILES.values()])], rel=1e-3)


def test_rows_in_any_order_see_only_their_own_windows_past():
    rows = pd.DataFrame({"window": ["b", "a", "b", "a"], "time": [0.1, 0.2, 0, 0], "type": [1, 1, 0, 1]})
    waits = wait_predictions(Excited(), rows, tick=0)["wait_q50"]
    assert waits[2] < waits[0] < 1
    assert waits[[1, 3]].tolist() == pytest.approx([np.log(2) / 0.2] * 2)


def test_a_fit_of_published_sequences_reports_what_their_field_does(tmp_path):
    random = np.random.default_rng(0)
    waits, types = random.gamma(4, 0.25, (150, 20)), (np.arange(20) + random.integers(0, 2, (150, 1))) % 2
    records = [
        {"dim_process": 2, "seq_idx": number, "time_since_start": gaps.cumsum().tolist(), "type_event": kinds.tolist()}
        for number, (gaps, kinds) in enumerate(zip(waits, types, strict=True))
    ]
    (path := tmp_path / "train.json").write_text(json.dumps(records))
    fitted = hawkesdl.fit(path, method="likelihood", learner="linear")
    metrics = hawkesdl.evaluate(fitted).metrics
    parts = [metrics[f"{part}_log_likelihood_per_event"] for part in ("time", "type", "mark")]
    assert sum(parts) == pytest.approx(metrics["log_likelihood_per_event"])
    assert parts == pytest.approx([-stats.gamma(4, scale=0.25).entropy(), 0, 0], abs=0.06)
    assert metrics["next_type_accuracy"] == 1
    assert metrics["next_time_rmse"] == pytest.approx(0.5, rel=0.1)  # the gamma law's deviation
    predicted = fitted.predict(path, waits=True).to_numpy()[:, -5:].reshape(150, 20, 5)
    assert (waits[:, 1:, None] < predicted[:, :-1]).mean((0, 1)) == pytest.approx([*QUANTILES.values()], abs=0.03)


def test_waits_are_refused_where_they_are_unknown():
    events = hawkesdl.simulate(horizon=40)
    with pytest.raises(ConfigError, match="--method likelihood"):
        hawkesdl.fit(events, learner="linear").predict(events, waits=True)
    with pytest.raises(ConfigError, match="hawkesdl forecast"):
        hawkesdl.fit(events, learner="linear", method="mixed").predict(events, waits=True)
    with pytest.raises(DataError, match="no 'type'"):
        wait_predictions(Excited(), pd.DataFrame({"time": [1.0]}), 0)
