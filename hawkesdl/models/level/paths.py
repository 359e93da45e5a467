"""The level of each path of a forecast or a simulation: drawn from its posterior, and then moved by its chain."""

import numpy as np

from hawkesdl.models.level.chain import LEVELS, SPACING, plausible
from hawkesdl.models.level.level import Level

_LEAST_SHAPE = 2  # of the gamma law of a fit's error


class LevelPaths:
    """values: (paths, classes), the factors on the backgrounds. moves: (paths, chains), when each next moves.

    chances: (layers, chains, levels) at `time`, or None for new windows.
    uncertain: each path has an error of the fit, too.
    """

    def __init__(
        self,
        level: Level,
        chances: np.ndarray | None,
        time: float,
        paths: int,
        rng: np.random.Generator,
        uncertain: bool,
    ) -> None:
        self._chains, self._rng = [chain for law in level.law.layers for chain in law.chains], rng
        # Of each class, in each layer.
        self._columns = (
            level.groups[level.in_reference] + np.arange(0, len(self._chains), len(level.law.chains))[:, None]
        )
        self._points = _points(level, chances, paths, rng)
        self._factors = _errors(level, paths, rng) if uncertain else np.ones((paths, len(level.in_reference)))
        # A level lies anywhere around its point of the grid, but a steady one is exact.
        exact = (LEVELS[self._points] == 1) & np.array([not chain.deviation for chain in self._chains])
        self._factors *= np.exp(SPACING * (rng.random(exact.shape) - 0.5) * ~exact)[:, self._columns[-1]]
        self.values = self._values(np.arange(paths))
        self._waits = np.array([1 / chain.moves if chain.moves else np.inf for chain in self._chains])
        self.may_move = bool(np.isfinite(self._waits).any())
        self.moves = time + self._waits * rng.standard_exponential(self._points.shape)

    def move(self, paths: np.ndarray) -> None:
        """Make the next move of each of these paths."""
        next_chains = self.moves[paths].argmin(1)
        for index in np.unique(next_chains):
            moved = paths[next_chains == index]
            chances = self._chains[index].transitions[self._points[moved, index]].cumsum(1)
            self._points[moved, index] = (chances[:, :-1] < self._rng.random((len(moved), 1))).sum(1)
            self.moves[moved, index] += self._waits[index] * self._rng.standard_exponential(len(moved))
        self.values[paths] = self._values(paths)

    def _values(self, paths: np.ndarray) -> np.ndarray:
        return LEVELS[self._points[paths][:, self._columns]].prod(1) * self._factors[paths]


def _points(level: Level, chances: np.ndarray | None, paths: int, rng: np.random.Generator) -> np.ndarray:
    """Of the grid, as (paths, the chains of all layers). Evenly spread quantiles give a forecast's mean less noise."""
    laws = plausible(np.array([law.stacked("stationary") for law in level.law.layers])) if chances is None else chances
    points = np.array(
        [[_point(law, (rng.permutation(paths) + rng.random(paths)) / paths) for law in layer] for layer in laws]
    )
    if chances is not None and len(chances) > 1:  # the events tell the product, so a higher centre has a lower level
        higher = np.log(LEVELS[points[0]] / (chances[0] @ LEVELS)[:, None])
        points[1] = (points[1] - np.rint(higher / SPACING)).clip(0, len(LEVELS) - 1)
    return points.reshape(-1, paths).T.copy()


def _point(chances: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    return np.searchsorted(chances.cumsum(), quantiles * chances.sum()).clip(max=len(LEVELS) - 1)


def _errors(level: Level, paths: int, rng: np.random.Generator) -> np.ndarray:
    """A count of n events, of which a share b is background, fixes their mean rate to within 1 / (b sqrt(n))."""
    shapes = np.maximum(np.array(level.facts.counts) * level.facts.background_share**2, _LEAST_SHAPE)
    return rng.standard_gamma(shapes, (paths, len(shapes))) / shapes
