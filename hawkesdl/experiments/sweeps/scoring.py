"""Scoring a fit against a known truth, at a small share of the cost of fitting it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.evaluation.forecast import Forecast
from hawkesdl.evaluation.grid import grid_errors
from hawkesdl.evaluation.risk import risk
from hawkesdl.evaluation.scores import score
from hawkesdl.events.history import with_history
from hawkesdl.events.predictor import Predictor
from hawkesdl.experiments.configuration.config import Config
from hawkesdl.experiments.fits.fitted import Fit
from hawkesdl.experiments.scoring.held_out import HeldOut, fresh_sample
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.settings import SimulationSettings


@dataclass(frozen=True, eq=False)
class FreshSample:
    """Evenly spaced events of a long fresh sample.

    Neighbouring events share their covariates, so these few say nearly as much of the expected risk as all would.
    """

    test: HeldOut
    process: Process

    @classmethod
    def of(cls, truth: SimulationSettings, config: Config) -> "FreshSample":
        whole = fresh_sample(truth, config)
        assert whole.truth is not None
        count = min(len(whole.events), config.sweep.scored_events)
        return cls(replace(whole, scored=np.arange(count) * len(whole.events) // count), whole.truth)

    @cached_property
    def true_forecast(self) -> Forecast:
        return self.test.forecast(self.process)

    def measure(self, fitted: Fit) -> dict[str, Any]:
        model, method = fitted.model, fitted.config.model.method
        rows = with_history(self.test.events.frame, model.history).iloc[self.test.scored]
        forecast = Forecast.of(model, rows)
        risks = risk(forecast, self.true_forecast, replace(self.test.events, frame=rows), method)
        weight = len(self.test.events) / len(rows)  # each scored event stands for this many
        metrics = score(forecast, rows)
        metrics |= {name: value * weight for name, value in risks.items() if isinstance(value, float)}
        if self.process.history is not None:
            return metrics
        factors = method == "two-step" and model.type_covariates and model.mark_covariates
        predictor = _Factored(model) if factors else model
        states = self.process.discrete_states
        return metrics | grid_errors(predictor, self.process, rows, states, fitted.config.evaluation.grid)


class _Factored:
    """A two-step model on a grid, which has few distinct X and Y: p(i, k | X, Y) = p(i | X) p(k | i, Y)."""

    def __init__(self, model: Predictor) -> None:
        self._model, self.classes, self.history = model, model.classes, model.history
        self.type_covariates, self.mark_covariates = model.type_covariates, model.mark_covariates

    def log_probabilities(self, states: pd.DataFrame) -> np.ndarray:
        of_types, at_x = self._distinct(states, self.type_covariates)
        of_marks, at_y = self._distinct(states, self.mark_covariates)
        return of_types.types.log_probabilities[at_x][:, self.classes.type_index] + of_marks.log_marks[at_y]

    def _distinct(self, states: pd.DataFrame, names: tuple[str, ...]) -> tuple[Forecast, np.ndarray]:
        groups = states.groupby(list(names), sort=False).ngroup()
        _, first, positions = np.unique(groups, return_index=True, return_inverse=True)
        return Forecast(self.classes, self._model.log_probabilities(states.iloc[first])), positions
