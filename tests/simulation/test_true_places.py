import numpy as np
import pytest
from scipy import stats

import hawkesdl
from hawkesdl.errors import ConfigError
from hawkesdl.simulation.places import COLUMNS
from hawkesdl.simulation.process import Process

KERNELS = [{"source": "a", "branching": 0.4, "decay": 3, "spread": 0.5}, {"source": "a", "branching": 0.1, "decay": 1}]


def simulated(**entry):
    types = {"a": {"intensity": 1, "excitation": KERNELS, **entry}}
    return hawkesdl.simulate({"simulation": {"horizon": 1000, "windows": 2, "types": types}})


def test_the_true_density_is_the_plain_sum_over_earlier_events_and_that_of_the_draws():
    events = simulated(place={"law": "uniform", "x": -3, "scale": 4})
    frame = events.frame
    densities = np.exp(Process(events.truth).outcome_log_densities(COLUMNS, frame))
    last = frame[frame["window"] == 1]
    ages, places = last["time"].iloc[-1] - last["time"].to_numpy()[:-1], last[COLUMNS].to_numpy()
    near, anywhere = 1.2 * np.exp(-3 * ages), 1 + 0.1 * np.exp(-ages).sum()
    total = (
        near @ stats.norm(places[:-1], 0.5).pdf(places[-1]).prod(1)
        + anywhere * (abs(places[-1] - [-3, 0]) < 4).all() / 64
    )
    assert densities[-1] == pytest.approx(total / (near.sum() + anywhere))
    # Under its own law, the mean of q(y) / p(y) is 1 for any other law q.
    assert np.mean((abs(frame[COLUMNS] - [-3, 0]) < 4).all(axis=1) / 64 / densities) == pytest.approx(1, abs=0.07)


def test_a_spread_needs_a_place():
    with pytest.raises(ConfigError, match="needs a `place`"):
        simulated()
