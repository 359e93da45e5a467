"""The likelihood of a tick that holds several events, which may have excited one another.

Let n be the counts by class, m the rates from the background and from earlier ticks, and U[i, j] the rate that the
tick's events of class j add to class i within it. Each event has Poisson children in its own tick, so n has the
Lagrangian law (Good, 1960), and the sum of the events' log rates becomes

    sum over i of (n_i - 1) log r_i  +  log det(diag(r) - U),        r_i = m_i + sum over j of U[i, j]

For one event that is log m. It is exact for very slow decays and for instant ones. Between them, where an event lies in
its tick depends a little on the counts, and `bias` corrects for that.
"""

from typing import Any

import numpy as np

from hawkesdl.compiled import compiled
from hawkesdl.learners.hawkes.parameters import LayoutArrays


@compiled
def tied_log_rates(
    tie: tuple[Any, ...],
    arrays: LayoutArrays,
    branchings: np.ndarray,
    within: np.ndarray,
    blocks: np.ndarray,
    gradient: np.ndarray,
    information: np.ndarray,
    inverses: np.ndarray,
) -> float:
    """That sum, for the events `row:after`. It adds to the last three arguments, as `recursion.log_rates` does.

    Class i is `present[ranks[i]]`. `rates` holds m, whose slopes are in the column `filled[i]` of `batches`.
    """
    row, after, codes, jumps, present, ranks, rates, batches, filled = tie
    first_terms, term_sources, term_decays, _, decay_slots, first_slots = arrays[:6]
    size, outcomes, widest = len(present), jumps.shape[1] - 1, np.intp(0)
    for target in present:
        widest = np.maximum(widest, np.intp(first_slots[target + 1] - first_slots[target]))
    totals, matrix = np.zeros((size, 2 + outcomes)), np.zeros((size, size))  # totals: of the jumps, and then n
    slopes, factors = np.zeros((size + 2, widest)), np.ones(size)  # slopes: of each r, and two rows to work in
    for tied in range(row, after):
        totals[ranks[codes[tied]], -1] += 1
        for kind in range(1 + outcomes):
            totals[ranks[codes[tied]], kind] += jumps[tied if outcomes else 0, kind]

    def width(k: int) -> np.intp:
        return np.intp(first_slots[present[k] + 1] - first_slots[present[k]])

    def add_slopes_of_u(k: int, out: int) -> None:
        """Of the sum over j of U[k, j] * factors[j]."""
        first = first_terms[present[k]]
        for term in range(first, first_terms[present[k] + 1]):
            j, decay, branching = ranks[term_sources[term]], term_decays[term], branchings[term]
            if j >= 0:
                factor = factors[j]
                slopes[out, 1 + np.intp(term - first)] += factor * within[0, decay] * totals[j, 0]
                slot = decay_slots[term] - first_slots[present[k]]
                slopes[out, slot] += factor * branching * within[1, decay] * totals[j, 0]
                for outcome in range(outcomes):
                    last = width(k) - outcomes + outcome
                    slopes[out, last] += factor * branching * within[0, decay] * totals[j, 1 + outcome]

    def row_slopes(k: int, column: int, out: int) -> None:
        """The slopes of row k of diag(r) - U, times a column of its inverse."""
        for slot in range(width(k)):
            slopes[out, slot] = slopes[k, slot] * matrix[k, column]
        for j in range(size):
            factors[j] = -matrix[j, column]
        add_slopes_of_u(k, out)

    def add_outer(k: int, other: int, left: int, right: int, factor: float) -> None:
        start, columns = blocks[present[k], present[other]], width(other)
        for slot in range(width(k)):
            if slopes[left, slot]:
                for column in range(columns):
                    information[np.uintp(start + slot * columns + column)] += (
                        factor * slopes[left, slot] * slopes[right, column]
                    )

    for k, target in enumerate(present):
        for slot in range(width(k)):
            slopes[k, slot] = batches[first_slots[target] + slot, filled[target]]
            batches[first_slots[target] + slot, filled[target]] = 0
        add_slopes_of_u(k, k)
        for term in range(first_terms[target], first_terms[target + 1]):
            j = ranks[term_sources[term]]
            if j >= 0:
                added = branchings[term] * within[0, term_decays[term]] * totals[j, 0]
                rates[k] += added
                matrix[k, j] -= added
        matrix[k, k] += rates[k]
    value = _invert(matrix)

    # The log-determinant has the slopes row_slopes(k, k), and the information row_slopes(k, l) row_slopes(l, k).
    for k, target in enumerate(present):
        extra = (totals[k, -1] - 1) / rates[k]
        row_slopes(k, k, size)
        for slot in range(width(k)):
            gradient[first_slots[target] + slot] += extra * slopes[k, slot] + slopes[size, slot]
        add_outer(k, k, size, size, 0.5)
        if extra:
            value += (totals[k, -1] - 1) * np.log(rates[k])
            add_outer(k, k, k, k, extra / rates[k] / 2)
        for other in range(size):
            if other != k and blocks[target, present[other]] >= 0:
                row_slopes(k, other, size)
                row_slopes(other, k, size + 1)
                add_outer(k, other, size, size + 1, 1.0)
    for tied in range(row, after if len(inverses) else row):  # the slope in m, shared among the events
        k = ranks[codes[tied]]
        inverses[tied] = ((totals[k, -1] - 1) / rates[k] + matrix[k, k]) / totals[k, -1]
    for target in present:
        ranks[target] = -1
    return value


@compiled
def _invert(matrix: np.ndarray) -> float:
    """Invert in place, and give the log-determinant. The diagonal dominates, so no pivot can be 0."""
    log_determinant = 0.0
    for k in range(len(matrix)):
        pivot, matrix[k, k] = matrix[k, k], 1.0
        log_determinant += np.log(pivot)
        for column in range(len(matrix)):
            matrix[k, column] /= pivot
        for row in range(len(matrix)):
            if row != k and matrix[row, k]:
                multiple, matrix[row, k] = matrix[row, k], 0.0
                for column in range(len(matrix)):
                    matrix[row, column] -= multiple * matrix[k, column]
    return log_determinant
