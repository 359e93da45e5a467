"""The log-likelihood: the sum over events of log rate, less the integral of all rates.

On a clock it is that of the counts in each tick, on the same scale.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from hawkesdl.learners.hawkes import shares
from hawkesdl.learners.hawkes.design import RIDGE
from hawkesdl.learners.hawkes.parameters import ParameterLayout, Parameters
from hawkesdl.learners.hawkes.recursion import log_rates
from hawkesdl.learners.hawkes.sample import Sample
from hawkesdl.learners.training.newton import Expansion, Matrix

_LARGEST_DENSE = 400  # parameters. Beyond that, a sparse matrix is faster to solve.
_FEW_CLASSES = 8  # up to which the information links every two targets that can share a tick
_MUTUAL = 1e-4  # among more, it links those whose children in each other's tick have this product


class _Pass(NamedTuple):
    layout: ParameterLayout
    vector: np.ndarray
    expansion: Expansion
    inverses: np.ndarray


# The point at which a search ends is asked about again, by the next search and by each check of the fit.
_latest_passes = WeakKeyDictionary[Sample, _Pass]()


def log_likelihood(sample: Sample, layout: ParameterLayout, vector: np.ndarray) -> Expansion:
    return _pass(sample, layout, vector).expansion


def inverse_rates(sample: Sample, layout: ParameterLayout, vector: np.ndarray) -> np.ndarray:
    """Each timed event's 1 / rate, and 0 for the others."""
    return _pass(sample, layout, vector).inverses


def _pass(sample: Sample, layout: ParameterLayout, vector: np.ndarray) -> _Pass:
    latest = _latest_passes.get(sample)
    if latest is None or latest.layout is not layout or not np.array_equal(latest.vector, vector):
        inverses = np.zeros(len(sample))
        latest = _Pass(layout, vector.copy(), _expansion(sample, layout, vector, inverses), inverses)
        _latest_passes[sample] = latest
    return latest


def _expansion(sample: Sample, layout: ParameterLayout, vector: np.ndarray, inverses: np.ndarray) -> Expansion:
    at, arrays, tick = layout.unpacked(vector), layout.arrays, sample.events.tick
    decays, branchings, jumps = np.exp(at.log_decays), at.branchings.ravel(), sample.jumps(at.exponents)
    height, within, later = shares.of(decays, tick)
    within = within * sample.within_ticks
    blocks, rows, columns = _blocks(layout, branchings * within[0, arrays.term_decays])
    half = np.zeros(len(rows))
    baseline, centred, per_level, by_effect = _backgrounds(sample, at)
    value, by_slot, left = log_rates(
        sample,
        baseline,
        centred,
        jumps,
        arrays,
        at.levels * sample.mean_rates,
        branchings,
        decays,
        height,
        within / tick if sample.within_ticks else within[:0],
        blocks,
        half,
        inverses,
    )

    # The children that each term expects within the windows, per unit of branching, and their slopes.
    totals, left = sample.totals(jumps)[:, arrays.term_sources], left[:, arrays.term_counts]
    within, later = within[:, arrays.term_decays], later[:, arrays.term_decays]
    children = within[0] * totals + later[0] * (totals - left[1:])
    by_decay = within[1] * totals[0] + later[1] * (totals[0] - left[1]) + later[0] * left[0]
    expected = Parameters(
        per_level,
        children[0],
        np.bincount(arrays.term_decays, branchings * by_decay, layout.decays),
        by_effect + RIDGE * at.effects,
        children[1:] @ branchings,
    )
    units = np.append(sample.mean_rates, np.ones(len(layout) - layout.size))
    half *= units[rows] * units[columns]
    if layout.effects:
        value -= RIDGE * np.square(at.effects).sum() / 2
        half += RIDGE / 2 * ((rows == columns) & np.isin(rows, layout.unpacked(np.arange(len(layout))).effects))
    return Expansion(
        float(value - at.levels @ expected.levels - branchings @ expected.branchings),
        np.bincount(arrays.slot_places, by_slot, len(layout)) * units - expected.packed(),
        _symmetric(half, rows, columns, len(layout)),
    )


def _backgrounds(sample: Sample, at: Parameters) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The factor on each event's background, and the slopes of its logarithm in the effects.

    Then the slopes of the expected background events, in the levels and in the effects.
    """
    per_level, design = sample.expected_backgrounds(1.0), sample.design
    if design is None:
        return sample.baseline, np.empty((0, 0)), per_level, at.effects
    factors = design.factors(at.effects)
    levelled = factors.portions * design.levels
    means = levelled.sum(1)
    by_effect = (levelled @ design.at_pieces - means[:, None] * factors.centres) * (at.levels * per_level)[:, None]
    centred = design.at_events - factors.centres[design.codes]
    return sample.baseline * factors.at_events, centred, per_level * means, by_effect


def _blocks(layout: ParameterLayout, within: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each block of the information starts, or -1; and the row and the column of each of its entries.

    Each target has a block. Only excitation within a tick, of which `within` has each term's, links two targets.
    """
    size, arrays = layout.size, layout.arrays
    linked = np.eye(size, dtype=bool)
    if within.any():
        matrix = np.bincount(layout.pairs.repeat(layout.exponentials), within, size**2).reshape(size, size)
        linked |= np.tril((matrix * matrix.T > _MUTUAL) | (size <= _FEW_CLASSES))
    (i, j), firsts = linked.nonzero(), arrays.first_slots.astype(np.intp)
    widths, blocks = np.diff(firsts), np.full((size, size), -1)
    areas = widths[i] * widths[j]
    blocks[i, j] = areas.cumsum() - areas
    rows, columns = np.divmod(np.arange(areas.sum()) - blocks[i, j].repeat(areas), widths[j].repeat(areas))
    places = arrays.slot_places.astype(np.intp)
    return blocks, places[firsts[i].repeat(areas) + rows], places[firsts[j].repeat(areas) + columns]


def _symmetric(half: np.ndarray, rows: np.ndarray, columns: np.ndarray, size: int) -> Matrix:
    if size > _LARGEST_DENSE:
        from scipy.sparse import csc_array

        matrix = csc_array((half, (rows, columns)), (size, size))
    else:
        matrix = np.bincount(rows * size + columns, half, size**2).reshape(size, size)
    return matrix + matrix.T
