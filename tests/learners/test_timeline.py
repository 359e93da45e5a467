import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.errors import DataError
from hawkesdl.events.between.quadrature import Rule, place_nodes
from hawkesdl.events.history import History
from hawkesdl.events.table import EventTable, Observed


def two_clocks():
    """Times in whole seconds, but for a few that are exact."""
    rng = np.random.default_rng(0)
    times = rng.exponential(1, 1500).cumsum()
    return np.sort(np.where(rng.random(len(times)) < 0.03, times, np.floor(times)))


def test_a_likelihood_with_no_maximum_is_refused():
    causes = np.random.default_rng(0).exponential(5, 700).cumsum()
    with pytest.raises(DataError, match="exactly 1 s after"):
        hawkesdl.fit(pd.DataFrame({"time": np.append(causes, causes + 1)}), method="likelihood")


def test_nodes_resolve_a_spike_at_a_recurring_gap():
    times = two_clocks().round(3)
    windows = pd.DataFrame({"window": [0], "start": times[:1], "end": times[-1:]})
    events = EventTable(pd.DataFrame({"time": times, "type": 0}), windows, observed=Observed(tick=0.001))
    history = History(types=(0,), marks=None, scales=(1.0,))
    nodes = place_nodes(events, Rule(2, 0), np.random.default_rng(0), history, False)
    on_spike = np.isclose(nodes.times - times[nodes.seen - 1], 1, atol=1e-6)
    assert on_spike.sum() > 300
    assert nodes.weights[on_spike].sum() == pytest.approx(0.001 * (np.diff(times) > 0.9995).sum(), rel=0.1)
