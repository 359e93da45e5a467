"""A fitted mixture. Its probabilities, or its rates, are a weighted mean of those of its two parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from pydantic import Field, InstanceOf

from hawkesdl.events.classes import Classes
from hawkesdl.events.decay import Past
from hawkesdl.events.history_recipe import History
from hawkesdl.learners.network.model import NetworkModel
from hawkesdl.learners.recurrent.model import RecurrentModel
from hawkesdl.learners.training.scaling import Scaling
from hawkesdl.models.contrast import log_sum
from hawkesdl.models.interface import IntensityModel, Model
from hawkesdl.models.step import Answer, Event, JoinedSteps, Step
from hawkesdl.models.tracing.traced import lookup

RECURRENT_FOLDER, WEIGHT = "recurrent", "weight_of_recurrent"


class JoinedHistory(History):
    """The columns of several recipes, side by side."""

    parts: tuple[InstanceOf[History], ...] = Field(exclude=True, description="The recipes.")

    @classmethod
    def of(cls, parts: Sequence[History]) -> Self:
        """The first has all the classes that any reads."""
        shared = parts[0].model_dump(include={"types", "marks", "strict", "ordered_ties"})
        scales = tuple(sorted({scale for part in parts for scale in part.scales}))
        weights = {name: weighting for part in parts for name, weighting in part.weights.items()}
        return cls(**shared, scales=scales, gap=any(part.gap for part in parts), weights=weights, parts=tuple(parts))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for part in self.parts for name in part.names)

    def without_tie_order(self) -> Self:
        return self.of([part.without_tie_order() for part in self.parts])

    def columns(self, frame: pd.DataFrame, past: Past) -> pd.DataFrame:
        return pd.concat([part.columns(frame, past) for part in self.parts], axis=1)


@dataclass(frozen=True, eq=False)
class Mixture:
    """weight: that of the `recurrent` part. A part with no weight is saved, but never run."""

    network: NetworkModel
    recurrent: RecurrentModel
    weight: float
    coefficients: None = None

    @staticmethod
    def of(network: NetworkModel, recurrent: RecurrentModel, weight: float) -> "Mixture":
        return (IntensityMixture if isinstance(network, IntensityModel) else Mixture)(network, recurrent, weight)

    @cached_property
    def _parts(self) -> dict[NetworkModel | RecurrentModel, float]:
        parts: dict[NetworkModel | RecurrentModel, float] = {self.recurrent: self.weight, self.network: 1 - self.weight}
        return {part: weight for part, weight in parts.items() if weight}

    @property
    def classes(self) -> Classes:
        return self.network.classes

    @property
    def type_covariates(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for part in reversed(self._parts) for name in part.type_covariates))

    @property
    def mark_covariates(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for part in reversed(self._parts) for name in part.mark_covariates))

    @cached_property
    def history(self) -> History | None:
        recipes = [part.history for part in self._parts if part.history is not None]
        return JoinedHistory.of(recipes) if len(recipes) > 1 else next(iter(recipes), None)

    @property
    def scalings(self) -> list[Scaling]:
        return [scaling for part in self._parts for scaling in part.scalings]

    @property
    def history_recipe(self) -> History | None:
        return self.network.history

    @property
    def curves(self) -> pd.DataFrame:
        return pd.concat([part.curves for part in reversed(self._parts)], ignore_index=True)

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        logs = reduce(np.logaddexp, (log_sizes(part, states) + np.log(weight) for part, weight in self._parts.items()))
        return logs - log_sum(logs.T)[:, None]

    def step(self) -> Step:
        steps = [part.step() for part in self._parts]
        return MixtureStep(steps, list(self._parts.values())) if len(steps) > 1 else steps[0]

    def summary(self) -> dict[str, Any]:
        summaries = [part.summary() for part in self._parts]
        totals = {key: sum(summary[key] for summary in summaries) for key in ("parameters", "ensemble", "steps")}
        return reduce(dict.__or__, summaries) | totals | {WEIGHT: self.weight}

    def save(self, folder: Path) -> None:
        replace(self.network, report=self.network.report | {WEIGHT: self.weight}).save(folder)
        (folder / RECURRENT_FOLDER).mkdir()
        self.recurrent.save(folder / RECURRENT_FOLDER)


class IntensityMixture(Mixture):
    """Its parts have the same baseline."""

    def log_intensities(self, states: pd.DataFrame) -> np.ndarray:
        parts = cast(dict[IntensityModel, float], self._parts)
        return reduce(np.logaddexp, (part.log_intensities(states) + np.log(weight) for part, weight in parts.items()))

    def baseline(self, times: np.ndarray) -> np.ndarray:
        return self.recurrent.description.baseline.at(times)


def log_sizes(model: Model, states: pd.DataFrame) -> np.ndarray:
    """The log-intensity of each class or, in a ratio model, its log-probability."""
    logs = model.log_probabilities(states)
    return logs + log_sum(model.log_intensities(states).T)[:, None] if isinstance(model, IntensityModel) else logs


class MixtureStep(JoinedSteps):
    def __init__(self, parts: Sequence[Step], weights: Sequence[float]) -> None:
        super().__init__(parts)
        self.weights = weights

    def read(self, past: Any, time: np.ndarray, covariates: np.ndarray) -> Answer:
        answers = [self.read_part(index, past, time, covariates) for index in range(len(self.parts))]
        rates = [weight * answer.rate for weight, answer in zip(self.weights, answers, strict=True)]
        sizes = [rate * answer.shares for rate, answer in zip(rates, answers, strict=True)]
        return Answer(reduce(np.add, rates), reduce(np.add, sizes))

    def _as_read(self, event: Event, index: int) -> Event:
        """In a fit of the types alone, only the recurrent part may read the marks."""
        event, classes = super()._as_read(event, index), self.parts[index].reads.classes
        if classes == self.reads.classes:
            return event
        return event._replace(code=lookup(self.reads.codes_among(classes), event.code))
