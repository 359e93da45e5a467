"""Intervals from refits on halves of the events.

    interval = expit(l +- t * s),    s^2 = mean over the halves h of (l_h - l)^2

l, l_h: the logit of a class's probability at some covariates, by the fit and by the refit on h. For a rate, its log.
t: Student's quantile, with a degree of freedom for each pair, since a half mirrors its complement.

A half has twice the variance of the whole and shares half of its events, so l_h - l varies as l does about its mean.
Centring on l, not on the halves' mean, also counts the training's own noise, and the bias that more events remove.
Unlike a bootstrap, this repeats no event, which the trainer would mistake for evidence.
"""

import io
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.history import History, with_history
from hawkesdl.events.split import cut_at
from hawkesdl.events.stretches import between_cuts, whole_windows
from hawkesdl.events.table import EventTable
from hawkesdl.models.interface import FittedModel
from hawkesdl.models.predictions import predictions
from hawkesdl.models.settings import IntervalSettings
from hawkesdl.progress import progress
from hawkesdl.seeds import derive, stream

BLOCKS = 64
_BLOCKS_OF_TIME, _LEAST_SUBJECTS = 32, 10
LEAST_EVENTS = 2 * BLOCKS

WithPast = Callable[[pd.DataFrame, History], pd.DataFrame]

_DESCRIPTION = "intervals.json"


@dataclass(frozen=True, eq=False)
class Intervals:
    """model: the fit. halves: its refits, in complementary pairs."""

    level: float
    model: FittedModel
    halves: list[FittedModel]

    @property
    def share_history(self) -> bool:
        """Otherwise each refit reads the past in its own way, so bounds need whole sequences of events."""
        return all(map(self._reads_alike, self.halves))

    def bounds(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper bounds of each probability, as (rows, classes)."""
        lower, upper = np.hsplit(self.predict(rows).to_numpy()[:, : 2 * len(self.model.classes)], 2)
        return lower, upper

    def predict(
        self, rows: pd.DataFrame, predicted: pd.DataFrame | None = None, with_past: WithPast = with_history
    ) -> pd.DataFrame:
        """`lower_<class>` and `upper_<class>`, and the same two before each `intensity_<type>` and `rate_<type>`.

        predicted: what the bounds surround, if not the model's own predictions, as at a hidden level.
        """
        from scipy.special import expit, stdtrit

        computed = list(self.model.history.names if self.model.history else ())
        with _without_warnings():
            fitted = predictions(self.model, rows)
            size, squares = len(self.model.classes), np.zeros(fitted.shape)
            centre = _unbounded(fitted, size)
            for half in self.halves:
                read = rows
                if half.history is not None and not self._reads_alike(half):
                    read = with_past(rows.drop(columns=computed), half.history)
                squares += np.square(_unbounded(predictions(half, read), size) - centre)
        reach = stdtrit(len(self.halves) // 2, (1 + self.level) / 2) * np.sqrt(squares / len(self.halves))
        centre = centre if predicted is None else _unbounded(predicted[list(fitted)], size)
        sides = {"lower": centre - reach, "upper": centre + reach}
        tables = [
            pd.DataFrame(inverse(values[:, part]), columns=[f"{side}_{name}" for name in names])
            for part, inverse, names in (
                (slice(size), expit, self.model.classes.names),
                (slice(size, None), np.exp, list(fitted)[size:]),
            )
            for side, values in sides.items()
        ]
        bounds = pd.concat(tables, axis=1)
        return bounds.assign(**bounds.filter(regex="^upper_background_").clip(upper=1))

    def _reads_alike(self, half: FittedModel) -> bool:
        return half.history is None or half.history == self.model.history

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


def check_intervals(events: int) -> None:
    if events < LEAST_EVENTS:
        raise DataError(f"Intervals need {LEAST_EVENTS} training events, not {events}. Leave out --intervals.")


def fit_intervals(
    model: FittedModel,
    events: EventTable,
    settings: IntervalSettings,
    refit: Callable[[EventTable, int], FittedModel],
    seed: int,
    timed: bool = False,
    learns_history: bool = False,
) -> Intervals:
    """`refit` takes events and a seed, and trains as `model` was trained on all of `events`.

    A model that is `timed` or `learns_history` needs unbroken stretches of time, and not just rows.
    """
    assert settings.level is not None
    halves, pairs = [], settings.pairs
    tables = _stretches(events, pairs, seed, timed) if timed or learns_history else _halves(events, pairs, seed)
    with progress("Refitting on halves", 2 * settings.pairs) as advance:
        for number, half in enumerate(tables):
            with redirect_stderr(io.StringIO()):  # the fit itself has given the notices
                halves.append(refit(half, derive(seed, "training", number)))
            advance(1)
    return Intervals(settings.level, model, halves)


def _halves(events: EventTable, pairs: int, seed: int) -> Iterator[EventTable]:
    for chosen in draw_halves(len(events), pairs, seed):
        if events.chronology is not None:
            chosen[events.chronology] = chosen.copy()
        yield replace(events, frame=events.frame[chosen].reset_index(drop=True))


def _stretches(events: EventTable, pairs: int, seed: int, timed: bool) -> Iterator[EventTable]:
    """Of whole subjects if there are enough, and otherwise of blocks of time."""
    if (subjects := int(events.subjects.max()) + 1) >= _LEAST_SUBJECTS:
        for chosen in draw_halves(subjects, pairs, seed, subjects):
            yield whole_windows(events, chosen[events.subjects])
        return
    past = len(events) // _BLOCKS_OF_TIME if timed else 0  # a ratio fit would train on the past too
    cuts = np.unique([0, *(cut_at(events, n / _BLOCKS_OF_TIME) for n in range(1, _BLOCKS_OF_TIME)), len(events)])
    for chosen in draw_halves(len(cuts) - 1, pairs, seed, len(cuts) - 1):
        runs = cuts[np.flatnonzero(np.diff(chosen, prepend=False, append=False))].reshape(-1, 2)
        yield between_cuts(events, [(first, stop) for first, stop in runs.tolist()], past)


def draw_halves(size: int, pairs: int, seed: int, blocks: int | None = None) -> Iterator[np.ndarray]:
    """Which items are in each half, and then in its complement. Blocks keep dependent neighbours together."""
    blocks, rng = blocks or BLOCKS, stream(seed, "bootstrap")
    for _ in range(pairs):
        chosen = (rng.permutation(blocks) < blocks // 2)[np.arange(size) * blocks // size]
        yield from (chosen.copy(), ~chosen)


def _unbounded(predicted: pd.DataFrame, classes: int) -> np.ndarray:
    """The logits of the probabilities, which come first, and the logs of the rates."""
    values = predicted.to_numpy(float).clip(np.finfo(float).tiny)
    logs = np.log(values)
    logs[:, :classes] -= np.log((1 - values[:, :classes]).clip(np.finfo(float).eps))
    return logs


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
