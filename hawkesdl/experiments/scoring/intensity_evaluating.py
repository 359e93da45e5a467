"""What `evaluate` adds for a model that says when events come."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.evaluation.profiles import profile_table
from hawkesdl.evaluation.residuals import rescaled_waits, residual_tables, residual_tests
from hawkesdl.evaluation.timing import Rates, Span, likelihood_risk, log_likelihoods
from hawkesdl.events.between import timed_rows, unknown_between
from hawkesdl.events.predictor import IntensityPredictor
from hawkesdl.experiments.fits.fitted import Fit
from hawkesdl.experiments.notices import notify
from hawkesdl.experiments.scoring.held_out import HeldOut
from hawkesdl.seeds import stream

RATES = "rates"


@dataclass(frozen=True, eq=False)
class Timing:
    """The rates of a fit over the time of the scored events, and those of the truth where it is known."""

    fit: Fit
    model: IntensityPredictor
    fitted: Rates
    true: Rates | None
    seed: int

    @classmethod
    def of(cls, fit: Fit, test: HeldOut, seed: int) -> "Timing | None":
        model = fit.model
        if not isinstance(model, IntensityPredictor):
            return None
        if unknown := unknown_between(test.events, model.type_covariates, model.history):
            notify(f"No log-likelihood or residuals: {', '.join(unknown)} must be known between events. Add --states.")
            return None
        if not isinstance(test.scored, slice) or not len(timed_rows(test.events, False, test.scored.start)):
            notify("No log-likelihood or residuals: the scored events must fill one span of time by themselves.")
            return None
        truth = test.truth
        if truth is not None and unknown_between(test.events, truth.type_covariates, truth.history):
            truth = None
        models: list[IntensityPredictor] = [model] if truth is None else [model, truth]
        events = test.events.part(0, test.scored.stop)
        span = Span.of(events, test.scored.start, models, stream(seed, "evaluation", "nodes"))
        return cls(fit, model, Rates.of(model, span), None if truth is None else Rates.of(truth, span), seed)

    @cached_property
    def _waits(self) -> dict[str, np.ndarray]:
        return rescaled_waits(self.fitted, stream(self.seed, "evaluation", "ticks"))

    def metrics(self, training_counts: np.ndarray) -> dict[str, Any]:
        metrics = log_likelihoods(self.fitted, training_counts, self.fit.metrics["duration"])
        metrics |= residual_tests(self._waits)
        return metrics if self.true is None else metrics | likelihood_risk(self.fitted, self.true)

    def tables(self) -> dict[str, pd.DataFrame]:
        rates = profile_table(self.model, self.fitted, self.true, self.fit.metrics.get("baseline_period"))
        return ({RATES: rates} if len(rates) else {}) | residual_tables(self._waits)
