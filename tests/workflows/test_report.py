import json
import re
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.cli.app import run
from hawkesdl.errors import ConfigError, DataError, RunError
from hawkesdl.workflows.results.sweeps import sweep_page

LINEAR = {"model.learner": "linear"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    columns = {"type": np.where(x + rng.normal(size=600) > 0, "<b>", "$x_1"), "<script>$a^$": x}
    return pd.DataFrame({"time": np.arange(600.0), **columns, "venue": rng.choice(["{{ 7 * 7 }}", "&amp;"], 600)})


def text(html):
    return unescape(re.sub(r"<[^>]*>", " ", html))


def test_a_report_is_one_offline_page_in_a_run_of_its_own(capsys):
    assert run(["simulate", "--horizon", "50"]) == 0
    before = {path: path.read_bytes() for path in Path("runs").rglob("*.*")}
    capsys.readouterr()
    assert run(["report", "--json"]) == 0
    page = Path(json.loads(capsys.readouterr().out)["page"])
    html = page.read_text(encoding="utf-8")
    assert page == Path("runs/0002-report/report.html")
    assert "hawkesdl simulate --horizon 50" in text(html)
    assert {link[:22] for link in re.findall(r'(?:src|href)="([^#"][^"]*)"', html)} == {"data:image/png;base64,"}
    assert html.count("<img") == len(list(page.parent.glob("*.pdf"))) == 3
    assert before == {path: path.read_bytes() for path in before}


def test_a_fit_is_explained_on_its_holdout_with_labels_as_typed():
    fitted = hawkesdl.fit(table(), learner="linear", out="fit")
    report = hawkesdl.report("fit")
    shown = text(report.html)
    assert set(report.figures()) == {
        "importance",
        "effects",
        "influence",
        "influence_by_lag",
        "calibration",
        "training",
    }
    assert "scored on 120 held-out events" in shown
    assert f"{hawkesdl.evaluate(fitted).metrics['log_loss']:.4f}" in shown
    assert fitted.curves["validation_loss"].isna().all()
    assert "Validation" not in shown
    assert report.tables["importance"]["covariate"].tolist() == ["<script>$a^$", "venue"]
    pd.testing.assert_frame_equal(report.tables["effects"], hawkesdl.explain(fitted).effects)
    assert "<script>$a^$" in shown
    assert not re.search("<script|<b>", report.html)


def test_training_events_are_never_shown_as_held_out():
    fitted = hawkesdl.fit(table(), learner="linear", holdout=0)
    report = hawkesdl.report(fitted)
    assert set(report.figures()) == {"training"}
    assert "trained on all of its events" in report.html
    with pytest.raises(DataError, match="trained on all 600"):
        hawkesdl.report(fitted, table(), out="report")
    assert not Path("report").exists()


def test_a_saved_evaluation_has_its_bands():
    process = {
        "horizon": 200,
        "covariates": {"x": {"kind": "ornstein-uhlenbeck", "reversion": 1, "volatility": 1}},
        "types": {"a": {"intensity": 1}, "b": {"intensity": "2 * sigmoid(x)"}},
    }
    fitted = hawkesdl.fit(config={"simulation": process, "intervals": {"level": 0.9, "pairs": 2}}, overrides=LINEAR)
    evaluation = hawkesdl.evaluate(fitted, overrides={"evaluation.figures": False}, out="scores")
    report = hawkesdl.report("scores")
    curves = report.tables["figure5_probabilities"]
    assert ((curves["lower"] < curves["fitted"]) & (curves["fitted"] < curves["upper"])).all()
    assert len(report.figures()["figure5_probabilities"].axes[0].collections) == 2
    assert f"{evaluation.metrics['l2_error']:.3g}" in report.html


def test_a_comparison_lists_its_models():
    comparison = hawkesdl.compare(table()[["time", "type"]], overrides={"compare.folds": 1}, out="comparison")
    shown = text(hawkesdl.report("comparison").html)
    assert all(model in shown for model in comparison.leaderboard["model"])
    assert f"{comparison.metrics['log_loss']:.4f}" in shown


def test_an_unfinished_sweep_says_so():
    config = {"simulation": {"horizon": 30}, "evaluation": {"figures": False, "grid": 2}}
    sweep = hawkesdl.sweep(config, grid={"model.method": ["ratio", "two-step"]}, jobs=1, overrides=LINEAR, out="sweep")
    assert sweep_page(sweep).warnings == []
    sweep.results.head(1).to_parquet("sweep/results.parquet")
    assert "unfinished: 1 of 2 fits are done" in hawkesdl.report("sweep").html
    Path("sweep/results.parquet").unlink()
    assert "unfinished: 0 of 2 fits are done" in hawkesdl.report("sweep").html


def test_mistakes_are_named():
    with pytest.raises(RunError, match="no run in runs/"):
        hawkesdl.report()
    with pytest.raises(ConfigError, match="Name a fit"):
        hawkesdl.report(hawkesdl.simulate(horizon=5), table())
