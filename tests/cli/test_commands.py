import errno
import json
import resource
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.cli.app import run
from hawkesdl.workflows import predict
from hawkesdl.workflows.data import simulated


@pytest.fixture
def fitted(command):
    hawkesdl.simulate(horizon=40).frame.to_csv("events.csv", index=False)
    command("fit --data events.csv --learner linear --out fit")


def write_market(day, orders=60):
    """A made-up LOBSTER pair: each fill follows a fresh quote."""
    random = np.random.default_rng(day)
    rows, sizes = 2 * orders, random.integers(100, 200, size=(2 * orders, 2))
    direction = random.choice([-1, 1], rows)
    messages = [34200 + np.cumsum(random.exponential(size=rows)), np.tile([1, 4], orders), np.arange(rows) + 1]
    messages += [random.choice([10, 500], rows), np.where(direction > 0, 1000000, 1000100), direction]
    name = f"ACME_2024-01-{day:02}_34200000_57600000"
    pd.DataFrame(dict(enumerate(messages))).to_csv(f"{name}_message_1.csv", header=False, index=False)
    book = pd.DataFrame({"ask": 1000100, "ask_size": sizes[:, 0], "bid": 1000000, "bid_size": sizes[:, 1]})
    book.to_csv(f"{name}_orderbook_1.csv", header=False, index=False)
    return [f"{name}_message_1.csv", f"{name}_orderbook_1.csv"]


def modules_after(line):
    script = "import sys; from hawkesdl.cli.app import run; print(run(sys.argv[1:]), *sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *line.split()], capture_output=True, text=True, check=True)
    status, *modules = done.stdout.splitlines()[-1].split()
    assert status == "0", done.stderr
    return set(modules)


@pytest.mark.parametrize(
    ("line", "needless"),
    [
        ("--help", {"torch", "numpy", "pandas", "pydantic", "rich"}),
        ("simulate --horizon 5", {"torch", "matplotlib", "scipy", "numba"}),
        ("ingest .", {"torch", "matplotlib"}),
        ("fit --set simulation.horizon=10 --set network.ensemble=1", {"matplotlib", "scipy", "numba", "dask"}),
    ],
)
def test_a_command_imports_only_what_it_needs(line, needless):
    write_market(2)
    assert modules_after(line) & needless == set()


def test_torch_waits_for_a_learner_that_needs_it():
    script = "import sys, hawkesdl.learners.hawkes.learner; from hawkesdl import *; print('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["False"]


def test_simulate_fit_predict(command):
    command("simulate --horizon 40")
    printed = command("fit --method one-step --learner linear --seed 3 --json")
    assert "runs/0001-simulate" in printed.err
    fit = Path(json.loads(printed.out)["run"])
    record = json.loads((fit / "run.json").read_text())
    assert record["command"] == [
        "hawkesdl",
        "fit",
        "--method",
        "one-step",
        "--learner",
        "linear",
        "--seed",
        "3",
        "--json",
    ]
    assert (record["seeds"]["root"], record["parent"], record["status"]) == (3, "runs/0001-simulate", "complete")

    command("predict --data 1 --out p.csv")
    command(f"predict {fit} --data runs/0001-simulate --out new/p.parquet")
    predictions = pd.read_parquet("new/p.parquet")
    assert len(predictions) == len(hawkesdl.load("1"))
    np.testing.assert_allclose(predictions.sum(axis=1), 1, atol=1e-6)
    pd.testing.assert_frame_equal(pd.read_csv("p.csv"), predictions, check_dtype=False)
    assert [row["kind"] for row in json.loads(command("runs --json").out)] == ["simulate", "fit"]
    assert "parameters" in command("runs").out


def test_fit_in_an_empty_folder_simulates_the_example_first(command):
    assert "paper's example" in command("fit --learner linear").err
    assert [path.name for path in sorted(Path("runs").iterdir())] == ["0001-simulate", "0002-fit-two-step-linear"]


def test_days_written_one_at_a_time_equal_those_read_at_once(command):
    files = write_market(3) + write_market(2)
    report = json.loads(command(f"ingest {' '.join(files)} --json").out)
    saved, whole = hawkesdl.load(report["run"]), hawkesdl.ingest(files)
    for table in ("frame", "windows", "states"):
        pd.testing.assert_frame_equal(getattr(saved, table), getattr(whole, table))
    assert (saved.history, saved.type_covariates) == (whole.history, whole.type_covariates)
    assert report["events"] == sum(report["classes"].values()) == len(whole) > 100
    assert len(saved.run.record["inputs"]) == 4


