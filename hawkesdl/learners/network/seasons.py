"""The baseline of an intensity head.

Whichever is fitted first takes what both could explain. The covariates have the first claim, so a factor that they
follow starts flat. Earlier events have the last, or a cycle would be read as excitation.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from hawkesdl.events.between.features import measured
from hawkesdl.learners.network.ensemble import Ensemble
from hawkesdl.learners.network.trained import TrainedHead
from hawkesdl.learners.training.backfit import backfit
from hawkesdl.learners.training.head_data import NODE, HeadData, IntensityData
from hawkesdl.learners.training.timeline import Timeline
from hawkesdl.models.baseline.factors import Baseline, Factor
from hawkesdl.models.baseline.tally import BaselineTally
from hawkesdl.models.settings import ModelSettings

# The most rounds, and the root mean square change of the baseline that is worth another. A linear head's rounds are
# cheap, and its coefficients are read to a few digits.
_ROUNDS, _LINEAR_ROUNDS = (2, 0.02), (24, 0.002)
_RESPONSE_ROUNDS = 5, 0.05  # excitation has a part in a response, and takes it over a little in each round
_FOLLOWS = 0.02  # the share of a factor's variance that a covariate must explain
_LEVELS, _SAMPLE = 16, 10_000
_PIECE = 65_536

Train = Callable[[list[HeadData]], list[TrainedHead]]


def fit_with_baseline(
    timeline: Timeline, data: IntensityData, others: list[HeadData], model: ModelSettings, linear: bool, train: Train
) -> tuple[list[TrainedHead], Baseline | None]:
    """Fit the baseline and the intensity head in turn until the baseline settles, and the `others` once."""
    if timeline.proposal is None:
        return train([data, *others]), None
    proposed, names = timeline.proposal.baseline, measured(data.head.covariates, timeline.history)
    contested = [factor for factor in proposed.all_factors if _contested(factor, timeline, names)]
    baseline = with_courses = proposed.flat_where(contested.__contains__)
    if timeline.history is not None:
        baseline = baseline.without_settling()
    times = timeline.times
    intensity, *trained = train([data.under(baseline.by_type(times)), *others])
    # Otherwise nothing can change what the baseline should be.
    if timeline.history is not None or contested or timeline.offset is not None or (proposed.groups and names):
        rates = _HeadRates(intensity, data, times, timeline.proposal.tally, train, bool(proposed.groups))
        has_course = any(factor.is_common_course for factor in proposed.all_factors)
        rounds, least_change = _LINEAR_ROUNDS if linear and (contested or has_course) else _ROUNDS
        if not linear and baseline.has_response:
            rounds, least_change = _RESPONSE_ROUNDS
        baseline = backfit(rates, baseline, rounds, least_change, with_courses=with_courses)
        intensity = rates.trained
    return [intensity, *trained], (baseline.pruned() or None) if model.baseline == "auto" else baseline


@dataclass
class _HeadRates:
    """times: of the rows of `data`. constant: the tally at a constant rate. by_type: whether types may differ."""

    trained: TrainedHead
    data: IntensityData
    times: np.ndarray
    constant: BaselineTally
    train: Train
    by_type: bool

    def tally(self) -> BaselineTally:
        is_node = self.data.codes == NODE
        nodes, events = np.flatnonzero(is_node), np.flatnonzero(~is_node)
        middle = int(np.searchsorted(nodes, events[self.constant.events.middle]))
        expected = [self._expected(part) for part in np.array_split(nodes, 1 + len(nodes) // _PIECE)]
        return self.constant.expecting(self.times[nodes], np.concatenate(expected), middle)

    def _expected(self, rows: np.ndarray) -> np.ndarray:
        """As (rows, types) or (rows, 1)."""
        inputs = np.array([values[rows] for values in self.data.encoded], np.float32).reshape(-1, len(rows))
        expected = np.exp(self.trained.function.log_rates(inputs)) * self.data.exposure_at(rows).astype(float)
        firsts = np.unique(self.data.types, return_index=True)[1] if self.by_type else [0]
        return np.add.reduceat(expected, firsts).T

    def fit_under(self, baseline: Baseline) -> float:
        (self.trained,) = self.train([self.data.under(baseline.by_type(self.times))])
        return math.inf


@torch.inference_mode()  # as the weights were made
def level(ensemble: Ensemble, data: IntensityData) -> None:
    """Shift each log-intensity so that it expects as many events as came, as at the likelihood's maximum.

    A mean of logarithms expects too few, and a simulation that feeds on its own events multiplies that shortfall.
    """
    observed, expected = np.zeros((2, data.head.outputs))
    for rows in data.pieces(()):
        observed += rows.counts.sum(1)
        expected += (np.exp(ensemble.log_rates(rows.inputs)) * rows.exposure).sum(1)
    shifts = torch.from_numpy(np.log(observed / expected, out=0 * observed, where=observed > 0))
    for stack in ensemble.stacks:
        stack.layers[-1][:, :, -1] += shifts.to(stack.weights)


def _contested(factor: Factor, timeline: Timeline, names: list[str]) -> bool:
    """Whether the head's covariates could explain what `factor` shows, and so are fitted before it."""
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
