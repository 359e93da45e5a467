"""Intervals from refits on halves of the events.

    interval = expit(l +- t * s),    s^2 = mean over the halves h of (l_h - l)^2

l, l_h: the logit of a class's probability at some covariates, by the fit and by the refit on h.
t: Student's quantile, with a degree of freedom for each pair, since a half mirrors its complement.

A half has twice the variance of the whole and shares half of its events, so l_h - l varies as l does about its mean.
Centring on l, not on the halves' mean, also counts the training's own noise, and the bias that more events remove.
Unlike a bootstrap, this repeats no event, which the trainer would mistake for evidence.
"""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.table import EventTable
from hawkesdl.models.interface import FittedModel
from hawkesdl.models.settings import IntervalSettings, ModelSettings
from hawkesdl.progress import progress
from hawkesdl.seeds import derive, stream

BLOCKS = 64
LEAST_EVENTS = 2 * BLOCKS

_DESCRIPTION = "intervals.json"
_LARGEST_LOGIT = 36  # where float64 rounds a probability to 1


@dataclass(frozen=True, eq=False)
class Intervals:
    """model: the fit. halves: its refits, in complementary pairs."""

    level: float
    model: FittedModel
    halves: list[FittedModel]

    def bounds(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper bounds of each probability, as (rows, classes)."""
        from scipy.special import expit, stdtrit

        with _without_warnings():
            centre = _logits(self.model, rows)
            squares = sum(np.square(_logits(half, rows) - centre) for half in self.halves)
        reach = stdtrit(len(self.halves) // 2, (1 + self.level) / 2) * np.sqrt(squares / len(self.halves))
        return expit(centre - reach), expit(centre + reach)

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`lower_<class>` and `upper_<class>`."""
        names = [f"{side}_{name}" for side in ("lower", "upper") for name in self.model.classes.names]
        return pd.DataFrame(np.hstack(self.bounds(rows)), columns=names, copy=False)

    def save(self, folder: Path) -> None:
        folder.mkdir()
        (folder / _DESCRIPTION).write_text(json.dumps({"level": self.level, "halves": len(self.halves)}))
        for number, half in enumerate(self.halves):
            (folder / str(number)).mkdir()
            half.save(folder / str(number))

    @classmethod
    def load(
        cls, verified: Callable[[str], Path], model: FittedModel, load: Callable[[Path], FittedModel]
    ) -> "Intervals":
        """`verified` gives the saved folder, for "", or one inside it."""
        saved = json.loads((verified("") / _DESCRIPTION).read_text())
        return cls(saved["level"], model, [load(verified(str(n))) for n in range(saved["halves"])])


def check_intervals(model: ModelSettings, events: int, learns_history: bool = False) -> None:
    if learns_history:
        raise ConfigError(
            f"Intervals refit on halves of the events, which would leave gaps in the past that {model.learner_name} "
            "reads. Leave out --intervals, or use --learner network."
        )
    if model.of_intensities:
        raise ConfigError(
            f"Intervals are for ratio fits, and this one ({model.method} {model.learner_name}) fits intensities. "
            "Leave out --intervals, or use --method two-step, one-step or ratio with a network or linear learner."
        )
    if events < LEAST_EVENTS:
        raise DataError(f"Intervals need {LEAST_EVENTS} training events, not {events}. Leave out --intervals.")


def fit_intervals(
    model: FittedModel,
    events: EventTable,
    settings: IntervalSettings,
    refit: Callable[[EventTable, int], FittedModel],
    seed: int,
) -> Intervals:
    """`refit` takes events and a seed, and trains as `model` was trained on all of `events`."""
    assert settings.level is not None
    halves = []
    with progress("Refitting on halves", 2 * settings.pairs) as advance:
        for number, chosen in enumerate(draw_halves(len(events), settings.pairs, seed)):
            if events.chronology is not None:
                chosen[events.chronology] = chosen.copy()
            half = replace(events, frame=events.frame[chosen].reset_index(drop=True))
            halves.append(refit(half, derive(seed, "training", number)))
            advance(1)
    return Intervals(settings.level, model, halves)


def draw_halves(events: int, pairs: int, seed: int) -> Iterator[np.ndarray]:
    """Which events are in each half, and then in its complement. Blocks keep dependent neighbours together."""
    blocks, rng = np.arange(events) * BLOCKS // events, stream(seed, "bootstrap")
    for _ in range(pairs):
        chosen = (rng.permutation(BLOCKS) < BLOCKS // 2)[blocks]
        yield from (chosen.copy(), ~chosen)


def _logits(model: FittedModel, rows: pd.DataFrame) -> np.ndarray:
    logs = np.minimum(model.log_probabilities(rows), -np.exp(-_LARGEST_LOGIT))
    return logs - np.log(-np.expm1(logs))


@contextmanager
def _without_warnings() -> Iterator[None]:
    """What is odd about the rows is said once, when the fit itself predicts them."""
    logger = logging.getLogger("hawkesdl")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
