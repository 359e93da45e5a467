from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, rel_entr
from sklearn.linear_model import LogisticRegression

import hawkesdl
from hawkesdl.errors import ConfigError, TrainingError
from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable
from hawkesdl.learners.network import learner
from hawkesdl.learners.network.recipe import RECIPE
from hawkesdl.learners.registry import find_learner
from hawkesdl.learners.settings import NetworkSettings, TrainingSettings
from hawkesdl.learners.specification import Specification
from hawkesdl.learners.training import folds
from hawkesdl.models.contrast import RatioContrast
from hawkesdl.models.predictions import predictions
from hawkesdl.models.settings import ModelSettings
from hawkesdl.simulation.process import Process

PAPER = {"type_covariates": ("x0", "x1"), "mark_covariates": ("y",)}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def fit(frame, network=None, training=None, seed=0, classes=None, **model):
    names = tuple(name for name in frame if name not in ("time", "type", "mark"))
    settings = ModelSettings(**{"type_covariates": names, "mark_covariates": names} | model)
    table = EventTable(frame, pd.DataFrame({"window": [0], "start": [0.0], "end": [frame["time"].max()]}))
    shape, training = NetworkSettings(**network or {}), TrainingSettings(**training or {})
    specification = Specification(classes or Classes.of(frame), settings, shape, training, seed)
    return find_learner(settings.learner).fit(table, specification)


def binary(count, inputs, log_odds, seed=0, echo=1):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((inputs, count))
    frame = pd.DataFrame({f"x{index}": values for index, values in enumerate(x)})
    frame = frame.assign(type=(rng.logistic(size=count) < log_odds(x)).astype(int)).loc[frame.index.repeat(echo)]
    return frame.reset_index(drop=True).assign(time=np.arange(count * echo, dtype=float)), expit(log_odds(x))


def millinats(model, inputs, log_odds):
    fresh, p = binary(20_000, inputs, log_odds, seed=99)
    return 1000 * rel_entr(np.c_[1 - p, p], predictions(model, fresh).to_numpy()).sum(1).mean()


@pytest.fixture(scope="module")
def paper():
    return hawkesdl.simulate(horizon=4000)


@pytest.fixture(scope="module")
def distance(paper):
    fresh = hawkesdl.simulate(horizon=2000, seed=1).frame
    truth = np.exp(Process(paper.truth).log_probabilities(fresh))
    return lambda model: 1000 * rel_entr(truth, predictions(model, fresh).to_numpy()).sum(1).mean()


def test_two_step_beats_one_step_which_beats_the_linear_model(paper, distance):
    two, one = (distance(fit(paper.frame, method=method, **PAPER)) for method in ("two-step", "one-step"))
    assert two < one < distance(fit(paper.frame, learner="linear", **PAPER)) / 5
    assert two < 2


@pytest.mark.parametrize(("method", "parameters"), [("one-step", 33_991), ("two-step", 167_559)])
def test_the_papers_parameter_counts(paper, method, parameters):
    model = fit(paper.frame[:500], {"depth": 8, "width": 64, "ensemble": 1}, method=method, **PAPER)
    assert (model.summary()["parameters"], model.summary()["ensemble"]) == (parameters, 1)


def test_mark_networks_may_have_their_own_shape_and_covariates(paper):
    covariates = {"type_covariates": ("x0",), "mark_covariates": {0: ("y",), 1: ("x1", "y"), 2: ("y",), 3: ()}}
    model = fit(paper.frame[:500], {"depth": 1, "width": 4, "ensemble": 1, "marks": {"width": 2}}, **covariates)
    shapes = [head.stacks[0].architecture for head in model.functions]
    assert [(shape.inputs, shape.hidden[0]) for shape in shapes] == [(1, 4), (1, 2), (2, 2), (1, 2), (0, 2)]


@pytest.mark.parametrize(
    ("depth", "width"),
    [(1, 4), (20, 4), pytest.param(20, 16, marks=pytest.mark.slow), pytest.param(1, 160, marks=pytest.mark.slow)],
)
def test_no_shape_collapses(paper, distance, depth, width):
    def comes_close(seed):
        away = distance(fit(paper.frame, {"depth": depth, "width": width, "ensemble": 1}, seed=seed, **PAPER))
        assert away < 35  # class frequencies alone are about 40 millinats away
        return away < 8

    assert any(map(comes_close, range(4)))  # a lone network of four units finds a poor optimum one time in five


