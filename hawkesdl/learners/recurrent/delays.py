"""Fit a piecewise constant delay kernel. It can jump after a latency or at an echo, as no sum of exponentials can.

The jumps are placed where the rate of pairs of events changes with the delay between the two.
"""

from dataclasses import dataclass, replace

import numpy as np

from hawkesdl.learners.recurrent.kernels import Kernels
from hawkesdl.learners.recurrent.recipe import LinearRecipe
from hawkesdl.learners.recurrent.sequence import EventSequence, Spans
from hawkesdl.models.baseline.shapes import stepped_shape

_DISPERSION = 1.0  # the pairs in a narrow bin are about Poisson, however bursty the events
_PRICE = 2.0  # nats, of choosing where a jump is


@dataclass(frozen=True, eq=False)
class DelayBins:
    """Earlier events, binned by how long ago they came.

    delays: the edges of the bins.
    counts: the number of earlier events in each bin, as (events, bins).
    exposures: the integral of each bin's count over the time at risk.
    """

    delays: np.ndarray
    counts: np.ndarray
    exposures: np.ndarray

    @classmethod
    def of(
        cls,
        sequence: EventSequence,
        ends: Spans,
        pieces: Spans,
        weights: np.ndarray,
        kernels: Kernels,
        recipe: LinearRecipe,
    ) -> "DelayBins | None":
        """Choose bins for the events at `ends`, given the weighted `pieces` of the time at risk.

        Return None if the rate never rises with the delay, since decays then fit as well.
        """
        reached = sequence.lagged(ends, recipe.lag_depth // 2, np.inf)[-1][1].ages
        if len(reached) < 10 * recipe.lag_pairs:
            return None
        reach, tick = float(np.median(reached)), kernels.tick
        event_rows, pairs = _joined(sequence.lagged(ends, recipe.lag_depth, reach))
        piece_rows, at_risk = _joined(sequence.lagged(pieces, recipe.lag_depth, reach))

        # Count the pairs and their time at risk in fine bins, of about equally many pairs.
        fine = np.sort(pairs.ages)[:: -max(recipe.lag_pairs, len(pairs) // recipe.lag_bins)]
        fine = np.unique([0, *(tick * np.rint(fine / tick) if tick else fine)])
        sizes = sequence.sizes[at_risk.steps] * weights[piece_rows]
        exposed = _time_up_to(fine, at_risk.ages - at_risk.lengths, sizes) - _time_up_to(fine, at_risk.ages, sizes)
        fine_bins, pair_sizes = (np.searchsorted(fine, pairs.ages - tick / 2) - 1).clip(0), sequence.sizes[pairs.steps]
        counts, exposures = np.bincount(fine_bins, pair_sizes, len(fine) - 1), np.diff(exposed).clip(0)

        # Merge the neighbours whose rates do not differ.
        levels = stepped_shape(counts, exposures * counts.sum() / exposures.sum(), _DISPERSION).values
        if not (np.diff(levels) > 0).any():
            return None
        starts = np.append(True, np.diff(levels) != 0)
        borders, size = np.append(np.flatnonzero(starts), len(levels)), int(starts.sum())
        table = np.bincount(event_rows * size + starts.cumsum()[fine_bins] - 1, pair_sizes, len(ends) * size)
        return cls(fine[borders], table.reshape(-1, size).astype(np.float32), np.diff(exposed[borders]))

    @property
    def price(self) -> float:
        """The penalty for choosing where the jumps are."""
        return _PRICE * len(self.exposures)

    def kernel(self, kernels: Kernels, heights: np.ndarray, depth: int) -> Kernels:
        """Return `kernels` with a delay kernel that is in proportion to these `heights` on the bins."""
        areas = np.append(0, np.cumsum(heights * np.diff(self.delays)))
        return replace(kernels, delays=self.delays, areas=areas / areas[-1] * kernels.mean_wait, depth=depth)


def _joined(lagged: list[tuple[np.ndarray, Spans]]) -> tuple[np.ndarray, Spans]:
    """Join the lags that `EventSequence.lagged` returns, end to end."""
    columns = zip(*((rows, spans.steps, spans.ages, spans.lengths) for rows, spans in lagged), strict=True)
    rows, *rest = map(np.concatenate, columns)
    return rows, Spans(*rest)


def _time_up_to(delays: np.ndarray, starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each delay d, return the sum of weights * max(d - starts, 0)."""
    bins = np.searchsorted(delays, starts)
    begun = np.bincount(bins, weights, len(delays) + 1)[:-1].cumsum()
    offsets = np.bincount(bins, weights * starts, len(delays) + 1)[:-1].cumsum()
    return delays * begun - offsets
