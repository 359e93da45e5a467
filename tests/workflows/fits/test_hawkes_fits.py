"""The Hawkes learner with default settings, on events as they are recorded."""

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.learners.hawkes.kernels import Kernel

DAY = 86_400
RICHTER = 2.3  # magnitudes are exponential at this rate


def draw(backgrounds, terms, horizon, tick=0, factor=None, exponent=0, seed=0):
    """By generations. terms: (target, source, branching, decay). factor: on the backgrounds, at most 2."""
    rng, generations = np.random.default_rng(seed), []
    types = np.repeat(np.arange(len(backgrounds)), rng.poisson(2 * horizon * np.array(backgrounds)))
    times = rng.uniform(0, horizon, len(types))
    kept = 2 * rng.random(len(times)) < (factor(times) if factor else 1)
    targets, sources, branchings, decays = np.array(terms, float).reshape(-1, 4).T
    while kept.any():
        times, types, magnitudes = times[kept], types[kept], rng.exponential(1 / RICHTER, kept.sum())
        generations.append(pd.DataFrame({"time": times, "type": types, "outcome_magnitude": magnitudes}))
        parents, links = np.nonzero(types[:, None] == sources)
        children = rng.poisson(branchings[links] * np.exp(exponent * magnitudes[parents]) * (1 - exponent / RICHTER))
        links = links.repeat(children)
        times, types = times[parents].repeat(children) + rng.exponential(1 / decays[links]), targets[links].astype(int)
        kept = times < horizon
    events = pd.concat(generations).sort_values("time", ignore_index=True)
    return events.assign(time=np.floor(events["time"] / tick) * tick) if tick else events


def fit(events, **keywords):
    return hawkesdl.fit(events, learner="hawkes", **{"holdout": 0} | keywords)


def assert_near(fitted, **truths):
    """Within four standard errors, which are themselves small."""
    for parameter, truth in truths.items():
        rows = fitted.coefficients.set_index("parameter").loc[[parameter]]
        assert (np.abs(rows["estimate"] - truth) < 4 * rows["standard_error"]).all(), rows
        assert (rows["standard_error"] < 0.2 * np.array(truth)).all(), rows


@pytest.mark.parametrize("decay", [0.002, 0.02])
def test_whole_minutes_give_the_continuous_process(decay):
    fitted = fit(draw([0.006], [(0, 0, 0.55, decay)], 2e6, tick=60))
    assert (fitted.metrics["exponentials"], fitted.metrics["unresolved_decays"]) == (1, 0)
    assert_near(fitted, background=0.006, branching=0.55, decay=decay)


def test_two_types_in_many_windows_on_a_clock():
    terms = [(0, 0, 0.3, 8), (0, 1, 0.15, 8), (1, 0, 0.4, 8), (1, 1, 0.2, 8)]
    trials = pd.concat(draw([4, 2], terms, 40, 0.1, seed=seed).assign(window=seed) for seed in range(40))
    assert_near(fit(trials), background=[4, 2], branching=[0.3, 0.15, 0.4, 0.2], decay=8)


def test_a_decay_faster_than_the_clock_is_reported_as_such(capsys):
    fitted = fit(draw([0.4], [(0, 0, 0.5, 200)], 10_000, tick=1))
    assert_near(fitted, background=0.4, branching=0.5)
    assert fitted.coefficients.iloc[2][["estimate", "standard_error"]].isna().all()
    assert fitted.coefficients["note"][2] == "unresolved: over 5"
    assert "cannot resolve the decay of 1 kernel" in capsys.readouterr().err


def test_the_event_that_opens_a_window_is_not_counted():
    times = np.random.default_rng(0).exponential(0.5, (2000, 3)).cumsum(1)
    fitted = fit(pd.DataFrame({"window": np.arange(2000).repeat(3), "time": times.ravel()}))
    assert fitted.model.backgrounds[0] == pytest.approx(2, rel=0.07)


