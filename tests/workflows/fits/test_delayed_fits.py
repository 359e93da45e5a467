"""A fit with delays, in every command."""

import pickle

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.errors import DataError

FRAMES, LATE = 3000, 3
DELAYED = f"x_delay_{LATE}s"
LINEAR = {"method": "likelihood", "learner": "linear"}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=FRAMES)
    counts = rng.poisson(0.2 * np.exp(np.roll(x, LATE)[:, None] * [1, -1]))
    frames, types = np.divmod(np.arange(2 * FRAMES).repeat(counts.ravel()), 2)
    events = pd.DataFrame({"time": frames + rng.random(len(frames)), "type": types})
    return events.sort_values("time", ignore_index=True), pd.DataFrame({"time": np.arange(FRAMES), "x": x})


@pytest.fixture(scope="module")
def fit(data, tmp_path_factory):
    saved = hawkesdl.fit(data[0], states=data[1], out=tmp_path_factory.mktemp("delays") / "fit", **LINEAR)
    return hawkesdl.load(saved.run.path)


def rate_at(fit, x, delayed):
    rows = pd.DataFrame({"x": x} | dict.fromkeys(fit.joint.delays.names, 0) | {DELAYED: delayed})
    return fit.predict(rows).filter(like="intensity").to_numpy()


def assert_delays_follow(simulated, delays):
    columns = list(delays.names)
    np.testing.assert_allclose(simulated.frame[columns], delays.added_to(simulated).frame[columns], atol=1e-9)


def test_the_fit_reports_its_delays_and_gains_on_held_out_events(fit, data):
    assert DELAYED in fit.model.type_covariates
    assert str(LATE) in fit.metrics["delays"]["x"]
    scores = hawkesdl.evaluate(fit).metrics
    assert scores["log_likelihood_per_event"] - scores["poisson_log_likelihood_per_event"] > 0.35
    again = hawkesdl.evaluate(fit, data[0], states=data[1]).metrics
    assert again["log_likelihood_per_event"] == pytest.approx(scores["log_likelihood_per_event"], abs=0.01)
    repeated = hawkesdl.fit(data[0], fit.config, states=data[1])
    pd.testing.assert_frame_equal(repeated.coefficients, fit.coefficients)


def test_explain_gives_a_covariate_the_effect_and_the_worth_of_its_delays(fit):
    explanation = hawkesdl.explain(fit)
    assert explanation.importance["covariate"].tolist() == ["x"]
    assert explanation.importance["estimate"][0] > 0.35
    effects = explanation.effects
    assert set(effects["covariate"]) == {"x"}
    truth = (effects["value"] - effects["reference"]) * effects["target"].map({"0": 1, "1": -1})
    np.testing.assert_allclose(effects["estimate"], truth, atol=0.7)


def test_predict_takes_states_in_any_order_and_asks_for_them(fit, data):
    events, states = data
    rows = events.sample(frac=1, random_state=0)
    expected = fit.predict(hawkesdl.read_events(events, states=states)).loc[rows.index]
    pd.testing.assert_frame_equal(fit.predict(rows, states=states[::-1]), expected)
    with pytest.raises(DataError, match="--states"):
        fit.predict(rows.assign(x=0.0))


@pytest.mark.parametrize("stamp", ["before", "after"])
def test_a_stream_agrees_with_predict_on_a_clock_and_between_sparse_states(data, stamp):
    events, states = data[0].assign(time=np.ceil(data[0]["time"])), data[1].query("x > 0.3 or time == 0")
    settings = {"model.delays": {"x": [2, [3, 6]]}, "table.states_at_stamp": stamp, "table.repeated_rows": "keep"}
    fitted = hawkesdl.fit(events, states=states, overrides=settings, **LINEAR)
    stream, rows, found = fitted.stream(), events.query("time < 80"), []
    with pytest.raises(DataError, match="observe"):
        stream.predict(0.0, [0.0])
    for row in pd.concat([states.query("time < 80"), rows]).sort_values("time", kind="stable").itertuples():
        if np.isnan(row.type):
            stream.observe(row.time, {"x": row.x})
        else:
            found.append(stream.predict(row.time))
            stream.update(row.time, row.type)
    np.testing.assert_allclose(found, fitted.predict(rows, states=states).filter(like="p_"), atol=1e-5)
    assert pickle.loads(pickle.dumps(stream)).delayed(81.5) == stream.delayed(81.5)


@pytest.mark.parametrize("future", ["modelled", "held", "given"])
def test_a_forecast_starts_from_the_past_of_the_states(fit, data, future):
    x, origin = data[1]["x"].to_numpy(), 2700
    overrides = {"forecast.covariates": future}
    forecast = hawkesdl.forecast(
        fit, at=origin + 0.5, horizon=[2.5, 20.5], paths=2000, keep_paths=True, overrides=overrides
    )
    paths = forecast.tables["paths"]
    frames = paths["time"].astype(int).to_numpy()
    source = np.minimum(frames - LATE, origin) if future == "held" else frames - LATE
    known = frames <= origin + (LATE if future == "modelled" else np.inf)
    early = (paths["time"] < origin + 3).groupby(paths["type"]).sum() / 2000
    expected = [0.5, 1, 1] @ rate_at(fit, x[origin], x[origin - LATE : origin])
    np.testing.assert_allclose(early, expected, rtol=0.25, atol=0.03)
    np.testing.assert_allclose(paths[DELAYED][known], x[source[known]], atol=1e-9)


def test_a_scenario_continues_the_observed_states(fit, data):
    scenario = pd.DataFrame({"time": [FRAMES, FRAMES + 10], "x": [0.0, 2.0]})
    paths = hawkesdl.forecast(fit, at=FRAMES, horizon=20, paths=200, states=scenario, keep_paths=True).tables["paths"]
    x = np.concatenate([data[1]["x"], np.zeros(10), np.full(10, 2.0)])
    np.testing.assert_allclose(paths[DELAYED], x[paths["time"].astype(int) - LATE], atol=1e-9)
    rates = hawkesdl.rates(fit, at=FRAMES + 13.5, states=scenario).filter(like="rate_")
    assert rates.iloc[0, 0] > 20 * rates.iloc[0, 1]


def test_a_simulation_is_consistent_and_shows_the_delay_again(fit):
    simulated = hawkesdl.simulate(fit=fit, horizon=1000, windows=3)
    assert_delays_follow(simulated, fit.joint.delays)
    assert DELAYED in hawkesdl.fit(simulated, **LINEAR).model.type_covariates


def test_delays_follow_states_that_the_events_move():
    rng = np.random.default_rng(1)
    times = rng.exponential(size=600).cumsum()
    states = pd.DataFrame({"time": np.append(0, times[:-1]), "x": rng.normal(size=600)})
    settings = {"model.delays": {"x": [1, [2, 4]]}, "model.delay_step": 1}
    fitted = hawkesdl.fit(pd.DataFrame({"time": times}), states=states, overrides=settings, **LINEAR)
    assert_delays_follow(hawkesdl.simulate(fit=fitted, horizon=60, windows=4), fitted.joint.delays)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["network", "recurrent"])
def test_a_refit_keeps_the_delays_and_runs_forward(data, learner):
    events, states = data
    first = hawkesdl.fit(events.query("time < 2000"), states=states[:2000], method="likelihood", learner=learner)
    second = hawkesdl.fit(events, states=states, start=first)
    assert second.joint.delays == first.joint.delays
    assert "started_from" in second.metrics
    assert_delays_follow(hawkesdl.simulate(fit=second, horizon=300), second.joint.delays)
