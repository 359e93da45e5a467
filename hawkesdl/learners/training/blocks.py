"""The observed time in blocks, each of which has one level while a chain is fitted."""

from dataclasses import dataclass

import numpy as np

from hawkesdl.models.level.chain import Chain

_EVENTS, _MOST_BLOCKS = 12, 1500  # in a block at least, and in all but for one in each window


@dataclass(frozen=True, eq=False)
class Blocks:
    """opens: the block is a subject's first. of_events: the block of each event."""

    starts: np.ndarray
    ends: np.ndarray
    windows: np.ndarray
    opens: np.ndarray
    of_events: np.ndarray

    @classmethod
    def of(
        cls, times: np.ndarray, edges: np.ndarray, starts: np.ndarray, ends: np.ndarray, opens: np.ndarray, tick: float
    ) -> "Blocks":
        """Equal parts of each window, whose events are `edges[w]:edges[w + 1]`. opens: it is a subject's first."""
        lengths, counts = ends - starts, np.diff(edges)
        expected = np.maximum(counts, lengths * (len(times) / lengths.sum()))
        sizes = np.ceil(expected / max(_EVENTS, len(times) / _MOST_BLOCKS)).clip(1)
        widths = lengths / sizes
        if tick:
            widths = tick * np.ceil(widths / tick - 1e-6).clip(1)
            sizes = np.ceil(lengths / widths - 1e-6).clip(1)
        sizes = sizes.astype(np.intp)
        firsts, windows = sizes.cumsum() - sizes, np.arange(len(sizes)).repeat(sizes)
        within = np.arange(len(windows)) - firsts[windows]
        lows = starts[windows] + within * widths[windows]
        places = (times - tick / 2 - starts.repeat(counts)) / widths.clip(1e-300).repeat(counts)
        of_events = firsts.repeat(counts) + np.minimum(places.clip(0), (sizes - 1.0).repeat(counts)).astype(np.intp)
        highs = np.minimum(lows + widths[windows], ends[windows])
        return cls(lows, highs, windows, (within == 0) & opens[windows], of_events)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    @property
    def gaps(self) -> np.ndarray:
        """From the middle of the block before, or 0 if there is none."""
        return np.where(self.opens, 0, np.diff((self.starts + self.ends) / 2, prepend=0).clip(0))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Of a value for each event."""
        return np.bincount(self.of_events, values, len(self))

    def price(self, chain: Chain) -> float:
        """BIC's for its spread and its speed, in nats, and one more for each. A subject draws a still level once."""
        return min(chain.terms, 2) * (1 + float(np.log(len(self) if chain.moves else self.opens.sum())) / 2)

    def kinds(self) -> list[bool]:
        """Which chains these blocks can show: those that stay still within a subject, and those that move."""
        return [moving for moving in (False, True) if (~self.opens if moving else self.opens).sum() > 1]

    def unevenness(self, counts: np.ndarray, exposures: np.ndarray, variance: float) -> float:
        """By how many standard deviations the counts stray too far from a multiple of their exposures.

        That is the most for any length of runs of blocks, and for subjects. variance: of all the counts.
        """
        residuals, highest = counts - exposures * (counts.sum() / exposures.sum()), 0.0
        variances = exposures * (variance / exposures.sum())
        runs = [np.arange(0, len(self), 4**power) for power in range(1, int(np.log(len(self) / 3 + 1) / np.log(4)) + 1)]
        for firsts in [np.flatnonzero(self.opens), *runs]:
            if len(firsts) > 1:
                squares, expected = np.add.reduceat(residuals, firsts) ** 2, np.add.reduceat(variances, firsts)
                # The cube root of a mean of squares is nearly normal (Wilson and Hilferty).
                freedom = expected.sum() ** 2 / (expected**2 + expected / 2).sum()
                ratio = squares.sum() / expected.sum() * len(firsts) / (len(firsts) - 1)
                highest = max(highest, (ratio ** (1 / 3) - 1) * np.sqrt(4.5 * freedom))
        return highest

    def roughness(self, counts: np.ndarray, exposures: np.ndarray, squares: np.ndarray) -> float:
        """The dispersion that neighbouring blocks show, at whatever level. squares: those of the counts' terms."""
        pairs = np.flatnonzero(~self.opens)
        shares = exposures[pairs] / (exposures[pairs] + exposures[pairs - 1]).clip(1e-300)
        differences = (1 - shares) * counts[pairs] - shares * counts[pairs - 1]
        expected = shares * (1 - shares) * (squares[pairs] + squares[pairs - 1])
        ratio = (differences**2).sum() / max(expected.sum(), 1e-300)
        return float(ratio) if (ratio - 1) * np.sqrt(len(pairs) / 3) > 3 else 1.0
