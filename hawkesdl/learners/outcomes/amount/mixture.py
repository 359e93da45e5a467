"""The distribution of an amount: a mixture of smooth components on its scale, and of spikes.

A component's value is rounded to its lot. Its score has the distribution function sigmoid(c sinh(x / c)), where x is
the distance from its middle in widths. That is logistic for a large c, and all but normal for a c of 3.1.
A spike is a favourite value, a recent value or a covariate's value, and fills one cell.

The parameters are a common shift and stretch, each component's middle, each one's width, and all the log weights.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.nn.functional import logsigmoid

from hawkesdl.learners.outcomes.amount.scale import Scale, asinh, sinh
from hawkesdl.settings import Settings

NORMAL, LOGISTIC = 3.1, 1000.0

_WIDEST, _NARROWEST = {NORMAL: 4.0, LOGISTIC: 1.5}, 1e-4  # in scores
_MOST_STRETCH, _FAR = 8, 12  # on logarithmic scales, within which float32 cannot overflow
_SLIVER = 1e-6  # of a score: the cell of a value that is not rounded
_IMPOSSIBLE = -1e4
_NODES = np.arange(-14, 14.1, 0.5)  # logits of the levels at which a mean is summed
_HALVINGS = 22


class Mixture(Settings):
    """lots, tails: each component's step, or 0, and its c. cell: the resolution or, without one, a spike's width.

    atoms: the spikes that never move. They come before the others.
    outside: the chance of a value that the scale rules out, such as the first negative one. None is ever drawn.
    """

    scale: Scale
    resolution: float
    cell: float
    lots: tuple[float, ...]
    tails: tuple[float, ...]
    atoms: tuple[float, ...]
    outside: float

    @cached_property
    def least_values(self) -> np.ndarray:
        """Of each component. That cell also takes all that lies below it."""
        lots = np.array(self.lots)
        return (np.floor(self.scale.edge / lots + 1e-9) + 1) * lots if self.resolution else lots + self.scale.edge

    @property
    def widest(self) -> np.ndarray:
        return np.array([_WIDEST[tail] for tail in self.tails])

    def rounded(self, values: Any, lots: Any) -> Any:
        """Dividing by 10 gives the float nearest to 0.3, which multiplying by 0.1 does not."""
        if not self.resolution:
            return values
        steps = np.rint(values / lots)
        return np.where(steps == 0, 0, steps) * np.maximum(lots, 1) / np.maximum(1 / lots, 1)  # and never -0

    def targets(self, values: np.ndarray, spikes: np.ndarray) -> np.ndarray:
        """What `log_densities` needs of each value: for each component, the first score of its cell, the cell's length
        in scores, and what turns its chance into a density. Then the same for each spike, and whether that is there.
        """
        values, lots = self.rounded(values, self.resolution)[:, None], np.array(self.lots)
        if self.resolution:
            possible = (values > self.scale.edge) & (np.abs(self.rounded(values, lots) - values) < self.cell / 2)
            firsts = self.scale.scores(
                np.where(values - lots / 2 < self.least_values, self.scale.edge, values - lots / 2)
            )
            firsts = np.maximum(firsts, np.minimum(-50, self.scale.scores(values) - 1))
            lengths, factors = self.scale.scores(values + lots / 2) - firsts, -np.log(self.cell)
        else:
            possible, firsts = values > self.scale.edge, self.scale.scores(values)
            lengths, factors = _SLIVER, self.scale.log_slopes(values) - np.log(_SLIVER)
        cells = [np.where(possible, *pair) + 0 * lots for pair in ((firsts, 0), (lengths, 1), (factors, _IMPOSSIBLE))]
        hits = np.where(np.abs(spikes - values) < self.cell / 2, -np.log(self.cell), _IMPOSSIBLE)
        return np.hstack([*cells, hits, np.where(np.isnan(spikes), _IMPOSSIBLE, 0)])

    def log_densities(self, parameters: Tensor, targets: Tensor) -> Tensor:
        """For fits and scores. The last axis runs over the parameters, or over the targets."""
        size, tails = len(self.lots), parameters.new_tensor(self.tails)
        spikes = (targets.shape[-1] - 3 * size) // 2
        shift, stretch, middles, widths, weights = parameters.split([1, 1, size, size, size + spikes], -1)
        firsts, lengths, factors, hits, present = targets.split([size, size, size, spikes, spikes], -1)
        stretch = stretch.clamp(-_MOST_STRETCH, _MOST_STRETCH)
        widths = parameters.new_tensor(self.widest) * (widths + stretch).sigmoid() + _NARROWEST
        low = (firsts - shift - stretch.exp() * middles) / (widths * tails)
        length = lengths / (widths * tails)
        below, above = (tails * end.clamp(-_FAR, _FAR).sinh() for end in (low, low + length))
        # That difference of two numbers would lose a short length.
        between = torch.where(length < 1e-3 / tails, tails * length * low.clamp(-_FAR, _FAR).cosh(), above - below)
        chances = logsigmoid(above) + logsigmoid(-below) + (-(-between.clamp(1e-20)).expm1()).log()
        weights = (weights + torch.nn.functional.pad(present, (size, 0))).log_softmax(-1)
        return (weights + torch.cat([chances + factors, hits], -1)).logsumexp(-1)

    def with_outside(self, log_densities: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Mixed with a density whose tails are so heavy that no value scores far below the rest."""
        middle, high = self.scale.values(np.array([0.0, 1.0]))
        width = high - middle + self.cell
        ratios = (values - middle) / width
        wide = -np.log(np.pi * width * np.hypot(1, ratios) * (1 + np.arcsinh(ratios) ** 2))
        return np.logaddexp(log_densities + np.log1p(-self.outside), wide + np.log(self.outside))


