"""A run that is read in chunks, beside the same events in memory. Chunks here hold one day."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.cli.app import run
from hawkesdl.errors import DataError, RunError
from hawkesdl.events.chunks import source
from hawkesdl.events.chunks.row_groups import RowGroups
from hawkesdl.events.chunks.storage import open_events, write_chunks
from hawkesdl.scores import trial
from hawkesdl.workflows.forecasting.origins import backtest_table

DAYS, ORDERS, CHUNK = 10, 600, 600
FEW = {"type_covariates": ["imbalance", "last_sign"], "mark_covariates": ["log_bid_queue", "log_ask_queue"]}
LINEAR = {"learner": "linear", **FEW}
SUMMED = ["log_loss", "type_log_loss", "mark_accuracy", "events", "repeat_accuracy", "training_events_left_out"]


@pytest.fixture(scope="module")
def orders(made_up, tmp_path_factory):
    """In memory, with their `run`."""
    folder = tmp_path_factory.mktemp("days")
    files = made_up.write_days(folder, "lobster", DAYS, ORDERS)
    return hawkesdl.ingest(files, overrides={"ingest.covariates": "basic"}, out=folder / "run")


@pytest.fixture(autouse=True)
def largest_read(monkeypatch):
    """The most events that were read from a run at once."""
    sizes, read = [0], RowGroups.read

    def recorded(self, *arguments):
        rows = read(self, *arguments)
        sizes.append(len(rows) if "type" in rows else 0)
        return rows

    monkeypatch.setattr(source, "CHUNK_VALUES", 64 * CHUNK)
    monkeypatch.setattr(RowGroups, "read", recorded)
    return lambda: max(sizes)


def picked(metrics, names):
    return {name: metrics[name] for name in names}


def test_a_linear_fit_and_its_scores_are_those_of_all_the_events(orders, largest_read, tmp_path, capsys):
    whole = hawkesdl.fit(orders, holdout=0.55, **LINEAR)
    chunked = hawkesdl.fit(orders.run, holdout=0.55, out=tmp_path / "fit", **LINEAR)
    assert "2,700 training events are on disk, in 5 chunks" in capsys.readouterr().err
    assert chunked.metrics["first_fit_events"] < CHUNK
    errors = whole.coefficients["standard_error"]
    assert ((chunked.coefficients["estimate"] - whole.coefficients["estimate"]).abs() < 0.02 * errors).all()
    assert np.allclose(chunked.coefficients["standard_error"], errors, rtol=0.3)
    facts = ["events", "held_out_events", "duration", "log_likelihood", "bic"]
    assert picked(chunked.metrics, facts) == pytest.approx(picked(whole.metrics, facts), abs=0.01)
    assert picked(chunked.origin, ["class_counts", "timed_share"]) == picked(
        whole.origin, ["class_counts", "timed_share"]
    )

    expected = hawkesdl.evaluate(whole)
    for fitted, data in ((chunked.run, None), (chunked, None), (chunked.run, orders.run)):
        found = hawkesdl.evaluate(fitted, data)
        left_out = {"training_events_left_out": 2700 if data else 0}
        assert picked(found.metrics, SUMMED) == pytest.approx(picked(expected.metrics, SUMMED) | left_out, abs=1e-3)
        assert found.metrics["baseline"] == pytest.approx(expected.metrics["baseline"])
        assert found.tables["calibration"].groupby("class")["events"].sum().tolist() == [3300] * 4
    assert 0 < largest_read() <= CHUNK + ORDERS
    pd.testing.assert_frame_equal(hawkesdl.load(chunked.run).holdout.events.frame, whole.holdout.events.frame)


def test_newtons_passes_recover_from_a_sample_that_a_covariate_separates(orders):
    """The counts of the last few milliseconds are nearly always 0."""
    asked = {"learner": "linear", "method": "ratio", "overrides": {"history.scales": [0.5, 50]}}
    whole, chunked = (hawkesdl.fit(data, **asked).metrics for data in (orders, orders.run))
    assert chunked["stopped"] == "converged"
    assert chunked["log_likelihood"] == pytest.approx(whole["log_likelihood"], abs=0.05)


def test_predictions_are_written_a_chunk_at_a_time(orders, largest_read, tmp_path):
    fitted = hawkesdl.fit(orders, out=tmp_path / "fit", **LINEAR)
    expected = fitted.predict(orders)
    pd.testing.assert_frame_equal(fitted.predict(orders.run), expected)
    for name, read in (("p.csv", pd.read_csv), ("p.parquet", pd.read_parquet), ("p.csv", pd.read_csv)):
        assert not run(["predict", str(fitted.run.path), "--data", str(orders.run.path), "--out", str(tmp_path / name)])
        pd.testing.assert_frame_equal(read(tmp_path / name), expected)
    assert 0 < largest_read() <= CHUNK + ORDERS


def test_training_events_are_known_in_any_chunk_and_after_going_on(orders, tmp_path):
    first = hawkesdl.fit(orders.run, holdout="2017-01-09", out=tmp_path / "first", **FEW)
    first = hawkesdl.load(first.run)
    assert first.trained_on(orders.frame).tolist() == [True] * 3000 + [False] * 3000
    copy = orders.frame[1800:2400].drop(columns="window")
    assert first.trained_on(copy.assign(time=copy["time"] + 3600)).all()
    second = hawkesdl.load(hawkesdl.fit(orders.run, start=first, holdout=0, out=tmp_path / "second").run)
    assert len(json.loads((tmp_path / "second/run.json").read_text())["fingerprint_pieces"]) == 10
    with pytest.raises(DataError, match="trained on all 6,000"):
        hawkesdl.evaluate(second, orders.run)


@pytest.mark.parametrize("shift", [0, 3600])
def test_a_training_day_is_known_under_another_date(orders, tmp_path, shift):
    fitted = hawkesdl.fit(orders.run, holdout=0.3, **LINEAR)
    a_year_on = {day: day.replace("2017", "2018") for day in orders.windows["window"]}
    frame, windows = (table.assign(window=table["window"].map(a_year_on)) for table in (orders.frame, orders.windows))
    later = replace(orders, frame=frame.assign(time=frame["time"] + shift), windows=windows, states=None)
    stored = open_events(tmp_path, write_chunks([later], tmp_path))
    assert stored.is_large
    assert fitted.seen_in(stored).tolist() == [True] * 4200 + [False] * 1800


def test_a_saved_fit_outlives_its_ingest_and_an_unsaved_one_says_what_it_lacks(orders, tmp_path):
    copy = shutil.copytree(orders.run.path, tmp_path / "ingest")
    unsaved = hawkesdl.fit(copy, holdout=0.5, **LINEAR)
    expected, saved = hawkesdl.evaluate(unsaved).metrics, unsaved.save(tmp_path / "fit")
    shutil.rmtree(copy)
    for fitted in (saved, hawkesdl.load(saved.run)):
        assert picked(hawkesdl.evaluate(fitted).metrics, SUMMED) == pytest.approx(picked(expected, SUMMED))
        assert fitted.trained_on(orders.frame).sum() == 3000
    with pytest.raises(RunError, match="was moved or changed"):
        hawkesdl.evaluate(unsaved)


def test_a_backtest_takes_every_held_out_day(orders):
    fitted = hawkesdl.fit(orders.run, holdout=0.5, **LINEAR)
    for data in (None, orders.run):
        pd.testing.assert_frame_equal(
            backtest_table(fitted, fitted.config, data, None).windows, orders.windows[5:].reset_index(drop=True)
        )


def test_a_model_of_time_adds_up_its_chunks(orders, largest_read):
    asked = {"method": "mixed", "learner": "linear", "holdout": 0.5, "overrides": {"model.baseline": "constant"}}
    whole, chunked = (hawkesdl.fit(data, **asked, **FEW) for data in (orders, orders.run))
    errors = whole.coefficients["standard_error"]
    assert ((chunked.coefficients["estimate"] - whole.coefficients["estimate"]).abs() < 0.2 * errors).all()
    expected, found = (hawkesdl.evaluate(fitted).metrics for fitted in (whole, chunked))
    names = ["log_likelihood", "poisson_log_likelihood_per_time", "expected_events", "events"]
    assert picked(found, names) == pytest.approx(picked(expected, names), rel=2e-3)
    assert found["ks_statistic"] == pytest.approx(expected["ks_statistic"], abs=0.005)


def test_a_learner_that_cannot_read_chunks_says_so_and_fits_every_event(orders, capsys):
    whole, chunked = (hawkesdl.fit(data, learner="hawkes") for data in (orders, orders.run))
    assert "needs all 4,800 training events in memory" in capsys.readouterr().err
    pd.testing.assert_frame_equal(chunked.coefficients, whole.coefficients)


def test_one_long_window_is_scored_in_pieces_that_add_up(monkeypatch):
    fitted = hawkesdl.fit(hawkesdl.simulate(horizon=500), learner="linear")
    expected = hawkesdl.evaluate(fitted).metrics
    monkeypatch.setattr(trial, "PIECE_EVENTS", 900)
    found = hawkesdl.evaluate(fitted).metrics
    names = ["events", "log_loss", "accuracy", "risk", "risk_standard_error", "expected_risk"]
    assert picked(found, names) == pytest.approx(picked(expected, names))
    assert 0 < abs(found["l2_error"] / expected["l2_error"] - 1) < 0.1
