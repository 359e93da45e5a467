import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.errors import DataError, RunError
from hawkesdl.runs import store

QUICK = {"learner": "linear"}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def simulated():
    return hawkesdl.simulate(horizon=60)


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    pressure = random.normal(size=500)
    return pd.DataFrame(
        {
            "time": np.cumsum(random.exponential(size=500)),
            "type": np.where(pressure + random.logistic(size=500) > 0, "buy", "sell"),
            "mark": random.integers(2, size=500),
            "pressure": pressure,
        }
    )


def test_nothing_is_written_unless_asked(table):
    before = table.copy()
    hawkesdl.fit(table, history=True, **QUICK).predict(table)
    hawkesdl.fit(None, {"simulation": {"horizon": 30}}, **QUICK)
    assert list(Path().iterdir()) == []
    pd.testing.assert_frame_equal(table, before)


def test_a_seed_fixes_a_simulation_and_its_run_repeats_it(simulated):
    saved = hawkesdl.simulate(horizon=60, out="saved")
    for again in (saved, hawkesdl.load("saved"), hawkesdl.simulate("saved/config.yaml")):
        pd.testing.assert_frame_equal(again.frame, simulated.frame)
        assert again.truth == simulated.truth
    assert not hawkesdl.simulate(horizon=60, seed=1).frame["time"].isin(simulated.frame["time"]).any()


def test_a_simulation_is_fitted_whole_on_its_own_covariates(simulated):
    fitted = hawkesdl.fit(simulated, **QUICK)
    assert (fitted.holdout, fitted.truth, fitted.metrics["events"]) == (None, simulated.truth, len(simulated))
    assert (fitted.model.type_covariates, fitted.model.mark_covariates) == (("x0", "x1"), ("y",))


def test_a_table_keeps_its_last_fifth_aside_and_says_so(table, capsys):
    fitted = hawkesdl.fit(table, **QUICK)
    assert fitted.truth is None
    assert fitted.holdout.events.frame["time"].tolist() == table["time"][400:].tolist()
    assert fitted.trained_on(table).tolist() == [True] * 400 + [False] * 100
    printed = capsys.readouterr()
    assert ("covariates: pressure" in printed.err, "last 20%" in printed.err, printed.out) == (True, True, "")


@pytest.mark.parametrize("history", [None, True])
def test_held_out_events_do_not_touch_the_model(table, history):
    changed = pd.concat([table[:400], table[400:].assign(time=1e5 + 1e4 * np.arange(100), type="buy", pressure=50.0)])
    first, second = (hawkesdl.fit(events, history=history, **QUICK).predict(table) for events in (table, changed))
    pd.testing.assert_frame_equal(first, second)


def test_data_wins_over_the_config_which_wins_over_the_latest_run(table):
    latest = hawkesdl.simulate(horizon=20, out=True)
    table[:300].to_csv("own.csv", index=False)
    process = {"simulation": {"horizon": 40}}

    def events(data, config):
        return hawkesdl.fit(data, config, holdout=0, **QUICK).metrics["events"]

    assert events(table, process | {"data": "own.csv"}) == 500
    assert events(None, process | {"data": "own.csv"}) == 300
    assert events(None, process) == len(hawkesdl.simulate(process))
    assert events(None, None) == len(latest)
    assert hawkesdl.fit(table, process, **QUICK).truth is None


def test_a_saved_fit_outlives_its_data_and_its_place(table):
    table.to_parquet("events.parquet")
    fitted = hawkesdl.fit("events.parquet", history=True, overrides={"network.ensemble": 1}, out="first")
    Path("events.parquet").unlink()
    shutil.move("first", "moved")
    loaded = hawkesdl.load("moved")
    pd.testing.assert_frame_equal(loaded.predict(table), fitted.predict(table))
    pd.testing.assert_frame_equal(loaded.holdout.events.frame, fitted.holdout.events.frame)
    assert loaded.trained_on(table).sum() == 400
    assert loaded.save("copy").run.record["files"].keys() == loaded.run.record["files"].keys()


def test_a_fits_config_repeats_it(table):
    table.to_csv("events.csv", index=False)
    fitted = hawkesdl.fit("events.csv", history=True, holdout=0.3, seed=4, out="fit", **QUICK)
    pd.testing.assert_frame_equal(hawkesdl.fit(None, "fit/config.yaml").predict(table), fitted.predict(table))


def test_the_holdout_keeps_the_past_of_its_own_window_only(table):
    holdout = hawkesdl.fit(table.assign(window=np.arange(500) // 150), holdout=0.3, **QUICK).holdout
    assert (len(holdout.context), holdout.scored[0], len(holdout.events)) == (200, 50, 150)


def test_later_dates_are_read_on_the_clock_of_the_fit(table):
    dated = table.assign(time=pd.Timestamp("2024-03-01") + pd.to_timedelta(table["time"], "h"))
    fitted = hawkesdl.fit(dated, **QUICK)
    later = hawkesdl.read_events(dated[300:], {"table": fitted.reading})
    assert fitted.trained_on(later.frame).tolist() == [True] * 100 + [False] * 100


def test_history_joins_named_covariates_and_can_be_dropped(table):
    fitted = hawkesdl.fit(table, type_covariates=[], mark_covariates=["pressure"], history=True, **QUICK)
    assert fitted.model.type_covariates == fitted.model.history.names
    events = hawkesdl.read_events(table, history=True)
    pd.testing.assert_frame_equal(
        hawkesdl.fit(events, history=False, **QUICK).predict(table), hawkesdl.fit(table, **QUICK).predict(table)
    )


def test_predictions_keep_the_order_and_index_of_their_rows(table):
    fitted = hawkesdl.fit(table, **QUICK)
    shuffled = table.sample(frac=1, random_state=0)[["pressure"]]
    predictions = fitted.predict(shuffled)
    assert list(predictions) == ["p_buy_0", "p_buy_1", "p_sell_0", "p_sell_1"]
    pd.testing.assert_frame_equal(predictions, fitted.predict(table).loc[shuffled.index])


def test_a_process_of_python_functions_is_a_truth_only_in_memory():
    types = {"a": {"intensity": lambda: 1.0, "bound": 1}, "b": {"intensity": 2}}
    events = hawkesdl.simulate({"simulation": {"horizon": 50, "types": types}}, out="saved")
    assert hawkesdl.fit(events, **QUICK).truth is not None
    assert hawkesdl.fit("saved", **QUICK).truth is None


def test_changed_weights_are_refused(simulated):
    hawkesdl.fit(simulated, out="fit", **QUICK)
    weights = next(Path("fit").glob("*.safetensors"))
    weights.write_bytes(weights.read_bytes()[:-4] + b"\1\2\3\4")
    with pytest.raises(RunError, match="damaged"):
        hawkesdl.load("fit")


def test_a_refused_fit_leaves_no_run(table):
    with pytest.raises(DataError, match="outcome"):
        hawkesdl.fit(table.assign(size=table["time"] % 1), out=True)
    assert store.all_runs() == []


@pytest.mark.parametrize(("learner", "effect"), [("network", "nearest end"), ("linear", "extrapolates")])
def test_covariates_beyond_the_range_of_training_are_reported(learner, effect, capsys):
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"time": np.arange(60), "type": rng.integers(2, size=60), "x": rng.random(60)})
    fitted = hawkesdl.fit(events, learner=learner, holdout=0)
    fitted.predict(events)
    assert "lie beyond" not in capsys.readouterr().err
    fitted.predict(events.assign(x=events["x"] + 5))
    assert re.search(f"100% of the values of 'x' lie beyond .* {effect}", capsys.readouterr().err)
