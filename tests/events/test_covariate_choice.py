from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hawkesdl.errors import HawkesError
from hawkesdl.events.covariate_choice import choose_covariates
from hawkesdl.events.reader import read_events

SIZE = 2000
RANDOM = np.random.default_rng(0)
TYPES, MARKS = RANDOM.integers(0, 2, (2, SIZE))
NOISE = RANDOM.normal(size=SIZE)


def table(**columns):
    return read_events(pd.DataFrame({"time": np.arange(SIZE), "type": TYPES, "mark": MARKS} | columns))


def test_asked_covariates_win_over_listed_ones_which_win_over_the_rest():
    events = table(x=NOISE, y=NOISE, outcome_size=NOISE)
    assert choose_covariates(events) == (("x", "y"), ("x", "y"))
    listed = replace(events, type_covariates=("x",), mark_covariates=("y",))
    assert choose_covariates(listed) == (("x",), ("y",))
    assert choose_covariates(listed, [], {"1": ["X"]}) == ((), {0: ("y",), 1: ("x",)})
    assert choose_covariates(table()) == ((), ())


@pytest.mark.parametrize("name", ["size", "Price", "tradeVolume", "magnitude"])
def test_an_outcome_is_an_input_only_by_name(name):
    events = table(**{name: NOISE})
    with pytest.raises(HawkesError, match=f"'{name}' looks like an outcome"):
        choose_covariates(events)
    assert choose_covariates(events, [name], []) == ((name,), ())


@pytest.mark.parametrize(
    ("for_types", "for_marks", "message"),
    [
        (["imbalanse"], None, "Did you mean 'imbalance'"),
        (["mark"], None, "the event itself"),
        (None, ["outcome_size"], "the event itself"),
        (None, {2: ["imbalance"]}, "type '2'"),
    ],
)
def test_wrong_names_are_refused(for_types, for_marks, message):
    with pytest.raises(HawkesError, match=message):
        choose_covariates(table(imbalance=NOISE, outcome_size=NOISE), for_types, for_marks)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"order-{row}" for row in range(SIZE)], "identifier"),
        (np.arange(SIZE) + 500, "identifier"),
        (pd.date_range("2024", periods=SIZE), "dates"),
        (np.where(TYPES, "buy", "sell"), "gives the type away"),
        ((2 * TYPES - 1) * np.exp(NOISE), "gives the type away"),
        (MARKS * (2 * TYPES - 1), "gives the mark away"),
        (MARKS * np.exp(NOISE), "gives the mark away"),
    ],
)
def test_a_column_that_is_no_covariate_is_named(values, message):
    with pytest.raises(HawkesError, match=f"'suspect'.*{message}"):
        choose_covariates(table(x=NOISE, suspect=values))


@pytest.mark.parametrize(
    "columns",
    [
        {"x": 5 * TYPES + NOISE},
        {"x": np.where(np.abs(NOISE) > 2.8, 1 - TYPES, TYPES)},
        {"x": NOISE, "type": (NOISE > 3).astype(int)},
        {"x": np.linspace(0, 1, SIZE), "type": np.arange(SIZE) // 1000},
        {"bid_size": NOISE, "constant": 1.0, "empty": np.nan},
    ],
)
def test_strong_but_honest_covariates_pass(columns):
    assert set(choose_covariates(table(**columns))[0]) == set(columns) - {"type"}
