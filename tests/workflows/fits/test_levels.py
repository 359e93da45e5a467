"""Rates that differ between subjects and move over time, in fits, scores, streams and forecasts."""

import numpy as np
import pandas as pd
import pytest

import hawkesdl

CONSTANT, NO_FIGURES = {"model.level": "constant"}, {"evaluation.figures": False}


def cascades(rng, rate, length, branching=0.4, decay=2):
    """rate: of the background, as a number or as its values on equal parts of the time."""
    rates = np.atleast_1d(rate)
    parts = np.arange(len(rates)).repeat(rng.poisson(rates * length / len(rates)))
    generations = [(parts + rng.random(len(parts))) * length / len(rates)]
    while len(parents := generations[-1]):
        children = parents.repeat(rng.poisson(branching, len(parents)))
        children += rng.exponential(1 / decay, len(children))
        generations.append(children[children < length])
    return np.sort(np.concatenate(generations))


def cohort(rng, levels, branching, length=40):
    sequences = [cascades(rng, 0.5 * level, length, branching) for level in levels]
    windows = np.arange(len(levels)).repeat([len(times) for times in sequences])
    return pd.DataFrame({"window": windows, "time": np.concatenate(sequences)})


def regimes(rng, count=40):
    return np.exp(0.6 * rng.normal(size=count))


def branching_of(fitted):
    return fitted.metrics["spectral_radius"]


def score(fitted, data=None):
    return hawkesdl.evaluate(fitted, data, overrides=NO_FIGURES).metrics["log_likelihood_per_event"]


@pytest.mark.parametrize("branching", [0, 0.4])
def test_subjects_that_differ_are_not_excitation_and_are_simulated_to_differ(branching):
    rng, length = np.random.default_rng(0), {"table.window_length": 40}
    events = cohort(rng, rng.gamma(3, 1 / 3, 150), branching)
    fitted = hawkesdl.fit(events, learner="hawkes", holdout=0, overrides=length)
    assert branching_of(fitted) == pytest.approx(branching, abs=0.08)
    assert fitted.metrics["level_variance_between_windows"] == pytest.approx(1 / 3, abs=0.17)
    assert (
        branching_of(hawkesdl.fit(events, learner="hawkes", holdout=0, overrides=length | CONSTANT)) > branching + 0.2
    )
    drawn = hawkesdl.simulate(fit=fitted, windows=1000).frame["window"].value_counts()
    assert drawn.mean() == pytest.approx(len(events) / 150, rel=0.12)
    assert drawn.std() == pytest.approx(events["window"].value_counts().std(), rel=0.25)


@pytest.fixture(scope="module")
def one_type_moves():
    rng = np.random.default_rng(0)
    times = {"moving": cascades(rng, regimes(rng), 4000), "steady": cascades(rng, 1, 4000)}
    parts = [pd.DataFrame({"time": of_type, "type": name}) for name, of_type in times.items()]
    return pd.concat(parts).sort_values("time", ignore_index=True)


@pytest.mark.parametrize("learner", ["hawkes", "linear"])
def test_one_type_may_move_alone_in_tables_streams_and_graphs(one_type_moves, learner, exported, tmp_path):
    hawkesdl.fit(one_type_moves, learner=learner, method="likelihood", out=tmp_path / "fit")
    fitted, rows = hawkesdl.load(tmp_path / "fit"), one_type_moves.tail(700)
    assert (
        fitted.metrics["level_variance_by_type"]["moving"]
        > 0.15
        > 0.03
        > fitted.metrics["level_variance_by_type"]["steady"]
    )
    assert 30 < fitted.metrics["level_seconds"] < 400
    if learner == "hawkes":
        np.testing.assert_allclose(fitted.model.branchings, 0.4 * np.eye(2), atol=0.07)
    expected, stream, streamed = fitted.predict(rows), fitted.stream(), []
    for time, label in rows.itertuples(index=False):
        streamed.append(stream.predict(time))
        stream.update(time, label)
    np.testing.assert_allclose(streamed, expected[list(stream.columns)], atol=1e-5)
    assert exported(fitted).gap(rows, expected) < 1e-5
    at_average = expected["intensity_moving"] / (expected["intensity_moving"] + expected["intensity_steady"])
    assert np.abs(at_average - expected["p_moving"]).mean() > 0.02


