import errno
import json
import shutil
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from torch import nn

import hawkesdl
from hawkesdl.cli.app import run
from hawkesdl.errors import ConfigError, RunError
from hawkesdl.workflows import sweep
from hawkesdl.workflows.sweeping import ledger
from hawkesdl.workflows.sweeping.cells import cell_table, parse_grid
from hawkesdl.workflows.sweeping.costs import Costs, wall_seconds
from hawkesdl.workflows.sweeping.study import plan_study

UNDRAWN = {"evaluation.figures": False}


def test_the_cells_of_a_replicate_share_a_sample(unbroken):
    results = pd.read_parquet(unbroken.run.path / "results.parquet")
    assert {"network.width", "risk", "l2_error", "steps", "stopped", "seconds"} <= set(results)
    assert str(results["finished_at"].dt.tz) == "UTC"
    assert results.groupby("replicate")["events"].nunique().tolist() == [1, 1, 1]
    assert results["events"].nunique() == 3
    assert len(list(unbroken.run.path.glob("figure*.png"))) == 3


def test_a_row_is_what_fit_and_evaluate_give_under_its_seed(tiny, unbroken):
    row = unbroken.results.iloc[-1]
    seed, cell = int(row["replicate_seed"]), json.loads(row["cell"])
    fitted = hawkesdl.fit(None, tiny, seed=seed, overrides=cell)
    whole = hawkesdl.evaluate(fitted, seed=seed).metrics
    assert fitted.metrics["steps"] == row["steps"]
    assert whole["events"] > 4 * row["scored_events"]
    assert row["l2_error"] == pytest.approx(whole["l2_error"], rel=0.05)
    assert row["expected_risk"] == pytest.approx(whole["expected_risk"], rel=0.1)


def test_more_replicates_reuse_the_latest_matching_sweep(tiny, unbroken, inline, assert_same_rows):
    first = hawkesdl.sweep(tiny, replicates=1, overrides=UNDRAWN, out=True)
    reordered = {"network.width": [6, 4], "model.method": ["two-step", "one-step"]}
    second = hawkesdl.sweep(tiny, grid=reordered, replicates=2, jobs=2, overrides=UNDRAWN, out=True)
    assert second.run.path == first.run.path
    assert first.results["finished_at"].isin(second.results["finished_at"]).all()
    rows = second.results.sort_values(["replicate", "cell"], ignore_index=True)[list(unbroken.results)]
    assert_same_rows(rows, unbroken.results[:8])
    assert second.metrics["projected_replicates"] == 3


def test_a_full_disk_loses_no_saved_row(tiny, unbroken, inline, monkeypatch, assert_same_rows):
    write = ledger.save_table

    def fill_up(table, folder, name):
        if len(table) > 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(table, folder, name)

    line = ["sweep", str(tiny), "--replicates", "1", "--out", "sweep", "--set", "evaluation.figures=false"]
    with monkeypatch.context() as patch:
        patch.setattr(ledger, "save_table", fill_up)
        assert run(line) == 1
    assert len(hawkesdl.load("sweep").results) == 2
    assert run(["sweep", "--show", "sweep", "--out", "so-far"]) == 0
    assert pd.read_parquet("so-far/summary.parquet")["replicates"].sum() == 2
    assert hawkesdl.load_config("so-far/config.yaml") == hawkesdl.load_config("sweep/config.yaml")
    Path("sweep/.killed-while-drawing.draft").mkdir()
    assert run(line) == 0
    assert not list(Path("sweep").glob("*.draft"))
    assert_same_rows(hawkesdl.load("sweep").results, unbroken.results[:4])


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"overrides": {"network.depth": 2}}, "network.depth is 1 there, and 2 here"),
        ({"grid": {"network.width": [4, 8]}}, r"network.width is \[4, 6\] there, and \[4, 8\] here"),
        ({"seed": 1}, "seed is not set there, and 1 here"),
    ],
)
def test_another_sweep_in_the_same_folder_is_refused(tiny, unbroken, change, difference):
    with pytest.raises(RunError, match=difference):
        hawkesdl.sweep(tiny, out=unbroken.run.path, **change)


def test_a_failed_cell_of_a_table_is_recorded_and_the_rest_go_on(tiny, inline, capsys):
    events = hawkesdl.simulate(horizon=60).frame
    events.to_csv("events.csv", index=False)
    line = ["sweep", str(tiny), "--data", "events.csv", "--replicates", "1", "--out", "sweep"]
    line += ["--grid", "model.type_covariates=[x9],[x0,x1]", "--set", "model.learner=linear", "--set", "network={}"]
    assert run(line) == 1
    assert 'Failed: model.type_covariates=["x9"], replicate=0' in capsys.readouterr().err
    saved = hawkesdl.load("sweep")
    assert saved.run.record["status"] == "failed"
    assert saved.results["scored_events"].tolist() == [round(0.2 * len(events))]
    assert "x9" in saved.failures["error"].item()
    assert Path("sweep/heatmap_log_loss.png").exists()

    events.iloc[:-1].to_csv("events.csv", index=False)
    assert run(line) == 1
    assert "the events' hash is" in capsys.readouterr().err


def test_a_sweep_names_the_run_of_its_events(tiny, inline):
    events = hawkesdl.simulate(horizon=60, out="events")
    changes = {"model.learner": "linear", "network": {}, "evaluation.figures": False}
    study = hawkesdl.sweep(tiny, grid={"seed": [1]}, replicates=1, data=events.run, overrides=changes, out="sweep")
    assert study.run.record["parent"] == "events"


