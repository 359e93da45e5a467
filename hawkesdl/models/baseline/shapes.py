"""The shape of one factor, from counts in bins: a few smooth terms, or a few steps, whichever BIC prefers.

Each maximises the Poisson log-likelihood, the sum over bins of  count * log(value) - expected * value.
Bursts make counts vary more than a Poisson law's, so the log-likelihood is divided by that `dispersion`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Basis = Callable[[int, int], np.ndarray]  # from the number of bins and an order to (bins, terms)

ORDERS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24)
_PATIENCE = 3  # orders in a row that gain nothing
_TRACE = 0.05  # of an event in each bin, or at most this share of the events, keeps a factor positive
_TERMS_PER_STEP = 2  # its place and its height
_REACHES = (0.04, 0.12)  # of a rush at the start or the end, as shares of the whole


@dataclass(frozen=True, eq=False)
class FactorShape:
    """evidence: the nats that it gains over a constant, less the price of its terms."""

    values: np.ndarray
    terms: int
    evidence: float
    stepped: bool = False


def fourier(size: int, order: int) -> np.ndarray:
    angles = 2 * _angles(size, order)
    return np.hstack([np.cos(angles), np.sin(angles[:, 1:])])


def cosines(size: int, order: int) -> np.ndarray:
    return np.cos(_angles(size, order))


def polynomials(size: int, order: int) -> np.ndarray:
    return np.polynomial.legendre.legvander(np.linspace(-1, 1, size), order)


def ends(size: int, order: int) -> np.ndarray:
    """A rush at each end, as on a trading day. Each order has another reach."""
    fading = np.exp(-np.linspace(0, 1, size) / _REACHES[order])
    return np.column_stack([np.ones(size), fading, fading[::-1]])


def gain(counts: np.ndarray, expected: np.ndarray, values: np.ndarray) -> float:
    """The log-likelihood of a shape over that of a constant, each at its best level."""
    return float(counts @ np.log(values) - counts.sum() * np.log(expected @ values / expected.sum()))


def smooth_shape(
    counts: np.ndarray,
    expected: np.ndarray,
    dispersion: float,
    basis: Basis,
    orders: tuple[int, ...] = ORDERS,
    logs: bool = False,
) -> FactorShape:
    """logs: the basis is that of the shape's logarithm."""
    shapes, best = list[FactorShape](), 0
    for order in orders:
        design = basis(len(counts), order)
        if design.shape[1] > len(counts) or len(shapes) > best + _PATIENCE:
            break
        values, terms = (log_series if logs else series)(design, counts, expected), design.shape[1] - 1
        shapes.append(
            FactorShape(values, terms, gain(counts, expected, values) / dispersion - terms * _price(counts, dispersion))
        )
        best = int(np.argmax([shape.evidence for shape in shapes]))
    return shapes[best]


def stepped_shape(counts: np.ndarray, expected: np.ndarray, dispersion: float, shortest: int = 1) -> FactorShape:
    """The best partition into runs of at least `shortest` bins, by dynamic programming."""
    size, price = len(counts), _price(counts, 1) + np.log(len(counts))
    came, due = np.append(0, counts.cumsum()), np.append(0, expected.cumsum())
    scores, firsts = np.append(0, np.full(size, -np.inf)), np.zeros(size + 1, int)
    for stop in range(shortest, size + 1):
        reach = stop - shortest + 1
        count, mean = came[stop] - came[:reach], due[stop] - due[:reach]
        trials = scores[:reach] + count * np.log((count + _TRACE) / (mean + _TRACE))
        firsts[stop] = trials.argmax()
        scores[stop] = trials[firsts[stop]] - price * dispersion
    borders = [size]
    while borders[0]:
        borders.insert(0, firsts[borders[0]])
    levels = (np.diff(came[borders]) + 0.5) / (np.diff(due[borders]) + 0.5)  # so that no time is impossible
    values, steps = np.repeat(levels, np.diff(borders)), len(levels) - 1
    return FactorShape(
        values, _TERMS_PER_STEP * steps, gain(counts, expected, values) / dispersion - steps * price, True
    )


def series(design: np.ndarray, counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The positive sum of the columns of `design` that fits best, by Newton's method."""
    trace = _TRACE * min(1, counts.mean())
    counts, expected = counts + trace, expected + trace

    def likelihood(values: np.ndarray) -> float:
        return float(counts @ np.log(values) - expected @ values) if values.min() > 0 else -np.inf

    values = np.ones(len(counts))
    for _ in range(100):
        gradient = design.T @ (counts / values - expected)
        move = np.linalg.solve(design.T * (counts / values**2) @ design, gradient)
        if move @ gradient < 1e-3:
            break
        change, before = design @ move, likelihood(values)
        while likelihood(values + change) < before:
            change /= 2
        values = values + change
    return values


def log_series(design: np.ndarray, counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """As `series`, but the sum is the logarithm of the values."""
    trace = _TRACE * min(1, counts.mean())
    counts, expected, logs = counts + trace, expected + trace, np.zeros(len(counts))
    for _ in range(100):
        means = expected * np.exp(logs)
        gradient = design.T @ (counts - means)
        move = np.linalg.solve(design.T * means @ design, gradient)
        if move @ gradient < 1e-3:
            break
        logs += design @ move / max(1, np.abs(design @ move).max())  # a longer step could overshoot
    return np.exp(logs)


def _angles(size: int, order: int) -> np.ndarray:
    return np.pi * (np.arange(size) + 0.5)[:, None] / size * np.arange(order + 1)


def _price(counts: np.ndarray, dispersion: float) -> float:
    """BIC's penalty for one term. A burst is one observation."""
    return float(np.log(1 + counts.sum() / dispersion) / 2)
