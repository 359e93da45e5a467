"""Heads of outcomes. Each gives the distribution of some `outcome_*` columns, given the event's time and class, the
covariates and the past. They join any learner's step.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.models.forward.columns import Column
from hawkesdl.models.forward.settings import ForecastSettings
from hawkesdl.models.step import Answer, Event, JoinedSteps, Past, Step
from hawkesdl.models.tracing.nested import leaves

RANK_PREFIX = "rank"

# Traces a function of the past and the event, and gives a row of its results for each event that is scored.
Replay = Callable[[Callable[[Past, Event], np.ndarray]], np.ndarray]


class Encoder(Step):
    """A step that only keeps a past."""

    def read(self, past: Past, time: np.ndarray, covariates: np.ndarray) -> Answer:
        return Answer(np.ones(1), np.ones(1))


class OutcomeHead(Encoder):
    """It reads the learner's classes, and any covariates. `reads.outcomes` start with the columns that it models.

    As a step, it defines `outputs` and `summarise`, `uniforms` and `draw` and, if it has a past, `start` and `update`.
    kind: starts the names of its metrics and tables. label: tells it from others of its kind, if a fit can have any.
    """

    kind: str
    label: str | None = None

    @property
    def modelled(self) -> tuple[Column, ...]:
        return self.reads.outcomes

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.modelled]

    @property
    def has_past(self) -> bool:
        return any(part.size for part in leaves(self.start()))

    @abstractmethod
    def score(self, replay: Replay, values: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        """A row for each row of `values`, none of which is missing.

        `log_likelihood` is the log density in the columns' units. Columns that start with `rank` are uniform if the
        head is calibrated. The mean of any other is a metric too.
        """

    @abstractmethod
    def tally_size(self, settings: ForecastSettings) -> int:
        """How many sums a forecast keeps of each path."""

    @abstractmethod
    def tally(self, values: np.ndarray, settings: ForecastSettings) -> tuple[np.ndarray, np.ndarray]:
        """Which of those sums each row of `values` adds to, and how much. Both broadcast to (rows, terms)."""

    @abstractmethod
    def forecast(self, sums: np.ndarray, observed: np.ndarray, settings: ForecastSettings) -> pd.DataFrame:
        """The rows for one origin and horizon. sums: (paths, size). observed: (size,), or NaN beyond the data."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """JSON facts about the training."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Into an empty folder of its own."""

    def keyed(self, metrics: dict[str, Any], into: dict[str, Any]) -> None:
        """Add these metrics as `<kind>_<name>`, each in a mapping by label if it has one."""
        for name, value in metrics.items():
            key = f"{self.kind}_{name}"
            into[key] = value if self.label is None else into.get(key, {}) | {self.label: value}


class StepWithOutcomes(JoinedSteps):
    """A learner's step with heads of outcomes. What they draw enters the learner's past, and so its rates."""

    def __init__(self, learner: Step, heads: Sequence[OutcomeHead]) -> None:
        super().__init__((learner, *heads))
        self.learner, self.heads = learner, heads
        self.reads = replace(self.reads, modelled=tuple(name for head in heads for name in head.columns))
        self.outputs = tuple(name for head in heads for name in head.outputs)
        self.uniforms = sum(head.uniforms for head in heads)

    def read(self, past: Past, time: np.ndarray, covariates: np.ndarray) -> Answer:
        return self.read_part(0, past, time, covariates)

    def summarise(self, past: Past, event: Event) -> np.ndarray:
        return np.concatenate(
            [head.summarise(past[index], self._as_read(event, index)) for index, head in enumerate(self.heads, 1)]
        )

    def draw(self, past: Past, event: Event, uniforms: np.ndarray) -> np.ndarray:
        """Outcomes that no head models stay as they are."""
        outcomes, first = list(event.outcomes), 0
        for index, head in enumerate(self.heads, 1):
            values = head.draw(past[index], self._as_read(event, index), uniforms[first : first + head.uniforms])
            first += head.uniforms
            for position, value in zip(self._outcomes[index][: len(head.modelled)], values, strict=True):
                column = self.reads.outcomes[position]
                outcomes[position] = value.clip(column.low, column.high)
        return np.stack(outcomes)
