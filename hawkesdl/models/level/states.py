"""The states over which a level is filtered, and how their chances change between events.

Beside a chain's own moves, the filter allows for changes that training never showed: rare jumps, and a slow drift.
After steady training, a jump may also leave the level restless. It then drifts and jumps far more often. That has
states of its own, on every third point of the grid. None of these changes is ever drawn.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hawkesdl.models.level.chain import FLOOR, LEVELS, LevelLaw, log_normal

_ANY_LEVEL = log_normal(0, 1.2)
_ODD_WINDOW = 2e-4  # the chance that a window opens at a level unlike those of training
_RESTLESS_POINTS = np.arange(1, len(LEVELS), 3)
# For each background event: changes of any size, and those to a neighbouring state.
_JUMPS, _DRIFTS = 1e-5, 1e-3
_RESTLESS_JUMPS, _RESTLESS_DRIFTS = 1e-3, 0.03
MOST_LEAVING = 0.25  # of a state's chance, to each neighbour in one gap


@dataclass(frozen=True, eq=False)
class States:
    """points: each state's on the grid. landing: where a jump ends.

    As (chains, states): the chances in a new window, and the jumps and the drifts to each neighbour per second.
    """

    law: LevelLaw
    points: np.ndarray
    landing: np.ndarray
    opening: np.ndarray
    jumps: np.ndarray
    drifts: np.ndarray

    @classmethod
    def of(cls, law: LevelLaw) -> "States":
        points = np.concatenate([np.arange(len(LEVELS)), *([] if law.varies else [_RESTLESS_POINTS])])
        restless, levels, rates = np.arange(len(points)) >= len(LEVELS), LEVELS[points], law.stacked("rate")[:, None]
        landing = _ANY_LEVEL[points] * np.where(restless, 3, 1)
        landing /= landing.sum()
        trained = law.stacked("stationary")[:, points] * ~restless
        opening = (1 - _ODD_WINDOW) * trained + _ODD_WINDOW * landing
        jumps = rates * np.where(restless, _RESTLESS_JUMPS, _JUMPS)
        drifts = rates * levels * np.where(restless, _RESTLESS_DRIFTS, _DRIFTS) / 2
        drifts[:, [0, len(LEVELS) - 1, len(LEVELS) % len(points), -1]] = 0  # the ends of both grids
        drifts[np.ix_(law.stacked("deviation") == 0, levels == 1)] = 0  # a steady rate drifts only once it has jumped
        return cls(law, points, landing, opening, jumps, drifts)

    @property
    def levels(self) -> np.ndarray:
        return LEVELS[self.points]

    def moved(self, chances: Any, seconds: Any) -> Any:
        """The (chains, states) `chances` so many seconds later, if nothing were seen. This can be traced."""
        chains = self.law.chains
        if any(chain.moves for chain in chains):
            moved = np.stack([row @ chain.transitions for row, chain in zip(chances, chains, strict=True)])
            chances = chances + np.expm1(-self.law.stacked("moves")[:, None] * seconds) * (chances - moved)
        leaving, none = chances * np.minimum(self.drifts * seconds, MOST_LEAVING), np.zeros((len(chains), 1))
        arriving = np.concatenate([none, leaving[:, :-1]], 1) + np.concatenate([leaving[:, 1:], none], 1)
        chances = chances - 2 * leaving + arriving
        jumping = chances * np.minimum(self.jumps * seconds, 1)
        return (chances - jumping + jumping.sum(1, keepdims=True) * self.landing).clip(FLOOR)

    def log_silence(self, exposures: Any) -> Any:
        """The log-likelihood of no event where each chain expects these at level 1, over that at the lowest level."""
        return exposures[:, None] * ((LEVELS[0] - self.levels) / self.law.dispersion)

    def on_grid(self, chances: np.ndarray) -> np.ndarray:
        """From (chains, states) to (chains, levels). A restless state is spread over its three points."""
        if len(self.points) == len(LEVELS):
            return chances
        spread = np.abs(_RESTLESS_POINTS[:, None] - np.arange(len(LEVELS))) <= 1
        return chances[:, : len(LEVELS)] + chances[:, len(LEVELS) :] @ (spread / spread.sum(1, keepdims=True))
