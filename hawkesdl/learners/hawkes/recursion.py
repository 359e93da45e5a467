"""The one loop of the likelihood that cannot be vectorised.

For one target class with background m, and sources j with branching a_j and decay b_j:

    rate(t)        = m f(t) + sum_j a_j g_j S0_j(t)
    Sk_j(t)        = sum over j's events at s < t of (t - s)^k exp(-b_j (t - s))
    log-likelihood = sum over the target's events of log rate(t) - m T - sum_j a_j (N_j - S0_j(end))

f is the baseline, T its integral and N_j the number of j's events. The height g_j gives the kernel an area of 1: it is
b_j, or on a clock a little more. Derivatives in log b_j bring in S1 and S2.
"""

import numpy as np

from hawkesdl.compiled import compiled

_NEGLIGIBLE = 100.0  # exp(-100) is below rounding, and smaller numbers are slow to compute with
_BATCH = 128
_LARGE = 1e150  # rates are multiplied up to this, as a logarithm for each would take a third of the time


@compiled
def _add_batch(slopes: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> None:
    """Use up the slopes of log rate at a batch of events. Sums along a batch compile to vector instructions."""
    for row in range(len(slopes)):
        for column in range(row + 1):
            product = total = 0.0
            for event in range(slopes.shape[1]):
                product += slopes[row, event] * slopes[column, event]
                total += slopes[row, event]
            hessian[row, column] -= product
        gradient[row] += total
    slopes[:] = 0


@compiled
def target_terms(
    times: np.ndarray,
    codes: np.ndarray,
    edges: np.ndarray,
    ends: np.ndarray,
    rows: np.ndarray,
    baseline: np.ndarray,
    backgrounds: np.ndarray,
    branchings: np.ndarray,
    decays: np.ndarray,
    heights: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log-likelihood without its terms in T and N, and each target's gradient and Hessian in (m, a, log b).

    Either one target with a decay for each source, or all targets, in one pass, with one decay. `rows` are the targets'
    events. Window w holds the events `edges[w]:edges[w + 1]` and closes at `ends[w]`. `baseline` is f at each
    event, or empty for 1. `heights[k]` is the k-th derivative of g in log b.
    """
    targets, size = branchings.shape
    own, stride = 1 + size, int(len(decays) > 1)  # source j has the decay j * stride
    value, product, width = 0.0, 1.0, own + len(decays)
    gradients, hessians = np.zeros((targets, width)), np.zeros((targets, width, width))
    slopes, filled = np.zeros((targets, width, _BATCH)), np.zeros(targets, np.intp)
    sums = np.zeros((size, 3))  # sums[j, k] is b_j^k Sk_j
    crossed, curved = np.zeros((targets, size)), np.zeros((targets, size))  # of d2/da dlog b, and d2/dlog b^2 over a
    query = 0
    for window in range(len(ends)):
        sums[:] = 0
        seen, stop = edges[window], edges[window + 1]
        before = times[seen] if seen < stop else ends[window]
        while True:
            closing = query == len(rows) or rows[query] >= stop
            now = ends[window] if closing else times[rows[query]]
            age = fading = 0.0
            for j in range(size):
                if j == 0 or stride:
                    age = decays[j] * (now - before)
                    fading = np.exp(-age) if age < _NEGLIGIBLE else 0.0
                sums[j, 2] = fading * (sums[j, 2] + age * (2 * sums[j, 1] + age * sums[j, 0]))
                sums[j, 1] = fading * (sums[j, 1] + age * sums[j, 0])
                sums[j, 0] *= fading
            while seen < stop and (closing or times[seen] < now):
                source = codes[seen]
                if stride or times[seen] != before or closing:
                    age = decays[source * stride] * (now - times[seen])
                    fading = np.exp(-age) if age < _NEGLIGIBLE else 0.0
                sums[source, 0] += fading
                sums[source, 1] += fading * age
                sums[source, 2] += fading * age * age
                seen += 1
            if closing:
                break
            target = codes[rows[query]] if targets > 1 else 0
            factor = baseline[rows[query]] if len(baseline) else 1.0
            before, query = now, query + 1
            rate = backgrounds[target] * factor
            for j in range(size):
                rate += branchings[target, j] * heights[0, j * stride] * sums[j, 0]
            product *= rate
            if not 1 / _LARGE < product < _LARGE:
                value, product = value + np.log(product), 1.0
            event, inverse, shared_slope = filled[target], 1 / rate, 0.0
            slopes[target, 0, event] = inverse * factor
            for j in range(size):
                share, slope = heights[0, j * stride] * inverse, heights[1, j * stride] * inverse
                tilt = slope * sums[j, 0] - share * sums[j, 1]
                shared_slope = branchings[target, j] * tilt + (1 - stride) * shared_slope
                slopes[target, 1 + j, event] = share * sums[j, 0]
                slopes[target, own + j * stride, event] = shared_slope
                crossed[target, j] += tilt
                bend = heights[2, j * stride] * inverse * sums[j, 0] - 2 * slope * sums[j, 1]
                curved[target, j] += bend + share * (sums[j, 2] - sums[j, 1])
            filled[target] = (event + 1) % _BATCH
            if not filled[target]:
                _add_batch(slopes[target], gradients[target], hessians[target])
        for target in range(targets):
            for j in range(size):
                value += branchings[target, j] * sums[j, 0]
                gradients[target, 1 + j] += sums[j, 0]
                gradients[target, own + j * stride] -= branchings[target, j] * sums[j, 1]
                crossed[target, j] -= sums[j, 1]
                curved[target, j] += sums[j, 2] - sums[j, 1]
    for target in range(targets):
        _add_batch(slopes[target], gradients[target], hessians[target])
        for j in range(size):
            hessians[target, own + j * stride, 1 + j] += crossed[target, j]
            hessians[target, own + j * stride, own + j * stride] += branchings[target, j] * curved[target, j]
        for row in range(width):
            for column in range(row):
                hessians[target, column, row] = hessians[target, row, column]
    return value + np.log(product), gradients, hessians
