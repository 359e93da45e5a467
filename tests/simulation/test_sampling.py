"""Samples against theory. Each statistical check has a false-alarm rate of about 1e-4."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from hawkesdl.errors import ConfigError, SimulationError
from hawkesdl.simulation.sampling import sample

NOISE = {"x": {"kind": "ornstein-uhlenbeck", "reversion": 2, "volatility": 2}}  # stationary variance 1
REGIME = {"regime": {"kind": "markov-chain", "states": ["calm", "busy"], "rates": [[-0.1, 0.1], [0.3, -0.3]]}}


def paper_rates(rows):
    """(4.3) times (4.4), as (rows, classes)."""
    x0, x1, y = (rows[name].to_numpy() for name in ("x0", "x1", "y"))
    types = [
        2 + np.tanh(x0) * np.exp(-(x1**2)),
        2 + np.cos(np.pi * x0) * np.tanh(x1),
        2 + np.sin(2 * np.pi * x0) * expit(x1),
        3 - np.exp(-(x0**2)),
    ]
    zeros = [0.25, 0.05 + 0.9 * np.abs(np.cos(np.pi * y)), expit(y), 0.6 * np.exp(-(y**2))]
    return np.stack([rate * share for rate, zero in zip(types, zeros, strict=True) for share in (zero, 1 - zero)], 1)


def frequency_p_value(frame):
    """Class counts against their probabilities, in cells of the state."""
    rates = paper_rates(frame)
    cells = (4 * (frame["x0"] > 0) + 2 * (frame["x1"] > 0) + (frame["y"].abs() > 0.15)).to_numpy()
    expected = pd.DataFrame(rates / rates.sum(1, keepdims=True)).groupby(cells).sum()
    observed = pd.crosstab(cells, (2 * frame["type"] + frame["mark"]).to_numpy())
    return stats.chi2.sf(((observed - expected) ** 2 / expected).to_numpy().sum(), 8 * 7)


def rescaling_p_value(events):
    """Gaps in the compensator, with the slow covariates interpolated between the kept states."""
    clock = events.frame["time"] + np.sin(2 * np.pi * events.frame["time"]) / (2 * np.pi)
    totals = np.interp(events.frame["time"], events.states["time"], paper_rates(events.states).sum(1))
    return stats.kstest(np.diff(clock) * totals[1:], "expon").pvalue


@pytest.fixture(scope="module")
def paper(make, packaged):
    process = make(**packaged("paper"))
    return process, sample(process, 0, 10_000)


def test_the_paper_example_follows_its_law(paper):
    process, events = paper
    assert list(events.frame) == ["time", "type", "mark", "x0", "x1", "y"]
    assert (events.type_covariates, events.mark_covariates) == (("x0", "x1"), ("y",))
    assert events.frame["time"].is_monotonic_increasing
    assert frequency_p_value(events.frame) > 1e-4
    assert rescaling_p_value(events) > 1e-4
    rates = paper_rates(events.frame)
    np.testing.assert_allclose(np.exp(process.log_probabilities(events.frame)), rates / rates.sum(1, keepdims=True))
    np.testing.assert_allclose(np.exp(process.log_intensities(events.frame)), rates[:, ::2] + rates[:, 1::2])


def test_wrong_samplers_are_rejected(make, packaged):
    wrong = packaged("paper")
    wrong["types"][2]["intensity"] = "min(2, 2 + sin(2 * pi * x0) * sigmoid(x1))"  # as a low bound would clip it
    assert frequency_p_value(sample(make(**wrong), 0, 20_000).frame) < 1e-8
    wrong = packaged("paper") | {"baseline": "1 + 0.6 * cos(2 * pi * t)"}
    assert rescaling_p_value(sample(make(**wrong), 0, 10_000)) < 1e-8


def test_states_and_events_lie_on_one_path(paper):
    _, events = paper
    assert events.states_sampled
    assert len(events) / 4 <= len(events.states) <= 1.05 * len(events)
    assert stats.kstest(events.states["time"] % 1, "uniform").pvalue > 1e-4
    rows = pd.concat([events.frame, events.states]).sort_values("time")
    for name, rate in {"x0": 0.1, "x1": 0.2, "y": 0.1}.items():
        kept, values = np.exp(-rate * np.diff(rows["time"])), rows[name].to_numpy()
        assert np.std((values[1:] - kept * values[:-1]) / np.sqrt(rate / 2 * (1 - kept**2))) == pytest.approx(1, 0.01)


def test_the_seed_alone_fixes_the_events(paper):
    process, events = paper
    bare = sample(process, 0, 10_000, keep_states=False)
    assert bare.states is None
    pd.testing.assert_frame_equal(bare.frame, events.frame, check_exact=True)
    assert sample(process, 1, 10).frame["time"][0] != sample(process, 0, 10).frame["time"][0]


@pytest.mark.parametrize("intensity", ["exp(x)", lambda x: np.exp(x)])
def test_an_unbounded_intensity_is_not_clipped(make, intensity):
    """Events see x tilted by exp(x): a normal of mean 1. They come at the rate exp(1/2)."""
    events = sample(make(5000, intensity, covariates=NOISE, baseline="10 * (1 + cos(t))"), 0)
    assert len(events) == pytest.approx(50_000 * np.exp(0.5), rel=0.08)
    assert events.frame["x"].mean() == pytest.approx(1, abs=0.1)
    exposure = 10 * (1 + np.cos(events.states["time"])) * np.exp(events.states["x"]) * 5000 / len(events.states)
    for low, high in [(-9, 0), (0, 2), (2, 9)]:
        expected = exposure[events.states["x"].between(low, high)].sum()
        assert events.frame["x"].between(low, high).sum() == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("busy", [5, 400])  # under a constant bound, and under one that follows the chain
def test_a_chain_keeps_its_jumps_and_rescales_time_exactly(make, busy):
    rare = {"regime": REGIME["regime"] | {"rates": [[0, 0.05], [1, 0]]}}
    events = sample(make(500, f"where(regime == 'busy', {busy}, 2)", covariates=rare, windows=3), 0)
    assert not events.states_sampled
    gaps = []
    for window, frame in events.frame.groupby("window"):
        states = events.states[events.states["window"] == window]
        knots, rates = np.append(states["time"], 500), np.where(states["regime"] == "busy", busy, 2)
        assert frame["regime"].tolist() == states["regime"].iloc[knots.searchsorted(frame["time"]) - 1].tolist()
        gaps.append(np.diff(np.interp(frame["time"], knots, np.append(0, np.cumsum(rates * np.diff(knots))))))
    assert len(gaps) == 3
    assert stats.kstest(np.concatenate(gaps), "expon").pvalue > 1e-4


def test_text_labels_and_marks_of_each_type(make):
    types = {"sell": {"intensity": 1}, "buy": {"intensity": 3, "marks": {"small": "rest", "big": "regime == 'busy'"}}}
    process = make(types=types, covariates=REGIME)
    frame = sample(process, 0).frame
    assert process.classes.names == ("buy_big", "buy_small", "sell_0")
    assert ((frame["mark"] == "big") == ((frame["type"] == "buy") & (frame["regime"] == "busy"))).all()
    rows = pd.DataFrame({"regime": ["busy", "calm"]})
    np.testing.assert_allclose(np.exp(process.log_probabilities(rows)), [[0.75, 0, 0.25], [0, 0.75, 0.25]])


@pytest.mark.parametrize("keys", [{"intensity": 0}, {"intensity": "exp(x)", "baseline": 0}])
def test_a_silent_process_gives_an_empty_table(make, keys):
    events = sample(make(10, covariates=NOISE, **keys), 0)
    assert (len(events), events.duration) == (0, 10)


def test_memory_follows_the_events_kept(make):
    process = make(types={0: {"intensity": "1 + tanh(x)", "bound": 6000}}, covariates=NOISE)
    tracemalloc.start()
    sample(process, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 6000 * 1000 / 2  # half of one column of candidates


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        (
            {"types": {"a": {"intensity": "exp(x)", "bound": 3}}},
            SimulationError,
            "a.intensity is .* at x = .* bound of 3",
        ),
        ({"intensity": 1, "baseline": "1 + cos(t)", "baseline_bound": 1.9}, SimulationError, "baseline is .* bound"),
        ({"intensity": "x"}, SimulationError, "never negative"),
        ({"intensity": 1, "baseline": "cos(t)"}, SimulationError, "baseline is -.* at t"),
        ({"intensity": "1 / abs(x)"}, ConfigError, "Set simulation.types.0.bound"),
        ({"intensity": lambda x: 1 if x > 0 else 2}, ConfigError, "Set simulation.types.0.bound"),
        ({"intensity": 1, "baseline": "1 / t"}, ConfigError, "Set simulation.baseline_bound"),
        ({"types": {0: {"intensity": 1, "marks": {0: 0.5, 1: 0.4}}}}, SimulationError, "sum to 0.9"),
        ({"types": {0: {"intensity": 1, "marks": {0: "abs(x)", 1: "rest"}}}}, SimulationError, "sum to .* at x"),
        ({"intensity": 1e6}, SimulationError, "1e\\+09 events; the limit"),
        ({"types": {0: {"intensity": 1, "bound": 1e9}}}, SimulationError, "candidates; the limit"),
        ({"types": {index: {"intensity": 1} for index in range(501)}}, ConfigError, "501 types"),
    ],
)
def test_broken_rules_are_named(make, keys, error, message):
    with pytest.raises(error, match=message):
        sample(make(covariates=NOISE, **keys), 0)
