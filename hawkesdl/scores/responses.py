"""How a model's probabilities move with each covariate. This needs no truth, so it serves real data too."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hawkesdl.models.interface import Model, covariates_of
from hawkesdl.scores.calibration import quantile_bins
from hawkesdl.scores.curves import INTERVALS, MAX_CURVES, Bounds
from hawkesdl.scores.grid import span
from hawkesdl.scores.probabilities import class_label

MOST_STATES = 8


def response_table(
    model: Model, rows: pd.DataFrame, groups: Sequence[Sequence[str]], bounds: Bounds | None = None
) -> pd.DataFrame:
    """The `fitted` probability of each `curve` along the first `covariate` of each group, with `lower` and `upper`.

    The group's other numbers follow it, and the rest stand at their median or commonest state. `value` is the
    covariate's, or the position of its `level` if it is discrete.
    """
    typical = {name: _typical(rows[name]) for name in covariates_of(model)}
    paths, layouts = [], []
    for lead, *others in groups:
        known = rows[rows[lead].notna()]
        if known.empty:
            continue
        if is_discrete(known[lead]):
            values = np.sort(known[lead].value_counts().loc[lambda counts: counts > 0].index[:MOST_STATES].tolist())
            layout = {"value": np.arange(len(values), dtype=float), "level": [level_label(value) for value in values]}
        else:
            values = span(known[lead], INTERVALS)
            layout = {"value": values, "level": ""}
        followers = {name: _following(known[name], known[lead], values) for name in others}
        paths.append(pd.DataFrame(typical | {n: v for n, v in followers.items() if v is not None} | {lead: values}))
        layouts.append(pd.DataFrame({"covariate": lead, "followers": len(others)} | layout))
    points, places = pd.concat(paths, ignore_index=True), pd.concat(layouts, ignore_index=True)
    heights = {"fitted": np.exp(model.log_probabilities(points))}
    if bounds is not None:
        heights["lower"], heights["upper"] = bounds(points)
    curves = [
        places.assign(curve=class_label(*model.classes.pairs[shown]), **{n: h[:, shown] for n, h in heights.items()})
        for shown in np.sort(np.argsort(-heights["fitted"].mean(0))[:MAX_CURVES])
    ]
    return pd.concat(curves, ignore_index=True)


def is_discrete(column: pd.Series) -> bool:
    return column.dtype.kind not in "iuf" or column.iloc[:: 1 + len(column) // 100_000].nunique() <= MOST_STATES


def level_label(value: object) -> str:
    return f"{value:g}" if isinstance(value, float | np.floating) else str(value)


def _typical(column: pd.Series) -> object:
    known = column.dropna()
    if known.empty:
        return np.nan
    return known.mode().iloc[0] if is_discrete(known) else known.median()


def _following(column: pd.Series, lead: pd.Series, values: np.ndarray) -> np.ndarray | None:
    """The typical value of `column` among events whose `lead` is near each of `values`."""
    if is_discrete(lead):
        by_level = [_typical(column[lead == value]) for value in values]
        return None if pd.isna(by_level).any() else np.array(by_level)
    if column.dtype.kind not in "iuf":
        return None
    pairs = pd.DataFrame({"lead": lead, "follower": column}).dropna()
    if pairs.empty:
        return None
    medians = pairs.groupby(quantile_bins(pairs["lead"].to_numpy(float), 20)).median()
    return np.interp(values, medians["lead"], medians["follower"])
