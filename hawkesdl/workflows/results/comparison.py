"""What `compare` returns, and its page."""

from dataclasses import dataclass

import pandas as pd

from hawkesdl.reporting.blocks import Block, Folded, Headline, Page, Picture, Section, Table, drawing, facts, grid
from hawkesdl.wording import counted
from hawkesdl.workflows.results.provenance import source_name
from hawkesdl.workflows.results.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """What `compare` returns. Its tables are `leaderboard`, `folds` and, with intensity models, `likelihoods`."""

    @property
    def leaderboard(self) -> pd.DataFrame:
        """One row per model, best first."""
        return self.tables["leaderboard"]

    def describe(self) -> Page:
        return comparison_page(self)


def comparison_page(comparison: Comparison) -> Page:
    metrics, board = comparison.metrics, comparison.tables["leaderboard"]
    source = source_name(comparison.run.record) if comparison.run else ""
    summary = (
        f"{counted(len(board), 'model')} predict {metrics['events']:,} events{source}, in "
        f"{counted(metrics['folds'], 'fold')}, after a warm-up of {metrics['warmup_events']:,}. "
        "In each fold they were fitted on earlier events alone."
    )
    level, headlines, sections = f"{100 * metrics['confidence']:g}%", [], []
    if metrics["classes"] > 1:
        frequencies = board.set_index("model")["log_loss"]["frequencies"]
        headlines += [
            Headline("Lowest log loss", metrics["best"], f"{metrics['log_loss']:.4f}; frequencies {frequencies:.4f}"),
            Headline("In the model confidence set", f"{len(metrics['confidence_set'])} of {len(board)}", f"at {level}"),
        ]
        sections.append(Section("Which event comes next", _rankings(comparison, level)))
    if (timed := comparison.tables.get("likelihoods")) is not None:
        best = f"{timed['log_likelihood'].iloc[0]:.4f} per event"
        headlines.append(Headline("Highest log-likelihood", timed["model"].iloc[0], best))
        picture = _picture(comparison, "likelihoods" if metrics["classes"] > 1 else "leaderboard", timed)
        sections.append(Section("When events come", [_likelihoods(timed, level), picture]))
    sets = {f"{name}: {kind}": names for name, kinds in metrics["covariates"].items() for kind, names in kinds.items()}
    sections.append(Section("Covariates", [Folded("What the models read", facts(sets))] if sets else []))
    return Page("Comparison of models", summary, headlines, sections, comparison.domain.warnings())


def _rankings(comparison: Comparison, level: str) -> list[Block]:
    metrics, board = comparison.metrics, comparison.tables["leaderboard"]
    kind = comparison.domain.word_for_type
    accuracies = {"type_accuracy": kind, "mark_accuracy": "mark", "accuracy": "both", "type_change_accuracy": "change"}
    of_marks = f"of the mark given the {kind}, of both, "
    if "mark_accuracy" not in board:
        del accuracies["mark_accuracy"], accuracies["accuracy"]
        of_marks = ""
    caption = (
        f"{_stars(level)} Accuracies are in %: of the {kind}, {of_marks}and of the {kind} where it changes. "
        "calib. is the mean gap between probability and frequency, in points."
    )
    blocks: list[Block] = [grid(_board(board, "", accuracies, level), caption)]
    if "separated_events" in board:
        events, gap = board["separated_events"].iloc[0], metrics["separation"] * 1000
        blocks.append(f"Only the {events:,} events that come over {gap:g} ms after the last:")
        blocks.append(grid(_board(board, "separated_", accuracies, level)))
    by_fold = comparison.tables["folds"].pivot(index="model", columns="fold", values="log_loss").loc[board["model"]]
    folds = by_fold.map("{:.4f}".format).add_prefix("fold ").reset_index()
    return [*blocks, _picture(comparison, "leaderboard", board), Folded("Log loss by fold", grid(folds))]


def _board(board: pd.DataFrame, prefix: str, accuracies: dict[str, str], level: str) -> pd.DataFrame:
    """Narrow enough for a terminal."""
    board = board.sort_values(f"{prefix}log_loss", kind="stable")
    columns = {
        "model": _starred(board, prefix),
        "log loss": _written(board[f"{prefix}log_loss"], 4),
        f"{level} interval": _written(board[f"{prefix}log_loss_low"]) + "-" + _written(board[f"{prefix}log_loss_high"]),
        **{label: _written(100 * board[prefix + name], 1) for name, label in accuracies.items()},
        "calib.": _written(100 * board[f"{prefix}calibration_error"], 2),
    }
    return pd.DataFrame(columns)


def _likelihoods(timed: pd.DataFrame, level: str) -> Table:
    columns = {
        "model": _starred(timed, ""),
        "log-likelihood": _written(timed["log_likelihood"], 4),
        "below best": _written(timed["gap"], 4),
        f"{level} interval": _written(timed["gap_low"]) + " to " + _written(timed["gap_high"]),
    }
    return grid(pd.DataFrame(columns), f"{_stars(level)} Times and classes together, in nats per event.")


def _picture(comparison: Comparison, name: str, board: pd.DataFrame) -> Picture:
    metrics = comparison.metrics
    arguments = board, metrics["confidence"], metrics["separation"], " ".join(comparison.domain.warnings())
    return Picture(name, drawing("leaderboard.leaderboard_figure", *arguments), table=comparison.tables[name])


def _stars(level: str) -> str:
    return f"* is not significantly worse than the best ({level} model confidence set)."


def _starred(board: pd.DataFrame, prefix: str) -> pd.Series:
    return board["model"] + board[f"{prefix}in_confidence_set"].map({True: " *", False: ""})


def _written(numbers: pd.Series, digits: int = 3) -> pd.Series:
    return numbers.map(f"{{:.{digits}f}}".format, na_action="ignore")
