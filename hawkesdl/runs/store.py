"""Run directories: opening, checking and finding them. `recording.py` makes them."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, Literal

from hawkesdl.errors import RunError, suggestion
from hawkesdl.notices import notify
from hawkesdl.runs.atomic import sha256

FORMAT_VERSION = 3
ROOT = Path("runs")
RECORD, CONFIG, METRICS = "run.json", "config.yaml", "metrics.json"
RUNNING, COMPLETE = "running", "complete"
NEXT: Final = True  # as `out`: the next numbered directory under `runs/`

Out = str | Path | Literal[True]

_KINDS = {"simulate", "ingest", "fit", "evaluate", "explain", "forecast", "compare", "sweep", "report"}
_NUMBERED = re.compile(r"([0-9]{4,})(-.*)?")
_REQUIRED = {"format_version": int, "kind": str, "status": str, "command": list, "files": dict}


class NewerFormatError(RunError):
    """A run is sound, but was made by a later hawkesdl."""


@dataclass(frozen=True)
class Run:
    """A run directory and its `run.json`. `kind` is the command that made it."""

    path: Path
    record: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def kind(self) -> str:
        return self.record["kind"]

    @property
    def metrics(self) -> dict[str, Any]:
        """`metrics.json`, a report that people may edit. Commands read `recorded_metrics`."""
        return _read_json(self.path, METRICS)

    @property
    def recorded_metrics(self) -> dict[str, Any]:
        """The results as the command found them. An older run has them only in its report."""
        return dict(self.record["metrics"]) if "metrics" in self.record else self.metrics

    def verified(self, folder: str = "", skip: tuple[str, ...] = ()) -> Path:
        """The run's directory, or one inside it, once each file directly in it is found to be as written."""
        for name in self.record["files"]:
            if name.rpartition("/")[0] == folder and name not in skip:
                self.file(name)
        return self.path / folder

    def file(self, name: str) -> Path:
        """One file, once it is found to be as written."""
        if name not in self.record["files"]:
            raise damaged(self.path, f"it has no {name}")
        if sha256(self.path / name) != self.record["files"][name]["sha256"]:
            raise damaged(self.path, f"{name} has changed since it was written")
        return self.path / name


def damaged(path: Path, reason: str) -> RunError:
    return RunError(f"The run {path} is damaged: {reason}. Restore it from a copy, or make it again.")


def read_record(path: Path) -> dict[str, Any]:
    """The `run.json` of a run in any state."""
    record = _read_json(path, RECORD)
    version = record.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise NewerFormatError(
            f"The run {path} has the newer format {version}; this hawkesdl reads format {FORMAT_VERSION}. "
            "Upgrade hawkesdl to open it."
        )
    for key, kind in _REQUIRED.items():
        if not isinstance(record.get(key), kind):
            raise damaged(path, f"{RECORD} has no valid {key!r}")
    if not all(isinstance(entry, dict) and {"bytes", "sha256"} <= entry.keys() for entry in record["files"].values()):
        raise damaged(path, f"{RECORD} has no valid 'files'")
    return record


def open_run(source: str | Path | Run, *kinds: str) -> Run:
    """A run by its path, or by its name or number under `runs/`. With `kinds`, it must be one of them."""
    path = locate(Path(source))
    if not path.is_dir():
        names = suggestion(source, numbered_runs()) or "`hawkesdl runs` lists them."
        raise RunError(f"There is no run directory {source}. {names}")
    if not (path / RECORD).exists():
        raise RunError(f"{path} is not a run, or is a damaged one: it has no {RECORD}. `hawkesdl runs` lists the runs.")
    run = Run(path, read_record(path))
    if run.record["status"] == RUNNING:
        raise RunError(
            f"The run {path} is unfinished: its command is still running, or was killed. Wait, or repeat it."
        )
    if kinds and run.kind not in kinds:
        raise RunError(f"{path} was made by `{run.kind}`, but this needs a run of `{'` or `'.join(kinds)}`.")
    for name, entry in run.record["files"].items():
        if not (path / name).is_file():
            raise damaged(path, f"{name} is missing")
        if (path / name).stat().st_size != entry["bytes"]:
            raise damaged(path, f"{name} has changed since it was written")
    return run


def locate(path: Path) -> Path:
    """`path` if it exists; else the run under `runs/` with that name or number, if there is one."""
    path = path.expanduser()
    if path.exists():
        return path
    named = (run for run in numbered_runs() if str(path) in (run.name, str(number_of(run)), f"{number_of(run):04d}"))
    return next(named, path)


def number_of(path: Path) -> int:
    return int(path.name.partition("-")[0])


def numbered_runs() -> list[Path]:
    """The directories `runs/NNNN-label`, oldest first, in whatever state."""
    paths = (path for path in ROOT.glob("[0-9]*") if _NUMBERED.fullmatch(path.name))
    return sorted(paths, key=number_of)


def all_runs() -> list[Path]:
    """The numbered runs, and those that `--out` put under `runs/` by name, oldest first."""
    numbered = numbered_runs()
    named = {record.parent for record in ROOT.glob(f"*/{RECORD}")}.difference(numbered)
    return sorted([*numbered, *named], key=_started) if named else numbered


def finished_runs(*kinds: str) -> Iterator[Run]:
    """The runs of these kinds, newest first. A damaged one stops the search, so that no older one is used instead."""
    for path in reversed(all_runs()):
        # A numbered run's label starts with its kind, so a damaged run of another kind need not be read.
        if kinds and _NUMBERED.fullmatch(path.name) and _labelled_kind(path) in _KINDS.difference(kinds):
            continue
        if (path / RECORD).exists():
            record = read_record(path)
            if record["status"] != RUNNING and (not kinds or record["kind"] in kinds):
                yield open_run(path)


def latest_run(*kinds: str, suits: Callable[[Run], bool] = lambda run: True) -> Run | None:
    return next(filter(suits, finished_runs(*kinds)), None)


def _labelled_kind(path: Path) -> str:
    return path.name.partition("-")[2].partition("-")[0]


def _started(path: Path) -> str:
    try:
        return str(read_record(path).get("started_at"))
    except RunError:
        return ""


def _read_json(path: Path, name: str) -> dict[str, Any]:
    try:
        values = json.loads((path / name).read_bytes())
    except FileNotFoundError:
        raise damaged(path, f"{name} is missing") from None
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise damaged(path, f"{name} is not a JSON object")
    return values


def choose_run(run: str | Path | Run | None, *kinds: str) -> Run:
    """The run that was named; else the latest of these kinds, saying which."""
    if run is not None:
        return open_run(run, *kinds)
    latest, what = latest_run(*kinds), " or ".join(kinds) or "run"
    if latest is None:
        raise RunError(f"There is no finished {what} in runs/. Make one with `hawkesdl fit`, or name a run.")
    notify(f"Using {latest.path}, the latest {what}.")
    return latest