@pytest.mark.parametrize(
    "network", [pytest.param({}, marks=pytest.mark.slow), {"depth": 2, "width": 16, "ensemble": 1}]
)
def test_merging_costs_no_accuracy(paper, distance, network):
    merged, exact = (fit(paper.frame, network, {"merge": merge}, **PAPER) for merge in (True, False))
    assert exact.summary()["heads"][0]["rows"] == len(paper) > 5 * merged.summary()["heads"][0]["rows"]
    assert distance(merged) < 1.15 * distance(exact)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("inputs", "network"), [(2, {}), (6, {}), (2, {"depth": 2, "width": 8})])
def test_a_seed_fixes_the_model_on_any_number_of_threads_and_saving_keeps_it(tmp_path, inputs, network, device):
    frame, _ = binary(1500, inputs, lambda x: 2 * np.sin(2 * x[0]))
    first, second, other = (
        fit(frame, network, {"threads": threads, "device": device}, seed) for threads, seed in [(1, 0), (3, 0), (1, 1)]
    )
    first.save(tmp_path)
    assert predictions(first, frame).equals(predictions(second, frame))
    assert predictions(first, frame).equals(predictions(learner.load(tmp_path, ModelSettings(), device), frame))
    assert not predictions(first, frame).equals(predictions(other, frame))


@pytest.mark.parametrize(
    ("events", "inputs", "log_odds", "limit"),
    [
        pytest.param(20_000, 1, lambda x: 1.5 * (x[0] > 0.3) - (x[0] > -0.8), 1, id="jumps"),
        pytest.param(20_000, 1, lambda x: 2 * np.exp(-(((x[0] - 0.4) / 0.04) ** 2)), 1, id="narrow peak"),
        pytest.param(30_000, 2, lambda x: np.sin(3 * x[0]) * np.sin(3 * x[1]), 4, id="needs a wider network"),
        pytest.param(8000, 30, lambda x: np.sin(2 * x[0]) + x[1] * x[2], 15, id="useless covariates"),
    ],
)
def test_the_default_finds_hard_truths(events, inputs, log_odds, limit):
    assert millinats(fit(binary(events, inputs, log_odds)[0]), inputs, log_odds) < limit


def test_with_no_signal_the_default_costs_less_than_logistic_regression():
    def log_odds(x):
        return 0 * x[0] + 1

    def saving(frame):
        regression = LogisticRegression().fit(frame.filter(like="x"), frame["type"])
        costs = rel_entr(np.c_[1 - p, p], regression.predict_proba(fresh.filter(like="x")))
        return 1000 * costs.sum(1).mean() - millinats(fit(frame), 6, log_odds)

    fresh, p = binary(20_000, 6, log_odds, seed=99)
    # The regression's six idle slopes are expected to cost 6 / 2n, which is 0.375.
    assert np.mean([saving(binary(8000, 6, log_odds, seed)[0]) for seed in range(4)]) > 0.08


@pytest.mark.parametrize("inputs", [2, 6])
def test_repeated_events_do_not_pass_for_evidence(monkeypatch, inputs):
    def log_odds(x):
        return np.sin(2 * x[0])

    newton = replace(RECIPE.binned.newton, saturated=1)  # the misled variant would grow for a minute
    recipe = replace(RECIPE, binned=replace(RECIPE.binned, newton=newton))
    monkeypatch.setattr(learner, "fit", partial(learner.fit, recipe=recipe))
    frame, _ = binary(1000, inputs, log_odds, echo=10)
    honest = millinats(fit(frame, {"ensemble": 2}), inputs, log_odds)
    assert honest < millinats(fit(frame, learner="linear"), inputs, log_odds)
    shuffled = frame.sample(frac=1, random_state=0, ignore_index=True).assign(time=frame["time"])
    assert millinats(fit(shuffled, {"ensemble": 2}), inputs, log_odds) > 2 * honest  # time no longer tells the echoes


