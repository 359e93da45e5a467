"""Which delays the default finds, and where it finds none."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import hawkesdl
from hawkesdl.config.tree import load_config
from hawkesdl.errors import ConfigError
from hawkesdl.workflows.specifying.problem import specify

FRAMES = 6000


def drawn(rng, log_rates, **covariates):
    counts = rng.poisson(0.25 * np.exp(log_rates) / np.exp(log_rates).mean())
    times = np.sort(np.arange(FRAMES).repeat(counts) + rng.random(counts.sum()))
    return pd.DataFrame({"time": times}), pd.DataFrame({"time": np.arange(FRAMES), **covariates})


def smooth(rng, memory):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=FRAMES))


def delays_of(events, states, share=1.0, **changes):
    dataset = hawkesdl.read_events(events, states=states)
    config = load_config(None, {f"model.{key}": value for key, value in changes.items()}, method="likelihood")
    return specify(dataset, config, int(share * len(dataset))).specification.delays


@pytest.mark.parametrize("frames", [2, 45])
def test_a_sharp_delay_is_found_in_its_own_covariate(frames):
    rng = np.random.default_rng(frames)
    x, other = rng.normal(size=(2, FRAMES))
    delays = delays_of(*drawn(rng, np.roll(x, frames) + other / 2, x=x, other=other))
    assert f"x_delay_{frames}s" in delays.names
    assert delays.covariates == ("x",)


def test_a_slow_decay_is_found_in_states_that_are_written_only_at_changes():
    rng = np.random.default_rng(0)
    ads = 1.0 * (rng.random(FRAMES) < 0.01)
    effect = lfilter([1.2], [1, -0.97], ads)
    events, states = drawn(rng, effect, ads=ads)
    delays = delays_of(events, states[states["ads"].diff() != 0])
    frame = delays.added_to(hawkesdl.read_events(events, states=states)).states
    design = frame[["ads", *delays.names]].assign(constant=1)
    truth = effect[frame["time"].astype(int).clip(upper=FRAMES - 1)]
    assert np.var(truth - design @ np.linalg.lstsq(design, truth)[0]) < 0.25 * np.var(truth)


@pytest.mark.parametrize("cause", ["nothing", "at once", "bursts", "cycle", "offspring"])
def test_no_delay_is_found_where_there_is_none(cause):
    rng, phase = np.random.default_rng(1), np.arange(FRAMES) / 15
    x = smooth(rng, 0.9) + 2 * np.sin(phase) * (cause == "cycle")
    log_rates = {"nothing": 0 * x, "bursts": x / 2 + smooth(rng, 0.99), "cycle": np.sin(phase - 1)}.get(cause, x)
    events, states = drawn(rng, log_rates, x=x)
    if cause == "offspring":
        children = events.sample(frac=0.6, random_state=rng)
        events = pd.concat([events, children + rng.exponential(8, children.shape)]).query("time < @FRAMES")
    assert delays_of(events, states) is None


def test_held_out_events_and_their_states_have_no_say():
    rng = np.random.default_rng(2)
    x = rng.normal(size=FRAMES)
    events, states = drawn(rng, np.where(np.arange(FRAMES) < FRAMES / 2, np.roll(x, 2), np.roll(x, 5)), x=x)
    delays = delays_of(events, states, 0.4)
    assert "x_delay_2s" in delays.names
    assert "x_delay_5s" not in delays.names
    assert delays_of(events, states.assign(x=x * np.where(states["time"] < FRAMES / 2, 1, 99)), 0.4) == delays


def test_states_that_the_events_move_are_not_searched():
    rng = np.random.default_rng(3)
    x = rng.normal(size=2000)
    times = (rng.exponential(size=2000) * np.exp(-np.roll(x, 3))).cumsum()
    events, states = pd.DataFrame({"time": times}), pd.DataFrame({"time": np.append(0, times[:-1]), "x": x})
    assert delays_of(events, states) is None


def test_a_setting_names_the_delays_or_turns_the_search_off():
    rng = np.random.default_rng(4)
    x = rng.normal(size=FRAMES)
    events, states = drawn(rng, np.roll(x, 2), x=x, y=x[::-1])
    assert delays_of(events, states, delays=False) is None
    assert delays_of(events, states, delays={"x": [1.5, [2, 4]]}).names == ("x_delay_1.5s", "x_delay_2-4s")
    with pytest.raises(ConfigError, match="states lack"):
        delays_of(events, states, delays={"z": [1]})
    with pytest.raises(ConfigError, match="does not read"):
        delays_of(events, states, delays={"x": [1]}, type_covariates=["y"])
