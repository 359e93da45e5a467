"""Choose the scales and knots from the training events' waits, so that the unit of time does not matter."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.clock import positive_gaps
from hawkesdl.events.table import EventTable
from hawkesdl.learners.recurrent.kernels import Kernels
from hawkesdl.learners.recurrent.recipe import KernelRecipe

_TRACE = 0.5  # of an event in each bin, so that no test rests on an empty one
_LEAST_WAITS = 100
_ROUNDS = 30  # of the EM algorithm, which is quick as the hats hardly overlap


def choose_kernels(events: EventTable, recipe: KernelRecipe) -> Kernels:
    waits, tick = positive_gaps(events.frame["time"].to_numpy(), events.window_edges()), events.observed.tick
    if not len(waits):
        raise DataError("No two training events of one window differ in time, so there is no past to learn from.")
    mean, total = float(waits.mean()), float(waits.sum())
    waits = np.sort(waits[:: 1 + len(waits) // recipe.sample])
    longest = min(recipe.longest_waits * mean, recipe.longest_share * total, 3 * total / len(events.windows))
    shortest, longest = min(np.quantile(waits, 0.02), mean / 2), max(longest, 2 * mean)
    count = np.ceil(np.log(longest / shortest) / np.log(recipe.scale_ratio)) + 1
    scales = np.geomspace(shortest, longest, int(min(count, recipe.most_scales)))
    usual = recipe.sharp_quantiles if _explained_share(events, recipe.sample) > recipe.sharp_share else recipe.quantiles
    return _with_corners(Kernels(tick, mean, scales, _on_clock(_even_knots(waits, usual, recipe), tick)), waits, recipe)


def _explained_share(events: EventTable, most: int) -> float:
    """Return the share of the log waits' variance that the types at both ends and the previous wait explain."""
    frame = events.frame.head(most)
    waits, types = np.diff(frame["time"]), pd.factorize(frame["type"])[0]
    kept = (waits > 0) & (np.diff(events.window_positions()[:most]) == 0)
    if kept.sum() < _LEAST_WAITS:
        return 0
    rest = logs = np.log(waits[kept]) - np.log(waits[kept]).mean()
    for codes in types[1:][kept], types[:-1][kept]:
        rest = rest - (np.bincount(codes, rest) / np.bincount(codes).clip(1))[codes]
    rest = rest[1:] - logs[:-1] * (rest[1:] @ logs[:-1]) / (logs @ logs + 1e-12)
    return float(1 - rest @ rest / (logs @ logs + 1e-12))


def _even_knots(waits: np.ndarray, usual: int, recipe: KernelRecipe) -> np.ndarray:
    """Place knots at quantiles of the waits. A few suffice, since the networks learn the height at each."""
    count = max(3, int(usual * (len(waits) / 100_000) ** (1 / 3)))
    tails = [level for level in recipe.tails if min(level, 1 - level) * len(waits) >= 10]
    quantiles = np.quantile(waits, np.sort([*(np.arange(count) + 0.5) / count, *tails]))
    closest, widest = recipe.knot_ratios
    if (far := waits[-min(recipe.beyond, len(waits))]) > widest * quantiles[-1]:
        quantiles = np.append(quantiles, far)
    knots = [quantiles[0]]
    for quantile in quantiles[1:]:
        if (ratio := quantile / knots[-1]) > closest:
            knots += list(np.geomspace(knots[-1], quantile, 1 + int(np.ceil(np.log(ratio) / np.log(widest))))[1:])
    return np.array(knots)


def _with_corners(kernels: Kernels, waits: np.ndarray, recipe: KernelRecipe) -> Kernels:
    """Add knots, one at a time, where a score test shows that the hazard of the sorted `waits` bends or jumps."""
    step = max(10, len(waits) // recipe.wait_bins)
    spaced = np.geomspace(waits[0], waits[-1], len(waits) // step + 2)
    edges = _on_clock(np.append(waits[::step], spaced), kernels.tick)
    ended = np.searchsorted(waits, edges + kernels.tick / 2, side="right")
    at_risk = np.diff(np.append(0, waits.cumsum())[ended] + edges * (len(waits) - ended)).clip(0)
    counts, middles = np.diff(ended), (edges[1:] + edges[:-1]) / 2
    candidates = edges[1:-1]
    ramps = np.minimum(middles[:, None] / candidates, 1)
    for _ in range(recipe.most_corners):
        design = kernels.hats(edges[1:], np.diff(edges)) * at_risk[:, None]
        design = design[:, design.any(0)]
        expected = _poisson_fit(design, counts) + _TRACE
        spreads = np.sqrt(expected)[:, None]
        spanned, added = np.linalg.qr(design / spreads)[0], ramps * at_risk[:, None] / spreads
        orthogonal = added - spanned @ (spanned.T @ added)
        sizes = np.square(orthogonal).sum(0) + 1e-18 * np.square(added).sum(0) + 1e-300
        gains = ((counts - expected) / spreads[:, 0] @ orthogonal) ** 2 / sizes / 2
        gains[np.abs(np.log(candidates[:, None] / kernels.knots[1:])).min(1) < np.log(recipe.knot_ratios[0])] = 0
        if gains.max(initial=0) < recipe.corner_gain:
            break
        kernels = replace(kernels, knots=np.union1d(kernels.knots, candidates[gains.argmax()]))
    return kernels


def _poisson_fit(design: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the positive sum of the columns that is likeliest to give `counts`."""
    shapes = design / design.sum(0)
    weights = counts @ (shapes > 0) + _TRACE
    for _ in range(_ROUNDS):
        weights *= (counts / (shapes @ weights + 1e-12)) @ shapes
    return shapes @ weights


def _on_clock(ages: np.ndarray, tick: float) -> np.ndarray:
    """Round the ages to whole ticks, sort them, and add 0."""
    return np.union1d(0, tick * np.rint(ages / tick).clip(1) if tick else ages)