@pytest.mark.parametrize("options", [{}, {"learner": "linear"}, {"network": {"depth": 1, "width": 4}}])
@pytest.mark.parametrize("events", [3, 600])
def test_awkward_tables_give_proper_probabilities(options, events):
    rng = np.random.default_rng(0)
    types = np.resize(["<b>", "sell", "sell"], events)
    frame = pd.DataFrame({"time": np.arange(events) // 3 * 1.0, "type": types, "constant": 7.0})
    frame["mark"] = np.where(types == "<b>", "only", np.resize(["big", "small"], events))
    frame["venue"], frame["holed"] = rng.choice(["N", "Q"], events), np.resize([1, np.nan, 2, 5], events)
    classes = Classes(("<b>", "never", "sell"), (("only",), ("a", "b"), ("big", "small")))
    predicted = predictions(fit(frame, classes=classes, **options), frame)
    assert list(predicted) == ["p_<b>_only", "p_never_a", "p_never_b", "p_sell_big", "p_sell_small"]
    np.testing.assert_allclose(predicted.sum(axis=1), 1)
    assert (predicted > 0).all(axis=None)
    assert events < 100 or predicted["p_never_a"].mean() < 0.005


def test_the_class_of_section_3_holds_exactly_in_the_saved_model(tmp_path):
    frame, _ = binary(5000, 2, lambda x: 3 * x[0])
    bounds = {"max_weight": 0.7, "max_nonzero": 60, "max_output": 1.1}
    fit(frame, {"depth": 2, "width": 16, "ensemble": 2, "activation": "relu", "linear_last": False} | bounds).save(
        tmp_path
    )
    model = learner.load(tmp_path, ModelSettings(), "cpu")
    weights = model.functions[0].stacks[0].weights
    assert weights.abs().max().item() <= 0.7
    assert weights.count_nonzero(1).max() <= 60
    log_ratios = np.diff(model.log_probabilities(frame))[:, 0]
    assert 1.09 < np.abs(log_ratios).max() <= 1.1
    assert np.corrcoef(log_ratios, frame["x0"])[0, 1] > 0.8


def test_the_linear_learner_is_logistic_regression(paper):
    frame = paper.frame.drop(columns="mark").assign(x0=lambda rows: 1000 * rows["x0"] + 50)
    model, names = fit(frame, learner="linear", method="ratio"), ["x0", "x1", "y"]
    reference = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(frame[names], frame["type"])
    weights = np.c_[reference.coef_, reference.intercept_]
    np.testing.assert_allclose(model.coefficients["estimate"], (weights[1:] - weights[0]).ravel(), rtol=1e-3, atol=1e-6)
    likelihood = reference.predict_log_proba(frame[names])[np.arange(len(frame)), frame["type"]].sum()
    assert model.summary()["aic"] == pytest.approx(24 - 2 * likelihood)
    assert model.summary()["bic"] == pytest.approx(12 * np.log(len(frame)) - 2 * likelihood)


def test_a_linear_fit_of_many_types_reaches_the_same_optimum():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 2))
    types = (x @ rng.normal(size=(2, 30)) + rng.gumbel(size=(len(x), 30))).argmax(1)
    model = fit(pd.DataFrame({"time": np.arange(len(x)), "type": types, "a": x[:, 0], "b": x[:, 1]}), learner="linear")
    reference = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(x, types)
    weights = np.c_[reference.coef_, reference.intercept_]
    np.testing.assert_allclose(model.coefficients["estimate"], (weights[1:] - weights[0]).ravel(), atol=1e-3)
    assert model.summary()["stopped"] == "converged"


def test_a_table_that_is_kept_as_float16_gives_as_close_a_fit(monkeypatch):
    def log_odds(x):
        return np.sin(2 * x[0]) + x[1] * x[2]

    frame, _ = binary(3000, 4, log_odds)
    exact = millinats(fit(frame, {"ensemble": 1}), 4, log_odds)
    monkeypatch.setattr(folds, "_MOST_EXACT_INPUTS", 0)
    assert exact != millinats(fit(frame, {"ensemble": 1}), 4, log_odds) < 1.1 * exact


def test_standard_errors_follow_the_information_and_ignore_echoes():
    frame, p = binary(10_000, 1, lambda x: x[0] - 0.5)
    design = np.c_[frame["x0"], np.ones(len(p))]
    textbook = np.sqrt(np.diag(np.linalg.inv(design.T * p * (1 - p) @ design)))
    for echo in (1, 9):  # errors that took the events for independent would be 3 times smaller with echoes
        table = fit(binary(10_000, 1, lambda x: x[0] - 0.5, echo=echo)[0], learner="linear").coefficients
        np.testing.assert_allclose(table["standard_error"], textbook, rtol=0.25)


