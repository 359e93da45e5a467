"""The likelihood of a tick that holds several events, which may have excited one another.

Let n be the counts by class, m the rates from the background and from earlier ticks, and U[i, j] the rate that the
tick's events of class j add to class i within it. Each event has Poisson children in its own tick, so n has the
Lagrangian law (Good, 1960), and the sum of the events' log rates becomes

    sum over i of (n_i - 1) log r_i  +  log det(diag(r) - U),        r_i = m_i + sum over j of U[i, j]

For one event that is log m. It is exact for very slow decays and for instant ones. Between them, where an event lies in
its tick depends a little on the counts, and `bias` corrects for that.
"""

from typing import Any, NamedTuple

import numpy as np

from hawkesdl.compiled import part, small_part, widened
from hawkesdl.learners.hawkes.parameters import LayoutArrays


class Ties(NamedTuple):
    """Room for one tick. Its class i is `present[ranks[i]]`, and the other arrays are by rank.

    within: the rate that a child adds in its parent's tick, and its slope. rates: m, and then r.
    totals: of the jumps, and then n. slopes: of each r, and two rows to work in.
    """

    within: np.ndarray
    ranks: np.ndarray
    present: np.ndarray
    rates: np.ndarray
    totals: np.ndarray
    matrix: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(cls, within: np.ndarray, arrays: LayoutArrays, jumps: np.ndarray) -> "Ties":
        size, widest = len(arrays.first_slots) - 1, np.diff(arrays.first_slots).max()
        shapes: Any = size, (size, jumps.shape[1] + 1), (size, size), (size + 2, widest)
        return cls(within, np.full(size, -1), np.empty(size, np.intp), *map(np.empty, shapes))


@part
def tied_log_rates(
    tie: tuple[int, int, int],
    ties: Ties,
    codes: np.ndarray,
    jumps: np.ndarray,
    arrays: LayoutArrays,
    branchings: np.ndarray,
    batches: np.ndarray,
    filled: np.ndarray,
    outputs: tuple[np.ndarray, ...],
) -> float:
    """That sum, for the events `row:after` of `size` classes. It adds to the outputs, as `recursion.log_rates` does.

    The slopes of m_i are in the column `filled[i]` of `batches`.
    """
    (row, after, size), (gradient, blocks, information, inverses) = tie, outputs
    within, ranks, present, rates, totals, matrix, slopes = ties
    first_slots, count = arrays.first_slots, jumps.shape[1]
    _sum_jumps(ties, size, codes, jumps, row, after)
    for k in range(size):
        target = present[k]
        for slot in range(first_slots[target], first_slots[target + 1]):
            slopes[k, np.uint32(slot - first_slots[target])] = batches[slot, filled[target]]
            batches[slot, filled[target]] = 0
        _add_slopes_of_u(ties, arrays, branchings, k, -1, k)
        for term in range(arrays.first_terms[target], arrays.first_terms[target + 1]):
            j = ranks[arrays.term_sources[term]]
            if j >= 0:
                added = branchings[term] * within[0, arrays.term_decays[term]] * totals[j, 0]
                rates[k] += added
                matrix[k, j] -= added
        matrix[k, k] += rates[k]
    value = _invert(matrix, size)

    # Let D(k, l) be the slopes of row k of diag(r) - U, times column l of its inverse.
    # The log-determinant has the slopes D(k, k), and the information D(k, l) D(l, k).
    for k in range(size):
        extra = (totals[k, count] - 1) / rates[k]
        if extra:
            value += (totals[k, count] - 1) * np.log(rates[k])
        for other in range(size):
            start = blocks[present[k], present[other]]
            if start < 0:
                continue
            for side in range(1 if other == k else 2):
                line, column = (other, k) if side else (k, other)
                for slot in range(_width(first_slots, present[line])):
                    slopes[size + side, slot] = slopes[line, slot] * matrix[line, column]
                _add_slopes_of_u(ties, arrays, branchings, line, column, size + side)
            shape = _width(first_slots, present[k]), _width(first_slots, present[other])
            if other != k:
                _add_outer(information, start, shape, slopes, size, size + 1, 1.0)
                continue
            for slot in range(shape[0]):
                gradient[first_slots[present[k]] + slot] += extra * slopes[k, slot] + slopes[size, slot]
            _add_outer(information, start, shape, slopes, size, size, 0.5)
            if extra:
                _add_outer(information, start, shape, slopes, k, k, extra / rates[k] / 2)
    for tied in range(row, after):  # the slope in m, shared among the events
        k = ranks[codes[tied]]
        inverses[tied] = ((totals[k, count] - 1) / rates[k] + matrix[k, k]) / totals[k, count]
    for k in range(size):
        ranks[present[k]] = -1
    return value


