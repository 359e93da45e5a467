"""Learners that read a large source in chunks must gain from all of it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, rel_entr

from hawkesdl.events.chunks import source
from hawkesdl.events.chunks.storage import open_events, write_chunks
from hawkesdl.events.classes import Classes
from hawkesdl.events.history import with_history
from hawkesdl.events.table import EventTable
from hawkesdl.learners.registry import find_learner
from hawkesdl.learners.settings import NetworkSettings
from hawkesdl.learners.specification import Specification
from hawkesdl.models.settings import ModelSettings

DAYS, EVENTS = 12, 1500
NAMES = ("a", "b", "c", "d", "rare_day")


def days(count, seed, strength=1):
    """With the chance of type 1. `rare_day` is other than 0 on a single day, which the first chunk lacks."""
    rng, size = np.random.default_rng(seed), count * EVENTS
    frame = pd.DataFrame(rng.normal(size=(size, 4)), columns=NAMES[:4])
    frame = frame.assign(window=np.arange(size) // EVENTS, time=np.sort(rng.random((count, EVENTS)), 1).ravel())
    frame = frame.assign(rare_day=(frame["window"] == 1) * 1.0, window=frame["window"].astype(str))
    chances = expit(strength * (np.sin(1.5 * frame["a"]) + frame["b"] * frame["c"] / 2))
    windows = pd.DataFrame({"window": np.arange(count).astype(str), "start": 0.0, "end": 1.0})
    return EventTable(frame.assign(type=(rng.random(size) < chances).astype(int)), windows), chances.to_numpy()


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_VALUES", 64 * 2 * EVENTS)
    return lambda events: open_events(tmp_path, write_chunks([events], tmp_path))


def specification(names, learner="network", **network):
    model = ModelSettings(learner=learner, type_covariates=names, mark_covariates=())
    return Specification(Classes((0, 1)), model, NetworkSettings(**network))


def excess_loss(model, strength=1):
    fresh, chances = days(3, 1, strength)
    fitted = np.exp(model.log_probabilities(with_history(fresh.frame, model.history)))
    return rel_entr(np.column_stack([1 - chances, chances]), fitted).sum(1).mean()


@pytest.mark.parametrize("learner", ["network", "recurrent"])
def test_descent_through_the_chunks_improves_on_the_first_fit(stored, monkeypatch, learner):
    module, fits = find_learner(learner).imported(), []

    def recorded(*arguments, fit=module._fit_table, **keywords):
        fits.append(fit(*arguments, **keywords))
        return fits[-1]

    monkeypatch.setattr(module, "_fit_table", recorded)
    model = find_learner(learner).fit(stored(days(DAYS, 0)[0]), specification(NAMES, learner, ensemble=1))
    assert model.summary()["chunks"] == 6
    flags = days(2, 1)[0].frame
    logs = [model.log_probabilities(with_history(flags.assign(rare_day=flag), model.history)) for flag in (0.0, 1.0)]
    assert (logs[0] != logs[1]).any()
    assert excess_loss(model) < 0.6 * excess_loss(fits[0])


def test_a_pass_learns_nothing_from_noise(stored):
    model = find_learner("network").fit(stored(days(DAYS, 0, strength=0)[0]), specification(NAMES))
    assert excess_loss(model, strength=0) < 5e-4


def test_the_bins_of_all_chunks_give_the_fit_of_all_the_events(stored):
    events, asked = days(DAYS, 0)[0], specification(("a",))
    chunked, whole = (find_learner("network").fit(given, asked) for given in (stored(events), events))
    assert [(head["plan"], head["events"]) for head in chunked.summary()["heads"]] == [("binned", len(events))]
    chances = [np.exp(model.log_probabilities(events.frame)) for model in (chunked, whole)]
    assert np.abs(chances[0] - chances[1]).mean() < 0.006  # a fit of one chunk is 0.01 to 0.02 away


def test_a_pass_keeps_the_bounds_of_the_papers_network(stored):
    asked = specification(NAMES, depth=1, width=8, max_nonzero=40, max_weight=1.5, ensemble=1)
    model = find_learner("network").fit(stored(days(DAYS, 0)[0]), asked)
    weights = model.functions[0].stacks[0].weights
    assert model.summary()["stopped"] == "end of the pass"
    assert weights.count_nonzero() <= 40 and weights.abs().max() <= 1.5


def test_a_head_that_merges_in_the_sample_but_not_in_a_chunk_goes_on_by_descent(stored):
    events, names = days(DAYS, 0)[0], NAMES[:4]
    frame, first_chunk = events.frame, stored(events).parts(spread=True)[0].astype(str)
    continuous = frame["window"].isin(first_chunk) & (np.random.default_rng(0).random(len(frame)) < 0.2)
    for name in names:
        frame[name] = frame[name].where(continuous, np.sign(frame[name]))
    (head,) = find_learner("network").fit(stored(events), specification(names, ensemble=1)).summary()["heads"]
    assert (head["plan"], head["stopped"], head["rows"]) == ("blend", "end of the pass", len(events))