@pytest.mark.parametrize("network", [{}, {"depth": 1, "width": 4}])
def test_a_loss_that_turns_non_finite_stops_with_its_cause(monkeypatch, network):
    monkeypatch.setattr(RatioContrast, "log_rates", lambda _, outputs: torch.cat([outputs, outputs], 1) * torch.inf)
    with pytest.raises(TrainingError, match=r"Head 'type'.*step \d+.*overflowed"):
        fit(binary(300, 1, lambda x: x[0])[0], network)


def test_an_oversized_network_is_refused():
    with pytest.raises(ConfigError, match="limit"):
        fit(binary(100, 1, lambda x: x[0])[0], {"depth": 64, "width": 2048})


@pytest.mark.parametrize(("effect", "bent"), [(lambda x: x - 2, False), (lambda x: np.log(x), True)])
def test_a_heavy_tailed_covariate_keeps_its_shape_only_if_its_size_is_what_acts(effect, bent):
    frame, _ = binary(3000, 1, lambda x: effect(np.exp(x[0])))
    assert (len(fit(frame.assign(x0=np.exp(frame["x0"]))).scalings[0].knots) > 2) == bent


@pytest.mark.slow
def test_a_linear_truth_in_few_events_costs_about_what_a_linear_model_does():
    def log_odds(x):
        return x[0] - x[1]

    frames = [binary(2000, 3, log_odds, seed)[0] for seed in range(13)]
    default, linear = (
        np.array([millinats(fit(frame, learner=learner), 3, log_odds) for frame in frames])
        for learner in ("network", "linear")
    )
    # A linear fit is expected to cost 1. In about one sample of six, noise passes for a bend and costs more.
    assert np.median(default - linear) < 0.2


def test_descent_that_overflows_late_keeps_its_best_weights(monkeypatch):
    slope, steps = RatioContrast.slope, iter(range(10**6))
    monkeypatch.setattr(RatioContrast, "slope", lambda *given: slope(*given) * (1 if next(steps) < 40 else torch.nan))
    model = fit(binary(2000, 1, lambda x: 2 * x[0])[0], {"depth": 1, "width": 8, "ensemble": 1})
    assert model.summary()["stopped"] == "the loss overflowed"
    assert millinats(model, 1, lambda x: 2 * x[0]) < 150  # class frequencies alone are 230 away


def test_a_linear_truth_in_many_inputs_costs_about_what_a_linear_model_does():
    def log_odds(x):
        return 0.15 * x.sum(0)

    frame, _ = binary(2000, 50, log_odds)
    assert millinats(fit(frame), 50, log_odds) < 1.05 * millinats(fit(frame, learner="linear"), 50, log_odds)


@pytest.mark.parametrize("own_covariates", [0, 4])
def test_a_shock_shared_by_a_days_events_is_not_put_down_to_that_days_covariates(own_covariates):
    rng = np.random.default_rng(0)
    day, shock = rng.integers(0, 80, 8000), 1.5 * rng.normal(size=80)
    daily = rng.normal(size=(80, 2))
    line = np.c_[np.ones(80), daily]
    shock -= line @ np.linalg.lstsq(line, shock)[0]  # a slope that the days show by chance would be fair to learn
    covariates = pd.DataFrame(np.c_[daily[day], rng.normal(size=(len(day), own_covariates))])
    frame = covariates.add_prefix("x").assign(
        window=rng.integers(0, 200, len(day)), time=day + rng.random(len(day)), type=rng.logistic(size=len(day))
    )
    events = hawkesdl.read_events(frame.assign(type=(frame["type"] < shock[day]).astype(int)))
    fresh = pd.DataFrame(rng.normal(size=(2000, covariates.shape[1]))).add_prefix("x")

    def log_loss(shared_calendar):
        observed = events.observed.model_copy(update={"shared_calendar": shared_calendar})
        fitted = hawkesdl.fit(replace(events, observed=observed), holdout=0, overrides={"network.ensemble": 2})
        return -np.log(fitted.predict(fresh).to_numpy()).mean()

    heeded, ignored = (log_loss(shared_calendar) - np.log(2) for shared_calendar in (True, False))
    assert ignored > 0.05
    assert heeded < 0.4 * ignored