def test_a_dry_run_writes_nothing_and_counts_what_is_done(tiny, unbroken, inline, capsys):
    assert run(["sweep", "--dry-run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["fits_left"] == 2880
    assert not list(Path().iterdir())

    shutil.copytree(unbroken.run.path, "sweep")
    metrics = hawkesdl.sweep(tiny, replicates=6, dry_run=True, out="sweep").metrics
    assert metrics["fits_left"] == 12
    assert metrics["projected_seconds"] == pytest.approx(2 * unbroken.results["seconds"].sum(), rel=0.15)


def test_time_left_follows_the_size_of_the_cells_and_the_speed_of_the_machine():
    config = hawkesdl.load_config("robustness")
    costs = Costs(plan_study(config, parse_grid({"network.width": [4, 16, 512]}), None, None, {}))
    small, _, large = costs.rough
    expected = costs.expected({small: 1.0})
    assert expected[large] > 10 * expected[small]
    assert costs.expected({small: 3.0})[large] == pytest.approx(3 * expected[large])
    assert wall_seconds([1, 1, 10], slots=8) == 10


def test_a_grid_is_read_as_typed():
    grid = parse_grid(["network.depth= 2, 4,", "simulation.horizon=1e3,2500.5", "network.activation=relu,null"])
    assert grid == {"network.depth": [2, 4], "simulation.horizon": [1000, 2500.5], "network.activation": ["relu", None]}
    assert cell_table(grid)["network.activation"].tolist()[:2] == ["relu", "null"]
    assert parse_grid({"network": {"depth": range(2, 4), "width": 8}}) == {
        "network.depth": [2, 3],
        "network.width": [8],
    }


def test_a_grid_replaces_that_of_the_config_it_extends():
    Path("mine.yaml").write_text("extends: robustness\nsweep: {grid: {network.width: [8]}}")
    settings = hawkesdl.load_config("mine.yaml").sweep
    assert (settings.grid, settings.replicates) == ({"network.width": [8]}, 20)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (["network.depht=1,2"], "Did you mean 'network.depth'"),
        (["network.depth=1,0"], "network.depth is 0"),
        (["network.depth=1,1"], "each once"),
        (["network.depth=1", "network.depth=2"], "twice"),
        (["network.depth"], "KEY=V1,V2"),
        (["sweep.jobs=1,2"], "would change no fit"),
        (["simulation.baseline=1,1+z"], "'z'"),
        ({"network.width": range(1, 1001), "seed": range(1000)}, "1,000,000 cells"),
    ],
)
def test_a_wrong_grid_is_refused_before_any_work(grid, message):
    with pytest.raises(ConfigError, match=message):
        hawkesdl.sweep(grid=grid, out="sweep")
    assert not Path("sweep").exists()


def test_a_sweep_of_format_1_gains_no_replicates_of_other_samples(capsys):
    saved = shutil.copytree(Path(__file__).parents[2] / "fixtures/format-1/sweep", Path("sweep"))
    rows, command = (saved / "results.parquet").read_bytes(), json.loads((saved / "run.json").read_text())["command"]
    assert run([*command[1:], "--replicates", "2"]) == 1
    assert 'version is "0.1.0" there' in capsys.readouterr().err
    assert (saved / "results.parquet").read_bytes() == rows


def test_a_network_is_swept_by_its_arguments_and_not_resumed_once_it_is_edited(inline):
    def sweep(scale):
        class Line(nn.Linear):
            def forward(self, x):
                return scale * super().forward(x)

        settings = UNDRAWN | {"simulation.horizon": 20, "evaluation.grid": 3, "model.method": "ratio"}
        grid = {"model.learner": [partial(Line, bias=True), partial(Line, bias=False)]}
        return hawkesdl.sweep("paper", grid=grid, overrides=settings | {"network.ensemble": 1}, out="sweep").results

    first = sweep(1)
    assert first["model.learner"].tolist() == ["python:Line(bias=True)", "python:Line(bias=False)"]
    assert sweep(1)["finished_at"].tolist() == first["finished_at"].tolist()
    with pytest.raises(RunError, match="the hash of python:Line"):
        sweep(2)


def test_auto_is_chosen_as_fit_chooses_it_and_models_of_time_are_scored_as_such(inline, capsys):
    config = {"simulation.horizon": 60, "model.method": "likelihood"}
    study = hawkesdl.sweep("hawkes", grid={"model.learner": ["auto", "hawkes"]}, overrides=config)
    row = study.results.iloc[0]
    fitted = hawkesdl.fit(None, "hawkes", seed=int(row["replicate_seed"]), overrides=config)
    assert row["chosen_learner"] == fitted.metrics["learner"] == "recurrent"
    assert row["steps"] == fitted.metrics["steps"]
    assert study.headline[0] == "expected_likelihood_risk"
    assert study.summary[["next_type_accuracy", "next_time_rmse", "next_time_mae"]].gt(0).all(axis=None)
    assert "heatmap_expected_likelihood_risk" in study.figures()

    hawkesdl.sweep(grid={"model.learner": ["auto"]}, overrides={"simulation.horizon": 10}, dry_run=True)
    assert "`auto` fits `network`" in capsys.readouterr().err


def test_a_setting_fixes_a_key_of_the_configs_grid_and_may_not_contradict_a_given_grid():
    grid = {"network.width": [4, 6], "seed": [1, 2]}
    config = hawkesdl.load_config({"sweep": {"grid": grid}})
    assert sweep._grid(None, config, {"network": {"width": 8}}) == grid | {"network.width": [8]}
    assert sweep._grid(grid, config, {"seed": 2}) == grid
    with pytest.raises(ConfigError, match="seed is set to 3"):
        hawkesdl.sweep(grid=grid, seed=3)
