"""What `sweep` returns, and its page, as far as it has got."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from hawkesdl.config.sweep_settings import SweepSettings
from hawkesdl.reporting.blocks import Block, Headline, Page, Picture, Section, Table, drawing, grid
from hawkesdl.reporting.sweep_labels import METRICS
from hawkesdl.runs import store
from hawkesdl.runs.atomic import move
from hawkesdl.runs.recording import new_run
from hawkesdl.scores.replicates import theoretical_slope
from hawkesdl.wording import cell, counted
from hawkesdl.workflows.results.provenance import source_name
from hawkesdl.workflows.results.result import Result
from hawkesdl.workflows.sweeping.cells import HORIZON, Grid
from hawkesdl.workflows.sweeping.costs import in_words
from hawkesdl.workflows.sweeping.ledger import FAILURES, RESULTS, Ledger, save_table
from hawkesdl.workflows.sweeping.summary import (
    ERRORS,
    NEXT_EVENT,
    RISK_OF_TIME,
    SCORES,
    SLOPES,
    SUMMARY,
    sweep_tables,
)

_MOST_PANELS, _MOST_LINES, _LONGEST_AXIS = 12, 8, 40
_METHOD = "model.method"
_FIGURES = {"l2_error": "figure8_l2_error", "linf_error": "figure9_linf_error", "expected_risk": "figure10_risk"}
_HIGHER_IS_BETTER = ("log_likelihood_per_event",)


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Result):
    """What `sweep` returns, and `load` opens even while the sweep is running."""

    grid: Grid = field(default_factory=dict)

    @classmethod
    def of(cls, ledger: Ledger, settings: SweepSettings, metrics: dict[str, Any], grid: Grid) -> "Sweep":
        if settings.smoothness:
            metrics = metrics | {"theoretical_slope": theoretical_slope(settings.smoothness, settings.dimensions)}
        return cls(metrics, sweep_tables(ledger, grid), ledger.run, grid)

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
        known = [name for name in ERRORS if name in fitted and fitted[name].gt(0).any()]  # one class has no errors
        if RISK_OF_TIME in fitted and fitted[RISK_OF_TIME].notna().all():
            known.insert(0, RISK_OF_TIME)
        losses = [name for name in SCORES if name in fitted and fitted[name].notna().all()]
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


def load_sweep(run: store.Run) -> Sweep:
    if "sweep" not in run.record:
        raise store.damaged(run.path, f"{store.RECORD} has no 'sweep'")
    settings = SweepSettings.model_validate(run.record["sweep"])
    ledger = Ledger(settings.grid, run)
    return Sweep.of(ledger, settings, run.recorded_metrics | {"fits": len(ledger.rows[RESULTS])}, settings.grid)


def sweep_page(sweep: Sweep) -> Page:
    metrics, done, failures = sweep.metrics, len(sweep.results), sweep.failures
    planned, warnings = max(metrics.get("planned_fits", 0), done), []
    if done + len(failures) < planned or not planned:
        share = f"{done:,} of {planned:,} fits are" if planned else "no fit is"
        warnings.append(f"This sweep is unfinished: {share} done. The command that started it resumes it.")
    if len(failures):
        warnings.append(f"{counted(len(failures), 'fit')} failed. The means leave failures out.")
    headlines = [
        Headline("Fits done", f"{done:,}", f"of {planned:,}" if planned else ""),
        Headline("Cells", f"{len(sweep.summary):,}", f"{(sweep.summary['replicates'] > 0).sum():,} with results"),
        Headline("Time in fits", in_words(float(sweep.results["seconds"].sum()))),
    ]
    values = Table([[key, cell(list(tried))] for key, tried in sweep.grid.items()])
    sections = [Section("The grid", [values] if sweep.grid else [])]
    if done and sweep.headline:
        headlines.append(_best(sweep))
        sections.append(Section("Results", [*_pictures(sweep), *_tables(sweep)]))
    if len(failures):
        sections.append(Section("Failures", [grid(failures[[*sweep.grid, "replicate", "error"]])]))
    source = source_name(sweep.run.record) if sweep.run and sweep.run.kind == "sweep" else ""
    summary = f"A grid of {counted(len(sweep.summary), 'cell')}, fitted to events{source} and scored on other events."
    return Page("Sweep", summary, headlines, sections, warnings)


def _best(sweep: Sweep) -> Headline:
    metric = sweep.headline[0]
    higher = metric in _HIGHER_IS_BETTER
    best = sweep.summary.sort_values(metric, ascending=not higher).to_dict("records")[0]
    settings = ", ".join(f"{key.rpartition('.')[2]} {cell(best[key])}" for key in sweep.grid)
    return Headline(f"Best {METRICS[metric].replace('Held', 'held')}", cell(best[metric]), settings)


def _tables(sweep: Sweep) -> list[Block]:
    means = sweep.summary[sweep.summary["replicates"] > 0]
    table = means[[*sweep.grid, "replicates"]].copy()
    for metric in sweep.headline:
        errors = means[f"{metric}_standard_error"].map(lambda error: f" ± {error:.2g}" if pd.notna(error) else "")
        table[metric] = means[metric].map("{:#.4g}".format) + errors
    table = table.join(means.filter(["steps", "seconds"]))
    blocks: list[Block] = [grid(table, "Means over replicates, with one standard error.")]
    if timed := [name for name in ("log_likelihood_per_event", *NEXT_EVENT) if name in means and name not in table]:
        table = means[[*sweep.grid, *timed]].dropna(how="all", subset=timed)
        blocks.append(grid(table, "Further scores of the models of time."))
    if sweep.slopes is not None and len(sweep.slopes):
        caption = "The slope of each error against the horizon, on log scales. Low and high bound a 95% interval."
        if "theoretical_slope" in sweep.metrics:
            caption += f" The slope of Theorem 3.1 is {sweep.metrics['theoretical_slope']:.4g}."
        blocks.append(grid(sweep.slopes.drop(columns="intercept"), caption))
    return blocks


def _pictures(sweep: Sweep) -> list[Block]:
    summary, pictures = sweep.summary, list[Block]()
    varied = [key for key, values in sweep.grid.items() if len(values) > 1]
    if sweep.slopes is not None:
        varied.remove(HORIZON)
        if len(summary) <= _MOST_LINES * len(sweep.grid[HORIZON]):
            arguments = (
                summary,
                sweep.slopes,
                HORIZON,
                [*varied],
                sweep.headline,
                sweep.metrics.get("theoretical_slope"),
            )
            pictures.append(Picture("figure6_convergence", drawing("convergence.convergence_figure", *arguments)))
        varied = [] if set(varied) <= {_METHOD} else [*varied, HORIZON]
    # The shape makes the axes where it is varied, and the method the panels.
    varied.sort(key=lambda key: {"network.depth": -2, "network.width": -1, _METHOD: 1}.get(key, 0))
    axes, panels = varied[:2], varied[2:]
    too_large = any(len(sweep.grid[key]) > _LONGEST_AXIS for key in axes)
    if axes and not too_large and (not panels or summary.groupby(panels).ngroups <= _MOST_PANELS):
        for metric in sweep.headline:
            draw = drawing("heatmaps.heatmap_figure", summary, metric, axes, panels)
            pictures.append(Picture(_FIGURES.get(metric, f"heatmap_{metric}"), draw))
    return pictures
