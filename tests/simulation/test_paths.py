"""Each statistical check has a false-alarm rate of about 1e-4."""

import numpy as np
import pytest
from scipy import stats

from hawkesdl.simulation.paths import ChainPath, DiffusionPath, stationary_shares
from hawkesdl.simulation.settings import MarkovChain, OrnsteinUhlenbeck

LAW = OrnsteinUhlenbeck(reversion=0.5, mean=3, volatility=2)


def transition_p_value(times, values, reversion=0.5):
    """Under the OU law, the standardised innovations are independent normals."""
    kept = np.exp(-reversion * np.diff(times))
    shocks = (values[1:] - 3 - kept * (values[:-1] - 3)) / np.sqrt(2**2 / (2 * reversion) * (1 - kept**2))
    return min(stats.kstest(shocks, "norm").pvalue, stats.pearsonr(shocks[1:], shocks[:-1]).pvalue)


@pytest.mark.parametrize("gap", [1e-4, 1, 30, 1e5])
def test_transitions_are_exact_at_any_spacing(gap):
    rng = np.random.default_rng(0)
    times = rng.exponential(gap, 20_000).cumsum()
    path = DiffusionPath(LAW, rng)
    assert transition_p_value(times, np.concatenate([path.at(part) for part in np.split(times, 4)])) > 1e-4


def test_euler_steps_and_a_wrong_reversion_are_rejected():
    rng = np.random.default_rng(0)
    times, euler = np.arange(1.0, 20_000), [3.0]
    for shock in rng.standard_normal(len(times) - 1):
        euler.append(euler[-1] + 0.5 * (3 - euler[-1]) + 2 * shock)
    assert transition_p_value(times, np.array(euler)) < 1e-8
    assert transition_p_value(times, DiffusionPath(LAW, rng).at(times), reversion=0.7) < 1e-8


def test_values_drawn_out_of_order_form_one_path():
    rng = np.random.default_rng(1)
    path, rounds = DiffusionPath(LAW, rng), [np.sort(rng.uniform(0, 20_000, size)) for size in (3000, 15_000, 9000)]
    times, values = np.concatenate(rounds), np.concatenate([path.at(part) for part in rounds])
    assert transition_p_value(np.sort(times), values[times.argsort()]) > 1e-4
    np.testing.assert_allclose(path.at(rounds[1]), values[3000:18_000], atol=1e-9)


def test_the_start_is_stationary():
    rng = np.random.default_rng(2)
    starts = [DiffusionPath(LAW, rng).at(np.array([1e-3]))[0] for _ in range(2000)]
    assert stats.kstest(starts, "norm", (3, 2)).pvalue > 1e-4


def test_the_path_stays_in_its_ranges():
    path, edges = DiffusionPath(LAW, np.random.default_rng(3)), np.linspace(0, 20, 1001)
    ranges = path.ranges(edges)
    values = path.at(np.linspace(0, 20, 100_000, endpoint=False)).reshape(1000, -1).T
    assert ((ranges.low < values) & (values < ranges.high)).all()


def test_a_chain_jumps_at_its_rates():
    rates = np.array([[0, 1, 3], [2, 0, 0], [0.5, 0.5, 0]])
    law = MarkovChain(states=(0, 1, 2), rates=rates.tolist())
    shares = stationary_shares(law)
    np.testing.assert_allclose(shares @ rates, shares * rates.sum(1))
    path = ChainPath(law, shares, 50_000, np.random.default_rng(4))
    states, stays, jumps = path.values.astype(int), np.diff(path.times), np.zeros((3, 3))
    np.add.at(jumps, (states[:-1], states[1:]), 1)
    expected = np.bincount(states[:-1], stays)[:, None] * rates
    assert (np.abs(jumps - expected) <= 4.5 * np.sqrt(expected)).all()
    assert stats.kstest(stays * rates.sum(1)[states[:-1]], "expon").pvalue > 1e-4
