"""What a sweep's rows say, however many there are so far: means by cell, slopes, and their figures."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from hawkesdl.config.sweep_settings import SweepSettings
from hawkesdl.reporting.blocks import Page
from hawkesdl.runs import store
from hawkesdl.runs.atomic import move
from hawkesdl.runs.recording import new_run
from hawkesdl.scores.replicates import cell_means, slopes, theoretical_slope
from hawkesdl.workflows.pages.sweeps import NEXT_EVENT, sweep_page
from hawkesdl.workflows.results import Result
from hawkesdl.workflows.sweep.cells import HORIZON, Grid, cell_table
from hawkesdl.workflows.sweep.ledger import FAILURES, RESULTS, Ledger, save_table

SUMMARY, SLOPES = "summary", "slopes"

_ERRORS = ("l2_error", "linf_error", "expected_risk")
_SCORES = ("log_likelihood_per_event", "log_loss", "type_log_loss")
_RISK_OF_TIME = "expected_likelihood_risk"
_AVERAGED = (
    *_ERRORS,
    "risk",
    _RISK_OF_TIME,
    "intensity_error",
    *_SCORES,
    *NEXT_EVENT,
    "accuracy",
    "parameters",
    "steps",
    "seconds",
)


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Result):
    """What `sweep` returns, and `load` opens even while the sweep is running."""

    grid: Grid = field(default_factory=dict)

    @property
    def results(self) -> pd.DataFrame:
        """One row per fit."""
        return self.tables[RESULTS]

    @property
    def summary(self) -> pd.DataFrame:
        """One row per cell: its `replicates` so far, and each metric's mean and standard error."""
        return self.tables[SUMMARY]

    @property
    def slopes(self) -> pd.DataFrame | None:
        """Of each error against the horizon on log scales, where the grid varies it."""
        return self.tables.get(SLOPES)

    @property
    def failures(self) -> pd.DataFrame:
        return self.tables[FAILURES]

    @property
    def headline(self) -> list[str]:
        """The metrics that are drawn: errors where the truth is known, else the first score that every cell has."""
        fitted = self.summary[self.summary["replicates"] > 0]
        known = [name for name in _ERRORS if name in fitted and fitted[name].gt(0).any()]  # one class has no errors
        if _RISK_OF_TIME in fitted and fitted[_RISK_OF_TIME].notna().all():
            known.insert(0, _RISK_OF_TIME)
        losses = [name for name in _SCORES if name in fitted and fitted[name].notna().all()]
        return known or losses[:1]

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
        errors = [name for name in (*_ERRORS, "risk", _RISK_OF_TIME) if name in results]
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
