"""A learner that is given a known factor on the rates must fit what remains."""

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.events.between.features import at_nodes
from hawkesdl.events.between.quadrature import Rule, place_nodes
from hawkesdl.events.classes import Classes
from hawkesdl.learners.registry import find_learner
from hawkesdl.learners.specification import Specification

RATES, WINDOWS, LENGTH = np.array([1.0, 2.0]), 40, 40
LEVELS = np.random.default_rng(0).uniform(0.3, 3, (WINDOWS, 2))


def factors(windows, ages, columns):
    """Near 1 just after an event, and near the window's level later."""
    return 1 + (LEVELS[windows, :columns] - 1) * -np.expm1(-5 * ages)[:, None]


def drawn(columns):
    random, rows = np.random.default_rng(1), []
    for window in range(WINDOWS):
        latest = -np.inf
        for time in np.sort(random.uniform(0, LENGTH, random.poisson(3 * RATES.sum() * LENGTH))):
            code = int(random.random() > RATES[0] / RATES.sum())
            if 3 * random.random() < factors([window], np.array([time - latest]), columns)[0, code % columns]:
                rows.append((window, latest := time, code))
    return pd.DataFrame(rows, columns=["window", "time", "type"])


@pytest.mark.parametrize("columns", [pytest.param(1, marks=pytest.mark.slow), 2])
@pytest.mark.parametrize("learner", ["linear", "recurrent", "network"])
def test_a_factor_that_moves_between_events_leaves_constant_rates(learner, columns):
    def offset(events, nodes):
        latest = events.frame["time"].to_numpy()[nodes.seen - 1]
        ages = np.where(nodes.seen > events.window_edges()[nodes.windows], nodes.times - latest, np.inf)
        assert (ages >= 0).all()
        return factors(nodes.windows, ages, columns)

    options = {"method": "likelihood", "holdout": 0, "history": True, "overrides": {"table.window_length": LENGTH}}
    plain = hawkesdl.fit(drawn(columns), learner="linear", **options)
    events = hawkesdl.read_events(drawn(columns), history=True, overrides=options["overrides"])
    settings = plain.config.model.model_copy(update={"learner": learner})
    specification = Specification(Classes.of(events.frame), settings, offset=offset)
    model = find_learner(learner).fit(events, specification)

    def errors(model):
        nodes = place_nodes(events, Rule(1, 0), np.random.default_rng(2), model.history, False)
        logs = model.log_intensities(at_nodes(events, nodes, model.type_covariates, model.history)) - np.log(RATES)
        return np.average(np.abs(logs), 0, nodes.weights)

    assert errors(model).max() < 0.12 < 0.2 < errors(plain.model).max()
