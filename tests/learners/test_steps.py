"""One event at a time against whole tables, on what real fits have: clocks, ties, categories, gaps and weights."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import kstest

import hawkesdl
from hawkesdl.events.classes import Classes
from hawkesdl.learners.network.stack import Stack
from hawkesdl.learners.recurrent.encoders import build_member
from hawkesdl.learners.recurrent.network import MemberSpec, RecurrentNetwork
from hawkesdl.learners.registry import find_learner
from hawkesdl.models.baseline.factors import Baseline, Factor
from hawkesdl.models.forward.interface import Events, Reads
from hawkesdl.models.forward.stepper import TracedStepper
from hawkesdl.models.joint import JointModel
from hawkesdl.models.step import Answer, Step
from hawkesdl.models.tracing.torch_calls import call

pytestmark = pytest.mark.usefixtures("brief_training_in_module")

WEIGHED = {"history.weights": {"outcome_size": "log"}, "history.recent": 2, "history.scales": [3]}


def untidy(tick, size=600):
    rng = np.random.default_rng(1)
    times = rng.exponential(np.where(rng.random(size) < 0.2, 5, 0.3)).cumsum() + 1
    frame = pd.DataFrame({"time": np.ceil(times / tick) * tick if tick else times})
    frame = frame.assign(type=rng.choice(list("abc"), size), mark=rng.integers(2, size=size))
    states = pd.DataFrame({"time": np.arange(0.1, times[-1], 7)})
    states["x"] = np.where(rng.random(len(states)) < 0.1, np.nan, rng.lognormal(0, 1, len(states)))
    states["kind"] = rng.choice(["calm", "busy", None], len(states))
    return hawkesdl.read_events(frame.assign(outcome_size=rng.lognormal(size=size)), states=states)


def with_random_networks(fitted):
    """So few events earn no networks and no delay kernel, so put some in."""
    model, saved = fitted.model, fitted.model.description
    timed = "linear" if saved.linear.rate else None
    specs = [MemberSpec(timed, "linear", 1), MemberSpec(timed and "plain", "plain", 2)]
    members = [build_member(saved.architecture, role, torch.nn.LSTM, torch.device("cpu")) for role in specs]
    network, generator = RecurrentNetwork(saved.architecture, members), torch.Generator().manual_seed(0)
    for parameter in network.parameters():
        parameter.data.normal_(0, 0.15, generator=generator)
    for buffer in (network.linear, *(member.start for member in members)):
        buffer.uniform_(0.01, 0.1, generator=generator)
    network.mixture_weights[:] = torch.tensor([0.4 if timed else 0, 0.3])
    delays = {"delays": np.array([0, 1.0, 2, 4]), "areas": np.array([0, 0.1, 0.8, 1]), "depth": 3}
    features = replace(saved.linear.features, kernels=replace(saved.linear.features.kernels, **delays))
    shares = saved.linear.shares
    shares = replace(shares, effects=shares.effects + np.random.default_rng(0).random(shares.effects.shape) / 50)
    shares = replace(shares, recurrence=shares.recurrence + 0.05)
    linear = replace(saved.linear, features=features, shares=shares)
    return replace(
        fitted, joint=JointModel(model.of(replace(saved, linear=linear, specs=specs), network, model.curves))
    )


def with_random_weights(fitted):
    """A linear fit gives no weight to a past that tells nothing, which would hide an error in reading it."""
    generator, functions = torch.Generator().manual_seed(0), []
    for function in fitted.model.functions:
        (stack,) = function.stacks
        weights = stack.weights + 0.1 * torch.randn(stack.weights.shape, generator=generator)
        functions.append(replace(function, stacks=[Stack(stack.architecture, weights)]))
    return replace(fitted, joint=replace(fitted.joint, model=replace(fitted.model, functions=functions)))


def fit(events, learner, method):
    fitted = hawkesdl.fit(
        events,
        learner=learner,
        method=method,
        history=True,
        holdout=0.7 if learner == "recurrent" else 0,
        overrides={key: value for key, value in WEIGHED.items() if key in find_learner(learner).reads},
    )
    if learner == "linear":
        return with_random_weights(fitted)
    return with_random_networks(fitted) if learner == "recurrent" else fitted


@pytest.mark.parametrize(
    ("learner", "method", "tick"),
    [
        ("linear", "mixed", 0.5),
        ("linear", "ratio", 0.5),
        ("hawkes", "likelihood", 0.5),
        ("recurrent", "mixed", 0.5),
        ("recurrent", "likelihood", 0),
        ("recurrent", "two-step", 0),
    ],
)
def test_a_stream_a_graph_and_the_rates_agree_with_predict(learner, method, tick, exported):
    events = untidy(tick)
    fitted = fit(events, learner, method)
    stream, expected, streamed = fitted.stream(), fitted.predict(events), []
    for event in events.frame.to_dict("records"):
        streamed.append(stream.predict(event["time"], event))
        stream.predict(event["time"] + 1, event)  # a look at a later time must leave no trace
        stream.update(event["time"], event["type"], event["mark"], event, outcome_size=event["outcome_size"])
    np.testing.assert_allclose(streamed, expected[list(stream.columns)], atol=1e-5)
    assert exported(fitted).gap(events.frame, expected) < 1e-5
    if not fitted.config.model.of_intensities:
        return
    rates = hawkesdl.rates(fitted, events, at=events.frame["time"]).filter(regex="^rate_")
    np.testing.assert_allclose(rates, expected[list(rates)][~events.frame["time"].duplicated()], rtol=1e-4)

    # Drawn events have the model's own law: they are as many as their intensity sums to.
    drawn = hawkesdl.simulate(fit=fitted, horizon=150, windows=20)
    metrics = hawkesdl.evaluate(fitted, drawn, overrides={"evaluation.figures": False}).metrics
    assert abs(metrics["expected_events"] - len(drawn)) < 5 * len(drawn) ** 0.5 * (2 if learner == "hawkes" else 1)
    if learner == "recurrent":  # on no clock, each class comes from one member of the mixture
        chances = fitted.predict(drawn)[list(stream.columns)].to_numpy()
        misses = np.eye(chances.shape[1])[fitted.model.classes.codes(drawn.frame)] - chances
        assert (np.abs(misses.mean(0)) < 4 * misses.std(0) / len(drawn) ** 0.5).all()
    assert not tick or np.allclose(drawn.frame["time"] / tick, np.rint(drawn.frame["time"] / tick))


def test_a_deep_network_with_clipped_outputs_streams_and_exports_too(exported):
    events, shape = untidy(0), {"network.depth": 3, "network.width": 8, "network.max_output": 0.05}
    fitted = hawkesdl.fit(events, method="ratio", holdout=0.7, overrides=shape | {"training.patience": 5})
    stream = fitted.stream()
    streamed = [stream.predict(0, event) for event in events.frame.to_dict("records")]
    np.testing.assert_allclose(streamed, fitted.predict(events), atol=1e-5)
    assert exported(fitted).gap(events.frame, fitted.predict(events)) < 1e-5


class Untraceable(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x.cummax(1).values).tanh()


def test_a_network_that_cannot_be_traced_says_why_and_runs_in_torch(capsys, tmp_path):
    events, quick = untidy(0, 200), {"network.ensemble": 1, "history.scales": [3], "history.by": "type"}
    fitted = hawkesdl.fit(events, learner=Untraceable, method="likelihood", holdout=0, overrides=quick)
    stream, streamed = fitted.stream(), []
    assert "the operation 'cummax'" in capsys.readouterr().err
    for event in events.frame.to_dict("records"):
        streamed.append(stream.predict(event["time"], event))
        stream.update(event["time"], event["type"], event["mark"])
    np.testing.assert_allclose(streamed, fitted.predict(events)[list(stream.columns)], atol=1e-5)
    drawn = hawkesdl.simulate(fit=fitted, horizon=150)
    expected = hawkesdl.evaluate(fitted, drawn, overrides={"evaluation.figures": False}).metrics["expected_events"]
    assert abs(expected - len(drawn)) < 5 * expected**0.5
    with pytest.raises(hawkesdl.HawkesError, match="'cummax', which cannot be exported"):
        fitted.export(tmp_path / "fit.onnx")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("learner", ["hawkes", "linear"])
def test_drawn_events_follow_a_baseline_of_every_shape(learner):
    shape = {"phases": (1, 2, 3, 4), "values": (0.5, 2, 1, 0.3), "terms": 3}
    factors = [
        Factor(period=5, cyclic=True, **shape),
        Factor(period=7, cyclic=False, stepped=True, **shape),
        Factor(period=None, cyclic=False, after=3, **shape),
    ]
    frame = pd.DataFrame({"time": np.sort(np.random.default_rng(0).uniform(0, 100, 100))})
    fitted = hawkesdl.fit(
        frame, learner=learner, method="likelihood", history=None if learner == "hawkes" else False, holdout=0
    )
    baseline = Baseline(factors=factors)
    if learner == "hawkes":
        model = type(fitted.model)(**fitted.model.model_dump() | {"background_baseline": baseline, "kernels": ()})
    else:
        model = replace(fitted.model, factor=baseline)
    times = hawkesdl.simulate(fit=replace(fitted, joint=JointModel(model)), horizon=15, windows=2000).frame["time"]
    grid = np.linspace(0.01, 15, 10_000)

    def p_value(heights):
        return kstest(times[times > grid[0]], lambda t: np.interp(t, grid, heights.cumsum() / heights.sum())).pvalue

    assert p_value(baseline.at(grid)) > 1e-4
    assert p_value(baseline.at(grid + 0.2)) < 1e-6


def test_an_error_in_an_untraced_network_reaches_the_caller(monkeypatch):
    frame = untidy(0, 100).frame[["time", "type"]]
    fitted = hawkesdl.fit(frame, learner=Untraceable, method="likelihood", holdout=0, overrides={"network.ensemble": 1})
    stream = fitted.stream()
    expected = stream.predict(0)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Untraceable, "forward", lambda *_: 1 / 0)
        stream.predict(0)
    np.testing.assert_array_equal(stream.predict(0), expected)


class Counting(Step):
    reads, divisor = Reads(Classes.of(pd.DataFrame({"type": ["a", "b"]}))), 1

    def start(self):
        return (np.zeros(1),)

    def update(self, seen, whole, event):
        return (call(lambda x: x.cummax(0).values + 1 // self.divisor, whole[0], device=torch.device("cpu")),)

    def read(self, past, time, covariates):
        return Answer(np.ones(1), past[0] + np.ones(2))


@pytest.mark.parametrize(("method", "result"), [("update", (np.zeros(2),)), ("read", Answer(np.ones(1), np.ones(3)))])
def test_a_step_whose_arrays_have_the_wrong_sizes_is_refused(method, result, monkeypatch):
    monkeypatch.setattr(Counting, method, lambda *_: result)
    with pytest.raises(ValueError, match=f"`{method}` must return"):
        TracedStepper(Counting())


def test_an_error_in_an_untraced_encoder_leaves_the_past_as_it_was():
    stepper = TracedStepper(step := Counting())
    states, none = stepper.start(2), np.empty((1, 0))
    stepper.update(states, Events(np.array([0]), np.ones(1), np.array([0]), none, none))
    before, step.divisor = states.copy(), 0
    with pytest.raises(ZeroDivisionError):
        stepper.update(states, Events(np.array([1]), np.ones(1), np.array([0]), none, none))
    np.testing.assert_array_equal(states, before)
    assert stepper.read(states[0], 2.0, none[0], np.empty(2)) == 1


class Residual(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        nn = torch.nn
        self.first, self.last = nn.Linear(inputs, 32), nn.Linear(32, outputs)
        self.block = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 32))

    def forward(self, x):
        x = self.first(x)
        for _ in range(5):
            x = x + self.block(x)
        return self.last(x)


def test_a_network_whose_derived_bound_is_too_loose_is_probed(capsys):
    quick = {"network.ensemble": 1, "history.scales": [0.1, 3], "training.patience": 2}
    frame = untidy(0, 400).frame[["time", "type"]]
    fitted = hawkesdl.fit(frame, learner=Residual, method="likelihood", holdout=0, overrides=quick)
    drawn = hawkesdl.simulate(fit=fitted, horizon=1000)
    assert "probed instead" in capsys.readouterr().err
    expected = hawkesdl.evaluate(fitted, drawn, overrides={"evaluation.figures": False}).metrics["expected_events"]
    assert abs(expected - len(drawn)) < 5 * expected**0.5
