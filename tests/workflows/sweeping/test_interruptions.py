import json
import os
import subprocess
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import hawkesdl
from hawkesdl.cli.app import run
from hawkesdl.errors import RunError
from hawkesdl.workflows.comparing import entrants
from hawkesdl.workflows.sweeping.ledger import Ledger

RESULTS = "sweep/results.parquet"


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def guesser(fatal_once=None, locked=False):
    """A classifier as a notebook would define it. It can kill the first worker to fit it, or defy pickling."""
    parent, lock = os.getpid(), threading.Lock() if locked else None

    class Guesser:
        def fit(self, inputs, labels):
            self.shares = np.bincount(labels) / len(labels)
            assert lock is None or os.getpid() == parent
            if fatal_once and os.getpid() != parent:
                try:
                    fatal_once.touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), 9)

        def predict_proba(self, inputs):
            return np.tile(self.shares, (len(inputs), 1))

    return Guesser()


def assert_a_comparison_survives(capsys, fatal=True, **where):
    settings = {"compare": {"folds": 2, "resamples": 100, "intensities": False}}
    settings |= {"network": {"depth": 1, "width": 4, "ensemble": 1}} if entrants.LEARNERS else {}
    events, death = hawkesdl.simulate(horizon=40).frame.drop(columns="mark"), Path("death").absolute()
    models = {"fatal": guesser(death if fatal else None), "locked": guesser(locked=True)}
    spread, here = (hawkesdl.compare(events, settings, models=models, **options) for options in (where, {"jobs": 1}))
    assert death.exists() == fatal
    for name, table in here.tables.items():
        pd.testing.assert_frame_equal(spread.tables[name], table, check_exact=True)
    said = capsys.readouterr().err
    assert said.count("in this process") == said.count("Fitting 'locked' in this process") == 1
    return said


@pytest.mark.parametrize("networks", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_comparison_survives_a_killed_worker_and_a_model_that_cannot_be_sent(networks, monkeypatch, capsys):
    if not networks:  # which spares three workers the import of torch
        monkeypatch.setattr(entrants, "LEARNERS", {})
    assert "Fitting 'fatal' again. Its worker died (signal 9)" in assert_a_comparison_survives(capsys, jobs=2)


def test_a_sweep_survives_the_death_of_a_worker_and_then_its_own(
    tiny, unbroken, inline, start, wait_until, assert_same_rows
):
    parent = start("hawkesdl", "sweep", tiny, "--jobs", 2, "--out", "sweep", stderr=subprocess.PIPE)
    wait_until(lambda: len(pd.read_parquet(RESULTS)))
    watched = psutil.Process(parent.pid)
    next(child for child in watched.children() if "--process-name" in child.cmdline()).kill()
    wait_until(lambda: len(pd.read_parquet("sweep/failures.parquet")))
    watched.suspend()
    workers = watched.children()
    assert not [port for process in (watched, *workers) for port in process.net_connections("inet")]
    with pytest.raises(RunError, match="Another command is writing"):
        hawkesdl.sweep(tiny, out="sweep")
    parent.kill()
    assert "Its worker died (signal 9)" in parent.communicate()[1]
    wait_until(lambda: all(map(is_gone, workers)))

    partial = hawkesdl.load("sweep")
    assert 0 < len(partial.results) < 12
    assert len(partial.failures) == 1
    assert partial.summary["replicates"].sum() == len(partial.results)
    assert "figure10_risk" in partial.figures()

    resumed = hawkesdl.sweep(tiny, jobs=1, out="sweep", overrides={"evaluation.figures": False})
    assert_same_rows(pd.read_parquet(RESULTS), unbroken.results)
    assert partial.results["finished_at"].isin(resumed.results["finished_at"]).all()
    assert resumed.run.record["status"] == "complete"
    assert not Path("sweep/failures.parquet").exists()


@pytest.fixture
def cluster(start, wait_until):
    """The address of a Dask scheduler, and its two workers, which run in another folder."""
    from distributed import Client

    loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    listed = "--scheduler-file", Path("scheduler.json").absolute()
    start("dask", "scheduler", *loopback, "--port", 0, *listed)
    Path("elsewhere").mkdir()
    options = *listed, *loopback, "--no-nanny", "--nthreads", 1, "--local-directory", "."
    workers = [start("dask", "worker", *options, cwd="elsewhere") for _ in range(2)]
    wait_until(lambda: Path("scheduler.json").read_text().endswith("}"))
    address = json.loads(Path("scheduler.json").read_text())["address"]
    with Client(address) as client:
        client.wait_for_workers(2, timeout=120)
    return address, workers


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_rows(
    tiny, unbroken, cluster, monkeypatch, assert_same_rows, capsys
):
    address, workers = cluster
    save = Ledger.save

    def save_and_lose_a_worker(ledger):
        save(ledger)
        workers[0].kill()

    monkeypatch.setattr(Ledger, "save", save_and_lose_a_worker)
    assert run(["sweep", str(tiny), "--scheduler", address, "--out", "sweep", "--set", "evaluation.figures=false"]) == 0
    assert_same_rows(pd.read_parquet(RESULTS), unbroken.results)
    assert len(hawkesdl.load("sweep").metrics["lost_workers"]) == 1

    table = hawkesdl.simulate(horizon=50).frame  # on no disk at all
    scored = hawkesdl.sweep(tiny, data=table, grid={"network.width": [4]}, replicates=1, scheduler=address)
    assert (scored.results["events"] + scored.results["scored_events"]).tolist() == [len(table)]
    assert_a_comparison_survives(capsys, fatal=False, scheduler=address)


@pytest.mark.slow
def test_a_comparison_survives_a_model_that_kills_a_worker_of_a_cluster(cluster, capsys):
    assert "has gone" in assert_a_comparison_survives(capsys, scheduler=cluster[0])
