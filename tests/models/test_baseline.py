import numpy as np
import pandas as pd
import pytest

from hawkesdl.errors import DataError
from hawkesdl.events.table import EventTable
from hawkesdl.models.baseline import DAY, find_period, fit_baseline


def thinned(factor, end, size=80_000):
    """Times at a rate proportional to `factor`, which is at most 2."""
    random = np.random.default_rng(0)
    times = np.sort(random.uniform(0, end, size))
    return times[2 * random.random(size) < factor(times)]


def table(times):
    windows = pd.DataFrame({"window": [0], "start": [0.0], "end": [times[-1]]})
    return EventTable(pd.DataFrame({"time": times, "type": 0}), windows)


@pytest.mark.parametrize("period", [1, 7.3123456])
def test_a_periodic_factor_and_its_period_are_found(period):
    def factor(times):
        return 1 + np.cos(2 * np.pi * times / period)

    times, nodes = thinned(factor, 2000), np.linspace(0, 2000, 500_009)
    found = find_period(table(times))
    assert found == pytest.approx(period, rel=1e-4)
    baseline = fit_baseline(found, True, times, nodes, np.ones(len(nodes)))
    assert baseline.terms == 2
    assert np.abs(baseline.at(nodes) - factor(nodes)).max() < 0.06


def test_an_intraday_factor_has_mean_one_over_the_hours_observed():
    def factor(times):
        hours = times % DAY / 3600
        return np.where((hours > 9) & (hours < 17), 0.5 + 1.5 * ((hours - 13) / 4) ** 2, 0)

    nodes = np.linspace(0, 3 * DAY, 200_003)
    nodes = nodes[factor(nodes) > 0]
    baseline = fit_baseline(DAY, False, thinned(factor, 3 * DAY, 400_000), nodes, np.ones(len(nodes)))
    assert baseline.at(nodes).mean() == pytest.approx(1, abs=0.002)
    assert np.std(baseline.at(nodes) - factor(nodes)) < 0.04


def test_bursts_pass_for_no_pattern():
    parents = thinned(np.ones_like, 2000, 4000)
    times, nodes = np.sort((parents[:, None] + np.arange(10) * 1e-5).ravel()), np.linspace(0, 2000, 100_003)
    assert fit_baseline(1, True, times, nodes, np.ones(len(nodes))).terms == 0
    with pytest.raises(DataError, match="no period"):
        find_period(table(times))
