"""The baseline and the intensity head, fitted in turn.

Whichever is fitted first takes what both could explain. The covariates have the first claim, so a factor that they
follow starts flat. Earlier events have the last, or a cycle would be read as excitation.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from hawkesdl.events.between.features import measured
from hawkesdl.learners.network.ensemble import Ensemble
from hawkesdl.learners.network.trained import TrainedHead
from hawkesdl.learners.training.head_data import NODE, HeadData, IntensityData
from hawkesdl.learners.training.timeline import Timeline
from hawkesdl.models.baseline.choice import refit
from hawkesdl.models.baseline.factors import Baseline, Factor
from hawkesdl.models.baseline.tally import Points
from hawkesdl.models.settings import ModelSettings

# The most rounds, and the root mean square change of the baseline that is worth another. A linear head's rounds are
# cheap, and its coefficients are read to a few digits.
_ROUNDS, _LINEAR_ROUNDS = (3, 0.02), (25, 0.002)
_FOLLOWS = 0.02  # the share of a factor's variance that a covariate must explain
_LEVELS, _SAMPLE = 16, 10_000
_PIECE = 65_536


def backfit(
    timeline: Timeline,
    seen: IntensityData,
    others: list[HeadData],
    model: ModelSettings,
    linear: bool,
    train: Callable[[list[HeadData]], list[TrainedHead]],
) -> tuple[list[TrainedHead], Baseline | None]:
    """Fit the baseline and the intensity head in turn until the baseline settles, and the `others` once."""
    if timeline.proposal is None:
        return train([seen, *others]), None
    times, proposed = timeline.times, timeline.proposal.baseline
    nodes, names = np.flatnonzero(seen.codes == NODE), measured(seen.head.covariates, timeline.history)
    contested = [_contested(factor, timeline, names) for factor in proposed.factors]
    baseline = Baseline(
        factors=tuple(f.flat() if own else f for f, own in zip(proposed.factors, contested, strict=True))
    )
    rounds, worth_a_round = _LINEAR_ROUNDS if linear and any(contested) else _ROUNDS
    if timeline.history is None and not any(contested):
        rounds = 1  # the head cannot change what the baseline should be
    tally, trained = timeline.proposal.tally, list[TrainedHead]()
    middle = int(np.count_nonzero(seen.codes[: np.flatnonzero(seen.codes != NODE)[tally.events.middle]] == NODE))
    for remaining in reversed(range(rounds)):
        factor = baseline.at(times)
        scaled = replace(seen, exposure=(seen.exposure * factor).astype(np.float32))
        trained = [*train([scaled]), *trained[1:]] if trained else train([scaled, *others])
        if not remaining:
            break
        expected = seen.exposure[nodes] * _total_intensity(trained[0], seen, nodes).astype(float)
        baseline = refit(baseline, replace(tally, nodes=Points(times[nodes], expected, middle)))
        if np.average((baseline.at(times[nodes]) - factor[nodes]) ** 2, weights=expected) < worth_a_round**2:
            break
    return trained, (baseline.pruned() or None) if model.baseline == "auto" else baseline


@torch.inference_mode()  # as the weights were made
def level(ensemble: Ensemble, data: IntensityData, baseline: np.ndarray | float) -> None:
    """Shift each log-intensity so that it expects as many events as came, as at the likelihood's maximum.

    A mean of logarithms expects too few, and a simulation that feeds on its own events multiplies that shortfall.
    """
    observed, expected = np.zeros((2, data.head.outputs))
    for rows in replace(data, exposure=(data.exposure * baseline).astype(np.float32)).pieces(()):
        observed += rows.counts.sum(1)
        expected += (np.exp(ensemble.log_rates(rows.inputs)) * rows.exposure).sum(1)
    shifts = torch.from_numpy(np.log(observed / expected, out=0 * observed, where=observed > 0))
    for stack in ensemble.stacks:
        stack.layers[-1][:, :, -1] += shifts.to(stack.weights)


def _contested(factor: Factor, timeline: Timeline, names: list[str]) -> bool:
    """Whether the head's inputs could explain what `factor` shows, and so are fitted before it."""
    if factor.after is not None and timeline.history is not None:
        return True  # windows start with no past, so excitation alone gives them a common course
    sample = slice(None, None, 1 + len(timeline.nodes) // _SAMPLE)
    weights, values = timeline.nodes.weights[sample], factor.at(timeline.nodes.times[sample])
    values -= np.average(values, weights=weights)
    for name in names:
        levels = _levels(timeline.covariates[name].iloc[sample])
        explained = np.bincount(levels, weights * values) ** 2 / np.bincount(levels, weights).clip(1e-300)
        if explained.sum() > _FOLLOWS * weights @ values**2:
            return True
    return False


def _levels(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "iuf":
        column = np.ceil(column.rank(pct=True) * _LEVELS)
    return pd.factorize(column, use_na_sentinel=False)[0]


def _total_intensity(trained: TrainedHead, seen: HeadData, rows: np.ndarray) -> np.ndarray:
    totals = []
    for part in np.array_split(rows, 1 + len(rows) // _PIECE):
        inputs = np.array([values[part] for values in seen.encoded], np.float32).reshape(-1, len(part))
        totals.append(np.exp(trained.function.log_rates(inputs)).sum(0))
    return np.concatenate(totals)
