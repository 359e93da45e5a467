import json

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.cli.app import run
from hawkesdl.errors import ConfigError, DataError
from hawkesdl.workflows.fits.scoring import score_fit
from hawkesdl.workflows.fits.scoring_set import choose_scoring_set

LINEAR = {"learner": "linear", "device": "cpu"}


@pytest.fixture(scope="module")
def simulated():
    return hawkesdl.simulate(horizon=200)


@pytest.fixture(scope="module")
def table(simulated):
    return simulated.frame.copy()


@pytest.fixture(scope="module")
def table_fit(table):
    return hawkesdl.fit(table, holdout=0.25, history=True, **LINEAR)


def test_a_simulation_is_scored_on_a_fresh_sample_with_its_figures(simulated, tmp_path, capsys):
    fitted = hawkesdl.fit(simulated, method="one-step", out=tmp_path / "fit", **LINEAR)
    assert run(["evaluate", str(tmp_path / "fit"), "--out", str(tmp_path / "scores"), "--device", "cpu"]) == 0
    saved = hawkesdl.load(tmp_path / "scores")
    assert f"{saved.metrics['log_loss']:.4f}" in capsys.readouterr().out
    for suffix in "parquet", "png", "pdf":
        names = {path.stem for path in saved.path.glob(f"*.{suffix}")}
        assert names == {"calibration", "figure1_log_ratios", "figure4_probabilities"}
    light = score_fit(fitted, choose_scoring_set(fitted, fitted.config), fitted.config, figures=False).metrics
    assert light["events"] != len(simulated)
    for name in "log_loss", "type_log_loss", "accuracy", "risk", "expected_risk", "l2_error", "linf_error":
        assert light[name] == pytest.approx(saved.metrics[name])
    assert hawkesdl.evaluate(fitted, seed=1).metrics["risk"] != light["risk"]


def test_other_simulations_carry_their_truth_and_the_training_one_is_replaced(simulated):
    fitted = hawkesdl.fit(simulated, method="ratio", **LINEAR)
    assert hawkesdl.evaluate(fitted, simulated).metrics["scored_on"] == "fresh sample"
    other = hawkesdl.simulate(horizon=100, seed=5)
    metrics = hawkesdl.evaluate(fitted, other).metrics
    assert (metrics["events"], metrics["log_loss"], list(metrics["risk_by_head"])) == (len(other), None, ["type"])
    shares = (simulated.frame["type"].value_counts() + 0.5) / (len(simulated) + 2)
    assert metrics["baseline"]["type_log_loss"] == pytest.approx(-np.log(other.frame["type"].map(shares)).mean())


def test_a_self_exciting_process_has_risks_but_no_grid():
    fitted = hawkesdl.fit(hawkesdl.simulate("hawkes", horizon=100), history=True, **LINEAR)
    result = hawkesdl.evaluate(fitted)
    assert result.metrics["expected_risk"] > 0
    assert ("l2_error" in result.metrics, list(result.tables)) == (False, ["calibration"])


def test_the_holdout_is_scored_with_the_training_events_as_its_past(table, table_fit):
    metrics, cut = hawkesdl.evaluate(table_fit).metrics, table_fit.metrics["events"]
    predictions = table_fit.predict(table)
    chances = [predictions.at[event.Index, f"p_{event.type}_{event.mark}"] for event in table[cut:].itertuples()]
    assert (metrics["events"], metrics["scored_on"]) == (len(table) - cut, "holdout")
    assert metrics["log_loss"] == pytest.approx(-np.log(chances).mean())
    assert "risk" not in metrics


def test_training_events_in_a_copy_or_an_overlap_are_left_out(table, table_fit, tmp_path):
    bare, cut = hawkesdl.evaluate(table_fit).metrics, table_fit.metrics["events"]
    table.to_csv(tmp_path / "copy.csv", index=False)
    copy = hawkesdl.evaluate(table_fit, tmp_path / "copy.csv").metrics
    assert (copy["training_events_left_out"], copy["log_loss"]) == (cut, pytest.approx(bare["log_loss"]))
    assert hawkesdl.evaluate(table_fit, table[cut - 50 : cut + 70]).metrics["events"] == 70
    with pytest.raises(DataError, match="trained on all 300"):
        hawkesdl.evaluate(table_fit, table[:300])


def test_a_fit_on_everything_says_what_to_do(table):
    with pytest.raises(DataError, match=r"--holdout 0\.2"):
        hawkesdl.evaluate(hawkesdl.fit(table, holdout=0, **LINEAR))


def test_a_key_that_evaluate_does_not_read_is_refused(table_fit):
    with pytest.raises(ConfigError, match=r"evaluation\.horizon"):
        hawkesdl.evaluate(table_fit, overrides=["simulation.horizon=10"])


def test_unseen_classes_are_named_on_the_command_line(table, table_fit, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table_fit.save()
    table.assign(time=table["time"] + 1000, type=table["type"].mask(table.index < 9, 7), mark=0).to_parquet(
        "new.parquet"
    )
    assert run(["evaluate", "--data", "new.parquet", "--json", "--set", "evaluation.figures=false"]) == 0
    printed = capsys.readouterr()
    assert "type 7, mark 0 (9)" in printed.err
    assert json.loads(printed.out)["unseen_classes"] == {"type 7, mark 0": 9}
    assert not list(tmp_path.rglob("*.png"))


def test_market_orders_get_figure_7():
    random = np.random.default_rng(0)
    orders = pd.DataFrame(random.integers(0, 2, (900, 2)), columns=["type", "mark"])
    orders = orders.assign(time=random.random(900).cumsum(), imbalance=random.uniform(-1, 1, 900))
    orders = orders.assign(last_sign=2 * orders["type"].shift(fill_value=0) - 1, spread=random.integers(1, 30, 900))
    assert list(hawkesdl.evaluate(hawkesdl.fit(orders, **LINEAR)).tables) == ["calibration"]  # names alone say nothing
    figures = hawkesdl.evaluate(hawkesdl.fit(orders, {"domain": "markets"}, **LINEAR)).figures()
    assert len(figures["figure7_order_flow"].axes) == 8
