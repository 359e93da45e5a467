import numpy as np
import pytest

from hawkesdl.models.forward.interface import Events
from hawkesdl.models.forward.observation import Observation
from hawkesdl.scores.trailing import trailing_forecast


def window(times, end, codes=0):
    order, empty = np.argsort(times), np.zeros((len(times), 0))
    codes = np.broadcast_to(codes, len(times))[order]
    events = Events(paths=0 * codes, times=times[order], codes=codes, covariates=empty, outcomes=empty)
    return Observation(0, 0.0, end, 0.0, events, np.zeros(0), empty[:0], np.zeros(0, bool), False, 0, True)


def with_levels(random, levels, length=200):
    counts = random.poisson(length * levels)
    return window(
        length * (np.repeat(np.arange(len(levels)), counts) + random.random(counts.sum())), length * len(levels)
    )


def forecast(training, past, origins, horizon, types=1):
    origins, codes = [np.array(origins, float)], np.arange(types)
    return [values[:, 0] for values in trailing_forecast(training, [past], origins, np.array([horizon]), codes, types)]


def test_it_follows_a_level_that_moved_in_training_and_ignores_one_that_did_not():
    random = np.random.default_rng(0)
    tripled = with_levels(random, np.array([2, 2, 6, 6]))
    moving, steady = (with_levels(random, levels) for levels in (random.gamma(2, 1, 100), np.full(100, 2)))
    assert forecast([moving], tripled, np.arange(600, 800), 10)[0].mean() == pytest.approx(60, rel=0.2)
    means, variances = forecast([steady], tripled, [410], 10)
    assert means.item() == pytest.approx(20, rel=0.2)
    assert variances.item() == pytest.approx(means.item(), rel=0.2)


def test_each_type_has_its_own_rate_and_noise():
    random = np.random.default_rng(0)
    steady, bursts = (
        random.uniform(0, 5000, 10_000),
        random.uniform(0, 5000, 1700).repeat(random.geometric(1 / 3, 1700)),
    )
    past = window(np.append(steady, bursts), 5000, np.repeat([0, 1], [10_000, len(bursts)]))
    means, variances = (values.mean(0) for values in forecast([past], past, np.arange(100, 5000, 50), 10, types=3))
    assert means == pytest.approx([20, 10, 0], abs=1.5)
    assert (variances / means)[:2] == pytest.approx([1, 5], rel=0.3)


def test_a_horizon_longer_than_the_training_record_carries_the_error_of_its_rate():
    past = window(np.random.default_rng(0).uniform(0, 100, 100), 100)
    means, variances = forecast([past], past, [100], 10_000)
    assert means.item() == pytest.approx(10_000, rel=0.4)
    assert 0.09 < variances.item() ** 0.5 / means.item() < 0.5


def test_it_reads_nothing_after_an_origin():
    random = np.random.default_rng(0)
    training, past = (with_levels(random, random.gamma(2, 1, 20)) for _ in range(2))
    times = past.events.times
    cut = window(times[times <= 1000], 1000)
    np.testing.assert_allclose(*(forecast([training], seen, [5, 500, 1000], 10) for seen in (past, cut)))
