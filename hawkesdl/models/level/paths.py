"""The level of each path of a forecast or a simulation: drawn from its posterior, and then moved by its chain."""

import numpy as np

from hawkesdl.models.level.chain import LEVELS, SPACING, plausible
from hawkesdl.models.level.level import Level

_LEAST_SHAPE = 2  # of the gamma law of a fit's error


class LevelPaths:
    """values: (paths, classes), the factors on the backgrounds. moves: (paths, chains), when each next moves.

    chances: (chains, levels) at `time`, or None for new windows. uncertain: each path has an error of the fit, too.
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
        self._chains, self._groups, self._rng = level.law.chains, level.groups[level.places], rng
        chances = plausible(level.law.stacked("stationary")) if chances is None else chances
        # Evenly spread quantiles give a forecast's mean less noise than independent draws.
        quantiles = rng.permuted(np.tile(np.arange(paths), (len(chances), 1)), axis=1) + rng.random(
            (len(chances), paths)
        )
        self._points = np.column_stack([_point(*pair) for pair in zip(chances, quantiles / paths, strict=True)])
        self._factors = _errors(level, paths, rng) if uncertain else np.ones((paths, len(self._groups)))
        # A level lies anywhere around its point of the grid, but a steady one is exact.
        exact = (LEVELS[self._points] == 1) & (level.law.stacked("deviation") == 0)
        self._factors *= np.exp(SPACING * (rng.random(exact.shape) - 0.5) * ~exact)[:, self._groups]
        self.values = LEVELS[self._points[:, self._groups]] * self._factors
        with np.errstate(divide="ignore"):
            self._waits = 1 / level.law.stacked("moves")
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
        self.values[paths] = LEVELS[self._points[paths][:, self._groups]] * self._factors[paths]


def _point(chances: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    return np.searchsorted(chances.cumsum(), quantiles * chances.sum()).clip(max=len(LEVELS) - 1)


def _errors(level: Level, paths: int, rng: np.random.Generator) -> np.ndarray:
    """A count of n events, of which a share b is background, fixes their mean rate to within 1 / (b sqrt(n))."""
    shapes = np.maximum(np.array(level.facts.counts) * level.facts.background_share**2, _LEAST_SHAPE)
    return rng.standard_gamma(shapes, (paths, len(shapes))) / shapes