@pytest.mark.parametrize(
    "factor",
    [
        lambda times: 1 + 0.8 * np.sin(2 * np.pi * times / DAY),
        lambda times: 2.0 * (times % DAY > 8 * 3600) * (times % DAY < 20 * 3600) * (times // DAY % 7 < 5),
        lambda times: 0.4 + times / (60 * DAY),
    ],
    ids=["daily", "weekly", "trend"],
)
@pytest.mark.parametrize(("branching", "tick"), [(0, 0), (0.2, 60)])
def test_the_calendar_is_not_taken_for_excitation(factor, branching, tick):
    terms = [(target, source, branching, 0.005) for target in (0, 1) for source in (0, 1)]
    fitted = fit(draw([0.001, 0.001], terms, 70 * DAY, tick, factor))
    assert fitted.metrics["baseline_terms"] > 0
    assert fitted.metrics["exponentials"] == 1
    assert fitted.metrics["spectral_radius"] == pytest.approx(2 * branching, abs=0.05)


@pytest.mark.parametrize("tick", [0, 0.1])
def test_two_exponentials_are_told_apart(tick):
    fitted = fit(draw([0.3], [(0, 0, 0.3, 10), (0, 0, 0.4, 0.1)], 20_000, tick))
    assert (fitted.metrics["decay_structure"], fitted.metrics["exponentials"]) == ("sum", 2)
    assert_near(fitted, branching=0.7, branching_1=0.3, decay_1=10, branching_2=0.4, decay_2=0.1)


@pytest.mark.slow
def test_long_memory_needs_a_sum():
    events = draw([0.3], [(0, 0, 0.1, decay) for decay in np.geomspace(0.03, 300, 7)], 30_000)
    assert fit(events).metrics["spectral_radius"] == pytest.approx(0.7, abs=0.05)
    assert fit(events, overrides={"model.decay": "shared"}).metrics["spectral_radius"] < 0.5


def test_one_exponential_stays_one():
    fits = [fit(draw([0.5], [(0, 0, 0.5, 1)], 2000, seed=seed)) for seed in range(20)]
    assert {fitted.metrics["exponentials"] for fitted in fits} == {1}


@pytest.mark.parametrize("tick", [0, 1])
def test_a_magnitude_weighs_its_event(tick, tmp_path):
    events = draw([0.3], [(0, 0, 0.6, 0.5)], 20_000, tick, exponent=1)
    weighted = fit(events, holdout=0.3, overrides={"history.weights.outcome_magnitude": "exp"}, out=tmp_path / "fit")
    # The ratio is that of an average training event, which one great earthquake can move far from the law's.
    training = events["outcome_magnitude"][: -len(weighted.holdout)]
    assert_near(weighted, exponent=1, branching=0.6 * (1 - 1 / RICHTER) * np.exp(training).mean(), decay=0.5)
    assert np.mean(weighted.model.weights.typical) == pytest.approx(1)
    scores, plain = (hawkesdl.evaluate(one).metrics for one in (hawkesdl.load(weighted.run), fit(events, holdout=0.3)))
    assert scores["log_likelihood_per_event"] > plain["log_likelihood_per_event"] + 0.01
    assert scores["expected_events"] == pytest.approx(scores["events"], rel=0.05)


@pytest.mark.parametrize("tick", [0, 0.5])
def test_many_types_get_a_sparse_matrix(tick):
    terms = [((7 * source + 1) % 150, source, 0.5, 2) for source in range(150)]
    matrix = fit(draw([0.01] * 150, terms, 5000, tick)).model.branchings
    true = matrix[tuple(np.array(terms, int).T[:2])]
    assert true.all()
    assert true.mean() == pytest.approx(0.5, abs=0.02)
    assert np.count_nonzero(matrix) < 165


def test_many_types_of_noise_get_no_kernel():
    fitted = fit(draw([0.01] * 150, [], 4000), holdout=0.2)
    assert set(fitted.coefficients["parameter"]) == {"background"}
    scores = hawkesdl.evaluate(fitted).metrics
    assert scores["log_likelihood_per_event"] == pytest.approx(scores["poisson_log_likelihood_per_event"], abs=0.01)


def test_the_band_of_a_kernel_matches_draws_of_its_parameters():
    covariance, lags = 1e-4 * (np.eye(4) + 0.5), np.array([0.01, 0.5, 4])
    kernel = Kernel(target=0, source=0, branchings=[0.2, 0.4], decays=[5, 0.5], covariance=covariance.tolist())
    branchings, decays = np.hsplit(
        np.random.default_rng(0).multivariate_normal([0.2, 0.4, 5, 0.5], covariance, 9000), 2
    )
    drawn = (branchings * decays * np.exp(-decays * lags[:, None, None])).sum(2)
    np.testing.assert_allclose(kernel.at(lags), [drawn.mean(1), drawn.std(1)], rtol=0.03)


def test_the_report_draws_the_kernels(tmp_path):
    fitted = fit(draw([0.5, 0.5], [(0, 1, 0.5, 2), (1, 1, 0.3, 2)], 1000), out=tmp_path / "fit")
    hawkesdl.report(fitted.run, out=tmp_path / "report")
    assert {"branching.png", "kernels.png"} <= {path.name for path in tmp_path.rglob("*.png")}


def in_trials(trials, background, branching, decay, baseline="auto", level="constant", length=10):
    """Every trial starts with no past."""
    rng = np.random.default_rng(0)
    windows = np.repeat(np.arange(trials), rng.poisson(background * length, trials))
    generations = [pd.DataFrame({"window": windows, "time": rng.uniform(0, length, len(windows))})]
    while len(parents := generations[-1]):
        children = parents.take(np.repeat(np.arange(len(parents)), rng.poisson(branching, len(parents))))
        times = children["time"] + rng.exponential(1 / decay, len(children))
        generations.append(children.assign(time=times).query("time < @length"))
    settings = {"table.window_length": length, "model.baseline": baseline, "model.level": level}
    return fit(pd.concat(generations), overrides=settings).coefficients.set_index("parameter")


def test_many_trials_show_a_decay_that_is_slower_than_one_per_trial():
    rows = in_trials(trials=3000, background=1, branching=0.8, decay=0.05).loc[["branching", "decay"]]
    assert (np.abs(rows["estimate"] - [0.8, 0.05]) < 2.5 * rows["standard_error"]).all(), rows
    assert rows.loc["decay", "estimate"] < 0.09


def test_where_the_subjects_levels_fit_as_well_as_that_decay_the_interval_holds_its_interval():
    kernel, level = (in_trials(3000, 1, 0.8, 0.05, level=level).loc["branching"] for level in ("constant", "auto"))
    upper_ends = [row["estimate"] + 1.96 * row["standard_error"] for row in (kernel, level)]
    assert upper_ends[1] > upper_ends[0] - 1e-6


def test_a_branching_ratio_of_0_has_the_error_that_a_small_one_would():
    errors = {True: [], False: []}
    for seed in range(8):
        rows = fit(draw([1, 1], [(0, 0, 0.4, 2)], 1000, seed=seed)).coefficients.query("parameter == 'branching'")
        for row in rows[1:].itertuples():
            errors[row.estimate == 0].append(row.standard_error)
    assert 0.3 < np.mean(errors[True]) / np.mean(errors[False]) < 1.2


def test_a_few_trials_give_only_a_lower_bound_on_such_a_kernel(capsys):
    rows = in_trials(trials=5, background=300, branching=20, decay=0.01, baseline="constant")
    assert rows["note"].tolist() == ["", "lower bound", "unresolved: under 0.1"]
    assert rows.loc["branching", "estimate"] < 20
    assert rows["standard_error"].isna().tolist() == [False, True, True]
    assert "only a lower bound" in capsys.readouterr().err


def test_a_decay_beyond_the_search_is_not_given_as_an_estimate():
    events = draw([0.3], [(0, 0, 0.6, 100)], 3000)
    fitted = fit(events.assign(time=events["time"] / 1e8))
    assert fitted.metrics["unresolved_decays"] == 1
    assert fitted.coefficients["note"][2].startswith("unresolved: over")
