"""The one loop of the likelihood that cannot be vectorised.

For one target class with background m, and sources j with branching a_j and decay b_j:

    rate(t)        = m + sum_j a_j b_j S0_j(t),   Sk_j(t) = sum over j's events at s < t of (t - s)^k exp(-b_j (t - s))
    log-likelihood = sum over the target's events of log rate(t) - m T - sum_j a_j (N_j - S0_j(end))

T is the observed time and N_j the number of j's events. Derivatives in log b_j bring in S1 and S2.
"""

import numpy as np
from numba import njit

_NEGLIGIBLE = 100.0  # exp(-100) is below rounding, and smaller numbers are slow to compute with
_REORDER = {"reassoc", "contract", "arcp", "nsz"}


@njit(cache=True, fastmath=_REORDER, error_model="numpy", nogil=True)
def target_terms(
    times: np.ndarray,
    codes: np.ndarray,
    edges: np.ndarray,
    ends: np.ndarray,
    rows: np.ndarray,
    background: float,
    branchings: np.ndarray,
    decays: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log-likelihood without its terms in T and N, and its gradient and Hessian in (m, a, log b).

    Window w holds the events `edges[w]:edges[w + 1]` and closes at `ends[w]`. `rows` are the target's events.
    """
    size = len(decays)
    value, gradient, hessian = 0.0, np.zeros(2 * size + 1), np.zeros((2 * size + 1, 2 * size + 1))
    sums, slopes = np.zeros((size, 3)), np.ones(2 * size + 1)  # sums[j, k] is b_j^k Sk_j
    crossed, curved = np.zeros(size), np.zeros(size)  # second derivatives in (a_j, log b_j) and (log b_j, log b_j)
    query = 0
    for window in range(len(ends)):
        sums[:] = 0
        seen, stop = edges[window], edges[window + 1]
        before, closing = times[seen] if seen < stop else ends[window], False
        while not closing:
            closing = query == len(rows) or rows[query] >= stop
            now = ends[window] if closing else times[rows[query]]
            fading = 0.0
            for j in range(size):
                age = decays[j] * (now - before)
                if j == 0 or decays[j] != decays[j - 1]:
                    fading = np.exp(-age) if age < _NEGLIGIBLE else 0.0
                sums[j, 2] = fading * (sums[j, 2] + age * (2 * sums[j, 1] + age * sums[j, 0]))
                sums[j, 1] = fading * (sums[j, 1] + age * sums[j, 0])
                sums[j, 0] *= fading
            while seen < stop and (closing or times[seen] < now):
                source = codes[seen]
                age = decays[source] * (now - times[seen])
                weight = np.exp(-age) if age < _NEGLIGIBLE else 0.0
                sums[source, 0] += weight
                sums[source, 1] += weight * age
                sums[source, 2] += weight * age * age
                seen += 1
            before = now
            if closing:
                break
            query += 1
            rate = background
            for j in range(size):
                rate += branchings[j] * decays[j] * sums[j, 0]
            value += np.log(rate)
            slopes[0] = 1 / rate
            for j in range(size):
                share = decays[j] * slopes[0]
                tilt = share * (sums[j, 0] - sums[j, 1])
                slopes[1 + j], slopes[1 + size + j] = share * sums[j, 0], branchings[j] * tilt
                crossed[j] += tilt
                curved[j] += share * (sums[j, 0] - 3 * sums[j, 1] + sums[j, 2])
            for row in range(len(slopes)):
                slope = slopes[row]
                gradient[row] += slope
                for column in range(row + 1):
                    hessian[row, column] -= slope * slopes[column]
        for j in range(size):
            value += branchings[j] * sums[j, 0]
            gradient[1 + j] += sums[j, 0]
            gradient[1 + size + j] -= branchings[j] * sums[j, 1]
            crossed[j] -= sums[j, 1]
            curved[j] += sums[j, 2] - sums[j, 1]
    for j in range(size):
        hessian[1 + size + j, 1 + j] += crossed[j]
        hessian[1 + size + j, 1 + size + j] += branchings[j] * curved[j]
    for row in range(len(slopes)):
        for column in range(row):
            hessian[column, row] = hessian[row, column]
    return value, gradient, hessian
