"""Every score of a single model. Each says when it applies, and gives its metrics and the tables behind its figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from hawkesdl.events.table import SOURCES
from hawkesdl.models.breakdown import Breakdown
from hawkesdl.models.interface import IntensityModel
from hawkesdl.models.references import ConstantRates
from hawkesdl.models.waits import knows_waits
from hawkesdl.scores.calibration import breakdown_table, calibration_error, calibration_table
from hawkesdl.scores.classification import SCORES, event_scores, score
from hawkesdl.scores.curves import Bounds, curve_tables
from hawkesdl.scores.grid import Factored, grid_errors
from hawkesdl.scores.next_event import next_event_scores
from hawkesdl.scores.probabilities import Probabilities
from hawkesdl.scores.profiles import profile_table
from hawkesdl.scores.residuals import rescaled_waits, residual_tables, residual_tests
from hawkesdl.scores.risk import risk
from hawkesdl.scores.subsets import against_repetition, by_source
from hawkesdl.scores.timing import likelihood_risk, log_likelihoods
from hawkesdl.scores.trial import Trial
from hawkesdl.seeds import stream

CALIBRATION, RATES = "calibration", "rates"


@dataclass(frozen=True, eq=False)
class FitTrial(Trial):
    """The trial of a fit, with what the scores need to know of its training.

    reference: the training events' constant rates. grid: G of (4.18). period: that of the model's baseline.
    separation: in a field where one event can be recorded as several, the seconds within which those come.
    """

    method: str
    reference: ConstantRates
    grid: int
    period: float | None = None
    bounds: Bounds | None = None
    breakdowns: Sequence[Breakdown] = ()
    separation: float | None = None


@dataclass(frozen=True)
class Measurements:
    metrics: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


@dataclass(frozen=True)
class Score:
    """for_figures: it serves a figure, so a sweep, which draws none of a single fit, skips it."""

    measure: Callable[[FitTrial], Measurements]
    applies: Callable[[FitTrial], bool]
    for_figures: bool = False


def assess(trial: FitTrial, figures: bool = True) -> Measurements:
    measured = Measurements()
    for own in SUITE:
        if (figures or not own.for_figures) and own.applies(trial):
            found = own.measure(trial)
            measured.metrics.update(found.metrics)
            measured.tables.update({name: table for name, table in found.tables.items() if len(table)})
    return measured


def _classes(trial: FitTrial) -> Measurements:
    scores, reference = (score(source, trial.test.rows) for source in (trial.probabilities, trial.reference))
    return Measurements(scores | {"baseline": {name: reference[name] for name in SCORES}})


def _repetition(trial: FitTrial) -> Measurements:
    assert trial.separation is not None
    return Measurements(against_repetition(trial, trial.separation))


def _sources(trial: FitTrial) -> Measurements:
    rows = trial.test.rows
    return Measurements({"by_source": by_source(trial, event_scores(Probabilities.of(trial.reference, rows), rows))})


def _risk(trial: FitTrial) -> Measurements:
    test = trial.test
    return Measurements(
        risk(trial.probabilities, test.true_probabilities, test.held_out.events, trial.method, test.weight)
    )


def _grid_errors(trial: FitTrial) -> Measurements:
    model, test = trial.model, trial.test
    assert test.truth is not None
    if trial.method == "two-step" and model.type_covariates and model.mark_covariates:
        model = Factored(model)
    return Measurements(grid_errors(model, test.truth, test.rows_for(model), test.discrete_states, trial.grid))


def _rate_profiles(trial: FitTrial) -> Measurements:
    assert trial.rates is not None
    return Measurements(tables={RATES: profile_table(trial.model, trial.rates, trial.true_rates, trial.period)})


def _timing(trial: FitTrial) -> Measurements:
    assert trial.rates is not None
    waits = rescaled_waits(trial.rates, stream(trial.seed, "evaluation", "ticks"))
    return Measurements(log_likelihoods(trial.rates, trial.reference) | residual_tests(waits), residual_tables(waits))


def _next_event(trial: FitTrial) -> Measurements:
    assert trial.rates is not None and isinstance(trial.model, IntensityModel)
    return Measurements(next_event_scores(trial.model, trial.rates.span))


def _likelihood_risk(trial: FitTrial) -> Measurements:
    assert trial.rates is not None and trial.true_rates is not None
    return Measurements(likelihood_risk(trial.rates, trial.true_rates))


def _calibration(trial: FitTrial) -> Measurements:
    table = calibration_table(trial.probabilities, trial.test.rows)
    views = {view.name: breakdown_table(trial.probabilities, trial.test.rows, view) for view in trial.breakdowns}
    return Measurements({"calibration_error": calibration_error(table)}, {CALIBRATION: table} | views)


def _curves(trial: FitTrial) -> Measurements:
    test = trial.test
    assert test.truth is not None
    rows = test.rows_for(trial.model)
    return Measurements(
        tables=curve_tables(trial.model, test.truth, rows, test.discrete_states, trial.method, trial.bounds)
    )


def _timed(trial: Trial) -> bool:
    return trial.rates is not None


def _several_classes(trial: Trial) -> bool:
    return len(trial.model.classes) > 1


def _truth_on_a_grid(trial: Trial) -> bool:
    """The probabilities of a self-exciting process depend on the whole past."""
    return trial.test.truth is not None and trial.test.truth.history is None


SUITE = (
    Score(_classes, lambda trial: True),
    Score(_repetition, lambda trial: trial.separation is not None),
    Score(_sources, lambda trial: SOURCES in trial.test.held_out.context.facts),
    Score(_risk, lambda trial: trial.test.truth is not None),
    Score(_grid_errors, _truth_on_a_grid),
    Score(_rate_profiles, _timed, for_figures=True),
    Score(_timing, _timed),
    Score(_next_event, lambda trial: _timed(trial) and knows_waits(trial.model)),
    Score(_likelihood_risk, lambda trial: trial.true_rates is not None),
    Score(_calibration, _several_classes, for_figures=True),
    Score(_curves, lambda trial: _truth_on_a_grid(trial) and _several_classes(trial), for_figures=True),
)