@pytest.mark.parametrize("factor", [3, 1 / 3])
@pytest.mark.parametrize("learner", ["hawkes", "linear", pytest.param("recurrent", marks=pytest.mark.slow)])
def test_forecasts_follow_a_change_that_training_never_showed(learner, factor):
    events = pd.DataFrame({"time": cascades(np.random.default_rng(0), [1, 1, factor], 9000)})
    ratios = []
    for settings in {}, CONSTANT:
        training = events[events["time"] < 5000]
        fitted = hawkesdl.fit(training, learner=learner, method="likelihood", holdout=0, overrides=settings)
        table = hawkesdl.forecast(fitted, events, horizon=60, at=list(range(7000, 8900, 60)), paths=30).table
        ratios.append(table["expected"].sum() / table["observed"].sum())
    assert abs(np.log(ratios[0])) < 0.2 < 0.5 < abs(np.log(ratios[1]))


def backtest(fitted, events, horizon, origins):
    return hawkesdl.forecast(fitted, events, horizon=horizon, at=list(origins), paths=40).table


def test_a_level_that_begins_to_wander_after_training_is_followed_with_wider_intervals():
    rng = np.random.default_rng(0)
    wandering = np.exp(0.7 * np.sin(np.arange(250) / 6))
    times = cascades(rng, np.append(np.ones(100), wandering), 7000)
    events, origins = pd.DataFrame({"time": times}), np.arange(2600, 6900, 40)
    table = backtest(hawkesdl.fit(events[times < 2000], learner="hawkes", holdout=0), events, 40, origins)
    trailing = (np.searchsorted(times, origins) - np.searchsorted(times, origins - 120)) / 3
    assert (table["expected"] - table["observed"]).abs().mean() < np.abs(trailing - table["observed"]).mean()
    assert table["observed"].between(table["q05"], table["q95"]).mean() > 0.65


def test_one_of_six_types_may_change_alone_after_training():
    rng = np.random.default_rng(0)
    parts = [pd.DataFrame({"time": cascades(rng, [0.3, 0.3 if code else 1], 3000), "type": code}) for code in range(6)]
    events = pd.concat(parts).sort_values("time", ignore_index=True)
    fitted = hawkesdl.fit(events[events["time"] < 1500], learner="hawkes", holdout=0)
    totals = backtest(fitted, events, 60, range(2000, 2900, 60)).groupby("type")[["expected", "observed"]].sum()
    np.testing.assert_allclose(totals["expected"], totals["observed"], rtol=0.3)


@pytest.mark.parametrize("daily", [20, 400])
def test_daily_counts_that_triple_after_training_are_followed_in_tables_and_streams(daily):
    days = np.arange(60)
    events = pd.DataFrame({"time": days.repeat(np.random.default_rng(0).poisson(daily * np.where(days < 50, 1, 3)))})
    fitted = hawkesdl.fit(events[events["time"] < 45], learner="hawkes", holdout=0)
    np.testing.assert_allclose(backtest(fitted, events, 1, [40, 57])["expected"], [daily, 3 * daily], rtol=0.25)
    streamed = fitted.predict(events).filter(like="rate_").iloc[-1].item()
    assert streamed == pytest.approx(3 * daily, rel=0.25)
    assert hawkesdl.rates(fitted, events, at=[59]).iloc[0, -1] == pytest.approx(streamed, rel=0.02)


def test_daily_counts_whose_level_moves_are_not_excitation():
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"time": np.arange(150).repeat(rng.poisson(100 * regimes(rng, 15).repeat(10)))})
    fitted = hawkesdl.fit(events, learner="hawkes", holdout=0)
    assert branching_of(fitted) < 0.3
    assert hawkesdl.rates(fitted, events, at=list(range(150))).iloc[:, -1].sum() == pytest.approx(len(events), rel=0.1)


def test_steady_daily_counts_keep_their_excitation():
    for seed in range(4):
        events = pd.DataFrame({"time": np.floor(cascades(np.random.default_rng(seed), 15, 200, 0.5, 0.7))})
        assert branching_of(hawkesdl.fit(events, learner="hawkes", holdout=0)) > 0.2


def test_the_rate_falls_in_a_silence_that_a_steady_level_cannot_explain():
    events = pd.DataFrame({"time": cascades(np.random.default_rng(0), 1, 1000)})
    fitted, last = hawkesdl.fit(events, learner="hawkes", holdout=0), events["time"].iloc[-1]
    revived = pd.DataFrame({"time": [*events["time"], last + 200]})
    soon, late = hawkesdl.rates(fitted, revived, at=[last + 4, last + 100]).iloc[:, -1]
    assert soon == pytest.approx(1, abs=0.15)
    assert late < 0.1
    assert fitted.predict(revived).filter(like="rate_").iloc[-1].item() == pytest.approx(late, rel=0.01)


