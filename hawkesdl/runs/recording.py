"""Making a run. Its files are written out of sight, and `run.json` says `complete` only once they are all in place."""

import errno
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, SoftFileLock, Timeout

from hawkesdl.errors import RunError
from hawkesdl.interrupts import uninterrupted
from hawkesdl.runs import store
from hawkesdl.runs.atomic import flush, move, sha256, write_json
from hawkesdl.runs.stamps import command, now, versions
from hawkesdl.runs.store import NEXT, Out, Run

_LOCK, _MARKER, _STAGE = ".lock", ".in-use", ".unfinished"
_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}


@dataclass
class Draft:
    """A run being made. Write files into `folder`; `record` joins `run.json`, and `metrics` is `metrics.json`."""

    path: Path
    record: dict[str, Any]
    metrics: dict[str, Any] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        return self.path / _STAGE


@contextmanager
def new_run(kind: str, label: str, out: Out, status: str = store.COMPLETE) -> Iterator[Draft]:
    """Claim `out`, or the next `runs/NNNN-label`, before work starts. If the block fails, nothing is left.

    A run that will gain rows ends the block with a `status` of its own, and goes on with `reopened`.
    """
    with ExitStack() as lock, ExitStack() as undo:
        with uninterrupted():
            check_free(out)
            path = _next_directory(label) if out is NEXT else Path(out).expanduser()
            existed = out is not NEXT and path.exists()
            path.mkdir(parents=True, exist_ok=True)
            lock.enter_context(_locked(path))
            check_free(path)  # another command may have finished here meanwhile
            draft = Draft(path, _first_record(kind))
            undo.callback(_discard, draft, lock, keep_directory=existed)
        clock = time.perf_counter()
        shutil.rmtree(draft.folder, ignore_errors=True)
        draft.folder.mkdir()
        write_json(path / store.RECORD, draft.record)
        yield draft
        draft.record |= {"status": status, "seconds": round(time.perf_counter() - clock, 3)}
        _seal(draft)
        with uninterrupted():
            _publish(draft)
            undo.pop_all()


@contextmanager
def reopened(source: str | Path | Run, kind: str) -> Iterator[Run]:
    """Hold a run that may gain rows against other commands. Write with `atomic.replacing`, then `amend`."""
    path = store.open_run(source, kind).path
    with _locked(path):
        yield store.open_run(path, kind)


def amend(run: Run, metrics: dict[str, Any] | None = None, **facts: Any) -> None:
    """Replace a reopened run's `metrics.json`, and entries of its `run.json` such as `status`."""
    if metrics is not None:
        write_json(run.path / store.METRICS, metrics)
        run.record["metrics"] = metrics
    run.record.update(facts)
    write_json(run.path / store.RECORD, run.record)


def _first_record(kind: str) -> dict[str, Any]:
    return {
        "format_version": store.FORMAT_VERSION,
        "kind": kind,
        "status": store.RUNNING,
        "command": list(command.get()),
        "started_at": now(),
        "seeds": {},
        "parent": None,
        "inputs": {},
        "files": {},
    }


def _next_directory(label: str) -> Path:
    """`mkdir` of the bare number is the claim, so commands started together get different numbers."""
    store.ROOT.mkdir(exist_ok=True)
    slug = re.sub(r"[^A-Za-z0-9]+", "-", label)[:48].strip("-")
    number = max(map(store.number_of, store.numbered_runs()), default=0)
    while True:
        number += 1
        claim = store.ROOT / f"{number:04d}"
        with suppress(FileExistsError):
            claim.mkdir()
            if not any(store.ROOT.glob(f"{claim.name}-*")):
                return claim.rename(f"{claim}-{slug}")
            claim.rmdir()


def check_free(out: Out | None) -> None:
    """A directory is free if it is empty, or holds only what a killed command left."""
    if out is None or out is NEXT or not (path := Path(out).expanduser()).exists():
        return
    if path.is_dir():
        names = {entry.name for entry in path.iterdir() if entry.suffix != ".draft"} - {_LOCK, _MARKER, _STAGE}
        if not names or (names == {store.RECORD} and store.read_record(path)["status"] == store.RUNNING):
            return
    what = "a run" if (path / store.RECORD).exists() else "files" if path.is_dir() else "a file"
    raise RunError(f"{path} already holds {what}, and --out never overwrites. Name a new or empty directory.")


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The system drops its lock when the process dies, so a killed command blocks no one.

    Where the file system has no locks, as on some network disks, the existence of a file stands in for one.
    """
    busy = f"Another command is writing to {path}. Wait for it, or name another --out."
    with ExitStack() as stack:
        try:
            try:
                stack.enter_context(FileLock(path / _LOCK, timeout=0))
            except OSError as error:
                if error.errno not in _NO_LOCKS:
                    raise
                busy += f" If that command was killed, delete {path / _MARKER}."
                stack.enter_context(SoftFileLock(path / _MARKER, timeout=0))
        except Timeout:
            raise RunError(busy) from None
        yield


def _seal(draft: Draft) -> None:
    """The record is written before any file moves, so that a full disk cannot strand half a run."""
    for path in sorted(filter(Path.is_file, draft.folder.rglob("*"))):
        flush(path)
        name = path.relative_to(draft.folder).as_posix()
        draft.record["files"][name] = {"bytes": path.stat().st_size, "sha256": sha256(path)}
    write_json(draft.folder / store.METRICS, draft.metrics)
    closing = {"metrics": draft.metrics, "finished_at": now(), "versions": versions()}
    write_json(draft.folder / store.RECORD, draft.record | closing)


def _publish(draft: Draft) -> None:
    for entry in sorted(draft.folder.iterdir(), key=lambda entry: entry.name == store.RECORD):
        move(entry, draft.path / entry.name)
    draft.folder.rmdir()


@uninterrupted()
def _discard(draft: Draft, lock: ExitStack, keep_directory: bool) -> None:
    """Remove only what the draft wrote: the user may have put files of their own beside it."""
    shutil.rmtree(draft.folder, ignore_errors=True)
    for name in (store.RECORD, store.METRICS, *draft.record["files"], _LOCK):
        with suppress(OSError):
            (draft.path / name).unlink()
    lock.close()  # Windows removes the lock's file only now
    if not keep_directory:
        with suppress(OSError):
            draft.path.rmdir()
