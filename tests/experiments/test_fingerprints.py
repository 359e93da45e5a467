import io

import numpy as np
import pandas as pd
import pytest

from hawkesdl.events.classes import Classes
from hawkesdl.experiments.fingerprints import Fingerprints

TYPES = Classes((0, 1))
CLOCKS = {
    "fine": lambda random: np.cumsum(random.exponential(size=4000)),
    "unix": lambda random: 1.7e9 + np.cumsum(random.exponential(size=4000)),
    "milliseconds": lambda random: np.cumsum(random.exponential(0.05, size=4000)).round(3),
    "row numbers": lambda random: np.arange(4000.0),
}


def events(clock, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {"time": CLOCKS[clock](random), "type": random.integers(2, size=4000), "x": random.random(4000)}
    )


@pytest.mark.parametrize("clock", CLOCKS)
def test_training_events_are_recognised_after_a_trip_through_csv(clock):
    table = events(clock, 0)
    prints = Fingerprints.of(table[:3000], TYPES, ("x",))
    resaved = pd.read_csv(io.StringIO(table.to_csv()))
    assert prints.seen(resaved, TYPES).tolist() == [True] * 3000 + [False] * 1000
    assert prints.seen(resaved[2999:], TYPES).tolist() == [True] + [False] * 1000
    assert prints.seen(resaved[5:8], TYPES).all()


@pytest.mark.parametrize("clock", CLOCKS)
def test_other_events_on_the_same_clock_are_not(clock):
    prints = Fingerprints.of(events(clock, 0), TYPES, ("x",))
    assert not prints.seen(events(clock, 1), TYPES).any()


def test_a_random_split_is_recognised():
    table = events("fine", 0)
    chosen = np.random.default_rng(1).random(len(table)) < 0.5
    assert (Fingerprints.of(table[chosen], TYPES, ("x",)).seen(table, TYPES) == chosen).all()
