"""What a sweep's rows say, however many there are so far: means by cell, slopes, and their figures."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hawkesdl.config.sweep_settings import SweepSettings
from hawkesdl.reporting.blocks import Page
from hawkesdl.runs import store
from hawkesdl.runs.atomic import move
from hawkesdl.runs.recording import new_run
from hawkesdl.scores.replicates import cell_means, slopes, theoretical_slope
from hawkesdl.workflows.pages.sweeps import NEXT_EVENT, sweep_page
from hawkesdl.workflows.sweep.cells import HORIZON, Grid, cell_table
from hawkesdl.workflows.sweep.ledger import FAILURES, RESULTS, Ledger, save_table
from hawkesdl.workflows.sweep.summary import ERRORS, RISK_OF_TIME, SCORES, SLOPES, SUMMARY, SweepTables

_AVERAGED = (
    *ERRORS,
    "risk",
    RISK_OF_TIME,
    "intensity_error",
    *SCORES,
    *NEXT_EVENT,
    "accuracy",
    "parameters",
    "steps",
    "seconds",
)


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(SweepTables):
    """What `sweep` returns, and `load` opens even while the sweep is running."""

    def describe(self) -> Page:
        return sweep_page(self)

    def draw(self, folder: Path, figures: bool) -> None:
        """Replace the tables and figures in the sweep's own run, each whole or not at all."""
        for name in self.tables.keys() - {RESULTS, FAILURES}:
            save_table(self.tables[name], folder, name)
        if figures:
            from hawkesdl.reporting.style import save

            with TemporaryDirectory(dir=folder, prefix=".", suffix=".draft") as draft:
                for name, figure in self.figures().items():
                    save(figure, Path(draft), name)
                for file in Path(draft).iterdir():
                    move(file, folder / file.name)

    def snapshot(self, out: store.Out = store.NEXT) -> "Sweep":
        """Save the tables and figures as they stand, in a run of their own."""
        with new_run("report", "report-sweep", out) as draft:
            self.record(draft)
            if self.run is not None:
                shutil.copyfile(self.run.file(store.CONFIG), draft.folder / store.CONFIG)
                draft.record |= {"parent": str(self.run.path), "seeds": self.run.record["seeds"]}
        return replace(self, run=store.open_run(draft.path))


def findings(ledger: Ledger, settings: SweepSettings, metrics: dict[str, Any], grid: Grid) -> Sweep:
    results, cells = ledger.table(RESULTS), cell_table(grid)
    averaged = [name for name in _AVERAGED if name in results]
    tables = {RESULTS: results, FAILURES: ledger.table(FAILURES), SUMMARY: cell_means(cells, results, averaged)}
    if len(grid.get(HORIZON, ())) > 1:
        others = [key for key, values in grid.items() if key != HORIZON and len(values) > 1]
        errors = [name for name in (*ERRORS, "risk", RISK_OF_TIME) if name in results]
        tables[SLOPES] = slopes(results, HORIZON, others, errors)
    if settings.smoothness:
        metrics = metrics | {"theoretical_slope": theoretical_slope(settings.smoothness, settings.dimensions)}
    return Sweep(metrics, tables, ledger.run, grid)


def load_sweep(run: store.Run) -> Sweep:
    if "sweep" not in run.record:
        raise store.damaged(run.path, f"{store.RECORD} has no 'sweep'")
    settings = SweepSettings.model_validate(run.record["sweep"])
    ledger = Ledger(settings.grid, run)
    return findings(ledger, settings, run.recorded_metrics | {"fits": len(ledger.rows[RESULTS])}, settings.grid)
