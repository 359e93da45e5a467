"""The loop that fits a baseline and a learner's rates in turn."""

import math

import numpy as np
import pandas as pd
import pytest

from hawkesdl.events.table import EventTable
from hawkesdl.learners.training.backfit import backfit
from hawkesdl.models.baseline.choice import propose_baseline
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.settings import ModelSettings

PHASES = np.linspace(0, 100, 40)


def cycle(times):
    return 1 + 0.8 * np.sin(2 * np.pi * times / 100)


class ConstantRates:
    """Its fits report the given gains in turn."""

    def __init__(self, gains):
        rng = np.random.default_rng(0)
        times = np.sort(rng.uniform(0, 2000, 40_000))
        frame = pd.DataFrame({"time": times[rng.uniform(0, 2, len(times)) < cycle(times)], "type": 0})
        events = EventTable(frame, pd.DataFrame({"window": [0], "start": [0.0], "end": [2000.0]}))
        self.proposal = propose_baseline(events, ModelSettings(baseline="periodic", period=100), False)
        self.flat = Baseline(factors=tuple(factor.flat() for factor in self.proposal.baseline.factors))
        self.gains, self.fits = gains, 0

    def tally(self):
        return self.proposal.tally

    def fit_under(self, baseline):
        self.fits += 1
        return self.gains[self.fits - 1]


@pytest.mark.parametrize(
    ("gains", "least_change", "fits"),
    [([math.inf] * 4, 0, 4), ([math.inf] * 4, 0.02, 1), ([math.inf] * 4, 1, 0), ([50, 0.01, 50, 50], 0, 2)],
)
def test_it_finds_the_cycle_and_stops_once_a_round_is_not_worth_it(gains, least_change, fits):
    rates = ConstantRates(gains)
    baseline = backfit(rates, rates.flat, 4, least_change)
    assert rates.fits == fits
    assert np.abs(baseline.at(PHASES) - cycle(PHASES)).max() < 0.1


def test_a_baseline_under_which_the_rates_fit_worse_is_not_taken():
    rates = ConstantRates([-1])
    assert backfit(rates, rates.flat, 4) == rates.flat
