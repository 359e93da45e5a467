import numpy as np
import pytest
from scipy import stats

from hawkesdl.events.split import HeldOut, cut_at
from hawkesdl.scores.residuals import rescaled_waits, residual_tests
from hawkesdl.scores.timing import Rates, Span
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.sampling import sample
from hawkesdl.simulation.settings import SimulationSettings


def hawkes(decay):
    kernel = {"source": 0, "branching": 0.6, "decay": decay}
    return Process(SimulationSettings(horizon=20, windows=10, types={0: {"intensity": 1, "excitation": [kernel]}}))


def p_value(model, events):
    random = np.random.default_rng(0)
    rates = Rates.of(model, Span.of(HeldOut.between(events, cut_at(events, 1 / 3)), [model], random))
    return residual_tests(rescaled_waits(rates, random))["ks_p_value"]


def test_p_values_are_uniform_under_the_truth_and_tiny_under_a_slower_kernel():
    samples = [sample(hawkes(1000), seed) for seed in range(30)]
    assert stats.kstest([p_value(hawkes(1000), events) for events in samples], "uniform").pvalue > 0.001
    assert max(p_value(hawkes(30), events) for events in samples[:5]) < 1e-6


def test_the_statistics_are_scipys_and_see_dependence():
    waits = np.random.default_rng(0).exponential(size=2000)
    found, reference = residual_tests({"a": waits}), stats.kstest(waits, "expon")
    assert found["ks_statistic"] == pytest.approx(reference.statistic)
    assert found["ks_p_value"] == pytest.approx(reference.pvalue, abs=0.01)
    assert found["ljung_box_p_value"] > 0.001
    assert residual_tests({"a": waits.repeat(2)})["ljung_box_p_value"] < 1e-10
