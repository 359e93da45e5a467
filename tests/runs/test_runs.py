import errno
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import pytest

from hawkesdl.errors import RunError
from hawkesdl.runs import store
from hawkesdl.runs.atomic import replacing
from hawkesdl.runs.listing import list_runs
from hawkesdl.runs.recording import amend, new_run, reopened

pytestmark = pytest.mark.usefixtures("empty_folder")

KILLED = """
import os, signal, sys
from hawkesdl.runs.recording import new_run
with new_run("fit", "killed", sys.argv[1] if sys.argv[1:] else True) as draft:
    (draft.folder / "half.bin").write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(out=store.NEXT, kind="fit", label=None, **options):
    with new_run(kind, label or kind, out, **options) as draft:
        (draft.folder / "weights.bin").write_text("weights")
        draft.metrics = {"parameters": 7, "log_loss": float("nan")}
    return draft.path


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_run_is_numbered_and_found_by_path_name_or_number():
    first, second = make(), make(label="../<b>x")
    assert (first, second) == (Path("runs/0001-fit"), Path("runs/0002-b-x"))
    assert {store.open_run(name).path for name in (first, "0001-fit", "0001", "1")} == {first}
    assert store.open_run(first).metrics == {"parameters": 7, "log_loss": None}


def test_the_latest_run_is_of_the_kind_asked_for_even_if_named():
    make(), make("runs/mine"), make(kind="simulate")
    assert store.latest_run("fit").path == Path("runs/mine")
    assert store.latest_run("sweep") is None
    with pytest.raises(RunError, match="made by `simulate`"):
        store.open_run("2", "fit")


def test_commands_started_together_get_different_numbers():
    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(lambda index: make(label=f"fit-{index % 2}"), range(24)))
    assert len(set(map(store.number_of, paths))) == 24
    assert [row["status"] for row in list_runs()] == ["complete"] * 24


def test_out_never_overwrites():
    make("done")
    Path("notes").mkdir()
    Path("notes/mine.txt").write_text("mine")
    before = contents()
    for out in ("done", "notes", "notes/mine.txt", "."):
        with pytest.raises(RunError, match="never overwrites"):
            make(out)
    assert contents() == before


def test_two_commands_cannot_share_an_out():
    with new_run("fit", "fit", "shared"), pytest.raises(RunError, match="Another command"):
        make("shared")
    assert store.open_run("shared").record["status"] == "complete"


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_keeps_commands_apart(monkeypatch, code):
    def refuse(*arguments, **options):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    with new_run("fit", "fit", "shared"), pytest.raises(RunError, match=r"Another command.*delete shared.\.in-use"):
        make("shared")
    assert sorted(path.name for path in Path("shared").iterdir()) == ["metrics.json", "run.json"]
    with pytest.raises(KeyboardInterrupt), new_run("fit", "fit", "stopped"):
        raise KeyboardInterrupt
    assert not Path("stopped").exists()


def test_a_file_is_replaced_once_its_reader_lets_go(monkeypatch):
    replace, refusals = Path.replace, [PermissionError(errno.EACCES, "in use by another process")]

    def as_on_windows(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with replacing(Path("table")) as draft:
        draft.write_text("new")
    assert contents() == {Path("table"): b"new"}


@pytest.mark.parametrize("out", [store.NEXT, "named"])
def test_ctrl_c_leaves_nothing(out):
    make()
    before = contents()
    with pytest.raises(KeyboardInterrupt), new_run("fit", "fit", out) as draft:
        (draft.folder / "half.bin").write_text("half")
        raise KeyboardInterrupt
    assert contents() == before
    assert not draft.path.exists()


@pytest.mark.parametrize("writes", range(4))
def test_a_disk_that_fills_at_any_write_leaves_nothing(monkeypatch, writes):
    make()
    before, room = contents(), iter(range(writes))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        make()
    assert contents() == before


def test_a_killed_command_leaves_a_run_that_does_not_count():
    sound = make()
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    assert [row["status"] for row in list_runs()] == ["complete", "unfinished"]
    assert store.latest_run("fit").path == sound
    with pytest.raises(RunError, match="unfinished"):
        store.open_run("2")


def test_a_killed_command_can_be_repeated_with_the_same_out():
    assert subprocess.run([sys.executable, "-c", KILLED, "named"]).returncode == -signal.SIGKILL
    assert list(store.open_run(make("named")).record["files"]) == ["weights.bin"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda run: (run / "weights.bin").unlink(),
        lambda run: (run / "weights.bin").write_text("wei"),
        lambda run: (run / "run.json").write_text('{"format_ver'),
        lambda run: (run / "run.json").write_text("{}"),
        lambda run: (run / "run.json").unlink(),
        lambda run: (run / "metrics.json").write_text("[]"),
    ],
)
def test_a_damaged_run_is_named_and_hides_no_other(damage):
    damage(make())
    make()
    with pytest.raises(RunError, match="damaged"):
        assert store.open_run("1").metrics
    assert [row["status"] for row in list_runs()] == ["damaged", "complete"]


def test_a_damaged_run_stops_only_the_search_for_its_own_kind():
    sound = make(kind="simulate")
    make()
    (make() / "run.json").write_text("")
    assert store.latest_run("simulate").path == sound
    with pytest.raises(RunError, match="0003-fit is damaged"):
        store.latest_run("fit")


def test_a_changed_byte_is_noticed():
    (make() / "weights.bin").write_text("weighty")
    with pytest.raises(RunError, match=r"weights\.bin has changed"):
        store.open_run("1").verified()


def test_a_newer_format_is_named():
    (make() / "run.json").write_text(json.dumps({"format_version": store.FORMAT_VERSION + 1}))
    with pytest.raises(RunError, match="newer format"):
        store.open_run("1")
    assert list_runs()[0]["status"] == "newer"


def test_a_reopened_run_gains_rows_under_a_lock():
    path = make(kind="sweep", status="partial")
    with reopened(path, "sweep") as run:
        with pytest.raises(RunError, match="Another command"), reopened(path, "sweep"):
            pass
        amend(run, {"fits": 3}, status="complete")
    assert [(row["status"], row["headline"]) for row in list_runs()] == [("complete", {"fits": 3})]


def test_a_failed_replacement_keeps_the_old_file():
    Path("table").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(Path("table")) as draft:
        draft.write_text("new")
        raise KeyboardInterrupt
    assert contents() == {Path("table"): b"old"}