def test_a_printed_config_can_be_copied(command):
    assert "paper" in command("config").out
    Path("mine.yaml").write_text(command("config paper").out)
    assert hawkesdl.load_config("mine.yaml") == hawkesdl.load_config("paper")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate --horizon -1", "simulation.horizon is -1.0"),
        ("simulate --set simulation.horizn=1", "Did you mean 'simulation.horizon'?"),
        ("simulate [red]x[/red]", "'[red]x[/red]' is neither"),
        ("simulate --horizon 1 --out events.csv/run", "events.csv"),
        ("fit --data event.csv", "Did you mean 'events.csv'?"),
        ("fit events.csv", "--data"),
        ("fit --data events.csv --type-covariates x9", "'x9'"),
        ("fit --data events.csv --holdout 1", "training.holdout"),
        ("fit --data events.csv --out fit", "never overwrites"),
        ("fit --data fit", "made by `fit`"),
        ("predict --data events.csv --out p.csv", "no finished fit"),
        ("predict fit --data events.csv --out p.txt", ".csv or .parquet"),
        ("predict fit --data events.csv --out ./events.csv", "would be lost"),
        ("predict fit --data events.csv --out fit/holdout/events.parquet", "would be lost"),
        ("predict fit --data events.csv --out p.csv --set network.depth=2", "only `table` keys"),
        ("compare --data events.csv --data=other.csv", "more than once"),
        ("evaluate fit --data events.csv --data events.csv", "more than once"),
        ("simulate fit/config.yaml", "no `simulation`"),
        ("simulate fit/config.yaml --horizon 5", "no `simulation`"),
        ("fit --data events.csv --learner lineer", "Did you mean 'linear'?"),
        ("ingest missing.csv", "missing.csv"),
        ("config papers", "Did you mean 'paper'?"),
    ],
)
def test_a_mistake_is_a_message_and_changes_nothing(command, fitted, line, message):
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    printed = command(line, status=1)
    assert message in printed.err
    assert printed.out == ""
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [(KeyboardInterrupt(), 130, "Interrupted"), (OSError(errno.ENOSPC, "No space left on device"), 1, "No space left")],
)
def test_a_fault_while_writing_loses_nothing(command, fitted, monkeypatch, fault, status, message):
    def fail(table, path, *rest):
        (path / "events.parquet" if path.is_dir() else path).write_text("half")
        raise fault

    monkeypatch.setattr(simulated, "write_events", fail)
    monkeypatch.setattr(predict, "_write", fail)
    Path("p.csv").write_text(earlier := "p_a,p_b\n0.5,0.5\n")
    assert message in command("simulate --horizon 5", status).err
    assert message in command("predict fit --data events.csv --out p.csv", status).err
    assert (list(Path("runs").iterdir()), list(Path().glob(".*")), Path("p.csv").read_text()) == ([], [], earlier)


def test_a_real_write_failure_is_a_message_and_leaves_no_run():
    done = subprocess.run(
        [sys.executable, "-m", "hawkesdl", "simulate", "--horizon", "500"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n"), list(Path("runs").iterdir())) == (1, 1, [])


def test_labels_are_printed_as_text(command):
    Path("odd.yaml").write_text(
        'simulation: {horizon: 9, types: {"[red]<b>": {intensity: 1}, "\\e[2J": {intensity: 1}}}'
    )
    printed = command("simulate odd.yaml").out
    assert ("[red]<b>" in printed, "\\x1b[2J" in printed, "\x1b" in printed) == (True, True, False)


def test_the_program_exits_with_the_status_of_its_command():
    def program(*words):
        return subprocess.run([sys.executable, "-m", "hawkesdl", *words], capture_output=True, text=True)

    assert program("--version").stdout == f"hawkesdl {hawkesdl.__version__}\n"
    assert [program(*words).returncode for words in (["runs"], ["config", "none"], ["fitt"])] == [0, 1, 2]


def test_a_background_rate_is_printed_without_a_source(command):
    hawkesdl.simulate(horizon=40).frame[["time"]].to_csv("times.csv", index=False)
    lines = command("fit --data times.csv --learner hawkes").out.splitlines()
    assert [line.split()[:3] for line in lines if line.startswith("background")] == [["background", "0", "-"]]


@pytest.mark.parametrize("dropped", [[], ["mark"]])
def test_the_remedy_for_covariates_unknown_between_events_works(command, dropped):
    hawkesdl.simulate(horizon=40).frame.drop(columns=dropped).to_csv("events.csv", index=False)
    line = "fit --data events.csv --method likelihood --learner linear"
    remedy = command(line, status=1).err.partition("earlier events alone with ")[2].rstrip(".\n")
    assert run(shlex.split(f"{line} {remedy}")) == 0


@pytest.mark.parametrize("text", ["time,type\n1,a\n2,b\n", "p_value,rate_of_fire\n0.2,3\n", "my notes\n"])
def test_a_prediction_replaces_an_earlier_prediction_and_nothing_else(command, fitted, text):
    Path("other.csv").write_text(text)
    assert "would be lost" in command("predict fit --data events.csv --out other.csv", 1).err
    assert Path("other.csv").read_text() == text
    for name in ("p.csv", "p.parquet") * 2:
        command(f"predict fit --data events.csv --out {name}")


def test_a_fits_config_simulates_the_process_behind_its_events(command):
    command("simulate hawkes --horizon 200 --out first")
    command("fit --data first --learner linear --out model")
    command("simulate model/config.yaml --out second")
    assert hawkesdl.load("second").truth == hawkesdl.load("first").truth
