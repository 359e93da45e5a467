import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.special import factorial

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.classes import Classes
from hawkesdl.events.history import with_history
from hawkesdl.events.table import EventTable, Observed
from hawkesdl.learners.hawkes.learner import fit_hawkes
from hawkesdl.learners.hawkes.likelihood import log_likelihood
from hawkesdl.learners.hawkes.model import HawkesModel
from hawkesdl.learners.hawkes.parameters import ParameterLayout
from hawkesdl.learners.hawkes.sample import EventArrays, Sample
from hawkesdl.learners.hawkes.weights import Power
from hawkesdl.models.interface import IntensityModel
from hawkesdl.models.settings import ModelSettings
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.sampling import sample
from hawkesdl.simulation.settings import SimulationSettings

NO_LEVEL = ModelSettings(level="constant")
BACKGROUNDS, BRANCHINGS = np.array([0.5, 0.3]), np.array([[0.3, 0.15], [0.4, 0.2]])


def simulate(decays, horizon, windows=1, scale=1):
    decays = np.broadcast_to(decays, (2, 2))
    types = {
        target: {
            "intensity": float(BACKGROUNDS[target]),
            "excitation": [
                {"source": j, "branching": scale * BRANCHINGS[target, j], "decay": decays[target, j]} for j in (0, 1)
            ],
        }
        for target in (0, 1)
    }
    return sample(Process(SimulationSettings(horizon=horizon, windows=windows, types=types)), 0)


def table(times, types, end):
    windows = pd.DataFrame({"window": [0], "start": 0.0, "end": end})
    return EventTable(pd.DataFrame({"time": np.array(times, float), "type": types}), windows)


def decays_of(model):
    decays = np.ones_like(model.branchings)
    decays[model.terms[:2]] = model.terms.decays
    return decays


def slow_terms(events, codes, backgrounds, branchings, decays):
    """Every class's rate at each event, and the integral of all rates, by sums over all pairs of events."""
    times, windows = events.frame["time"].to_numpy(), events.frame["window"].to_numpy()
    ages = times[:, None] - times
    earlier = (ages > 0) & (windows[:, None] == windows)
    a, b = np.asarray(branchings)[:, None, codes], np.asarray(decays)[:, None, codes]
    rates = np.asarray(backgrounds)[:, None] + (a * b * np.exp(-b * np.abs(ages)) * earlier).sum(2)
    left = events.windows["end"].to_numpy()[windows] - times
    return rates.T, np.sum(backgrounds) * events.duration + (a * -np.expm1(-b * left)).sum()


def slow_log_likelihood(events, codes, *parameters):
    rates, integral = slow_terms(events, codes, *parameters)
    return np.log(rates[np.arange(len(codes)), codes]).sum() - integral


@pytest.fixture(scope="module")
def small():
    """Marked, with tied times, in several windows of which one is empty."""
    events = simulate(3.0, 25, windows=4)
    frame = events.frame[events.frame["window"] != 1].reset_index(drop=True)
    frame["time"] = np.ceil(frame["time"] * 20) / 20
    frame["mark"] = np.where((frame["type"] == 1) & (frame.index % 2 == 0), "big", "small")
    assert frame.duplicated(["window", "time"]).any()
    return EventTable(frame, events.windows)


def test_likelihood_and_predictions_match_sums_over_all_pairs(small):
    model = fit_hawkes(small, decay="pair", model=NO_LEVEL)
    codes, parameters = model.classes.codes(small.frame), (model.backgrounds, model.branchings, decays_of(model))
    assert model.training_log_likelihood == pytest.approx(slow_log_likelihood(small, codes, *parameters), rel=1e-10)
    rates, rows = slow_terms(small, codes, *parameters)[0], with_history(small.frame, model.history)
    assert isinstance(model, IntensityModel)
    np.testing.assert_allclose(np.exp(model.log_probabilities(rows)), rates / rates.sum(1, keepdims=True))
    np.testing.assert_allclose(np.exp(model.log_intensities(rows)), np.stack([rates[:, 0], rates[:, 1:].sum(1)], 1))


@pytest.mark.parametrize(("tick", "within_ticks"), [(0, False), (0.5, False), (0.5, True)])
@pytest.mark.parametrize(("exponentials", "apart"), [(2, False), (1, True)])
def test_derivatives_match_differences(small, tick, within_ticks, exponentials, apart):
    rng = np.random.default_rng(0)
    frame = small.frame.assign(outcome_size=rng.exponential(size=len(small)))
    if tick:
        frame["time"] = np.ceil(frame["time"] / tick) * tick
    events = EventTable(frame, small.windows.assign(start=2.0), observed=Observed(tick=tick))
    sample = Sample.of(events, Classes.of(frame), [Power.of(frame, "outcome_size", "value")])
    sample = replace(sample, within_ticks=within_ticks, baseline=rng.uniform(0.5, 1.5, len(frame)))
    layout = ParameterLayout(3, np.array([0, 1, 3, 4, 5, 7]), exponentials, 1, apart)
    at, point = partial(log_likelihood, sample, layout), rng.uniform(0.1, 0.6, len(layout))
    np.testing.assert_allclose(at(point).gradient, approx_fprime(point, lambda x: at(x).value, 1e-7), 1e-3, 1e-3)
    linear = slice(3 + 6 * exponentials)  # in which the information is exact
    hessian = approx_fprime(point, lambda x: at(x).gradient, 1e-7)
    np.testing.assert_allclose(at(point).information[linear, linear], -hessian[linear, linear], 1e-3, 1e-3)


