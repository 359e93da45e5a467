"""The steps of a delay kernel, which has jumps where sums of exponentials cannot: after a latency, or at an echo.

They are placed where the rate of pairs of events changes with the delay between the two.
"""

from dataclasses import dataclass, replace

import numpy as np

from hawkesdl.learners.recurrent.kernels import Kernels
from hawkesdl.learners.recurrent.recipe import LinearRecipe
from hawkesdl.learners.recurrent.sequence import EventSequence, Spans
from hawkesdl.models.baseline.shapes import stepped_shape

_DISPERSION = 1.0  # the pairs in a narrow bin are about Poisson, however bursty the events
_PRICE = 2.0  # nats, of choosing where a step is


@dataclass(frozen=True, eq=False)
class DelayBins:
    """Earlier events, binned by how long ago they came.

    delays: the edges of the bins.
    counts: (events, bins), the earlier events in each bin. exposures: their integrals over the time at risk.
    """

    delays: np.ndarray
    counts: np.ndarray
    exposures: np.ndarray

    @classmethod
    def of(
        cls,
        steps: EventSequence,
        ends: Spans,
        pieces: Spans,
        weights: np.ndarray,
        kernels: Kernels,
        recipe: LinearRecipe,
    ) -> "DelayBins | None":
        """Bins for events at `ends` and the weighted time `pieces`, or None if the rate never rises with the delay."""
        reached = steps.lagged(ends, recipe.lag_depth // 2, np.inf)[-1][1].ages
        if len(reached) < 10 * recipe.lag_pairs:
            return None
        reach, tick = float(np.median(reached)), kernels.tick
        rows, pairs = _joined(steps.lagged(ends, recipe.lag_depth, reach))
        owners, exposed_pairs = _joined(steps.lagged(pieces, recipe.lag_depth, reach))
        ordered = np.sort(pairs.ages)
        fine = ordered[:: -max(recipe.lag_pairs, len(ordered) // recipe.lag_bins)]
        fine = np.unique([0, *(tick * np.rint(fine / tick) if tick else fine)])
        sizes = steps.sizes[exposed_pairs.steps] * weights[owners]
        exposed = _time_up_to(fine, exposed_pairs.ages - exposed_pairs.lengths, sizes) - _time_up_to(
            fine, exposed_pairs.ages, sizes
        )
        bins = (np.searchsorted(fine, pairs.ages - tick / 2) - 1).clip(0)
        counts, exposures = np.bincount(bins, steps.sizes[pairs.steps], len(fine) - 1), np.diff(exposed).clip(0)
        levels = stepped_shape(counts, exposures * counts.sum() / exposures.sum(), _DISPERSION).values
        if not (np.diff(levels) > 0).any():
            return None
        starts = np.append(True, np.diff(levels) != 0)
        borders, size = np.append(np.flatnonzero(starts), len(levels)), int(starts.sum())
        table = np.bincount(rows * size + starts.cumsum()[bins] - 1, steps.sizes[pairs.steps], len(ends) * size)
        return cls(fine[borders], table.reshape(-1, size).astype(np.float32), np.diff(exposed[borders]))

    @property
    def price(self) -> float:
        """The penalty for choosing where the steps are."""
        return _PRICE * len(self.exposures)

    def kernel(self, kernels: Kernels, heights: np.ndarray, depth: int) -> Kernels:
        areas = np.append(0, np.cumsum(heights * np.diff(self.delays)))
        return replace(kernels, delays=self.delays, areas=areas / areas[-1] * kernels.mean_wait, depth=depth)


def _joined(lagged: list[tuple[np.ndarray, Spans]]) -> tuple[np.ndarray, Spans]:
    columns = zip(*((rows, own.steps, own.ages, own.lengths) for rows, own in lagged), strict=True)
    rows, *rest = map(np.concatenate, columns)
    return rows, Spans(*rest)


def _time_up_to(delays: np.ndarray, starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each delay d, the sum of weights * max(d - starts, 0)."""
    bins = np.searchsorted(delays, starts)
    begun, offsets = (np.bincount(bins, own, len(delays) + 1)[:-1].cumsum() for own in (weights, weights * starts))
    return delays * begun - offsets
