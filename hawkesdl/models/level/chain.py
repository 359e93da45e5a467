"""The law of one hidden level: a Markov chain on a grid.

A window opens at a log-normal level. At random times the log level moves by a step of an autoregression, which keeps
that law. Small steps make it wander, and whole ones make regimes.

A level that moves does so about a centre, which is a slower chain of the same kind.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from hawkesdl.settings import Settings

OCTAVE = 10  # points of the grid to a doubling
LEVELS = 2 ** (np.arange(-5 * OCTAVE, 5 * OCTAVE + 1) / OCTAVE)
LOG_LEVELS, SPACING = np.log(LEVELS), float(np.log(2) / OCTAVE)
FEW_TYPES = 8  # up to which each has a chain of its own in any learner, even if training showed no change
FLOOR = 1e-30  # of a chance, below which it would fade into slow subnormal numbers
LEAST_LOG = -300.0  # likewise, of a likelihood over the greatest
NEGLIGIBLE = 1e-3  # of the likeliest level's chance. Without the rest, a steady rate is left exactly as it is.
_DROP = 1e-6  # about the filter's chance of a jump to the bottom of the grid, in a long gap
TELLING_SILENCE = float(np.log(NEGLIGIBLE / _DROP))  # in expected events. A shorter one leaves a known level as it is.


def log_normal(centres: Any, deviation: float) -> np.ndarray:
    """The chances of the grid's points, given the mean and the deviation of the log level."""
    squares = ((LOG_LEVELS - centres) / max(deviation, 1e-6)) ** 2
    chances = np.exp(-(squares - squares.min(-1, keepdims=True)).clip(max=120) / 2)
    return chances / chances.sum(-1, keepdims=True)


@dataclass(frozen=True)
class Chain:
    """rate: of background events at a level of 1. deviation: of the log level, which is 0 if the rate was steady.

    moves: per second. step: the standard deviation of a move, as a share of `deviation`.
    mean: of the level.
    gamma: a level that never moves may have that law in place of the log-normal, with `deviation` as its own.
    """

    rate: float
    deviation: float = 0.0
    moves: float = 0.0
    step: float = 1.0
    mean: float = 1.0
    gamma: bool = False

    @property
    def terms(self) -> int:
        return 3 if self.moves else int(self.deviation > 0)

    @cached_property
    def stationary(self) -> np.ndarray:
        if not self.gamma:
            return log_normal(self._centre, self.deviation)
        logs = (LOG_LEVELS - LEVELS / self.mean) / self.deviation**2
        chances = np.exp((logs - logs.max()).clip(-60))
        chances[0] /= -np.expm1(-SPACING / self.deviation**2)  # it stands for all lower levels too
        return chances / chances.sum()

    @cached_property
    def transitions(self) -> np.ndarray:
        """[from, to], of one move."""
        kept = np.sqrt(1 - self.step**2)
        return log_normal(self._centre + kept * (LOG_LEVELS[:, None] - self._centre), self.step * self.deviation)

    @property
    def variance(self) -> float:
        return self.deviation**2 if self.gamma else float(np.expm1(self.deviation**2))

    @property
    def seconds(self) -> float:
        """The time in which the correlation of the log level falls to 1 / e."""
        if not self.moves:
            return np.inf
        centred = LOG_LEVELS - self.stationary @ LOG_LEVELS
        change = self.stationary @ (self.transitions * np.subtract.outer(centred, centred) ** 2).sum(1)
        return float(2 * (self.stationary @ centred**2) / (self.moves * change))

    def normalised(self) -> "Chain":
        """With a mean of 1, for a background that has been multiplied by the present mean."""
        return replace(self, rate=self.rate * self.mean, mean=1.0)

    def variance_between(self, length: float) -> float:
        """About that of the mean level over windows of this length."""
        times = length / self.seconds
        return self.variance * (2 * float(times + np.expm1(-times)) / times**2 if times > 1e-4 else 1)

    @property
    def _centre(self) -> float:
        return float(np.log(self.mean) - self.deviation**2 / 2)


class LevelLaw(Settings):
    chains: tuple[Chain, ...] = Field(description="One that all types share, or one for each type.")
    dispersion: float = Field(1, description="How many events come for each that tells of the level.")
    centre: "LevelLaw | None" = Field(None, description="A slower level for each chain, which multiplies it.")

    @property
    def layers(self) -> list["LevelLaw"]:
        """Any centre comes first, as the level is filtered given its mean."""
        return [self] if self.centre is None else [self.centre, self]

    @property
    def varies(self) -> bool:
        """Whether training showed any change."""
        return any(chain.deviation for chain in self.chains)

    def groups(self, types: np.ndarray) -> np.ndarray:
        """The chain of each of these types' codes."""
        return types if len(self.chains) > 1 else np.zeros(len(types), np.intp)

    def stacked(self, name: str) -> np.ndarray:
        return np.array([getattr(chain, name) for chain in self.chains], float)


def shares_at(level: Any, shares: Any) -> Any:
    """The background's shares of a rate at this level, from those at a level of 1."""
    return level * shares / (1 + (level - 1) * shares)


def plausible(chances: Any) -> Any:
    """Without the levels whose chance is negligible. This can be traced."""
    kept = (chances - NEGLIGIBLE * chances.max(-1, keepdims=True)).clip(0)
    return kept / kept.sum(-1, keepdims=True)


def after_silence(means: Any, variances: Any, exposures: Any) -> Any:
    """The mean level once none of `exposures` events has come. This can be traced.

    The level had a gamma law with these moments, or it has since dropped to the bottom of the grid.
    """
    lowered = means / (1 + exposures * variances / means)
    odds = (_DROP * np.exp(np.minimum(exposures * (lowered - LEVELS[0]), 50)) - NEGLIGIBLE).clip(0)
    return (lowered + odds * LEVELS[0]) / (1 + odds)
