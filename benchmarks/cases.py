"""Event tables whose true class probabilities are known."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit, ndtr, softmax

import hawkesdl
from hawkesdl.simulation.process import Process

_FIXED = np.random.default_rng(5)
_EFFECTS = _FIXED.normal(0, 0.7, (2, 24))
_SLOPES = _FIXED.normal(0, 0.2, (30, 2))
_TABLE = _FIXED.normal(0, 0.6, (3, 4, 5))


@dataclass(frozen=True)
class Paper:
    events: int
    type_covariates = ("x0", "x1")
    mark_covariates = ("y",)

    def draw(self, seed: int, events: int) -> tuple[pd.DataFrame, np.ndarray]:
        """Events, and the true probability of each class at each."""
        sample = hawkesdl.simulate(horizon=events / 8, seed=seed)
        return sample.frame, np.exp(Process(sample.truth).log_probabilities(sample.frame))


@dataclass(frozen=True)
class Latent:
    """Log-ratios of the types, and of mark 1 given each type, as functions of standard normal AR(1) states z.

    observe: what the table shows of z. echo: how many times each event is repeated, slightly moved.
    """

    events: int
    dimension: int
    types: Callable[[np.ndarray], list[Any]]
    marks: Callable[[np.ndarray], list[Any]] | None = None
    observe: Callable[[np.ndarray], Any] = lambda z: z
    echo: int = 1

    @property
    def type_covariates(self) -> tuple[str, ...]:
        return tuple(f"z{index}" for index in range(self.dimension))

    @property
    def mark_covariates(self) -> tuple[str, ...]:
        return self.type_covariates if self.marks else ()

    def draw(self, seed: int, events: int) -> tuple[pd.DataFrame, np.ndarray]:
        rng = np.random.default_rng(seed)
        shocks = rng.normal(0, 0.19**0.5, (self.dimension, events // self.echo + 100))
        z = lfilter([1], [1, -0.9], shocks)[:, 100:]
        truth = softmax(np.column_stack(np.broadcast_arrays(0 * z[0], *self.types(z))), 1)
        if self.marks:
            second = expit(np.column_stack(np.broadcast_arrays(z[0], *self.marks(z))[1:]))
            truth = (truth[:, :, None] * np.dstack([1 - second, second])).reshape(len(truth), -1)
        drawn = rng.multinomial(1, truth).argmax(1).repeat(self.echo)
        shown = np.array(self.observe(z), float).repeat(self.echo, 1)
        shown += rng.normal(0, 0.01 * (self.echo > 1), shown.shape)
        labels = {"type": drawn // 2, "mark": drawn % 2} if self.marks else {"type": drawn}
        columns = {
            "time": np.arange(len(drawn), dtype=float),
            **labels,
            **dict(zip(self.type_covariates, shown, strict=True)),
        }
        return pd.DataFrame(columns), truth.repeat(self.echo, 0)


def _wide_types(z: np.ndarray) -> list[np.ndarray]:
    ridge, saddle = (z[0] + z[1] - z[2]) / 1.7, np.tanh(z[3] * z[4])
    return [np.sin(1.5 * ridge) + saddle / 2, ridge * saddle + 0.3 * abs(z[5])]


def _wide_marks(z: np.ndarray) -> list[np.ndarray]:
    gap = (z[9] - z[8]) / 1.4
    return [gap, -z[10] * np.cos(2 * gap), 1 - gap**2 / 2]


def _level(z: np.ndarray, levels: int) -> np.ndarray:
    return (ndtr(z) * levels).astype(int).clip(max=levels - 1)


def _wave(z: np.ndarray) -> list[np.ndarray]:
    return [0.7 * np.sin(1.5 * z[0]) + 0.3 * z[1]]


Case = Paper | Latent

HEADLINE: dict[str, tuple[Case, str]] = {
    "paper": (Paper(256_000), "two-step"),
    "paper-long": (Paper(1_024_000), "two-step"),
    "paper-one-step": (Paper(256_000), "one-step"),
    "wide": (Latent(200_000, 12, _wide_types, _wide_marks), "two-step"),
    "flat": (Latent(20_000, 6, lambda z: [0.85], lambda z: [-2.2, 0.4]), "two-step"),
}

HARD: dict[str, Case] = {
    "wild-scales": Latent(
        30_000,
        4,
        lambda z: [np.sin(1.5 * z[0]) + z[1] / 2, z[2] * np.tanh(z[0])],
        observe=lambda z: [1e9 * np.exp(3 * z[0]), 1e-7 * np.sinh(2 * z[1]), 1e6 + z[2], np.exp(2 * z[3] ** 2)],
    ),
    "acts-by-size": Latent(
        5000,
        2,
        lambda z: [0.6 * np.exp(z[0]) - 0.3 * np.sinh(1.5 * z[1]) - 1],
        observe=lambda z: [np.exp(z[0]), np.sinh(1.5 * z[1])],
    ),
    "jumps": Latent(100_000, 2, lambda z: [1.2 * (z[0] > 0.3) - 0.8 * (z[1] > -0.5), (z[0] > -0.6) & (z[1] > 0.4)]),
    "jumps-among-six": Latent(50_000, 6, lambda z: [1.2 * (z[0] > 0.3) - 0.8 * (z[1] > -0.5) * (z[2] > 0), z[3] > 1]),
    "stairs": Latent(50_000, 3, lambda z: [0.4 * np.floor(1.5 * z[0]) - 0.6 * (np.floor(1.3 * z[1]) % 2)]),
    "checkerboard": Latent(50_000, 2, lambda z: [np.sign(np.sin(2.5 * z[0]) * (z[1] - 0.1))]),
    "integer-codes": Latent(
        30_000,
        3,
        lambda z: [_EFFECTS[0, _level(z[0], 24)] + z[1] / 2, _EFFECTS[1, _level(z[0], 24)] * (z[2] > 0)],
        observe=lambda z: [_level(z[0], 24), z[1], z[2] > 0],
    ),
    "discrete-table": Latent(
        20_000,
        3,
        lambda z: [_TABLE[_level(z[0], 3), _level(z[1], 4), _level(z[2], 5)]],
        observe=lambda z: [_level(z[0], 3), _level(z[1], 4), _level(z[2], 5)],
    ),
    "rare-classes": Latent(50_000, 4, lambda z: [z[0] + z[1] ** 2 / 2 - 5.5, np.sin(2 * z[2]) / 2, -7]),
    "many-classes": Latent(
        50_000, 4, lambda z: [a * np.sin(z[k % 4] + k) + b * z[(k + 1) % 4] for k, (a, b) in enumerate(_EFFECTS.T)]
    ),
    "narrow-peak": Latent(100_000, 5, lambda z: [2 * np.exp(-(((z[0] - 0.4) / 0.05) ** 2)) + 0.3 * z[1]]),
    "small-spot": Latent(100_000, 2, lambda z: [2.5 * np.exp(-((z[0] - 0.4) ** 2 + (z[1] + 0.3) ** 2) / 0.15**2)]),
    "ripples": Latent(100_000, 2, lambda z: [0.7 * np.sin(12 * z[0]) + 0.3 * z[1]]),
    "egg-box": Latent(200_000, 2, lambda z: [np.sin(3 * z[0]) * np.sin(3 * z[1]) + np.cos(2 * z[0] * z[1]) / 2]),
    "47-useless": Latent(20_000, 50, lambda z: [np.sin(2 * z[0]) + z[1] / 2, 0.6 * z[0] * z[2]]),
    "48-useless-few": Latent(2000, 50, lambda z: [z[0] + 0.8 * abs(z[1])]),
    "few-events": Latent(2000, 3, lambda z: [*_wave(z), 0.4 * z[0] * z[2]]),
    "linear-in-30": Latent(3000, 30, lambda z: list(_SLOPES.T @ z)),
    "linear-in-5": Latent(50_000, 5, lambda z: list(3 * _SLOPES[:5].T @ z)),
    "echoes": Latent(40_000, 2, _wave, echo=10),
    "echoes-among-eight": Latent(40_000, 8, _wave, echo=10),
}
