"""A column is read, named as unread, or stops the fit if it could change what the rows mean."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.errors import ConfigError, DataError

SIZE = 300


def stream():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"time": rng.exponential(size=SIZE).cumsum(), "type": rng.integers(2, size=SIZE)}).assign(
        x=rng.normal(size=SIZE)
    )


def trials(name):
    """Of 20 rows each, one after another, and each on a clock of its own."""
    events = stream().assign(**{name: np.arange(SIZE) // 20})
    return events.assign(time=events["time"] - events.groupby(name)["time"].transform("min") + 1e-3 * events["x"] ** 2)


def draws(*values):
    return np.random.default_rng(1).choice(values, SIZE)


DOUBTFUL = {
    "mouse": (trials("mouse"), "columns.window=mouse"),
    "TrialID": (trials("TrialID").sort_values("time"), "columns.window=TrialID"),
    "session": (stream().assign(session=np.arange(SIZE) // 100, time=lambda it: it.time + 900 * it.session), "window"),
    "count": (stream().assign(time=np.arange(SIZE) * 60, count=draws(1, 2, 5)), "columns.count=count"),
    "status": (stream().assign(status=draws("done", "censored")), "which rows are events"),
    "alive": (stream().assign(window=np.arange(SIZE) // 20, alive=np.arange(SIZE) % 20 == 19), "which rows are events"),
}
COMMANDS = {
    "hawkes": partial(hawkesdl.fit, learner="hawkes"),
    "as a covariate": partial(hawkesdl.fit, history=True),
    "named covariates": partial(hawkesdl.fit, learner="linear", type_covariates=["x"]),
    "pooled": lambda table: hawkesdl.fit([stream(), table], learner="hawkes"),
    "compare": hawkesdl.compare,
    "sweep": lambda table: hawkesdl.sweep("hawkes", data=table, replicates=2),
}


@pytest.mark.parametrize("column", DOUBTFUL)
def test_a_column_that_could_change_what_the_rows_mean_stops_every_command(column):
    table, remedy = DOUBTFUL[column]
    for command in COMMANDS.values():
        with pytest.raises(DataError, match=f"{column!r}.*{remedy}.*ignored_columns={column}"):
            command(table)


def test_counts_per_period_are_known_under_any_name():
    with pytest.raises(DataError, match="'deaths' looks like a number of events"):
        hawkesdl.fit(pd.DataFrame({"time": np.arange(SIZE), "deaths": draws(0, 1, 4)}), learner="hawkes")


def test_a_covariate_that_only_has_such_a_name_stops_nothing():
    table = stream().assign(count=draws(1, 2, 5), status=draws("gold", "basic"))
    assert hawkesdl.fit(table, learner="linear").model.type_covariates == ("x", "count", "status")
    assert hawkesdl.fit(stream().assign(status=draws(200, 404), weight=draws(60, 75)), learner="hawkes").metrics
    for column in "count", "status":
        with pytest.raises(DataError, match=column):
            hawkesdl.fit(table[["time", column]], learner="hawkes")


def test_each_remedy_works():
    table, fit = trials("mouse"), partial(hawkesdl.fit, learner="linear")
    assert len(fit(table, overrides={"table.columns.window": "mouse"}, holdout=0).memory.windows) == 15
    assert fit(table, type_covariates=["x", "mouse"]).model.type_covariates == ("x", "mouse")
    assert fit(table, overrides=["model.ignored_columns=mouse"]).model.type_covariates == ("x",)
    with pytest.raises(ConfigError, match="Did you mean 'mouse'"):
        fit(table, overrides=["model.ignored_columns=mous"])


def test_other_unread_columns_are_named_and_stop_nothing(capsys):
    table = stream().assign(day=np.arange(SIZE) // 20 % 7, regime=draws("calm", "wild"), outcome_size=2.0)
    for rows in table, table.sample(frac=1, random_state=0), table.sort_values("type"):
        hawkesdl.fit(rows, learner="hawkes")
        said = capsys.readouterr().err
        assert "Columns that are not read: x, day, regime." in said and "Outcomes not read: outcome_size." in said
    hawkesdl.fit(table, learner="linear", type_covariates=["x"])
    assert "Columns that are not read: day, regime." in capsys.readouterr().err
    assert "user" in hawkesdl.fit(stream().assign(user=draws("ann", "bo")), learner="linear").model.type_covariates
