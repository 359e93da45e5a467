"""A sweep's rows, and the run that keeps them. Each save replaces a whole file, so a kill leaves a sound one."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from hawkesdl.config.tree import FIT_SECTIONS, packaged_record, write_config
from hawkesdl.errors import RunError
from hawkesdl.runs import store
from hawkesdl.runs.atomic import replacing
from hawkesdl.runs.recording import check_free, new_run, reopened
from hawkesdl.runs.store import Run
from hawkesdl.workflows.pools.interface import Reply
from hawkesdl.workflows.sweeping.cells import Grid, cell_table
from hawkesdl.workflows.sweeping.study import Study, differences
from hawkesdl.workflows.sweeping.tasks import CellResult, CellTask

UNFINISHED, FAILED = "unfinished", "failed"
RESULTS, FAILURES = "results", "failures"

_EMPTY = {RESULTS: {"seconds": "float64"}, FAILURES: {"error": "str"}}


class Ledger:
    """rows: for the results and the failures, the row of each (cell, replicate). A success clears a failure."""

    def __init__(self, grid: Grid, run: Run | None = None) -> None:
        self.run, self._cells = run, cell_table(grid)
        self.rows = {name: self._read(name) for name in (RESULTS, FAILURES)}
        for key in self.rows[RESULTS]:  # a kill may have come between the two files
            self.rows[FAILURES].pop(key, None)

    def add(self, task: CellTask, reply: Reply[CellResult]) -> None:
        key = task.cell, task.replicate
        row = {"cell": task.cell, "replicate": task.replicate, "replicate_seed": task.config.seed}
        stamp = {"finished_at": pd.Timestamp.now("UTC")}
        self.rows[FAILURES].pop(key, None)
        if reply.value is not None:
            self.rows[RESULTS][key] = row | reply.value.metrics | stamp
        else:
            self.rows[FAILURES][key] = row | {"error": reply.error} | stamp

    def table(self, name: str) -> pd.DataFrame:
        """By replicate, then in the order of the grid, whichever order the fits ended in."""
        rows = pd.DataFrame(list(self.rows[name].values()))
        if rows.empty:
            kinds = {"cell": "str", "replicate": "int64", **_EMPTY[name], "finished_at": "datetime64[us, UTC]"}
            rows = pd.DataFrame(columns=list(kinds)).astype(kinds)
        rows = rows.astype({column: float for column in rows if rows[column].dtype == object})  # all null
        table = self._cells.merge(rows, on="cell").sort_values("replicate", kind="stable", ignore_index=True)
        return table[[*table.columns.drop("cell"), "cell"]]

    def mean_seconds(self) -> dict[str, float]:
        times: dict[str, list[float]] = {}
        for (cell, _), row in self.rows[RESULTS].items():
            times.setdefault(cell, []).append(row["seconds"])
        return {cell: sum(seconds) / len(seconds) for cell, seconds in times.items()}

    def save(self) -> None:
        if self.run is None:
            return
        save_table(self.table(RESULTS), self.run.path, RESULTS)
        if self.rows[FAILURES]:
            save_table(self.table(FAILURES), self.run.path, FAILURES)
        else:
            (self.run.path / f"{FAILURES}.parquet").unlink(missing_ok=True)

    def _read(self, name: str) -> dict[tuple[str, int], dict[str, Any]]:
        if self.run is None:
            return {}
        try:
            table = pd.read_parquet(self.run.path / f"{name}.parquet")
            rows = table.drop(columns=self._cells.columns.drop("cell")).to_dict("records")
            return {(row["cell"], row["replicate"]): row for row in rows}
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, OSError):
            raise store.damaged(self.run.path, f"{name}.parquet cannot be read") from None


def save_table(table: pd.DataFrame, folder: Path, name: str) -> None:
    with replacing(folder / f"{name}.parquet") as draft:
        table.to_parquet(draft, index=False)


def earlier_run(identity: dict[str, Any], out: store.Out | None) -> Run | None:
    """The sweep to resume: the one in `out`, which must match, else the latest that matches."""
    if out is None:
        return None
    if out is store.NEXT:
        return store.latest_run("sweep", suits=lambda run: not differences(run.record.get("identity", {}), identity))
    path = Path(out).expanduser()
    record = store.read_record(path) if (path / store.RECORD).exists() else {}
    if record.get("kind") != "sweep" or record["status"] == store.RUNNING:
        check_free(path)
        return None
    if changes := differences(record.get("identity", {}), identity):
        listed = "".join(f"\n  {change}" for change in changes[:10])
        raise RunError(
            f"{path} holds a different sweep:{listed}\nRepeat its settings and version, or name another --out."
        )
    return store.open_run(path)


@contextmanager
def held_run(study: Study, identity: dict[str, Any], label: str, out: store.Out) -> Iterator[Run]:
    """The run to add rows to, new or resumed, locked against other commands."""
    run: Run | Path | None = earlier_run(identity, out)
    if run is None:
        with new_run("sweep", label, out, UNFINISHED) as draft:
            write_config(study.config, draft.folder, *FIT_SECTIONS, "evaluation", "sweep")
            inputs = {file: digest for dataset in study.datasets.values() for file, digest in dataset.inputs.items()}
            draft.record |= {"seeds": {"root": study.config.seed}, "parent": study.parent, "inputs": inputs}
            draft.record |= {"identity": identity} | packaged_record(study.config, study.origins)
            draft.record["sweep"] = study.config.sweep.model_dump(exclude={"scheduler"})
        run = draft.path
    with reopened(run, "sweep") as held:
        for leftover in held.path.glob(".*.draft"):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        yield held
