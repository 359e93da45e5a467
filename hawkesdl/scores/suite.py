"""Every score of a single model. Each says when it applies, and gives its metrics and the tables behind its figures."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.cores import ahead, one_blas_thread
from hawkesdl.events.classes import Classes
from hawkesdl.events.table import SOURCES
from hawkesdl.models.breakdown import Breakdown
from hawkesdl.models.interface import IntensityModel
from hawkesdl.models.outcomes import OutcomeHead
from hawkesdl.models.references import ConstantRates
from hawkesdl.models.waits import knows_waits
from hawkesdl.scores.calibration import Calibration, breakdown_table, calibration_error
from hawkesdl.scores.classification import (
    SCORES,
    ScoreTotals,
    constant_totals,
    event_scores,
    mean_scores,
    unseen_classes,
)
from hawkesdl.scores.curves import Bounds, curve_tables
from hawkesdl.scores.grid import Factored, grid_errors
from hawkesdl.scores.next_event import next_event_scores
from hawkesdl.scores.outcomes import outcome_measurements, outcome_scores, outcome_totals
from hawkesdl.scores.probabilities import Probabilities
from hawkesdl.scores.profiles import profile_table
from hawkesdl.scores.residuals import rescaled_waits, residual_tables, residual_tests
from hawkesdl.scores.risk import risk_batches, risk_estimates
from hawkesdl.scores.subsets import against_repetition, means_of, totals_by_separation, totals_by_source
from hawkesdl.scores.tallies import Measurements, Sampled, Summed, Tally
from hawkesdl.scores.timing import likelihood_risk, likelihood_totals, log_likelihoods
from hawkesdl.scores.trial import ScoringSet, Trial
from hawkesdl.seeds import derive, stream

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
    heads: Sequence[OutcomeHead] = ()


@dataclass(frozen=True)
class Score:
    """start: makes a tally, to which each piece of the events is added.

    for_figures: it serves a figure, so a sweep, which draws none of a single fit, skips it.
    """

    start: Callable[[], Tally[FitTrial]]
    applies: Callable[[FitTrial], bool]
    for_figures: bool = False


@one_blas_thread()
def assess(trial: FitTrial, figures: bool = True) -> Measurements:
    tallies = {score: score.start() for score in SUITE if figures or not score.for_figures}
    pieces = (_predicted(trial, test) for test in trial.test.pieces(trial.model))
    for piece in chain(islice(pieces, 1), ahead(pieces)):  # scores of the first call the model too, so it is alone
        tallies = {score: tally for score, tally in tallies.items() if score.applies(piece)}
        for tally in tallies.values():
            tally.add(piece)
    measured = Measurements()
    for tally in tallies.values():
        found = tally.measurements(trial)
        measured.metrics.update(found.metrics)
        measured.tables.update({name: table for name, table in found.tables.items() if len(table)})
    return measured


def _predicted(whole: FitTrial, test: ScoringSet) -> FitTrial:
    """The trial of one piece, with the slow work done."""
    piece = replace(whole, test=test, seed=derive(whole.seed, "evaluation", test.chunk) if test.chunk else whole.seed)
    _ = piece.probabilities.types
    return piece


def _class_totals(trial: FitTrial) -> dict[str, Any]:
    rows = trial.test.rows
    return {
        "model": ScoreTotals.of(trial.event_scores),
        "baseline": constant_totals(trial.reference, rows),
        "unseen": Counter(unseen_classes(_labelled(trial), rows)),
    }


def _classes(trial: FitTrial, totals: dict[str, Any]) -> Measurements:
    scores = mean_scores(totals["model"], _labelled(trial), dict(totals["unseen"].most_common()))
    return Measurements(scores | {"baseline": {name: totals["baseline"].means.get(name) for name in SCORES}})


def _labelled(trial: FitTrial) -> Classes:
    return trial.model.classes if "mark" in trial.test.held_out.context.frame else trial.model.classes.without_marks()


def _repetition_totals(trial: FitTrial) -> dict[str, ScoreTotals]:
    return totals_by_separation(trial, trial.separation or 0)


def _repetition(trial: FitTrial, totals: dict[str, ScoreTotals]) -> Measurements:
    return Measurements(against_repetition(totals, trial.separation or 0))


def _source_totals(trial: FitTrial) -> dict[str, ScoreTotals]:
    rows = trial.test.rows
    return totals_by_source(trial, event_scores(Probabilities.of(trial.reference, rows), rows))


def _sources(trial: FitTrial, totals: dict[str, ScoreTotals]) -> Measurements:
    return Measurements({"by_source": {name: means_of(of_source) for name, of_source in totals.items()}})


def _risk_totals(trial: FitTrial) -> dict[str, np.ndarray]:
    test = trial.test
    return risk_batches(trial.probabilities, test.true_probabilities, test.held_out.events, trial.method, test.weight)


def _risk(trial: FitTrial, totals: dict[str, np.ndarray]) -> Measurements:
    return Measurements(risk_estimates(totals))


def _grid_errors(trial: FitTrial) -> Measurements:
    model, test = trial.model, trial.test
    assert test.truth is not None
    if trial.method == "two-step" and model.type_covariates and model.mark_covariates:
        model = Factored(model)
    return Measurements(grid_errors(model, test.truth, test.rows_for(model), test.discrete_states, trial.grid))


def _rate_profiles(trial: FitTrial) -> Measurements:
    assert trial.rates is not None
    return Measurements(tables={RATES: profile_table(trial.model, trial.rates, trial.true_rates, trial.period)})


def _timing_totals(trial: FitTrial) -> dict[str, pd.Series]:
    assert trial.rates is not None
    return {"all": likelihood_totals(trial.rates, trial.reference)}


def _timing(trial: FitTrial, totals: dict[str, pd.Series]) -> Measurements:
    return Measurements(log_likelihoods(totals["all"]))


def _waits(trial: FitTrial) -> dict[str, list[np.ndarray]]:
    assert trial.rates is not None
    waits = rescaled_waits(trial.rates, stream(trial.seed, "evaluation", "ticks"))
    return {label: [of_type] for label, of_type in waits.items()}


def _residuals(trial: FitTrial, pieces: dict[str, list[np.ndarray]]) -> Measurements:
    waits = {label: np.concatenate(arrays) for label, arrays in pieces.items()}
    return Measurements(residual_tests(waits), residual_tables(waits))


def _next_event(trial: FitTrial) -> Measurements:
    assert trial.rates is not None and isinstance(trial.model, IntensityModel)
    return Measurements(next_event_scores(trial.model, trial.rates.span, trial.rates.level))


def _likelihood_risk(trial: FitTrial) -> Measurements:
    assert trial.rates is not None and trial.true_rates is not None
    return Measurements(likelihood_risk(trial.rates, trial.true_rates))


def _outcome_totals(trial: FitTrial) -> dict[Any, Any]:
    rng = stream(trial.seed, "evaluation", "outcomes")
    return outcome_totals([outcome_scores(head, trial.test.held_out, rng, trial.test.truth) for head in trial.heads])


def _outcomes(trial: FitTrial, totals: dict[Any, Any]) -> Measurements:
    return outcome_measurements(trial.heads, totals)


class _CalibrationTally:
    def __init__(self) -> None:
        self._calibration = Calibration()

    def add(self, piece: FitTrial) -> None:
        self._calibration.add(piece.probabilities, piece.test.rows)

    def measurements(self, whole: FitTrial) -> Measurements:
        table = self._calibration.table()
        return Measurements({"calibration_error": calibration_error(table)}, {CALIBRATION: table})


def _breakdowns(trial: FitTrial) -> Measurements:
    views = trial.breakdowns
    tables = {view.name: breakdown_table(trial.probabilities, trial.test.rows, view) for view in views}
    return Measurements(tables=tables)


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
    Score(partial(Summed, _class_totals, _classes), lambda trial: True),
    Score(partial(Summed, _repetition_totals, _repetition), lambda trial: trial.separation is not None),
    Score(partial(Summed, _source_totals, _sources), lambda trial: SOURCES in trial.test.held_out.context.facts),
    Score(partial(Summed, _risk_totals, _risk), lambda trial: trial.test.truth is not None),
    Score(partial(Sampled, _grid_errors), _truth_on_a_grid),
    Score(partial(Sampled, _rate_profiles), _timed, for_figures=True),
    Score(partial(Summed, _timing_totals, _timing), _timed),
    Score(partial(Summed, _waits, _residuals), _timed),
    Score(partial(Sampled, _next_event), lambda trial: _timed(trial) and knows_waits(trial.model)),
    # Simulated events are never stored in chunks, so a model of time has them all in its first piece.
    Score(partial(Sampled, _likelihood_risk), lambda trial: trial.true_rates is not None),
    Score(partial(Summed, _outcome_totals, _outcomes), lambda trial: bool(trial.heads)),
    Score(_CalibrationTally, _several_classes, for_figures=True),
    Score(partial(Sampled, _breakdowns), _several_classes, for_figures=True),
    Score(
        partial(Sampled, _curves), lambda trial: _truth_on_a_grid(trial) and _several_classes(trial), for_figures=True
    ),
)
