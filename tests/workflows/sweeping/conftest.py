import subprocess
import sys
import time
from contextlib import nullcontext, suppress

import pandas as pd
import pytest

import hawkesdl
from hawkesdl.config.yaml_text import format_yaml
from hawkesdl.workflows import sweep
from hawkesdl.workflows.pools.interface import attempt

TINY = {
    "simulation": {"horizon": 100},
    "network": {"depth": 1, "ensemble": 1},
    "evaluation": {"horizon": 300, "grid": 4},
    "sweep": {
        "grid": {"model.method": ["one-step", "two-step"], "network.width": [4, 6]},
        "replicates": 3,
        "scored_events": 500,
    },
}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "tiny.yaml"
    path.write_text(format_yaml(TINY))
    return path


@pytest.fixture(scope="session")
def unbroken(tiny, tmp_path_factory):
    return hawkesdl.sweep(tiny, jobs=1, out=tmp_path_factory.mktemp("unbroken"))


class InlinePool:
    slots = capacity = 1

    def __init__(self, runner):
        self.runner, self.tasks, self.lost = runner, [], []

    def submit(self, task):
        self.tasks.append(task)

    def collect(self):
        task = self.tasks.pop()
        return [(task, attempt(self.runner, task))]


@pytest.fixture
def inline(unbroken, monkeypatch):
    """Fit in this process, which spares each test the start of a worker."""
    monkeypatch.setattr(sweep, "open_pool", lambda runner, jobs, scheduler: nullcontext(InlinePool(runner)))


@pytest.fixture
def assert_same_rows():
    def check(results, expected):
        tables = (table.drop(columns=["seconds", "finished_at"]) for table in (results, expected))
        pd.testing.assert_frame_equal(*tables, check_exact=True)

    return check


@pytest.fixture
def start():
    """Start `python -m ...`, and kill it when the test ends."""
    started = []

    def launch(*words, **options):
        started.append(subprocess.Popen([sys.executable, "-m", *map(str, words)], text=True, **options))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            with suppress(FileNotFoundError):
                if condition():
                    return
            time.sleep(0.02)
        pytest.fail("The condition never came true.")

    return wait