def test_subjects_that_differ_and_share_a_calendar_are_not_excitation():
    calendar = np.array([1, 0.9, 1.6, 1.3, 1.1, 0.6, 0.8, 0.7, 0.7, 0.8])
    for seed in range(3):
        rng = np.random.default_rng(seed)
        events = cohort(rng, 0.6 * rng.gamma(2, 0.5, (60, 1)) * calendar, 0, length=100)
        assert branching_of(hawkesdl.fit(events, learner="hawkes", overrides={"table.window_length": 100})) < 0.25


def test_subjects_that_close_at_their_fortieth_event_show_only_their_spread():
    rng = np.random.default_rng(0)
    times = (rng.exponential(size=(250, 40)) / rng.gamma(2, size=(250, 1))).cumsum(1)
    events = pd.DataFrame({"window": np.arange(250).repeat(40), "time": times.ravel()})
    fitted = hawkesdl.fit(events, learner="hawkes", holdout=0)
    assert branching_of(fitted) < 0.15
    assert fitted.metrics["level_variance"] == pytest.approx(0.5, abs=0.15)
    assert not fitted.metrics.get("baseline_terms")


def test_a_level_that_wandered_in_training_does_not_return_at_once_from_a_lasting_change():
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"time": cascades(rng, regimes(rng, 180) * np.repeat([1, 1, 4], 60), 9000)})
    fitted = hawkesdl.fit(events[events["time"] < 6000], learner="hawkes", holdout=0)
    table = hawkesdl.forecast(fitted, events, horizon=300, at=list(range(7200, 8700, 100)), paths=30).table
    assert 0.6 < table["expected"].sum() / table["observed"].sum() < 1.4


def test_on_a_steady_process_the_level_costs_next_to_nothing():
    events = pd.DataFrame({"time": cascades(np.random.default_rng(0), 1, 8000)})
    fitted, without = (hawkesdl.fit(events, learner="hawkes", holdout=0.5, overrides=way) for way in ({}, CONSTANT))
    assert fitted.metrics["level_variance"] == 0
    pd.testing.assert_frame_equal(fitted.coefficients, without.coefficients)
    assert score(fitted) > score(without) - 0.001


def test_a_covariate_keeps_its_effect_and_the_level_takes_what_is_left(capsys):
    rng = np.random.default_rng(0)
    busy = np.arange(400) % 2
    states = pd.DataFrame({"time": 10.0 * np.arange(400), "busy": busy})
    rates = np.where(busy, 3, 0.01) * np.repeat([1, 1, 1, 2.5], 100)
    events = pd.DataFrame({"time": cascades(rng, rates, 4000, branching=0)})
    options = {"learner": "linear", "method": "likelihood", "holdout": 0}
    fitted = hawkesdl.fit(events[events["time"] < 2500], states=states[:250], **options)
    assert fitted.metrics["level_variance"] == 0
    rates_then = hawkesdl.rates(fitted, events, states=states, at=[2911, 3911]).iloc[:, -1]
    np.testing.assert_allclose(rates_then, [3, 7.5], rtol=0.2)
    for predicted in fitted.predict(events, states=states), fitted.predict(hawkesdl.read_events(events, states=states)):
        assert predicted.filter(like="rate_").iloc[-1].item() == pytest.approx(7.5, rel=0.2)
    assert "usual level" not in capsys.readouterr().err
    assert fitted.predict(events.assign(busy=1)).filter(like="rate_").iloc[-1].item() == pytest.approx(3, rel=0.2)
    assert "usual level" in capsys.readouterr().err


