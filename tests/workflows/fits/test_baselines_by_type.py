"""Types that follow different courses in time, in every learner and in every use of its fit."""

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.events.history import with_history

LENGTH, ONSET, OFFSET, TRIALS = 4, 1, 1.5, 40
RESPONSES = {"a": 40, "b": 0, "c": 0}  # per second, on top of 5


def trials(seed=0):
    random, parts = np.random.default_rng(seed), []
    for name, response in RESPONSES.items():
        for start, end, rate in (0, LENGTH, 5), (ONSET, OFFSET, response):
            times = random.uniform(start, end, random.poisson(rate * (end - start) * TRIALS))
            parts.append(
                pd.DataFrame({"time": times, "type": name, "window": random.integers(TRIALS, size=len(times))})
            )
    return pd.concat(parts).sort_values(["window", "time"], ignore_index=True)


def fit(learner, **options):
    settings = {"table.window_length": LENGTH}
    return hawkesdl.fit(trials(), learner=learner, method="likelihood", holdout=0, overrides=settings, **options)


@pytest.mark.parametrize(
    ("learner", "history"),
    [
        ("hawkes", None),
        pytest.param("linear", False, marks=pytest.mark.slow),
        ("linear", True),
        pytest.param("recurrent", None, marks=pytest.mark.slow),
    ],
)
def test_only_the_type_that_responds_does_so_in_tables_streams_graphs_and_draws(learner, history, exported, tmp_path):
    fit(learner, history=history, out=tmp_path / "fit")
    fitted, rows = hawkesdl.load(tmp_path / "fit"), trials(seed=1).query("window == 0")
    assert fitted.metrics["baseline_groups"] >= 2
    expected, stream, streamed = fitted.predict(rows), fitted.stream(), []
    assert expected["p_a"][rows["time"].between(ONSET + 0.05, OFFSET - 0.05).to_numpy()].mean() > 0.7
    for event in rows.to_dict("records"):
        streamed.append(stream.predict(event["time"], event))
        stream.update(event["time"], event["type"])
    np.testing.assert_allclose(streamed, expected[list(stream.columns)], atol=1e-5)
    assert exported(fitted).gap(rows, expected) < 1e-5

    drawn = hawkesdl.simulate(fit=fitted, horizon=LENGTH, windows=200)
    during = drawn.frame["time"].between(ONSET, OFFSET)
    rates = drawn.frame["type"][during].value_counts() / 200 / (OFFSET - ONSET)
    assert rates.to_dict() == pytest.approx({name: 5 + response for name, response in RESPONSES.items()}, rel=0.25)
    metrics = hawkesdl.evaluate(fitted, drawn, overrides={"evaluation.figures": False}).metrics
    assert metrics["expected_events"] == pytest.approx(len(drawn), rel=0.04)


def test_a_response_is_background_and_not_excitation():
    model = fit("hawkes").model
    assert model.branchings.max() < 0.12
    rows = with_history(trials(), model.history)
    shares = model.background_rates(rows).T / np.exp(model.log_intensities(rows))
    assert 0.75 < shares.mean() <= shares.max() <= 1 + 1e-9
