"""The page of a sweep, as far as it has got."""

import pandas as pd

from hawkesdl.reporting.blocks import Block, Headline, Page, Picture, Section, Table, drawing, grid
from hawkesdl.reporting.sweep_labels import METRICS
from hawkesdl.wording import cell, counted
from hawkesdl.workflows.pages.provenance import source_name
from hawkesdl.workflows.sweep.cells import HORIZON
from hawkesdl.workflows.sweep.costs import in_words
from hawkesdl.workflows.sweep.summary import SweepTables

NEXT_EVENT = ("next_type_accuracy", "next_time_rmse", "next_time_mae")
_MOST_PANELS, _MOST_LINES, _LONGEST_AXIS = 12, 8, 40
_METHOD = "model.method"
_FIGURES = {"l2_error": "figure8_l2_error", "linf_error": "figure9_linf_error", "expected_risk": "figure10_risk"}
_HIGHER_IS_BETTER = ("log_likelihood_per_event",)


def sweep_page(sweep: SweepTables) -> Page:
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
    values = Table([[key, cell(list(own))] for key, own in sweep.grid.items()])
    sections = [Section("The grid", [values] if sweep.grid else [])]
    if done and sweep.headline:
        headlines.append(_best(sweep))
        sections.append(Section("Results", [*_pictures(sweep), *_tables(sweep)]))
    if len(failures):
        sections.append(Section("Failures", [grid(failures[[*sweep.grid, "replicate", "error"]])]))
    source = source_name(sweep.run.record) if sweep.run and sweep.run.kind == "sweep" else ""
    summary = f"A grid of {counted(len(sweep.summary), 'cell')}, fitted to events{source} and scored on other events."
    return Page("Sweep", summary, headlines, sections, warnings)


def _best(sweep: SweepTables) -> Headline:
    metric = sweep.headline[0]
    higher = metric in _HIGHER_IS_BETTER
    best = sweep.summary.sort_values(metric, ascending=not higher).to_dict("records")[0]
    settings = ", ".join(f"{key.rpartition('.')[2]} {cell(best[key])}" for key in sweep.grid)
    return Headline(f"Best {METRICS[metric].replace('Held', 'held')}", cell(best[metric]), settings)


def _tables(sweep: SweepTables) -> list[Block]:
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


def _pictures(sweep: SweepTables) -> list[Block]:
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
