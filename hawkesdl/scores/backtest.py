"""Forecasts of counts, from their paths, and their scores against what came.

log loss   of the chance of at least one event
CRPS       E|X - y| - E|X - X'| / 2, for counts X and X' of two paths and the observed count y
PIT        the rank of y among the paths, with ties broken at random. It is uniform if the forecast is calibrated
"""

import numpy as np
import pandas as pd

from hawkesdl.models.forward.chances import chance

SUMMARY = ("expected", "variance", "probability", "q05", "q50", "q95")
SCORES = ("log_loss", "crps", "coverage", "mean_ratio")
SURE = 1e-9  # the least chance of no event

_LEVELS = np.array([0.05, 0.5, 0.95])
_BLOCKS, _HORIZONS_PER_BLOCK = 30, 5  # blocks that long share few events with their neighbours
_LEAST_DATES = 4  # blocks of a shared calendar
_PIT_BINS, _CHANCE_BINS = 10, 8


def summarise(counts: np.ndarray, observed: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """From (series, paths) to (series, 8): the `SUMMARY`, and the CRPS and PIT of `observed`.

    Where every path has many events, a negative binomial law with their mean and variance gives the chance of none.
    """
    counts, paths = np.sort(counts, axis=1), counts.shape[1]
    means, variances = counts.mean(1), counts.var(1, ddof=1)
    chances = chance((counts > 0).mean(1), paths, chance_of_none(means, variances))
    misses = counts - observed[:, None]
    crps = np.abs(misses).mean(1) - counts @ (2.0 * np.arange(paths) + 1 - paths) / (paths * (paths - 1))
    pit = ((misses < 0).sum(1) + uniforms * (1 + (misses == 0).sum(1))) / (paths + 1)
    quantiles = counts[:, np.ceil(_LEVELS * paths).astype(np.intp) - 1]
    return np.column_stack([means, variances, chances, quantiles, crps, np.where(crps == crps, pit, crps)])


def chance_of_none(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Under a negative binomial law, or a Poisson one where the variance is no more than the mean."""
    excess = np.maximum(variances / means.clip(SURE) - 1, SURE)
    return np.exp(-means.clip(0) * np.log1p(excess) / excess).clip(SURE)


def score_table(forecasts: dict[str, pd.DataFrame], shared_calendar: bool = False) -> pd.DataFrame:
    """A row for each horizon, model and score, with 95% intervals. The `excess` is over the first model's score.

    The tables have the same rows. Forecasts overlap, so the intervals come from the spread between long blocks of them.
    Windows on a `shared_calendar` may also err together, so blocks of that calendar count where they give a wider one.
    """
    first, rows = next(iter(forecasts.values())), []
    for horizon, scored in first[first["observed"].notna()].groupby("horizon"):
        partitions = [_blocks(_end_to_end(scored, horizon), horizon)]
        if shared_calendar:
            dates = _blocks((scored["origin"] - scored["origin"].min()).to_numpy(), horizon)
            partitions += [dates] if dates.max() + 1 >= _LEAST_DATES else []
        reference: dict[str, tuple[float, np.ndarray]] = {}
        for model, table in forecasts.items():
            for score, (values, weights) in _terms(table.loc[scored.index]).items():
                total = weights.sum() or np.nan
                value = values.sum() / total
                errors = (values - value * weights) / total
                best, its_errors = reference.setdefault(score, (value, errors))
                margin, excess_margin = (
                    max(_margin(np.bincount(blocks, terms)) for blocks in partitions)
                    for terms in (errors, errors - its_errors)
                )
                rows.append((horizon, model, score, value, margin, value - best, excess_margin, len(scored)))
    columns = ["horizon", "model", "score", "value", "margin", "excess", "excess_margin", "forecasts"]
    return pd.DataFrame(rows, columns=columns)


def calibration_table(forecasts: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """For each model and horizon: the share of the PITs in each tenth, and how often an event came at each chance."""
    parts = []
    for model, table in forecasts.items():
        for horizon, scored in table[table["observed"].notna()].groupby("horizon"):
            shares = np.histogram(scored["pit"], _PIT_BINS, (0, 1))[0] / len(scored)
            ranks = pd.DataFrame({"view": "pit", "at": (np.arange(_PIT_BINS) + 0.5) / _PIT_BINS, "share": shares})
            groups = np.ceil(scored["probability"].rank(pct=True) * _CHANCE_BINS)
            outcomes = pd.DataFrame({"at": scored["probability"], "share": scored["observed"] > 0})
            chances = outcomes.groupby(groups).mean()
            parts.append(pd.concat([ranks, chances.assign(view="chance")]).assign(model=model, horizon=horizon))
    return pd.concat(parts, ignore_index=True)


def _terms(table: pd.DataFrame) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each score is a ratio of two sums."""
    observed, chances, ones = table["observed"].to_numpy(), table["probability"].to_numpy(), np.ones(len(table))
    return {
        "log_loss": (-np.log(np.where(observed > 0, chances, 1 - chances)), ones),
        "crps": (table["crps"].to_numpy(), ones),
        "coverage": (table["pit"].between(0.05, 0.95).to_numpy(float), ones),
        "mean_ratio": (table["expected"].to_numpy(), observed),
    }


def _end_to_end(table: pd.DataFrame, horizon: float) -> np.ndarray:
    """Each row's time since the first, with the windows laid end to end and a block apart."""
    steps = np.diff(table["origin"].to_numpy(), prepend=table["origin"].iloc[0])
    steps[table["window"].ne(table["window"].shift()).to_numpy()] = _HORIZONS_PER_BLOCK * horizon
    return steps.cumsum() - steps[0]


def _blocks(elapsed: np.ndarray, horizon: float) -> np.ndarray:
    """Each row's block of time."""
    size = int(np.clip(elapsed.max() / (_HORIZONS_PER_BLOCK * horizon), 1, _BLOCKS))
    return np.unique(np.minimum(elapsed * size // (elapsed.max() or 1), size - 1), return_inverse=True)[1]


def _margin(errors: np.ndarray) -> float:
    """Of 95%, from each block's part of the error. A slow drift makes neighbours alike, so that they count as fewer."""
    from scipy.special import stdtrit

    size, squares = len(errors), errors @ errors
    if size < 2:
        return np.nan
    alike = errors[1:] @ errors[:-1] / (squares or 1)
    alike = np.clip(alike + (1 + 3 * alike) / size, 0, 1)  # a sample's autocorrelation is too low by about that
    independent = max(size * (1 - alike) / (1 + alike), 2)
    return stdtrit(max(independent, min(size, 3)) - 1, 0.975) * np.sqrt(squares * size / (independent - 1))