@small_part
def _width(first_slots: np.ndarray, target: int) -> int:
    return widened(first_slots[target + 1] - first_slots[target])


@small_part
def _sum_jumps(ties: Ties, size: int, codes: np.ndarray, jumps: np.ndarray, row: int, after: int) -> None:
    """Into the `totals`. The `matrix` is cleared."""
    kinds = jumps.shape[1]
    for k in range(size):
        for kind in range(kinds + 1):
            ties.totals[k, kind] = 0
        for j in range(size):
            ties.matrix[k, j] = 0
    for tied in range(row, after):
        k = ties.ranks[codes[tied]]
        ties.totals[k, kinds] += 1
        for kind in range(kinds):
            ties.totals[k, kind] += jumps[tied if kinds > 1 else 0, kind]


@small_part
def _add_slopes_of_u(ties: Ties, arrays: LayoutArrays, branchings: np.ndarray, k: int, column: int, out: int) -> None:
    """To the row `out` of the slopes: those of the sum over j of U[k, j], or of -U[k, j] * matrix[j, column]."""
    within, ranks, present, _, totals, matrix, slopes = ties
    first, first_slot, outcomes = arrays.first_terms[present[k]], arrays.first_slots[present[k]], totals.shape[1] - 2
    first_exponent = np.intp(arrays.first_slots[present[k] + 1] - first_slot) - outcomes
    for term in range(first, arrays.first_terms[present[k] + 1]):
        j, decay, branching = ranks[arrays.term_sources[term]], arrays.term_decays[term], branchings[term]
        if j >= 0:
            factor = 1.0 if column < 0 else -matrix[j, column]
            slopes[out, 1 + np.intp(term - first)] += factor * within[0, decay] * totals[j, 0]
            slopes[out, arrays.decay_slots[term] - first_slot] += factor * branching * within[1, decay] * totals[j, 0]
            for outcome in range(outcomes):
                slopes[out, first_exponent + outcome] += factor * branching * within[0, decay] * totals[j, 1 + outcome]


@part
def _add_outer(
    information: np.ndarray,
    start: int,
    shape: tuple[int, int],
    slopes: np.ndarray,
    left: int,
    right: int,
    factor: float,
) -> None:
    """Add the outer product of two rows of the slopes to the block of that shape at `start`."""
    for slot in range(shape[0]):
        weight = factor * slopes[left, slot]
        if weight:
            for column in range(shape[1]):
                information[np.uintp(start + slot * shape[1] + column)] += weight * slopes[right, column]


@part
def _invert(matrix: np.ndarray, size: int) -> float:
    """Invert its corner in place, and give the log-determinant. The diagonal dominates, so no pivot can be 0."""
    log_determinant = 0.0
    for k in range(size):
        pivot, matrix[k, k] = matrix[k, k], 1.0
        log_determinant += np.log(pivot)
        for column in range(size):
            matrix[k, column] /= pivot
        for row in range(size):
            if row != k and matrix[row, k]:
                multiple, matrix[row, k] = matrix[row, k], 0.0
                for column in range(size):
                    matrix[row, column] -= multiple * matrix[k, column]
    return log_determinant
