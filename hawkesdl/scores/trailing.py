"""The forecast that needs no model: trailing rates of each type's own events, with negative binomial noise.

    mean     = horizon * (w_0 * training rate + sum over j of w_j * trailing rate with memory j)
    variance = mean * (1 + bursts + drift * mean)

The weights are positive or 0, and add up to 1. For each type and horizon, they and the noise are those that best
forecast the training events.
"""

from dataclasses import dataclass

import numpy as np

from hawkesdl.events.decay import Past, decayed_counts
from hawkesdl.models.forward.observation import Observation

_ORIGINS, _MEMORIES, _ROUNDS = 4000, 14, 2
_LEAST_STRETCHES = 12  # of a horizon in the training windows. With fewer, a blend is tuned to their noise
_LEAST_SHARE = 0.01  # of the training rate, so that no event is impossible


@dataclass(frozen=True, eq=False)
class _Instants:
    """Instants in several windows, and the events before them. ages: since each one's window was first observed."""

    past: Past
    types: np.ndarray
    ages: np.ndarray

    @classmethod
    def of(cls, pasts: list[Observation], origins: list[np.ndarray], type_of_code: np.ndarray) -> "_Instants":
        edges = np.cumsum([0, *(len(past.events.times) for past in pasts)])
        first = np.repeat(edges[:-1], [len(times) for times in origins])
        seen = np.concatenate([past.seen(times) for past, times in zip(pasts, origins, strict=True)])
        ages = np.concatenate([times - past.first_time for past, times in zip(pasts, origins, strict=True)])
        times = np.concatenate([past.events.times for past in pasts])
        types = type_of_code[np.concatenate([past.events.codes for past in pasts])]
        return cls(Past(times, edges, np.concatenate(origins), first, first + seen), types, ages)

    def counts(self, of_type: int) -> np.ndarray:
        """Events of one type up to each instant, with the windows laid end to end."""
        return np.append(0, np.cumsum(self.types == of_type))[self.past.stop]

    def rates(self, of_type: int, usual: float, memories: np.ndarray) -> np.ndarray:
        """The `usual` rate, and then each trailing one. The time before a window counts as usual."""
        counts = decayed_counts(self.past, self.types - of_type, 1, memories.tolist())[:, 0]
        trailing = counts / memories + usual * np.exp(-self.ages[:, None] / memories)
        return np.column_stack([np.full(len(counts), usual), trailing.clip(_LEAST_SHARE * usual)])


def trailing_forecast(
    training: list[Observation],
    pasts: list[Observation],
    origins: list[np.ndarray],
    horizons: np.ndarray,
    type_of_code: np.ndarray,
    types: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The means and the variances, as (origins, horizons, types). `training` must span some time."""
    lengths = np.array([past.end - past.start for past in training])
    codes = np.concatenate([past.events.codes[int(past.seen(past.start)) :] for past in training])
    totals = np.bincount(type_of_code[codes] + 1, minlength=types + 1)[1:] + 0.5
    usual, present = totals / lengths.sum(), _Instants.of(pasts, origins, type_of_code)
    means, variances = np.empty((2, len(present.ages), len(horizons), types))
    for column, horizon in enumerate(horizons):
        span = _tuning_span(lengths, horizon)
        memories = np.geomspace(span / 8, lengths.max(), _MEMORIES)
        starts = _tuning_origins(training, span)
        before = _Instants.of(training, starts, type_of_code)
        after = _Instants.of(training, [times + span for times in starts], type_of_code)
        for of_type in range(types):
            came = after.counts(of_type) - before.counts(of_type)
            weights, bursts, drift = _tuned(span * before.rates(of_type, usual[of_type], memories), came)
            drift += (1 + bursts) / totals[of_type]  # the training rate's own error, which tuning cannot see
            mean = horizon * present.rates(of_type, usual[of_type], memories) @ weights
            means[:, column, of_type], variances[:, column, of_type] = mean, mean * (1 + bursts + drift * mean)
    return means, variances


def _tuning_span(lengths: np.ndarray, horizon: float) -> float:
    """The horizon, or the longest shorter span of which the windows hold enough."""
    span = horizon
    while (lengths // span)[lengths > span].sum() < _LEAST_STRETCHES:
        span *= 0.8
    return span


def _tuning_origins(training: list[Observation], span: float) -> list[np.ndarray]:
    """Spread over the times from which the span is observed. Steps of the golden ratio fall in with no cycle."""
    borders = np.cumsum([0, *(max(0, past.end - past.start - span) for past in training)])
    places = borders[-1] * np.sort((np.arange(1, _ORIGINS + 1) * (5**0.5 - 1) / 2) % 1)
    parts = np.split(places, np.searchsorted(places, borders[1:-1]))
    return [past.start + past.on_ticks(part - low) for past, part, low in zip(training, parts, borders, strict=False)]


def _tuned(forecasts: np.ndarray, came: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The weights of the columns of `forecasts`, by least squares weighted for the noise, and that noise in turn."""
    from scipy.optimize import nnls

    variances = np.ones(len(came))
    for _ in range(_ROUNDS):
        misses = (forecasts - came[:, None]) / np.sqrt(variances)[:, None]
        # The last row asks for a sum of 1. It settles only the weights' scale, since the misses are linear in them.
        design = np.vstack([misses / (np.linalg.norm(misses[:, 0]) or 1), np.ones(forecasts.shape[1])])
        weights = nnls(design, np.append(np.zeros(len(came)), 1), maxiter=1000)[0]
        weights /= weights.sum()
        means = forecasts @ weights
        bursts, drift = _noise(means, came)
        variances = means * (1 + bursts + drift * means)
    return weights, bursts, drift


def _noise(means: np.ndarray, came: np.ndarray) -> tuple[float, float]:
    """`bursts` and `drift`, by maximum likelihood."""
    from scipy.optimize import minimize
    from scipy.special import gammaln

    relative = means / means.mean()

    def loss(parts: np.ndarray) -> float:
        excess = np.exp(parts[0]) + np.exp(parts[1]) * relative
        shape = means / excess
        terms = gammaln(came + shape) - gammaln(shape) + came * np.log(excess) - (came + shape) * np.log1p(excess)
        return -terms.mean()

    start = np.log(max(np.mean((came - means) ** 2) / means.mean() - 1, 0.02) / 2)
    options = {"xatol": 0.1, "fatol": 1e-4, "initial_simplex": start + np.array([[0, 0], [-1, 0], [0, -1]])}
    found = minimize(loss, [start, start], method="Nelder-Mead", bounds=[(-12, 30)] * 2, options=options).x
    return float(np.exp(found[0])), float(np.exp(found[1]) / means.mean())
