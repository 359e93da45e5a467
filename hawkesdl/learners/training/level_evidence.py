"""What the events say of one chain's level in each block, and the chain that explains them best."""

from dataclasses import dataclass, replace

import numpy as np

from hawkesdl.learners.training.blocks import Blocks
from hawkesdl.learners.training.newton import Box, by_differences, maximise
from hawkesdl.models.level.chain import LEAST_LOG, LEVELS, Chain
from hawkesdl.models.level.loops import add_events, mean_inverses, smooth

_DEVIATIONS, _SMALLEST_STEP = (0.06, 2.0), 0.04
_WIDEST_MOVING = 1.2  # a deviation beyond which the mean would rest on levels that were never seen
_FEWEST_MOVES, _MOST_MOVES = 0.5, 0.7  # in all, and in a block
_TOLERANCE = 0.03  # nats
_NONE = np.empty((0, len(LEVELS)))


@dataclass(frozen=True, eq=False)
class Evidence:
    """likelihoods: (blocks, levels), each block's over its greatest. total: the log of all those greatest.

    Log-likelihoods are counted from that of a level of 1 throughout, and divided by any dispersion.
    """

    blocks: Blocks
    of_events: np.ndarray
    shares: np.ndarray
    exposures: np.ndarray
    likelihoods: np.ndarray
    total: float

    @classmethod
    def of(
        cls, blocks: Blocks, rows: np.ndarray, shares: np.ndarray, exposures: np.ndarray, dispersion: float
    ) -> "Evidence":
        """rows: of the chain's own events. shares: of their rates, that of the background. exposures: by block."""
        logs, of_events = np.outer(exposures, 1 - LEVELS), blocks.of_events[rows]
        add_events(logs, of_events, shares, np.ones(len(LEVELS)))
        tops = logs.max(1, keepdims=True)
        logs -= tops  # in place, as new arrays of this size would take most of the time
        logs /= dispersion
        likelihoods = np.exp(logs.clip(LEAST_LOG, out=logs), out=logs)
        return cls(blocks, of_events, shares, exposures, likelihoods, float(tops.sum() / dispersion))

    def gain(self, chain: Chain, posteriors: np.ndarray = _NONE) -> float:
        chances = -np.expm1(-chain.moves * self.blocks.gaps)
        transitions, workspace = chain.transitions if chain.moves else _NONE, np.empty((2, len(LEVELS)))
        return self.total + smooth(
            self.likelihoods, self.blocks.opens, chances, chain.stationary, transitions, posteriors, workspace
        )

    def smoothed(self, chain: Chain) -> tuple[float, np.ndarray, np.ndarray]:
        """The gain, each block's mean level, and for each event the one level that gives its mean of 1 / rate."""
        posteriors = np.empty(self.likelihoods.shape)
        gain = self.gain(chain, posteriors)
        inverses, weighted = means = np.empty((2, len(self.shares)))
        mean_inverses(posteriors, self.of_events, self.shares, means)
        return gain, posteriors @ LEVELS, weighted / inverses

    def starts(self, moving: bool) -> list[Chain]:
        """Chains from which to search."""
        rate, mean = self.exposures.sum() / self.blocks.lengths.sum(), (self.shares.sum() + 1) / self.exposures.sum()
        if not moving:
            return [Chain(rate=rate, mean=mean, deviation=0.4)]
        often = 1 / self._block_seconds
        kinds = [(often * share, step) for share in (0.003, 0.03) for step in (0.99, 0.4)] + [(often * 0.3, 0.25)]
        return [Chain(rate=rate, mean=mean, deviation=0.5, moves=moves, step=step) for moves, step in kinds]

    def best(self, starts: list[Chain]) -> Chain:
        """The chain of greatest likelihood, searched from these. It moves if they do.

        A still one tries both laws every time, as rough kernels can favour the wrong one.
        """
        start = max(starts, key=self.gain) if len(starts) > 1 else starts[0]
        chosen = [start] if start.moves else [replace(start, gamma=gamma) for gamma in (True, False)]
        return max(map(self._climbed, chosen), key=self.gain)

    def at_observed_mean(self, chain: Chain) -> Chain:
        """The best chain with the mean of the observed time. A few surges can put the likeliest mean far off."""
        mean = np.average(self.smoothed(chain)[1], weights=self.exposures)
        return self._climbed(replace(chain, mean=float(mean)), keep_mean=True)

    def _climbed(self, start: Chain, keep_mean: bool = False) -> Chain:
        bounds = {"deviation": _DEVIATIONS} | ({} if keep_mean else {"mean": (LEVELS[0], LEVELS[-1])})
        if start.moves:
            moves = _FEWEST_MOVES / self.blocks.lengths.sum(), _MOST_MOVES / self._block_seconds
            bounds["deviation"] = _DEVIATIONS[0], _WIDEST_MOVING
            bounds |= {"moves": (min(moves), max(moves)), "step": (_SMALLEST_STEP, 0.99)}

        def chain(logs: np.ndarray) -> Chain:
            return replace(start, **dict(zip(bounds, np.exp(logs).tolist(), strict=True)))

        lows, highs = np.log([*bounds.values()]).T
        first, box = np.log([getattr(start, name) for name in bounds]), Box(lows, highs, 0)
        return chain(maximise(by_differences(lambda logs: self.gain(chain(logs))), first, box, _TOLERANCE)[0])

    @property
    def _block_seconds(self) -> float:
        return float(np.average(self.blocks.lengths, weights=self.blocks.lengths))
