"""The recurrent learner's own parts. What all learners share is in test_contract.py and test_noise.py."""

import importlib.util
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.integrate import quad
from scipy.optimize import minimize
from torch import nn

import hawkesdl
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.classes import Classes
from hawkesdl.events.decay import Past
from hawkesdl.learners.recurrent import encoders
from hawkesdl.learners.recurrent.fit_setup import FitSetup
from hawkesdl.learners.recurrent.kernels import Kernels
from hawkesdl.learners.recurrent.knots import choose_kernels
from hawkesdl.learners.recurrent.positive import fit_positive
from hawkesdl.learners.recurrent.recipe import RECIPE, LinearRecipe
from hawkesdl.learners.recurrent.seasons import _without_idle_course
from hawkesdl.models.baseline.choice import propose_baseline
from hawkesdl.models.heads import heads_for
from hawkesdl.models.settings import ModelSettings

_spec = importlib.util.spec_from_file_location("processes", Path(__file__).parents[2] / "benchmarks/processes.py")
processes = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(processes)

QUICK = {"network.ensemble": 1}
KERNELS = Kernels(0, 1, np.array([0.3, 5]), np.array([0, 0.5, 2.0]), np.array([0, 0.4, 1.5]), np.array([0, 0.1, 2.3]))


def fit(table, **options):
    return hawkesdl.fit(table, **{"learner": "recurrent", "method": "likelihood", "overrides": QUICK} | options)


def scores(fitted, table=None):
    return hawkesdl.evaluate(fitted, table).metrics


def sized(size=1200, seed=0):
    """A large size makes the next wait short and the next type `b`."""
    rng = np.random.default_rng(seed)
    sizes = rng.normal(size=size + 1)
    types = np.where(rng.logistic(size=size) < 3 * sizes[:-1], "b", "a")
    times = rng.exponential(np.exp(-sizes[:-1])).cumsum()
    return pd.DataFrame({"time": times, "type": types, "outcome_size": sizes[1:]})


@pytest.fixture(scope="module")
def on_sizes():
    return fit(sized())


