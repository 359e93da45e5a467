"""Means over the replicates of a sweep, and how fast its errors fall with the horizon."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

CONFIDENCE = 0.95


def cell_means(cells: pd.DataFrame, results: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """Each of `cells`, fitted or not, with its count of `replicates`, and each metric's mean and standard error."""
    groups = results.groupby("cell")
    columns = {"replicates": groups.size()}
    for metric in metrics:
        columns |= {metric: groups[metric].mean(), f"{metric}_standard_error": groups[metric].sem()}
    summary = cells.join(pd.DataFrame(columns), on="cell").drop(columns="cell")
    return summary.fillna({"replicates": 0}).astype({"replicates": int})


def half_width(standard_error: np.ndarray | float, degrees: np.ndarray | int) -> np.ndarray:
    """Of Student's interval. NaN without a degree of freedom."""
    from scipy.special import stdtrit

    return standard_error * stdtrit(degrees, (1 + CONFIDENCE) / 2)


def slopes(results: pd.DataFrame, horizon: str, others: Sequence[str], metrics: Sequence[str]) -> pd.DataFrame:
    """For each combination of `others` and each metric, the least-squares line

        log(mean error at T) = intercept + slope * log(T)

    with a confidence interval `low` to `high` for the slope. A mean that is not positive leaves it undefined.
    """
    rows = []
    for values, group in results.groupby(list(others), sort=False) if others else [((), results)]:
        for metric in metrics:
            errors = group.pivot(index="replicate", columns=horizon, values=metric).dropna(axis=1, how="all")
            if errors.shape[1] > 1:
                rows.append(dict(zip(others, values, strict=True)) | {"metric": metric} | _line(errors))
    return pd.DataFrame(rows, columns=[*others, "metric", "slope", "low", "high", "intercept", "replicates"])


def _line(errors: pd.DataFrame) -> dict[str, float]:
    """A replicate's horizons share a seed and a fresh sample, so whole replicates are left out in turn (a jackknife).

    Until each horizon has two, the scatter about the line gives the interval.
    """
    x, counts, count = np.log(errors.columns.to_numpy(float)), errors.count().to_numpy(), len(errors)
    contrast = (x - x.mean()) / np.square(x - x.mean()).sum()
    with np.errstate(invalid="ignore", divide="ignore"):
        y = np.log(errors.mean().to_numpy())
        slope = y @ contrast
        intercept = y.mean() - slope * x.mean()
        if counts.min() > 1:
            without = (errors.sum().to_numpy() - errors.fillna(0).to_numpy()) / (counts - errors.notna().to_numpy())
            error, degrees = np.sqrt((count - 1) * np.var(np.log(without) @ contrast)), count - 1
        else:
            degrees = len(x) - 2
            error = np.sqrt(np.square(y - intercept - slope * x).sum() / degrees * np.square(contrast).sum())
    margin = float(half_width(error, degrees))
    line = {"slope": slope, "low": slope - margin, "high": slope + margin, "intercept": intercept}
    return line | {"replicates": int(counts.min())}


def theoretical_slope(smoothness: Sequence[float], dimensions: Sequence[int]) -> float:
    """The exponent of Theorem 3.1's rate, which bounds the risk up to powers of log T:

        phi_T = max over i of  T^(-2 b_i / (2 b_i + t_i)),    b_i = beta_i * product over j > i of min(beta_j, 1)

    beta_i, t_i: the smoothness of the i-th function of a composition, and how many variables it depends on.
    """
    effective = [beta * np.prod(np.minimum(smoothness[i + 1 :], 1)) for i, beta in enumerate(smoothness)]
    return float(max(-2 * beta / (2 * beta + t) for beta, t in zip(effective, dimensions, strict=True)))
