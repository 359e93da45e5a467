"""A head of outcomes in every command."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.learners.outcomes.amount import learner

SIZE = "outcome_size"


def sized_events(count=500, seed=0):
    """A size is larger for the type b, and follows the one before."""
    rng = np.random.default_rng(seed)
    types, logs = rng.choice(["a", "b"], count), np.zeros(count)
    for row in range(1, count):
        logs[row] = 0.8 * logs[row - 1] + 0.4 * rng.normal()
    sizes = np.ceil(np.exp(3 + logs + (types == "b")))
    return pd.DataFrame({"time": rng.exponential(size=count).cumsum(), "type": types, SIZE: sizes})


@pytest.fixture(scope="module")
def events():
    return sized_events()


@pytest.fixture(scope="module")
def fitted(events, tmp_path_factory):
    out = tmp_path_factory.mktemp("amount") / "fit"
    hawkesdl.fit(events, learner="hawkes", amounts=[SIZE], out=out)
    return hawkesdl.load(out)


def test_evaluate_scores_an_amount(fitted):
    evaluation = hawkesdl.evaluate(fitted)
    metrics = evaluation.metrics
    gain = metrics["amount_log_likelihood_per_event"][SIZE] - metrics["amount_constant_log_likelihood_per_event"][SIZE]
    assert gain > 0.3
    assert metrics["amount_calibration_error"][SIZE] < 0.2
    assert "outcome_calibration" in [picture.name for picture in evaluation.describe().pictures]


def test_a_table_a_stream_and_a_graph_agree(fitted, events, tmp_path):
    rows, stream = events.head(40), fitted.stream()
    table, streamed = fitted.predict(rows[::-1])[list(stream.outputs)][::-1], []
    for time, label, size in rows.itertuples(index=False):
        streamed.append(stream.predict_outcomes(time, type=label))
        stream.update(time, label, outcome_size=size)
    np.testing.assert_allclose(pd.DataFrame(streamed), table, rtol=1e-6)

    session = onnxruntime.InferenceSession(fitted.export(tmp_path / "model.onnx"))
    state = np.zeros(next(given.shape for given in session.get_inputs() if given.name == "state"))
    given = {"times": rows["time"].to_numpy(), "classes": (rows["type"] == "b").to_numpy(np.int64), "state": state}
    (outputs,) = session.run(["outputs"], given | {"outcomes": rows[[SIZE]].to_numpy()})
    np.testing.assert_allclose(outputs, table, rtol=1e-4)


def test_a_prediction_reads_neither_its_own_amount_nor_a_later_one(fitted, events):
    changed = events.assign(**{SIZE: events[SIZE].mask(events.index >= 30, 5000)})
    before, after = (fitted.predict(rows)[f"{SIZE}_mean"] for rows in (events, changed))
    assert before[:31].equals(after[:31]) and after[31] > before[31]


def test_simulated_amounts_follow_the_class_and_the_past(fitted):
    drawn = hawkesdl.simulate(fit=fitted, horizon=3000).frame
    logs = np.log(drawn[SIZE]) - (drawn["type"] == "b")
    assert (drawn[SIZE] % 1 == 0).all() and logs.autocorr() > 0.4
    assert np.log(drawn[SIZE]).groupby(drawn["type"]).mean().diff()["b"] == pytest.approx(1, abs=0.3)


def test_a_forecast_adds_up_the_amounts_of_its_paths(fitted):
    asked = {"forecast.above": {SIZE: [60]}}
    tables = hawkesdl.forecast(fitted, horizon=[2, 10], paths=200, keep_paths=True, overrides=asked).tables
    paths, (total, above) = tables["paths"], tables["amounts"].query("horizon == 10").itertuples()
    assert total.expected == pytest.approx(paths[SIZE].sum() / 200)
    assert above.probability == pytest.approx(paths[paths[SIZE] > 60]["path"].nunique() / 200, abs=0.003)


@pytest.mark.parametrize(("name", "known_after"), [("outcome_amount", {}), (SIZE, {SIZE: 5})])
def test_an_amount_that_may_be_known_late_never_joins_the_past(events, name, known_after):
    events = events.head(150).rename(columns={SIZE: name})
    fitted = hawkesdl.fit(events, learner="hawkes", amounts=[name], overrides={"model.known_after": known_after})
    assert fitted.predict(events).equals(fitted.predict(events.assign(**{name: 1.0})))


def test_a_fit_says_when_it_uses_only_the_latest_amounts(events, capsys, monkeypatch):
    monkeypatch.setattr(learner, "RECIPE", replace(learner.RECIPE, most_values=2000))
    hawkesdl.fit(events.head(150), learner="linear", amounts=[SIZE], holdout=0)
    assert f"of 150 training events are used for {SIZE}" in capsys.readouterr().err


def test_settings_of_amounts_that_would_change_nothing_are_refused(fitted, events):
    with pytest.raises(ConfigError, match=r"forecast\.above"):
        hawkesdl.forecast(fitted, horizon=1, overrides={"forecast.above": {"outcome_loss": [1]}})
    with pytest.raises(ConfigError, match="no outcome"):
        hawkesdl.compare(events, overrides={"model.amounts": [SIZE]})


def test_amounts_that_cannot_be_modelled_are_refused(events):
    late = {"model.known_after": {SIZE: 1}, "history.weights": {SIZE: "log"}}
    with pytest.raises(ConfigError, match="would see the future"):
        hawkesdl.fit(events, learner="hawkes", amounts=[SIZE], overrides=late)
    with pytest.raises(ConfigError, match="outcome_size"):
        hawkesdl.fit(events, learner="hawkes", amounts=["outcome_sise"])
    with pytest.raises(DataError, match="not all alike"):
        hawkesdl.fit(events.assign(outcome_size=1), learner="hawkes", amounts=[SIZE])