def test_a_likelihood_is_reused_only_for_the_same_events_layout_and_point(small):
    sample = Sample.of(small, Classes.of(small.frame).without_marks())
    layout, point = ParameterLayout(2, np.array([0, 1]), 1, 0), np.full(5, 0.3)
    first = log_likelihood(sample, layout, point)
    assert log_likelihood(sample, layout, point.copy()) is first
    assert log_likelihood(replace(sample, mean_baseline=2.0), layout, point).value != first.value
    assert log_likelihood(sample, replace(layout, pairs=np.array([2, 3])), point).value != first.value
    log_likelihood(sample, layout, point)
    point[0] = 0.6
    assert log_likelihood(sample, layout, point).value != first.value


def test_the_counts_of_a_tick_have_a_law_that_sums_to_one():
    backgrounds, branchings, total = np.array([0.2, 0.1]), np.array([0.1, 0.15, 0.2, 0.05]), 0
    for counts in np.ndindex(16, 16):
        codes = np.repeat(np.int32([0, 1]), counts)
        events = EventArrays(np.ones(len(codes)), codes, np.array([0, len(codes)]), np.zeros(1), np.ones(1), 1.0)
        sample = Sample(2, events, np.empty((len(codes), 0)), np.empty(0), within_ticks=True)
        point = np.r_[backgrounds / sample.mean_rates, branchings, np.log(2)]
        total += (
            np.exp(log_likelihood(sample, ParameterLayout(2, np.arange(4), 1, 0), point).value)
            / factorial(counts).prod()
        )
    assert total == pytest.approx(1, abs=1e-6)


def test_a_general_optimiser_finds_no_higher_likelihood(small):
    classes = Classes.of(small.frame).without_marks()
    codes = classes.codes(small.frame)

    def loss(x):
        return -slow_log_likelihood(small, codes, x[:2], x[2:6].reshape(2, 2), np.full((2, 2), x[6]))

    best = minimize(loss, [0.5, 0.5, 0.2, 0.2, 0.2, 0.2, 2], method="L-BFGS-B", bounds=[(1e-6, 20)] * 7)
    assert fit_hawkes(small, classes, "shared", NO_LEVEL).training_log_likelihood == pytest.approx(-best.fun, abs=0.01)


@pytest.mark.parametrize(("decays", "structure"), [(2.0, "shared"), ([[300, 0.5], [5, 40]], "pair")])
def test_parameters_are_recovered(decays, structure):
    model = fit_hawkes(simulate(decays, 8000, windows=4))
    truth = np.column_stack([BACKGROUNDS, BRANCHINGS, np.broadcast_to(decays, (2, 2))]).ravel()
    estimates, errors = model.coefficients["estimate"], model.coefficients["standard_error"]
    assert (model.decay_structure, model.converged) == (structure, True)
    assert (np.abs(estimates - truth) < 4.5 * errors).all()
    assert (errors < 0.15 * truth).all()
    assert model.spectral_radius == pytest.approx(np.linalg.eigvals(BRANCHINGS).max(), abs=0.02)


def test_a_poisson_process_shows_no_excitation():
    events = simulate(1.0, 10_000, scale=0)
    counts = np.bincount(events.frame["type"])
    gain = fit_hawkes(events).training_log_likelihood - (counts * (np.log(counts / 10_000) - 1)).sum()
    assert 0 <= gain < 13  # half a chi-square of 5 degrees passes 13 with probability 1e-4


def test_the_unit_of_time_does_not_matter():
    events = simulate(2.0, 1000)
    seconds = fit_hawkes(events)
    milliseconds = fit_hawkes(table(events.frame["time"] * 1000, events.frame["type"], 1e6))
    np.testing.assert_allclose(milliseconds.branchings, seconds.branchings, atol=1e-3)
    np.testing.assert_allclose(milliseconds.terms.decays * 1000, seconds.terms.decays, rtol=1e-2)


def test_decays_stay_within_the_clock_resolution():
    bursts = np.unique(np.random.default_rng(0).integers(0, 100_000, 300))
    model = fit_hawkes(table(np.sort(np.concatenate([bursts, bursts, bursts + 1])), 0, 100_001))
    assert model.terms.decays[0] <= 1
    assert model.training_log_likelihood < 0


def test_a_class_without_events_stays_possible(small):
    model = fit_hawkes(small, Classes((0, 1, 2)))
    assert model.backgrounds[2] == pytest.approx(0.5 / small.duration)
    assert np.isfinite(model.log_probabilities(with_history(small.frame, model.history))).all()


def test_json_rebuilds_the_model(small):
    model = fit_hawkes(small)
    rebuilt = HawkesModel.model_validate_json(model.model_dump_json())
    assert rebuilt == model
    assert (rebuilt.classes, rebuilt.history) == (model.classes, model.history)


def test_impossible_requests_are_refused(small):
    with pytest.raises(DataError, match="differ in time"):
        fit_hawkes(table([1, 1, 1], 0, 2))
    with pytest.raises(ConfigError, match="not a numeric outcome"):
        fit_hawkes(small, weights={"outcome_size": "exp"})
    with pytest.raises(ConfigError, match="must be auto"):
        fit_hawkes(small, decay=-1)


def test_fitting_needs_no_torch():
    code = "import sys, hawkesdl.learners.hawkes.learner; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
