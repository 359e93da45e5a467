"""The log-likelihood of the counts in each tick, where events also excite others within their tick.

Let n be a tick's counts by class, m the events expected there from the background and from earlier ticks, and W the
matrix `shares.within_tick`. Each event has Poisson children in its own tick, so n has the Lagrangian law (Good, 1960):

    P(n) = product over i of Poisson(n_i; r_i)  *  det(I - diag(n / r) W),        r = m + W n

It is exact for very slow decays and for instant ones. Between them, where an event lies in its tick depends a little on
the counts, and `bias` corrects for that.
"""

from dataclasses import dataclass

import numpy as np

from hawkesdl.compiled import compiled
from hawkesdl.learners.hawkes import shares
from hawkesdl.learners.hawkes.newton import Terms
from hawkesdl.learners.hawkes.sample import Sample

_NEGLIGIBLE = 100.0


@dataclass(frozen=True, eq=False)
class TickLikelihood:
    """With the parameters of `Likelihood`, and on its scale. Here the targets cannot be fitted apart."""

    sample: Sample

    def of(self, parameters: np.ndarray) -> Terms:
        """The parameters are each target's share and branchings, then one log decay or one for each pair."""
        sample, size, tick = self.sample, self.sample.size, self.sample.tick
        own, rates = parameters[: size * (1 + size)].reshape(size, -1), sample.mean_rates * tick
        decays = tick * np.exp(parameters[own.size :]).reshape(-1, 1 if len(parameters) == own.size + 1 else size)
        places = np.hstack(
            [
                np.arange(own.size).reshape(size, -1),
                np.broadcast_to(own.size + np.arange(decays.size).reshape(decays.shape), (size, decays.shape[1])),
            ]
        )
        decays = np.broadcast_to(decays, (len(decays), size)).copy()
        settings = places, rates, own, decays, shares.next_tick(decays), shares.leaving(decays)
        whole, early = (
            _terms(part.times, part.codes, part.edges, part.starts, part.ends, tick, sample.baseline, *settings)
            for part in (sample, sample.past)
        )
        value, gradient, hessian = (all_of - early_part for all_of, early_part in zip(whole, early, strict=True))
        ticks = sample.duration * sample.mean_baseline / tick
        totals = np.column_stack([rates * ticks, np.tile(sample.counts, (size, 1))]).ravel()
        gradient[: own.size] -= totals
        return value - totals @ own.ravel() - sample.counts.sum() * np.log(tick), gradient, hessian