@pytest.mark.parametrize("ensemble", [None, 1, 7])
@pytest.mark.parametrize(("inputs", "plan"), [(2, "binned"), (8, "blend")])
def test_the_linear_fit_has_its_share_of_a_linear_truth_whatever_the_ensemble(inputs, plan, ensemble):
    def share(seed):
        frame, _ = binary(1500, inputs, lambda x: 0.5 * x.sum(0), seed)
        (head,) = fit(frame, {"ensemble": ensemble}).summary()["heads"]
        assert head["plan"] == plan
        return head["linear_share"]

    assert any(share(seed) > 0.9 for seed in range(4))  # in about one sample of eight, noise passes for a bend


def test_the_linear_share_is_what_the_linear_member_adds_to_the_outputs():
    curved = fit(binary(3000, 2, lambda x: 2 * np.cos(2 * x[0]))[0])
    assert curved.summary()["heads"][0]["linear_share"] == 0

    model = fit(binary(1500, 2, lambda x: x[0])[0])
    (head,) = model.as_module().heads
    inputs = torch.zeros(1, 2)
    before = head(inputs)
    head.members[-1].output.bias.data += 1
    assert not head.members[-1].architecture.hidden
    assert (head(inputs) - before).item() == pytest.approx(model.summary()["heads"][0]["linear_share"], abs=1e-3)


@pytest.mark.parametrize("plan", ["binned", "blend", "shaped"])
def test_any_plan_can_be_asked_for(plan):
    def log_odds(x):
        return 2 * np.sin(2 * x[0])

    model = fit(binary(2000, 4, log_odds)[0], {"ensemble": 1}, {"plan": plan})
    assert model.summary()["heads"][0]["plan"] == plan
    assert millinats(model, 4, log_odds) < 60  # a linear model is 150 away


def test_each_setting_of_descent_takes_effect_even_on_few_inputs():
    frame, _ = binary(800, 2, lambda x: 2 * np.sin(2 * x[0]))
    usual = fit(frame, {"ensemble": 1}, {"plan": "blend"})
    for setting in ({"learning_rate": 0.003}, {"batch_size": 32}, {"patience": 5}):
        changed = fit(frame, {"ensemble": 1}, setting)
        assert changed.summary()["heads"][0]["plan"] == "blend"
        assert not changed.curves.equals(usual.curves)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"training.plan": "binned", "training.patience": 5}, "has no learning_rate"),
        ({"training.plan": "blend", "network.depth": 2}, "chooses its own networks"),
        ({"training.plan": "binned"}, "the limit is 1,000"),
    ],
)
def test_a_plan_that_cannot_be_followed_is_refused(overrides, message):
    with pytest.raises(ConfigError, match=message):
        hawkesdl.fit(binary(100, 80, lambda x: x[0])[0], overrides=overrides)


@pytest.mark.parametrize("options", [{}, {"method": "mixed"}, {"method": "one-step", "learner": "linear"}])
def test_a_fit_as_a_module_predicts_the_same_and_trains_apart_from_it(options):
    events = hawkesdl.simulate(horizon=100)
    overrides = {} if "learner" in options else {"network.ensemble": 2}
    fitted, frame = hawkesdl.fit(events, overrides=overrides, **options), events.frame
    expected, state = fitted.predict(frame).filter(regex="^p_").to_numpy(), torch.get_rng_state()
    module, inputs = fitted.model.as_module(), fitted.model.inputs(frame)
    assert torch.equal(torch.get_rng_state(), state)
    np.testing.assert_allclose(module(inputs).exp().detach(), expected, atol=1e-5)

    labels = torch.zeros(len(frame), dtype=torch.long)  # new ones, as the fit is at the optimum of its own
    before = torch.nn.functional.nll_loss(module(inputs), labels)
    before.backward()
    for parameter in module.parameters():
        parameter.data -= 0.05 * parameter.grad
    assert torch.nn.functional.nll_loss(module(inputs), labels) < before
    np.testing.assert_array_equal(fitted.predict(frame).filter(regex="^p_"), expected)


def test_a_fit_as_a_module_keeps_its_ramps_categories_and_history():
    frame, _ = binary(3000, 1, lambda x: 3 * (x[0] > 0.3) - 1)
    frame["venue"] = np.resize(["a", "b", "c"], len(frame))
    fitted = hawkesdl.fit(frame, history=True, overrides={"network.ensemble": 1})
    assert fitted.metrics["heads"][0]["ramps"]
    probabilities = fitted.model.as_module()(fitted.model.inputs(frame)).exp().detach()
    np.testing.assert_allclose(probabilities, fitted.predict(frame), atol=1e-5)