@pytest.mark.parametrize("learner", ["hawkes", "linear"])
def test_a_subject_with_covariates_of_its_own_is_followed_in_tables_streams_and_graphs(learner, exported):
    rng, doses = np.random.default_rng(0), np.arange(60) % 2
    events = cohort(rng, rng.gamma(3, 1 / 3, 60) * (1 + doses), 0.3)
    events = events.assign(dose=doses[events["window"]], type=rng.integers(2, size=len(events)))
    fitted = hawkesdl.fit(
        events, learner=learner, method="likelihood", holdout=0, overrides={"table.window_length": 40}
    )
    rows = pd.DataFrame({"time": cascades(rng, 3, 40, 0.3), "dose": 1})
    rows["type"] = rng.integers(2, size=len(rows))
    expected, stream, streamed = fitted.predict(rows), fitted.stream(), []
    assert expected.filter(like="rate_").sum(axis=1).tail(50).mean() == pytest.approx(len(rows) / 40, rel=0.35)
    for time, dose, label in rows.itertuples(index=False):
        streamed.append(stream.predict(time, [dose]))
        stream.update(time, label)
    np.testing.assert_allclose(streamed, expected[list(stream.columns)], atol=1e-5)
    assert exported(fitted).gap(rows, expected) < 1e-5
    if learner == "linear":
        curve = fitted.predict(pd.DataFrame({"time": np.arange(0, 40, 0.1), "dose": 1}))
        cases = fitted.predict(pd.DataFrame({"time": [1, 2, 30], "dose": [0, 1, 1]}))
        for table in curve, cases:
            np.testing.assert_allclose(table["rate_0"], table["intensity_0"], rtol=0.2)


def test_a_forecast_from_few_events_has_the_error_of_its_fit():
    events = pd.DataFrame({"time": np.arange(1, 41) + np.random.default_rng(0).uniform(-0.4, 0.4, 40)})
    fitted = hawkesdl.fit(events, learner="hawkes", holdout=0)
    row = hawkesdl.forecast(fitted, horizon=400, paths=2000).table.iloc[0]
    assert row["variance"] == pytest.approx(row["expected"] + row["expected"] ** 2 / 40, rel=0.2)


def test_where_slow_excitation_and_a_level_fit_alike_the_interval_spans_both(capsys):
    covered = []
    for seed in range(8):
        events = pd.DataFrame({"time": cascades(np.random.default_rng(seed), 1, 1500, branching=0.6, decay=0.05)})
        row = hawkesdl.fit(events, learner="hawkes", holdout=0).coefficients.query("parameter == 'branching'").iloc[0]
        covered.append(abs(row["estimate"] - 0.6) < 2.5 * row["standard_error"])
    assert sum(covered) >= 6
    assert "cannot tell slow excitation" in capsys.readouterr().err


@pytest.mark.parametrize("shift", [-100, 100])
def test_a_driver_that_leaves_its_range_cannot_send_a_hawkes_background_to_extremes(shift, capsys):
    rng = np.random.default_rng(0)
    states = pd.DataFrame({"time": np.arange(0, 3000, 10.0), "x": rng.normal(size=300)})
    events = pd.DataFrame({"time": cascades(rng, np.exp(0.3 * states["x"].to_numpy()), 3000, branching=0)})
    states["x"] += shift * (states["time"] > 2500)
    fitted = hawkesdl.fit(events, states=states, learner="hawkes")
    metrics = hawkesdl.evaluate(fitted, overrides=NO_FIGURES).metrics
    assert metrics["log_likelihood_per_event"] > metrics["poisson_log_likelihood_per_event"] - 0.3
    assert "of the values of 'x' lie beyond" in capsys.readouterr().err
    hawkesdl.rates(fitted, at=[2900])
    assert "no event came in between" not in capsys.readouterr().err
    hawkesdl.rates(fitted, at=[3100])
    assert "no event came in between" in capsys.readouterr().err


def test_subjects_that_differ_in_their_mix_of_types_show_no_inhibition():
    rng = np.random.default_rng(0)
    windows = np.arange(150).repeat(rng.poisson(30, 150))
    types = 1 * (rng.random(len(windows)) < rng.beta(2, 2, 150)[windows])
    events = pd.DataFrame({"window": windows, "time": rng.uniform(0, 100, len(windows)), "type": types})
    fitted = hawkesdl.fit(
        events.sort_values(["window", "time"]), learner="hawkes", overrides={"table.window_length": 100}
    )
    influence = hawkesdl.explain(fitted).influence
    assert influence["estimate"][influence["source"] != influence["target"]].min() > -0.2


def test_simulated_windows_follow_a_covariates_trend_from_its_start():
    rng = np.random.default_rng(0)
    states = pd.DataFrame({"time": np.arange(200.0), "users": np.linspace(1, 6, 200) + rng.normal(0, 0.05, 200)})
    events = pd.DataFrame({"time": cascades(rng, states["users"].to_numpy(), 200, branching=0)})
    fitted = hawkesdl.fit(events, states=states, learner="linear", method="likelihood", holdout=0)
    assert len(hawkesdl.simulate(fit=fitted, windows=10)) / 10 == pytest.approx(len(events), rel=0.15)
