"""The baseline: a factor of mean 1 that repeats with a period, and multiplies every intensity.

    baseline(t) = sum over k of c_k * wave_k(t mod period)

The waves are a Fourier series over the period or, for an intraday factor, cosines over the hours observed. The
coefficients c maximise the likelihood at given intensities, and the data choose how many there are.
"""

import numpy as np

from hawkesdl.errors import DataError
from hawkesdl.events.table import EventTable
from hawkesdl.settings import Settings

DAY = 86_400.0
_BINS, _ORDERS = 480, (0, 1, 2, 3, 4, 6, 8, 12, 16, 24)
_SPECTRUM_BINS, _BAND, _LEAST_CYCLES = 2**21, 64, 4


class Baseline(Settings):
    """The line through `values` at `phases`, in seconds. Beyond them it wraps round if `cyclic`, or else is flat."""

    period: float
    phases: tuple[float, ...]
    values: tuple[float, ...]
    cyclic: bool
    terms: int

    def at(self, times: np.ndarray) -> np.ndarray:
        return np.interp(times % self.period, self.phases, self.values, period=self.period if self.cyclic else None)


def fit_baseline(
    period: float, cyclic: bool, event_times: np.ndarray, node_times: np.ndarray, expected: np.ndarray
) -> Baseline:
    """expected: how many events each node stands for under a baseline of 1."""
    at_events, at_nodes = event_times % period, node_times % period
    span = (0, period) if cyclic else (min(at_nodes.min(), at_events.min()), max(at_nodes.max(), at_events.max()))
    counts, borders = np.histogram(at_events, _BINS, span)
    exposure = np.histogram(at_nodes, _BINS, span, weights=expected * len(event_times) / expected.sum())[0]
    observed = exposure > 0
    fits = [_maximise(_waves(order, cyclic), counts * observed, exposure) for order in _ORDERS]
    # Bursts make counts vary more than a Poisson law's, and must not pass for a pattern.
    means = (fits[-1][1] * exposure)[observed]
    excess = max(1.0, np.sum((counts[observed] - means) ** 2 / (means + 1)) / max(1, observed.sum() - fits[-1][2]))
    _, values, terms = max(fits, key=lambda fit: fit[0] / excess - fit[2] * np.log(1 + len(event_times)) / 2)
    values = values / (values if cyclic else values[observed]).mean()
    phases = (borders[1:] + borders[:-1]) / 2
    return Baseline(period=period, phases=phases.tolist(), values=values.tolist(), cyclic=cyclic, terms=terms - 1)


def _waves(order: int, cyclic: bool) -> np.ndarray:
    angles = np.pi * (np.arange(_BINS) + 0.5)[:, None] / _BINS * np.arange(order + 1)
    return np.hstack([np.cos(2 * angles), np.sin(2 * angles[:, 1:])]) if cyclic else np.cos(angles)


def _maximise(waves: np.ndarray, counts: np.ndarray, exposure: np.ndarray) -> tuple[float, np.ndarray, int]:
    """The Poisson log-likelihood, the factor in each bin and the number of terms, by Newton's method."""
    counts, exposure = counts + 0.05, exposure + 0.05  # a trace of an event in each bin keeps the factor positive

    def likelihood(values: np.ndarray) -> float:
        return float(counts @ np.log(values) - exposure @ values) if values.min() > 0 else -np.inf

    values = np.ones(len(counts))
    for _ in range(100):
        gradient = waves.T @ (counts / values - exposure)
        move = np.linalg.solve(waves.T * (counts / values**2) @ waves, gradient)
        if move @ gradient < 1e-4:
            break
        while likelihood(values + waves @ move) < likelihood(values):
            move /= 2
        values = values + waves @ move
    return likelihood(values), values, waves.shape[1]


def find_period(events: EventTable) -> float:
    """The strongest line in the spectrum of the event times, among those that stand clear of their neighbours."""
    times = events.frame["time"].to_numpy()
    start, length = times.min(), np.ptp(times)
    bins = int(np.clip(2 ** np.ceil(np.log2(4 * len(times))), 2**14, _SPECTRUM_BINS))
    counts = np.histogram(times, bins)[0]
    power = np.abs(np.fft.rfft(counts - counts.mean(), 2 * bins)[:bins]) ** 2
    noise = np.median(power.reshape(-1, 2 * _BAND), 1).repeat(2 * _BAND).clip(len(times) / 2) / np.log(2)
    clear = (power > noise * (2 * np.log(bins) + 5)) & (np.arange(bins) >= 2 * _LEAST_CYCLES)
    if not clear.any():
        raise DataError("The event times show no period. Give it in seconds with --set model.period=P.")
    frequency, step = np.argmax(power * clear) / (2 * length), 1 / (4 * length)
    sample = times[:: 1 + len(times) // 500_000] - start

    def strength(candidate: float) -> float:
        angles = (2 * np.pi * (sample * candidate % 1)).astype(np.float32)
        return float(np.cos(angles).sum(dtype=float) ** 2 + np.sin(angles).sum(dtype=float) ** 2) / len(sample)

    for _ in range(3):  # the vertex of a parabola through three points, ever closer together
        below, here, above = (strength(frequency + side * step) for side in (-1, 0, 1))
        frequency += step * np.clip((above - below) / max(2 * (2 * here - above - below), 1e-12), -1, 1)
        step /= 4
    # A round period that fits as well does not drift out of phase on later events.
    enough = strength(frequency) - 5
    rounded = (float(f"{1 / frequency:.{digits}g}") for digits in range(1, 6))
    return next((period for period in rounded if strength(1 / period) > enough), float(1 / frequency))
