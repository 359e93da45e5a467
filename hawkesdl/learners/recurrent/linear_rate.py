"""The linear model of the total rate, and the basis functions whose weights the networks multiply.

    rate(t) = sum over m of weights[m] * B_m(t)

The bases B are the hat functions of the wait, then for each scale a mix of the sources' decayed counts, and last a mix
of their counts by the delay kernel. Each of these parts has weight only if it gains more than its penalty.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hawkesdl.learners.recurrent.arrays import Array, row_blocks
from hawkesdl.learners.recurrent.delays import DelayBins
from hawkesdl.learners.recurrent.exposure import Exposure
from hawkesdl.learners.recurrent.features import EventFeatures
from hawkesdl.learners.recurrent.kernels import Kernels
from hawkesdl.learners.recurrent.positive import Solution, fit_positive
from hawkesdl.learners.recurrent.recipe import LinearRecipe
from hawkesdl.learners.recurrent.sequence import EventSequence, Spans

_HEADROOM = 4  # times the highest excitation of the training events


@dataclass(frozen=True, eq=False)
class LinearRate:
    """The fitted linear rate, whose `weights` multiply the bases.

    mix: (sources, scales + 1), the weight of each source's count in each basis.
    caps: the greatest height of each decay, so that no simulation can explode.
    """

    mix: Array
    caps: Array
    weights: Array

    def bases(self, sequence: EventSequence, spans: Spans, kernels: Kernels) -> np.ndarray:
        """Return the mean of each basis function over each span, as (spans, bases)."""
        mix = self.mix.astype(np.float32)
        heights = np.minimum(np.einsum("ngs,gs->ns", sequence.counts[spans.steps], mix[:, :-1]), self.caps)
        decays = heights * kernels.decays(spans.ages, spans.lengths)
        delayed = sequence.delayed(spans, kernels) @ mix[:, -1:]
        return np.hstack([kernels.hats(spans.ages, spans.lengths), decays, delayed], dtype=np.float32)


class _Terms(NamedTuple):
    """Features at the events, as (events, terms), and their integrals over the time at risk."""

    values: np.ndarray
    integrals: np.ndarray

    @classmethod
    def of(
        cls,
        function: Callable[[Spans], np.ndarray],
        exposure: Exposure,
        rows: np.ndarray,
        factors: np.ndarray,
        tick: float,
    ) -> "_Terms":
        """Evaluate `function` on these `rows` of the pieces."""
        pieces, ends = exposure.pieces[rows], exposure.ends(tick)[rows.repeat(exposure.arrivals[rows])]
        seconds = (exposure.weights * factors)[rows] * pieces.lengths
        integrals = sum(seconds[block] @ function(pieces[block]) for block in row_blocks(len(pieces)))
        return cls(np.concatenate([function(ends[block]) for block in row_blocks(len(ends))]), np.asarray(integrals))

    def times(self, matrix: np.ndarray) -> "_Terms":
        """Combine the terms linearly, into one for each column of `matrix`."""
        return _Terms(self.values @ matrix.astype(np.float32), self.integrals @ matrix)


def gain_of_factors(
    sequence: EventSequence,
    exposure: Exposure,
    factors: np.ndarray,
    kernels: Kernels,
    recipe: LinearRecipe,
    rng: np.random.Generator,
) -> float:
    """Return the nats that a baseline with these `factors` adds to a free hazard of the wait and excitation."""
    share = min(1, recipe.sample / exposure.arrivals.sum())
    rows = np.flatnonzero(rng.random(len(factors)) < share)

    def bases(spans: Spans) -> np.ndarray:
        decayed = sequence.counts[spans.steps].sum(1) * kernels.decays(spans.ages, spans.lengths)
        return np.hstack([kernels.hats(spans.ages, spans.lengths), decayed])

    counts = exposure.weights_of_events(rows)
    flat, shaped = (
        fit_positive(*_Terms.of(bases, exposure, rows, baseline, kernels.tick), recipe, counts).score
        for baseline in (np.ones(len(factors)), factors)
    )
    return float(shaped + counts @ np.log(factors[rows].repeat(exposure.arrivals[rows])) - flat) / share


def fit_linear_rate(
    sequence: EventSequence,
    exposure: Exposure,
    factors: np.ndarray,
    features: EventFeatures,
    recipe: LinearRecipe,
    rng: np.random.Generator,
) -> tuple[LinearRate, Kernels]:
    """Fit the rate, and add a delay kernel to the kernels if needed. `factors` is the baseline on each piece."""
    kernels, sources, scales = features.kernels, sequence.counts.shape[1], sequence.counts.shape[2]
    rows = np.flatnonzero(rng.random(len(factors)) * exposure.arrivals.sum() < recipe.sample)

    def terms(function: Callable[[Spans], np.ndarray]) -> _Terms:
        return _Terms.of(function, exposure, rows, factors, kernels.tick)

    hats = terms(lambda spans: kernels.hats(spans.ages, spans.lengths))
    counts = terms(lambda spans: sequence.counts_at(spans, kernels)[..., :-1].reshape(len(spans), -1))
    pool = (np.arange(sources) < features.class_sources).astype(float)
    # Each design maps its own weights to those of the hats, or of the counts by source and scale.
    constant, free = np.ones((len(kernels.knots), 1)), np.eye(len(kernels.knots))
    none, pooled = np.empty((sources * scales, 0)), np.kron(pool[:, None], np.eye(scales))
    stride = 1 if sources * scales <= recipe.most_features else 2
    apart = np.hstack([pooled, np.kron(np.eye(sources), np.eye(scales)[:, ::stride])])

    def solve(of_hats: np.ndarray, of_counts: np.ndarray, *more: _Terms) -> Solution:
        every = hats.times(of_hats), counts.times(of_counts), *more
        values = np.hstack([part.values for part in every])
        return fit_positive(
            values, np.hstack([part.integrals for part in every]), recipe, exposure.weights_of_events(rows)
        )

    # From a constant rate, try excitation by all events, then a free hazard of the wait, then each source apart.
    design, best = (constant, none), solve(constant, none)
    for of_hats, of_counts in [(None, pooled), (free, None), *([(None, apart)] if sources > 1 else [])]:
        richer = design[0] if of_hats is None else of_hats, design[1] if of_counts is None else of_counts
        if (trial := solve(*richer)).score > best.score + recipe.entry_price:
            design, best = richer, trial

    # A delay kernel can follow the hazard of the wait too, so it is tried in place of the free hats.
    delay_mix = np.zeros(sources)
    ends, weights = exposure.ends(kernels.tick)[rows.repeat(exposure.arrivals[rows])], exposure.weights * factors
    if bins := DelayBins.of(sequence, ends, exposure.pieces[rows], weights[rows], kernels, recipe):
        trial = solve(constant, design[1], _Terms(bins.counts, bins.exposures))
        if trial.score > best.score + bins.price:
            kernels = bins.kernel(kernels, trial.weights[-len(bins.exposures) :], recipe.lag_depth)
            delayed = terms(lambda spans: sequence.delayed(spans, kernels))
            design = constant, design[1]
            best = solve(*design, delayed)
            delay_mix = best.weights[-sources:]

    on_hats, on_counts, _ = np.split(best.weights, np.cumsum([part.shape[1] for part in design]))
    mix = np.column_stack([(design[1] @ on_counts).reshape(sources, scales), delay_mix])
    used = mix.any(0)
    # A basis that has no weight here counts all events alike, so that a network can still give it some.
    mix[:, ~used] = pool[:, None] / np.append(kernels.scales, 1)[~used]
    caps = _HEADROOM * np.einsum("ngs,gs->ns", sequence.counts, mix[:, :-1].astype(np.float32)).max(0)
    return LinearRate(mix, caps, np.append(design[0] @ on_hats, used)), kernels
