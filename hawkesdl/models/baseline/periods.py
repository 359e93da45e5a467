"""Periods, from the lines in the spectrum of the counts less those expected.

Excitation raises the spectrum smoothly, so a line is judged against its neighbours and not against Poisson noise.
"""

from dataclasses import dataclass

import numpy as np

from hawkesdl.events.clock import DAY, WEEK
from hawkesdl.models.baseline.histogram import Axis, Cells
from hawkesdl.models.baseline.local_clock import LocalClock
from hawkesdl.models.baseline.shapes import fourier, gain, series, smooth_shape

CALENDAR = (DAY, WEEK, 365.2425 * DAY)

_FEWEST_CYCLES = 1.9
_LOW_BAND, _BAND = 64, 256  # frequencies that share one level of noise. It changes fastest among the lowest.
_CALENDAR_LINE = 12  # times the noise. It is lower than elsewhere, as these few frequencies are known beforehand.
_HARMONICS = range(6, 1, -1)  # that the strongest line may be. The seventh is left out: a day is a factor of its own.
_AS_GOOD, _AS_GOOD_CALENDAR = 3, 15  # nats, within which a round period fits as well as the best
_NEAR_CALENDAR, _SUMMER_DRIFT = 1e-3, 9000  # a share of the period, and the seconds that it adds up to over the record
_PHASES = 168


@dataclass(frozen=True, eq=False)
class Spectrum:
    """power, noise: at each number of `cycles` in the observed time. clear: where a line stands out."""

    cells: Cells
    cycles: np.ndarray
    power: np.ndarray
    noise: np.ndarray
    clear: np.ndarray

    @classmethod
    def of(cls, cells: Cells) -> "Spectrum":
        counts, expected = cells.counts, cells.expected
        unit = 2 ** max(0, len(counts).bit_length() - 4)  # a transform is fast at small multiples of it
        padded = 2 * unit * -(-len(counts) // unit)  # or a line between two frequencies would be weakened
        power = np.abs(np.fft.rfft((counts - expected).astype(np.float32), padded)) ** 2
        noise = _medians(power, _BAND)
        noise[: 2 * _BAND] = _medians(power[: 2 * _BAND], _LOW_BAND)
        noise = np.maximum(noise / np.float32(np.log(2)), np.float32(counts.sum()))
        cycles = np.arange(len(power)) * (len(counts) / padded)
        clear = power > noise * float(2 * np.log(len(power)) + 5)
        for period in CALENDAR:
            if (line := round(cells.length / period / cycles[1])) < len(power):
                clear[line] = power[line] > _CALENDAR_LINE * noise[line]
        return cls(cells, cycles, power, noise, clear)

    def strongest(
        self, known: list[float], clock: LocalClock | None, fewest_cycles: float = _FEWEST_CYCLES
    ) -> float | None:
        """The period of the strongest clear line. One that is `known` may be a whole part of it."""
        lines = np.flatnonzero(self.clear & (self.cycles >= fewest_cycles))
        if not len(lines):
            return None
        line = lines[self.power[lines].argmax()]
        for harmonic in _HARMONICS:
            base = round(line / harmonic)
            if base in lines and self.power[base] >= self.power[max(0, base - 3) : base + 4].max() * 0.8:
                return self._refined(base, known, clock)
        return self._refined(line, known, clock)

    def _refined(self, line: int, known: list[float], clock: LocalClock | None) -> float:
        """The period near a line that fits best, or a round one that fits as well: it will not drift out of phase."""
        from scipy.optimize import minimize_scalar  # slow to load, and most tables have no line

        length, step, counts, expected = self.cells.length, self.cycles[1], self.cells.counts, self.cells.expected
        times = self.cells.grid.centres - self.cells.grid.low
        centre, dispersion = self.cycles[line], float(self.noise[line] / counts.sum())

        def folded(cycles: float) -> tuple[np.ndarray, np.ndarray]:
            axis = Axis(0, length / cycles / _PHASES, _PHASES, length / cycles, True)
            return axis.sums(times, counts), axis.sums(times, expected)

        # Where the cycles are few, a harmonic that is left out leaks into the first, and one too many adds noise.
        shown = smooth_shape(*folded(centre), dispersion, fourier).terms
        design = fourier(_PHASES, int(np.clip(min(len(counts) / centre / 2, 600 / centre, shown), 1, 12)))

        def loss(cycles: float) -> float:
            came, due = folded(cycles)
            return -gain(came, due, series(design, came, due)) / dispersion

        best = minimize_scalar(lambda shift: loss(centre + shift), bounds=(-step, step), options={"xatol": 1e-3})
        found = length / (centre + best.x)
        multiples = [period * round(found / period) for period in known if found > period]
        rounded = [float(f"{found:.{digits}g}") for digits in range(1, 8)]
        # The change to summer time passes for a slightly shorter day, also where no zone was given.
        changed = clock is not None and np.ptp(clock.reading(times + self.cells.grid.low) - times) > 1
        for period in WEEK, *(DAY / parts for parts in range(1, 1 + max(_HARMONICS))):
            if abs(found / period - 1) < min(np.inf if changed else _NEAR_CALENDAR, _SUMMER_DRIFT / length):
                return period
        for period in dict.fromkeys([*CALENDAR, *multiples, *rounded]):
            slack = _AS_GOOD_CALENDAR if period in CALENDAR else _AS_GOOD
            if abs(length / period - centre) < 2 * step and loss(length / period) < best.fun + slack:
                return period
        return float(found)


def _medians(power: np.ndarray, band: int) -> np.ndarray:
    """For each frequency, the median of its band. Only every other one is independent."""
    band = min(band, len(power))
    bands = power[: len(power) // band * band].reshape(-1, band)[:, ::2]
    medians = np.sort(bands)[:, bands.shape[1] // 2].repeat(band)
    return np.pad(medians, (0, len(power) - len(medians)), mode="edge")