@compiled
def _terms(
    times: np.ndarray,
    codes: np.ndarray,
    edges: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    tick: float,
    baseline: np.ndarray,
    places: np.ndarray,
    rates: np.ndarray,
    own: np.ndarray,
    decays: np.ndarray,
    next_tick: np.ndarray,
    leaving: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log-likelihood without its terms in T and N (see `recursion`), with its gradient and Hessian.

    places: of each target's parameters among all. decays: (targets, sources), or one row that all share.
    """
    size, total = len(own), places.max() + 1
    stride = int(len(decays) > 1)  # target i reads row i * stride, and source j has its decay at j * stride
    value, gradient, hessian = 0.0, np.zeros(total), np.zeros((total, total))
    sums = np.zeros((len(decays), size, 3))  # S0, S1 and S2 at the tick before
    counts, present, rank = np.zeros(size), np.zeros(size, np.intp), np.zeros(size, np.intp)
    means, reach, inverse = np.zeros(size), np.zeros((size, size, 3)), np.zeros((size, size))
    slopes, turns = np.zeros(places.shape), np.zeros((size, size, places.shape[1]))
    for window in range(len(ends)):
        sums[:] = 0
        row, stop = edges[window], edges[window + 1]
        while row < stop:
            now, classes = times[row], 0
            factor = baseline[row] if len(baseline) else 1.0
            while row < stop and times[row] == now:
                if not counts[codes[row]]:
                    present[classes], rank[codes[row]] = codes[row], classes
                    classes += 1
                counts[codes[row]] += 1
                row += 1
            timed = classes if now > starts[window] else 0

            # r, and diag(r) - diag(n) W, over the classes that are present
            for k in range(timed):
                i = present[k]
                means[k], slopes[k], kernel = own[i, 0] * rates[i] * factor, 0, i * stride
                slopes[k, 0] = rates[i] * factor
                for j in range(size):
                    g, slope, bend = next_tick[0, kernel, j], next_tick[1, kernel, j], next_tick[2, kernel, j]
                    s0, s1, s2 = sums[kernel, j, 0], sums[kernel, j, 1], sums[kernel, j, 2]
                    reach[k, j, 0] = g * s0 + (1 - leaving[0, kernel, j]) * counts[j]
                    reach[k, j, 1] = slope * s0 - g * s1 - leaving[1, kernel, j] * counts[j]
                    reach[k, j, 2] = bend * s0 - 2 * slope * s1 + g * (s2 - s1) - leaving[2, kernel, j] * counts[j]
                    means[k] += own[i, 1 + j] * reach[k, j, 0]
                    slopes[k, 1 + j] = reach[k, j, 0]
                    slopes[k, 1 + size + j * stride] += own[i, 1 + j] * reach[k, j, 1]
                for other in range(timed):
                    j = present[other]
                    inverse[k, other] = -counts[i] * own[i, 1 + j] * (1 - leaving[0, kernel, j])
                inverse[k, k] += means[k]
                if counts[i] > 1:
                    value += (counts[i] - 1) * np.log(means[k])
            value += _invert(inverse, timed)

            # A parameter of target k changes row k of that matrix. turns[k, l] is that change times column l of the
            # inverse, so the log-determinant has the slopes turns[k, k] and the curvature -turns[k, l] turns[l, k].
            for k in range(timed):
                i = present[k]
                kernel, extra = i * stride, (counts[i] - 1) / means[k]
                for column in range(timed):
                    for p in range(places.shape[1]):
                        turns[k, column, p] = slopes[k, p] * inverse[k, column]
                    for other in range(timed):
                        j, weight = present[other], counts[i] * inverse[other, column]
                        turns[k, column, 1 + j] -= weight * (1 - leaving[0, kernel, j])
                        turns[k, column, 1 + size + j * stride] += weight * own[i, 1 + j] * leaving[1, kernel, j]
                for p in range(places.shape[1]):
                    gradient[places[i, p]] += extra * slopes[k, p] + turns[k, k, p]
                if extra:
                    _add_outer(hessian, places, i, i, slopes[k], slopes[k], -extra / means[k])
                for j in range(size):
                    weight = counts[i] * inverse[rank[j], k] if counts[j] else 0.0
                    crossed = (extra + inverse[k, k]) * reach[k, j, 1] + weight * leaving[1, kernel, j]
                    curved = (extra + inverse[k, k]) * reach[k, j, 2] + weight * leaving[2, kernel, j]
                    _add_bend(
                        hessian, places[i, 1 + j], places[i, 1 + size + j * stride], crossed, own[i, 1 + j] * curved
                    )
            for k in range(timed):
                for other in range(timed):
                    _add_outer(hessian, places, present[k], present[other], turns[k, other], turns[other, k], -1.0)

            _age(sums, decays, 1.0)
            for k in range(classes):
                for kernel in range(len(decays)):
                    sums[kernel, present[k], 0] += counts[present[k]]
                counts[present[k]] = 0
            until = times[row] - tick if row < stop else ends[window]
            if until - now > tick / 2:
                _age(sums, decays, np.rint((until - now) / tick))

        for i in range(size):  # the children that are still to come when the window closes
            for j in range(size):
                c, slope, bend = leaving[0, i * stride, j], leaving[1, i * stride, j], leaving[2, i * stride, j]
                s0, s1, s2 = sums[i * stride, j, 0], sums[i * stride, j, 1], sums[i * stride, j, 2]
                branching, decay = places[i, 1 + j], places[i, 1 + size + j * stride]
                value += own[i, 1 + j] * c * s0
                gradient[branching] += c * s0
                gradient[decay] += own[i, 1 + j] * (slope * s0 - c * s1)
                curved = bend * s0 - 2 * slope * s1 + c * (s2 - s1)
                _add_bend(hessian, branching, decay, slope * s0 - c * s1, own[i, 1 + j] * curved)
    return value, gradient, hessian


@compiled
def _age(sums: np.ndarray, decays: np.ndarray, ticks: float) -> None:
    age = fading = 0.0
    for kernel in range(len(decays)):
        for j in range(decays.shape[1]):
            if j == 0 or len(decays) > 1:
                age = decays[kernel, j] * ticks
                fading = np.exp(-age) if age < _NEGLIGIBLE else 0.0
            s0, s1, s2 = sums[kernel, j, 0], sums[kernel, j, 1], sums[kernel, j, 2]
            sums[kernel, j, 0] = fading * s0
            sums[kernel, j, 1] = fading * (s1 + age * s0)
            sums[kernel, j, 2] = fading * (s2 + age * (2 * s1 + age * s0))


@compiled
def _invert(matrix: np.ndarray, size: int) -> float:
    """Invert the first `size` rows and columns in place, and give their log-determinant. No pivot can be 0."""
    log_determinant = 0.0
    for k in range(size):
        pivot, matrix[k, k] = matrix[k, k], 1.0
        log_determinant += np.log(pivot)
        for column in range(size):
            matrix[k, column] /= pivot
        for row in range(size):
            if row != k:
                multiple, matrix[row, k] = matrix[row, k], 0.0
                for column in range(size):
                    matrix[row, column] -= multiple * matrix[k, column]
    return log_determinant


@compiled
def _add_outer(
    hessian: np.ndarray, places: np.ndarray, i: int, j: int, left: np.ndarray, right: np.ndarray, weight: float
) -> None:
    for p in range(len(left)):
        for q in range(len(right)):
            hessian[places[i, p], places[j, q]] += weight * left[p] * right[q]


@compiled
def _add_bend(hessian: np.ndarray, branching: int, decay: int, crossed: float, curved: float) -> None:
    hessian[branching, decay] += crossed
    hessian[decay, branching] += crossed
    hessian[decay, decay] += curved
