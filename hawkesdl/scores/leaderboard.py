"""Rank models on the same events, with block-bootstrap intervals and a model confidence set."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from hawkesdl.scores.fold_scores import TIMED, FoldScores
from hawkesdl.scores.settings import CompareSettings
from hawkesdl.scores.walk_forward import Fold

SEPARATED = "separated_"
_LEAST_SEPARATED = 30
_ALWAYS_COUNTED = "count", "type_accuracy"


def leaderboard(models: Mapping[str, FoldScores], settings: CompareSettings, seed: int) -> pd.DataFrame:
    """One row per model, best first.

    Columns that start with `separated_` repeat the others on the events that come over `settings.separation`
    seconds after the one before. There are none where that is all of the events, or hardly any.
    """
    counts = next(iter(models.values())).by("separated")[_ALWAYS_COUNTED]
    sizes = {"": int(counts.sum()), SEPARATED: int(counts.get(True, 0))}
    if not _LEAST_SEPARATED <= sizes[SEPARATED] < sizes[""]:
        del sizes[SEPARATED]
    boards = []
    for prefix, events in sizes.items():
        runs = {name: scores.by("run", bool(prefix)) for name, scores in models.items()}
        runs = {name: totals.drop(columns=TIMED, level=1, errors="ignore") for name, totals in runs.items()}
        errors = pd.Series({name: scores.calibration_error(bool(prefix)) for name, scores in models.items()})
        boards.append(_ranking(runs, settings, seed).assign(calibration_error=errors, events=events).add_prefix(prefix))
    return pd.concat(boards, axis=1).sort_values("log_loss", kind="stable").rename_axis("model").reset_index()


def fold_losses(models: Mapping[str, FoldScores], folds: list[Fold]) -> pd.DataFrame:
    """Each model's log loss in each fold."""
    rows = []
    for name, scores in models.items():
        totals = scores.by("fold")
        losses = totals["sum", "log_loss"] / totals["count", "log_loss"]
        rows += [(name, fold, first, stop - first, losses[fold]) for fold, (first, stop) in enumerate(folds, 1)]
    return pd.DataFrame(rows, columns=["model", "fold", "fitted_on", "events", "log_loss"])


def likelihood_board(models: Mapping[str, FoldScores], settings: CompareSettings, seed: int) -> pd.DataFrame | None:
    """One row per model of time, if there are any, best first. `gap` is below the best model's."""
    runs = {}
    for name, scores in models.items():
        if TIMED in (totals := scores.by("run"))["sum"]:
            losses = {("sum", "log_loss"): -totals["sum", TIMED], ("count", "log_loss"): totals["count", TIMED]}
            runs[name] = pd.DataFrame(losses)
    if not runs:
        return None
    board, first = _ranking(runs, settings, seed), next(iter(runs))
    events = int(runs[first]["count", "log_loss"].sum())
    for position, (end, opposite) in enumerate({"": "", "_low": "_high", "_high": "_low"}.items()):
        board.insert(position, f"log_likelihood{end}", -board.pop(f"log_loss{opposite}"))
    board.insert(3, "log_likelihood_per_time", board["log_likelihood"] * events / models[first].duration)
    return board.assign(events=events).sort_values("gap", kind="stable").rename_axis("model").reset_index()


def _ranking(runs: dict[str, pd.DataFrame], settings: CompareSettings, seed: int) -> pd.DataFrame:
    """Each score with its interval, and `gap`: the log loss above the best model's, on the same resamples."""
    from arch.bootstrap import StationaryBootstrap

    occupied = next(iter(runs.values()))["count", "log_loss"] > 0
    runs = {name: table[occupied].reset_index(drop=True) for name, table in runs.items()}
    counts = next(iter(runs.values()))["count"]
    events, size = int(counts["log_loss"].sum()), len(counts)
    losses = pd.DataFrame({name: table["sum", "log_loss"] * size / events for name, table in runs.items()})
    best = losses.mean().idxmin()
    block = _block_length(losses.sub(losses[best], axis=0).assign(**{best: losses[best]}), events)
    bootstrap = StationaryBootstrap(block, np.arange(size), seed=seed)
    resamples = [np.bincount(bootstrap.update_indices(), minlength=size) for _ in range(settings.resamples)]
    weights = pd.DataFrame(np.array([np.ones(size), *resamples]))  # row 0 is the sample itself
    means = {name: (weights @ table["sum"]) / (weights @ counts) for name, table in runs.items()}
    tail = (1 - settings.confidence) / 2
    board: dict[str, dict[str, float]] = {}
    for name, table in means.items():
        table = table.assign(gap=table["log_loss"] - means[best]["log_loss"])
        ends = {"": table.iloc[0], "_low": table.iloc[1:].quantile(tail), "_high": table.iloc[1:].quantile(1 - tail)}
        board[name] = {score + end: values[score] for score in table for end, values in ends.items()}
    p_values = _confidence_p_values(losses, block, settings, seed)
    return pd.DataFrame(board).T.assign(p_value=p_values, in_confidence_set=p_values > 1 - settings.confidence)


def _block_length(series: pd.DataFrame, events: int) -> int:
    """The mean block, in runs: Politis and White's choice for the most persistent series, or sqrt(events) events."""
    from arch.bootstrap import optimal_block_length

    varying = series.loc[:, series.std() > 1e-12]
    chosen = optimal_block_length(varying)["stationary"].fillna(1).max() if varying.shape[1] else 1
    return int(np.ceil(max(chosen, len(series) / np.sqrt(events))))


def _confidence_p_values(losses: pd.DataFrame, block: int, settings: CompareSettings, seed: int) -> pd.Series:
    """Hansen, Lunde and Nason's p-values. The test divides by the spread of each difference, so twins enter once."""
    from arch.bootstrap import MCS

    distinct, twin = np.unique(losses.to_numpy().round(12), axis=1, return_inverse=True)
    if distinct.shape[1] == 1:
        return pd.Series(1.0, losses.columns)
    test = MCS(distinct, 1 - settings.confidence, reps=settings.resamples, block_size=block, seed=seed)
    test.compute()
    return pd.Series(test.pvalues["Pvalue"].loc[twin.ravel()].to_numpy(), losses.columns)