class Distribution:
    """That of one event's amount: an even mixture of its members' mixtures.

    parameters: (members, parameters). They and the spikes may be traced. A spike that is not there is NaN.
    """

    def __init__(self, mixture: Mixture, parameters: Any, spikes: Any) -> None:
        size, self.mixture, self.scale = len(mixture.lots), mixture, mixture.scale
        of_components = mixture.lots, mixture.tails, mixture.least_values
        self.lots, self.tails, self.least_values = (np.tile(values, len(parameters)) for values in of_components)
        shift, stretch = parameters[:, :1], parameters[:, 1:2].clip(-_MOST_STRETCH, _MOST_STRETCH)
        self.middles = (shift + np.exp(stretch) * parameters[:, 2 : 2 + size]).reshape(-1)
        widths = mixture.widest * _sigmoid(parameters[:, 2 + size : 2 + 2 * size] + stretch) + _NARROWEST
        absent = np.concatenate([np.zeros(size, bool), np.isnan(spikes)])
        logs = np.where(absent, _IMPOSSIBLE, parameters[:, 2 + 2 * size :])
        weights = np.exp(logs - logs.max(1, keepdims=True))
        weights = weights / (len(parameters) * weights.sum(1, keepdims=True))
        self.weights = np.concatenate([weights[:, :size].reshape(-1), weights[:, size:].sum(0)])
        self.widths, self.spikes = widths.reshape(-1), np.where(np.isnan(spikes), 0, spikes)

    def chance_up_to(self, values: Any) -> Any:
        """Of an amount that is at most each of the values."""
        mixture, values = self.mixture, values[:, None]
        ends = (np.floor(values / self.lots + 1e-6) + 0.5) * self.lots if mixture.resolution else values
        distances = (self.scale.scores(ends) - self.middles) / (self.widths * self.tails)
        smooth = np.where(ends > self.least_values, _sigmoid(self.tails * sinh(distances.clip(-_FAR, _FAR))), 0)
        passed = self.spikes <= values + 1e-6 * mixture.cell
        return (np.concatenate([smooth, passed], 1) * self.weights).sum(1)

    def quantiles(self, levels: np.ndarray) -> Any:
        """By halving the range of the scores."""
        step = self.scale.highest - self.scale.lowest
        scores = np.full(len(levels), self.scale.highest)
        for _ in range(_HALVINGS):
            step /= 2
            scores = scores - step * (self.chance_up_to(self.scale.values(scores - step)) >= levels)
        values = self.scale.values(scores)
        if self.mixture.resolution:
            return self.mixture.rounded(values, self.mixture.resolution)
        for atom in self.mixture.atoms:
            at_least = (self.chance_up_to(np.array([atom])) >= levels) & (values > atom)
            values = np.where(at_least, atom, values)
        return values

    def mean(self) -> Any:
        values = self._values_at(_NODES[:, None])
        densities = _sigmoid(_NODES) * _sigmoid(-_NODES)
        means = (densities / densities.sum()) @ values
        if self.mixture.resolution:
            # What rounding adds, on average, to a value that is spread evenly between two nodes.
            steps = values / self.lots
            areas = -np.square(steps - np.rint(steps)) / 2
            spans = steps[1:] - steps[:-1]
            added = np.where(spans > 1e-6, (areas[1:] - areas[:-1]) / spans.clip(1e-6), (np.rint(steps) - steps)[1:])
            means = means + np.diff(_sigmoid(_NODES)) @ added * self.lots
        return (np.concatenate([means, self.spikes]) * self.weights).sum(keepdims=True)

    def draw(self, uniforms: Any) -> Any:
        """The first picks a component or a spike, and the second a value of that component."""
        level = uniforms[1:].clip(1e-16, 1 - 1e-16)
        smooth = self.mixture.rounded(self._values_at(np.log(level / (1 - level))), self.lots)
        size = len(self.weights)
        picked = (self.weights @ np.triu(np.ones((size, size)))[:, :-1] <= uniforms[:1]).sum()
        return np.where(picked == np.arange(size), np.concatenate([smooth, self.spikes]), 0).sum(keepdims=True)

    def _values_at(self, logits: Any) -> Any:
        values = self.scale.values(self.middles + self.widths * self.tails * asinh(logits / self.tails))
        return np.maximum(values, self.least_values)


def average_mean(mixture: Mixture, parameters: np.ndarray, spikes: np.ndarray) -> float:
    """Over events, each of which has a row of parameters and a row of spikes."""
    first_weight, first_spike = 2 + 2 * len(mixture.lots), 2 + 3 * len(mixture.lots)
    parameters = np.hstack([parameters[:, :first_spike], parameters[:, first_spike:] + _IMPOSSIBLE * np.isnan(spikes)])
    of_spikes = np.nansum(softmax(parameters[:, first_weight:], 1)[:, len(mixture.lots) :] * spikes, 1)
    (of_components,) = Distribution(mixture, parameters, np.zeros(spikes.shape[1])).mean()
    return float(of_components + of_spikes.mean())


def _sigmoid(values: Any) -> Any:
    return 1 / (1 + np.exp(-values.clip(-700, 700)))
