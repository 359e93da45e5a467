from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hawkesdl.errors import DataError
from hawkesdl.events.between.features import at_events, at_nodes, timed_rows
from hawkesdl.events.between.quadrature import Rule, place_nodes
from hawkesdl.events.history import History
from hawkesdl.events.split import HeldOut
from hawkesdl.events.table import EventTable, Observed

FAST = History(types=(0,), scales=(0.001, 1.0), log=False, strict=True)
ACCURATE, CHEAP = Rule(30, 10**6, paired=True), Rule(1, 0)


def table(times, end, states=None, **more):
    windows = pd.DataFrame({"window": [0], "start": [0.0], "end": [end]})
    return EventTable(pd.DataFrame({"time": times, "type": 0}), windows, states, **more)


def bursts(size=300):
    random = np.random.default_rng(0)
    return np.cumsum(random.exponential(1, size) * random.choice([0.001, 5], size))


def integrals(events, rule, names, history=None, first=0, seed=0):
    events = HeldOut.between(events, first).context
    nodes = place_nodes(events, rule, np.random.default_rng(seed), history, events.states is not None)
    return nodes.weights @ at_nodes(events, nodes, names, history)[list(names)].to_numpy(float)


def decayed_area(times, start, end):
    """The integral over (start, end] of the decayed counts of FAST."""
    times, scales = times[:, None], np.array(FAST.scales)
    return (scales * (np.exp(-(start - times).clip(0) / scales) - np.exp(-(end - times) / scales))).sum(0)


def test_a_millisecond_decay_is_resolved_also_after_a_cut():
    times = bursts()
    events = table(times, times[-1] + 2)
    for first, start in [(0, 0), (200, times[199])]:
        found = integrals(events, ACCURATE, FAST.names, FAST, first)
        assert found == pytest.approx(decayed_area(times, start, times[-1] + 2), rel=2e-3)


def test_few_nodes_are_unbiased_where_the_values_at_events_are_not():
    times = bursts()
    events, exact = table(times, times[-1]), decayed_area(times, 0, times[-1])
    draws = np.array([integrals(events, CHEAP, FAST.names, FAST, seed=seed) for seed in range(200)])
    errors = draws.std(0) / 200**0.5
    assert (np.abs(draws.mean(0) - exact) < 4 * errors).all()
    assert (errors < 0.01 * exact).all()
    assert (np.diff(times, prepend=0) @ FAST.at_events(events).to_numpy() < 0.5 * exact).all()


def test_states_are_exact_in_each_window_from_the_first_one_known():
    states = pd.DataFrame({"time": [1.0, 2, 7, -5, 3, 20], "window": [0, 0, 0, 1, 1, 1], "x": [1.0, 10, 100, 2, 20, 9]})
    frame = pd.DataFrame({"time": [2.0, 8.3, 4.1], "type": 0, "window": [0, 0, 1]})
    events = EventTable(frame, pd.DataFrame({"window": [0, 1], "start": 0.0, "end": [10.0, 5]}), states)
    assert integrals(events, Rule(0.1, 100), ["x"]) == pytest.approx(1 + 50 + 300 + 6 + 40)
    assert integrals(events, Rule(0.1, 100), ["x"], first=1) == pytest.approx(50 + 300 + 6 + 40)
    assert at_events(events, ["x"], None)["x"].tolist() == [1, 100, 20]  # a change at the event's time comes after it


def test_sampled_states_ignore_the_values_at_events():
    random = np.random.default_rng(0)
    states = pd.DataFrame({"time": (np.arange(20_000) + random.random(20_000)) / 200, "x": random.normal(size=20_000)})
    events = table(np.sort(random.uniform(0, 100, 5000)), 100, states, states_sampled=True)
    events = replace(events, frame=events.frame.assign(x=3.0))
    assert abs(integrals(events, Rule(1, 10**6), ["x"])[0] / 100) < 0.03


def test_the_state_of_each_event_has_a_node_however_brief():
    times = bursts(50)
    changes = np.sort(np.concatenate([[0], times - 1e-7, times]))
    events = table(times, times[-1], pd.DataFrame({"time": changes, "x": np.arange(101) % 2}))
    assert integrals(events, CHEAP, ["x"]) == pytest.approx(50e-7, rel=1e-4)


@pytest.mark.parametrize("tick", [0.001, 1 / 30, 1, 86_400])
def test_on_a_coarse_clock_nodes_see_what_events_see(tick):
    times = 1e5 * tick + tick * np.sort(np.random.default_rng(0).integers(1, 1000, 600))
    events = table(times, times[-1], observed=Observed(tick=tick))
    events.windows.loc[0, "start"] = times[0]
    history = History(types=(0,), scales=(tick,), gap=True, strict=True)
    nodes = place_nodes(events, CHEAP, np.random.default_rng(0), history, False)
    between = np.exp(at_nodes(events, nodes, history.names, history)["history_gap"]) / tick
    at = np.exp(at_events(events, history.names, history)["history_gap"].iloc[timed_rows(events, False)]) / tick
    assert set(between.round(2)) >= {value for value in at.round(2) if value < 4}
    assert np.allclose(between % 1, 0.01, atol=1e-3)


def test_a_covariate_known_only_at_events_is_refused():
    with pytest.raises(DataError, match=r"'x' is known only at the events.*--states"):
        at_events(table([1.0], 2), ["x"], None)


def errors_at_a_peak(events, rule, history, clock):
    """Of the integral of a narrow normal density over each gap. clock: from a time and the start of its gap."""
    nodes = place_nodes(events, rule, np.random.default_rng(0), history, False)
    times = events.frame["time"].to_numpy()
    lows, edges = events.previous(times, 0), events.window_edges()
    inner = nodes.take(nodes.seen < edges[nodes.windows + 1])
    density = stats.norm.pdf(clock(inner.times, lows[inner.seen]) % 10, 4, 0.01)

    def passed(values):
        return values // 10 + stats.norm.cdf(values % 10, 4, 0.01)

    exact = passed(clock(times, lows)) - passed(clock(lows, lows))
    return np.abs(np.bincount(inner.seen, inner.weights * density, len(times)) - exact)


@pytest.mark.parametrize("peak", ["age", "trial", "cycle"])
def test_a_narrow_peak_is_resolved_in_every_gap(peak):
    random, rule = np.random.default_rng(0), Rule(2, 0, paired=True)
    times = np.sort(np.column_stack([random.normal(4, 0.01, (1000, 2)), random.uniform(0, 10, (1000, 3))]))
    if peak == "age":
        times = random.normal(4, 0.01, 5000).cumsum()
        errors = errors_at_a_peak(table(times, times[-1]), rule, FAST, np.subtract)
    elif peak == "trial":
        frame = pd.DataFrame({"time": times.ravel(), "type": 0, "window": np.arange(1000).repeat(5)})
        events = EventTable(frame, pd.DataFrame({"window": range(1000), "start": 0.0, "end": 10.0}))
        errors = errors_at_a_peak(events, rule, None, lambda times, _: times)
    else:
        events = table((times + 10 * np.arange(1000)[:, None]).ravel(), 10_000)
        errors = errors_at_a_peak(events, replace(rule, periods=(10,)), None, lambda times, _: times)
    assert errors.mean() < 0.003


def test_events_without_a_peak_get_no_further_nodes():
    events = table(np.random.default_rng(0).exponential(1, 5000).cumsum(), 6000)
    plain, watchful = (
        place_nodes(events, Rule(2, 0, True, periods), np.random.default_rng(0), None, False) for periods in ((), (10,))
    )
    assert len(plain) == len(watchful)