@pytest.mark.parametrize(("age", "length"), [(0.2, 0.2), (0.7, 0.5), (3, 2.9), (9, 1), (0.45, 0)])
def test_each_kernel_is_its_mean_over_the_ages(age, length):
    functions = [lambda a, heights=heights: np.interp(a, KERNELS.knots, heights) for heights in np.eye(3)]
    functions += [lambda a: np.exp(-a / 0.3), lambda a: np.exp(-a / 5), lambda a: 0.25 if a < 0.4 else 2 * (a < 1.5)]
    means = [quad(f, age - length, age, points=[0.4, 0.5, 1.5, 2])[0] / length if length else f(age) for f in functions]
    span = np.array([float(age)]), np.array([float(length)])
    given = [*KERNELS.hats(*span)[0], *KERNELS.decays(*span)[0], *KERNELS.delayed(*span)]
    np.testing.assert_allclose(given, means, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("of_shares", [False, True])
def test_positive_weights_reach_the_maximum(of_shares):
    rng = np.random.default_rng(0)
    x = (rng.exponential(size=(500, 4)) * [1, 10, 0.1, 1]).astype(np.float32)
    against = x + rng.exponential(size=x.shape).astype(np.float32) if of_shares else x.sum(0) * [1, 1.1, 0.9, 2]

    def loss(weights):
        return (np.log(against @ weights).sum() if of_shares else against @ weights) - np.log(x @ weights).sum()

    best = minimize(loss, np.ones(4), bounds=[(1e-9, None)] * 4).fun
    assert loss(fit_positive(x, against, LinearRecipe()).weights) < best + 0.3 < loss(np.ones(4))


def test_knots_gather_where_the_hazard_jumps_and_nowhere_else():
    def knots(waits):
        return choose_kernels(hawkesdl.read_events(pd.DataFrame({"time": waits.cumsum()})), RECIPE.kernels).knots

    smooth = np.random.default_rng(0).exponential(size=20_000)
    jumping = knots(np.where(smooth < 0.8, smooth, 0.8 + (smooth - 0.8) / 5))
    assert np.count_nonzero(np.abs(jumping - 0.8) < 0.03) >= 2 > np.count_nonzero(np.abs(knots(smooth) - 0.8) < 0.03)


def test_waits_that_the_types_foretell_get_more_knots():
    def knots(types):
        table = pd.DataFrame({"time": waits.cumsum(), "type": types})
        return len(choose_kernels(hawkesdl.read_events(table), RECIPE.kernels).knots)

    waits = np.random.default_rng(0).lognormal(size=20_000)
    assert knots(np.digitize(waits, [0.5, 1, 2])) > 1.5 * knots(np.arange(len(waits)) % 4)


def test_long_waits_are_no_course_in_time_but_a_trend_is():
    def kept(times):
        events = hawkesdl.read_events(pd.DataFrame({"time": times}))
        classes, model = Classes.of(events.frame), ModelSettings(method="likelihood", type_covariates=())
        setup = FitSetup(events, classes, classes, heads_for(model, classes), [], RECIPE, 0, torch.device("cpu"))
        return _without_idle_course(propose_baseline(events, model, False).baseline, setup).terms > 0

    def mimics_a_trend(times):
        events = hawkesdl.read_events(pd.DataFrame({"time": times}))
        return propose_baseline(events, ModelSettings(), False) is not None

    assert kept(np.sort(1000 * np.sqrt(1 + 3 * np.random.default_rng(1).random(4000))))
    long_waits = np.random.default_rng(14).pareto(0.9, (200, 4000)).cumsum(axis=1)
    mimics = list(islice(filter(mimics_a_trend, long_waits), 12))  # about one in six does
    assert len(mimics) == 12
    assert sum(map(kept, mimics)) <= 6  # one in eight is


def test_the_training_and_validation_losses_are_on_one_scale():
    """The weights stay still, since a member that learns may overfit before it is stopped, which parts the two."""
    waits = np.random.default_rng(0).exponential(1000, 2000)
    curves = fit(pd.DataFrame({"time": waits.cumsum()}), overrides=QUICK | {"training.learning_rate": 1e-9}).curves
    np.testing.assert_allclose(curves[["training_loss", "validation_loss"]], 1 + np.log(1000), rtol=0.04)


def test_the_encoder_has_the_width_and_depth_given_even_where_no_network_gains(tmp_path):
    renewals = pd.DataFrame({"time": np.random.default_rng(0).gamma(4, 1, 400).cumsum()})
    settings = QUICK | {"network.width": 5, "network.depth": 2, "training.patience": 5}
    fitted = fit(renewals, overrides=settings, out=tmp_path / "fit")
    encoders = [member.encoder for member in fitted.model.network.members]
    assert {(encoder.hidden_size, encoder.num_layers) for encoder in encoders} == {(5, 2)}
    pd.testing.assert_frame_equal(hawkesdl.load(fitted.run).predict(renewals), fitted.predict(renewals))
    with pytest.raises(ConfigError, match=r"Lower network\.depth or network\.width"):
        fit(renewals, overrides={"network.width": 2048})


def test_supplied_history_covariates_are_refused_with_the_remedy(on_sizes):
    events = hawkesdl.read_events(sized(100), history=True)
    with pytest.raises(DataError, match="--learner network"):
        on_sizes.predict(events.frame[list(events.history.names)])


@pytest.mark.parametrize(
    ("name", "windows", "events", "most", "distance"),
    [
        ("delayed", 1, 3000, 0.06, 0.05),
        pytest.param("users", 50, 40, 0.1, 0.09, marks=pytest.mark.slow),
        ("noise", 1, 1000, 0.01, 0.085),
    ],
)
def test_it_comes_close_to_the_truth_and_does_not_pass_it(name, windows, events, most, distance):
    def window(rng, size):
        """One user in fifty is far slower than the rest, and so few training users would show none."""
        times, types, logs = processes.CASES[name].process(rng, size)
        return window(rng, size) if name == "users" and times[-1] > 200 else (times, types, logs)

    case = processes.Case(window, windows, events)
    fitted, (test, truth) = fit(case.draw(0)[0], holdout=0), case.draw(1)
    metrics = scores(fitted, test)
    assert -0.01 < truth - metrics["log_likelihood_per_event"] < most
    assert metrics["ks_statistic"] < distance  # its p-value would ignore the error of the fit
    assert fitted.metrics["delay_kernel"] == (name == "delayed")


def test_it_reads_the_outcomes_of_earlier_events_and_never_an_events_own(on_sizes):
    table = sized()
    blind = fit(table, overrides=QUICK | {"model.outcomes": []})
    assert scores(on_sizes)["log_likelihood_per_event"] > scores(blind)["log_likelihood_per_event"] + 0.4
    before = on_sizes.predict(table)
    table.loc[700, "outcome_size"] *= -1
    changed = (on_sizes.predict(table) - before).abs().max(axis=1) > 1e-6
    assert changed.idxmax() == 701


def test_outcomes_that_may_come_later_are_not_read_unasked(brief_training):
    table = sized(100).assign(outcome_return_5s=1.0, outcome_minutes=2.0, outcome_profit=3.0)
    table = table.assign(outcome_price_change=4.0, outcome_trade_volume=np.arange(100) % 2)
    for learner in ("recurrent", None):
        assert fit(table, learner=learner, overrides={}).config.model.outcomes == (
            "outcome_size",
            "outcome_trade_volume",
        )
    with pytest.raises(ConfigError, match="outcome_size"):
        fit(table, overrides={"model.outcomes": ["outcome_sise"]})


def test_the_unit_of_time_does_not_matter():
    table = processes.CASES["few"].draw(0)[0]
    slow, fast = (scores(fit(table.assign(time=table["time"] * unit))) for unit in (1, 1e-6))
    assert fast["log_likelihood_per_event"] - slow["log_likelihood_per_event"] == pytest.approx(np.log(1e6), abs=0.02)


def test_the_order_of_tied_rows_changes_no_prediction(on_sizes):
    table = sized().assign(time=lambda table: table["time"].round(), window="other")
    shuffled = table.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(on_sizes.predict(shuffled).sort_index(), on_sizes.predict(table), rtol=1e-4)


def test_a_window_is_read_alike_alone_beside_others_and_in_blocks(on_sizes, monkeypatch):
    table = sized(300).assign(window=np.repeat(["a", "b", "c"], [40, 200, 60]))
    monkeypatch.setattr(encoders, "_BLOCK", 50)
    together = on_sizes.predict(table)
    monkeypatch.undo()
    pd.testing.assert_frame_equal(
        pd.concat(on_sizes.predict(window) for _, window in table.groupby("window")), together, rtol=1e-4
    )


def test_no_burst_can_raise_the_rate_without_bound(on_sizes):
    def rate_after(events):
        burst = pd.DataFrame({"time": np.arange(events) * 1e-9, "type": "a", "outcome_size": 2.0})
        past = Past.at_times(burst["time"].to_numpy(), np.array([0, events]), np.array([0.01]))
        return np.exp(on_sizes.model.log_intensities(on_sizes.model.history.columns(burst, past))).sum()

    assert rate_after(20_000) < 3 * rate_after(2000)


def test_hundreds_of_types_are_told_by_their_own_counts():
    rng = np.random.default_rng(0)
    favourites = rng.integers(150, size=(100, 2))
    types = np.take_along_axis(favourites, rng.integers(2, size=(100, 12)), 1).ravel()
    table = pd.DataFrame({"window": np.arange(1200) // 12, "time": rng.exponential(size=(100, 12)).cumsum(1).ravel()})
    assert scores(fit(table.assign(type=types), method="ratio"))["type_log_loss"] < 2


def test_an_encoder_of_the_users_own(tmp_path):
    learner = hawkesdl.Recurrent(nn.GRU)
    fitted = fit(sized(600), learner=learner, method="ratio", out=tmp_path / "fit")
    assert all(isinstance(member.encoder, nn.GRU) for member in fitted.model.network.members)
    assert scores(fitted)["type_log_loss"] < 0.55
    pd.testing.assert_frame_equal(
        hawkesdl.load(fitted.run, learner=learner).predict(sized(50)), fitted.predict(sized(50))
    )
    with pytest.raises(ConfigError, match=r"Recurrent\(GRU\) was given in Python"):
        hawkesdl.load(fitted.run)


def test_an_encoder_that_reads_ahead_is_refused():
    class Backwards(nn.GRU):
        def forward(self, values, state):
            return super().forward(torch.flip(values, [0]), state)

    with pytest.raises(ConfigError, match="could read later events"):
        fit(sized(300), learner=hawkesdl.Recurrent(Backwards))


def test_a_fit_goes_on_from_an_earlier_one(on_sizes):
    later, test = sized(300, 1).assign(window="later"), sized(2000, 2).assign(window="test")
    before = on_sizes.predict(test)
    resumed, afresh = hawkesdl.fit(later, start=on_sizes, holdout=0), fit(later, holdout=0)
    assert scores(resumed, test)["log_likelihood_per_event"] > scores(afresh, test)["log_likelihood_per_event"]
    pd.testing.assert_frame_equal(on_sizes.predict(test), before)


@pytest.mark.parametrize(
    "changes", [300, pytest.param(60_000, marks=pytest.mark.slow)], ids=["every state", "sampled stretches"]
)
def test_the_rate_follows_a_state_between_events(changes):
    rng = np.random.default_rng(0)
    states = pd.DataFrame({"time": np.linspace(0, 600, changes, endpoint=False), "x": rng.normal(size=changes)})
    counts = rng.poisson(np.exp(states["x"]) * 600 / changes)
    times = np.sort(states["time"].to_numpy().repeat(counts) + rng.uniform(0, 600 / changes, counts.sum()))
    events = hawkesdl.read_events(pd.DataFrame({"time": times}), states=states)
    logs = np.log(fit(events).predict(events).filter(regex="^intensity").squeeze())
    slope, at_one = np.polyfit(events.frame["x"] - 1, logs, 1)  # x is about 1 at a typical event
    assert (slope, at_one) == pytest.approx((1, 1), abs=0.25)


def test_a_constant_rate_has_one_parameter_per_type():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame({"time": rng.exponential(1, 600).cumsum(), "type": rng.integers(3, size=600)})
    metrics = fit(noise, overrides={}).metrics
    assert (metrics["ensemble"], metrics["parameters"]) == (0, 3)


def test_its_figures_and_errors_read_the_pasts_of_real_events():
    events = hawkesdl.simulate(horizon=60, seed=3)
    scored = hawkesdl.evaluate(fit(events, method="mixed", overrides=QUICK | {"training.patience": 3}))
    curves = scored.tables["figure5_probabilities"]
    assert (curves["fitted"] - curves["true"]).abs().max(skipna=False) < 0.3
    assert 0 < scored.metrics["linf_error"] < 0.5


def test_it_announces_the_outcomes_that_it_reads_and_no_others(capsys, brief_training):
    table = sized(100).assign(outcome_price=100 + 0.01 * np.arange(100), outcome_qty=1.0)
    for asked, read in (None, ["outcome_size"]), (["outcome_price"], ["outcome_price"]):
        fitted = fit(table, overrides={"model.outcomes": asked})
        assert [scaling.name for scaling in fitted.model.scalings] == list(fitted.config.model.outcomes) == read
    assert "known at once: outcome_size.\n" in capsys.readouterr().err


def test_eighty_events_show_that_two_types_take_turns():
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"time": rng.exponential(size=800).cumsum(), "type": (rng.random(800) < 0.95).cumsum() % 2})
    metrics = hawkesdl.evaluate(fit(events, holdout=0.9), overrides={"evaluation.figures": False}).metrics
    assert metrics["type_log_loss"] < 0.35  # the truth has 0.2, and the frequencies 0.69
