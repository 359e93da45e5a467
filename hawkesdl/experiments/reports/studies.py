"""The pages of many fits: a comparison, and a sweep as far as it has got."""

import pandas as pd

from hawkesdl.experiments.reports.blocks import facts, grid, pictures, side_warnings, source_name
from hawkesdl.experiments.scoring.comparing import Comparison
from hawkesdl.experiments.sweeps.costs import in_words
from hawkesdl.experiments.sweeps.findings import Sweep
from hawkesdl.experiments.wording import cell, counted
from hawkesdl.reporting.page import Block, Folded, Headline, Page, Picture, Section, Table
from hawkesdl.reporting.sweep_labels import METRICS

_ACCURACIES = {"type_accuracy": "Type", "mark_accuracy": "Mark", "accuracy": "Both", "type_change_accuracy": "Change"}
_OPEN_ROWS = 24


def comparison_page(comparison: Comparison) -> Page:
    metrics, board = comparison.metrics, comparison.leaderboard
    source = source_name(comparison.run.record) if comparison.run else ""
    summary = (
        f"{counted(len(board), 'model')} forecast {metrics['events']:,} events{source}, in "
        f"{counted(metrics['folds'], 'fold')}. In each fold they were fitted on earlier events alone."
    )
    level, drawn = f"{100 * metrics['confidence']:g}%", pictures(comparison, {})
    headlines, sections = [], []
    if metrics["classes"] > 1:
        frequencies = board.set_index("model")["log_loss"]["frequencies"]
        headlines += [
            Headline("Lowest log loss", metrics["best"], f"{metrics['log_loss']:.4f}; frequencies {frequencies:.4f}"),
            Headline("In the model confidence set", f"{len(metrics['confidence_set'])} of {len(board)}", f"at {level}"),
        ]
        sections += _rankings(comparison, drawn.pop(0), level)
    if (timed := comparison.tables.get("likelihoods")) is not None:
        best = f"{timed['log_likelihood'].iloc[0]:.4f} an event"
        headlines.append(Headline("Highest log-likelihood", timed["model"].iloc[0], best))
        table = pd.DataFrame(_ranked(timed, "", "log_likelihood", level))
        caption = f"* In the {level} model confidence set. Log-likelihood is in nats an event, and higher is better."
        sections.append(Section("When events come", [grid(table, caption), *drawn]))
    sections.append(Section("Covariates", [facts(_covariates(comparison))] if metrics["covariates"] else []))
    return Page("Comparison of models", summary, headlines, sections, side_warnings(metrics))


def _rankings(comparison: Comparison, picture: Picture, level: str) -> list[Section]:
    metrics, board = comparison.metrics, comparison.leaderboard
    ranking: list[Block] = [_board(board, "", level), picture]
    if "separated_events" in board:
        events = f"{board['separated_events'].iloc[0]:,} events"
        label = f"Only the {events} that come over {metrics['separation'] * 1000:g} ms after the last"
        ranking.append(Folded(label, _board(board, "separated_", level)))
    by_fold = comparison.tables["folds"].pivot(index="model", columns="fold", values="log_loss").loc[board["model"]]
    folds = by_fold.map("{:.4f}".format).add_prefix("Fold ").rename_axis("Model").reset_index()
    warmup = f"The first {metrics['warmup_events']:,} events are never scored."
    return [Section("Which event comes next", ranking), Section("Log loss by fold", [grid(folds, warmup)])]


def _ranked(board: pd.DataFrame, prefix: str, score: str, level: str) -> dict[str, pd.Series]:
    low, high = (board[f"{prefix}{score}_{end}"].map("{:.3f}".format) for end in ("low", "high"))
    return {
        "Model": board["model"] + board[f"{prefix}in_confidence_set"].map({True: " *", False: ""}),
        score.replace("_", " ").capitalize(): board[prefix + score].map("{:.4f}".format),
        f"{level} interval": low + " to " + high,
    }


def _covariates(comparison: Comparison) -> dict[str, object]:
    sets = comparison.metrics["covariates"].items()
    return {f"{name}: {kind}": names for name, kinds in sets for kind, names in kinds.items()}


def _board(board: pd.DataFrame, prefix: str, level: str) -> Table:
    board = board.sort_values(f"{prefix}log_loss", kind="stable")
    marked = "mark_accuracy" in board
    columns = _ranked(board, prefix, "log_loss", level)
    for name, label in _ACCURACIES.items():
        if marked or name.startswith("type"):
            columns[label] = board[prefix + name].map("{:.1%}".format, na_action="ignore")
    columns["Calibration"] = (100 * board[f"{prefix}calibration_error"]).map("{:.2f}".format)
    caption = (
        f"* In the {level} model confidence set. Percentages are accuracies: of the type, "
        f"{'of the mark given the type, of both, ' * marked}and of the type where it changes. "
        "Calibration is the mean gap between probability and frequency, in points."
    )
    return grid(pd.DataFrame(columns), caption)


def sweep_page(sweep: Sweep) -> Page:
    metrics, done, failures = sweep.metrics, len(sweep.results), sweep.failures
    planned = max(metrics.get("planned_fits", 0), done)
    warnings = []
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
        metric = sweep.headline[0]
        best = sweep.summary.nsmallest(1, metric).to_dict("records")[0]
        cell_name = ", ".join(f"{key.rpartition('.')[2]} {cell(best[key])}" for key in sweep.grid)
        headlines.append(Headline(f"Lowest {METRICS[metric].replace('Held', 'held')}", cell(best[metric]), cell_name))
        sections += _findings(sweep)
    if len(failures):
        sections.append(Section("Failures", [grid(failures[[*sweep.grid, "replicate", "error"]])]))
    source = source_name(sweep.run.record) if sweep.run else ""
    summary = f"{counted(len(sweep.summary), 'setting')}, each fitted to events{source} and scored on other events."
    return Page("Sweep", summary, headlines, sections, warnings)


def _findings(sweep: Sweep) -> list[Section]:
    means = sweep.summary[sweep.summary["replicates"] > 0]
    table = means[[*sweep.grid, "replicates"]].copy()
    for metric in sweep.headline:
        errors = means[f"{metric}_standard_error"].map(lambda error: f" ± {error:.2g}" if pd.notna(error) else "")
        table[METRICS[metric]] = means[metric].map("{:#.4g}".format) + errors
    cells = grid(table, "Means over replicates, with one standard error.")
    slopes: list[Block] = []
    if sweep.slopes is not None and len(sweep.slopes):
        caption = "Of each error against the horizon, on log scales. Low and high bound a 95% interval."
        slopes.append(grid(sweep.slopes.drop(columns="intercept"), caption))
    return [
        Section("Results", [*pictures(sweep, {}), *slopes]),
        Section("Each cell", [cells if len(table) <= _OPEN_ROWS else Folded(counted(len(table), "cell"), cells)]),
    ]
