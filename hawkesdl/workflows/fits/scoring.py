"""Score a fit on a set of events, with every score that applies."""

from typing import Any

from hawkesdl.config.tree import Config
from hawkesdl.markets.domain import domain_of, domain_of_result
from hawkesdl.models.domain import joint_flags
from hawkesdl.scores.suite import FitTrial, assess
from hawkesdl.scores.tallies import Measurements
from hawkesdl.scores.trial import ScoringSet
from hawkesdl.workflows.fits.fitted import Fit


def scoring_config(fitted: Fit) -> Config:
    """The fit's settings, less those that name its own events. Other tables are read on its clock."""
    table = {"table": fitted.reading, "table.windows": fitted.config.table.windows}
    return fitted.config.changed({"seed": 0, "data": None, "states": None} | table)


def score_fit(fitted: Fit, test: ScoringSet, config: Config, figures: bool = True) -> Measurements:
    """Without `figures`, the scores that serve only a figure are left out."""
    model, intervals = fitted.config.model, fitted.intervals
    metrics: dict[str, Any] = {
        "method": model.method,
        "learner": model.learner_name,
        "scored_on": test.source,
        "training_events_left_out": test.left_out,
        **joint_flags(domain_of(test.held_out.context.facts), fitted.domain),
    }
    if differences := fitted.domain.differences(test.held_out.context.facts):
        metrics["other_settings"] = differences
    domain = domain_of_result(metrics)
    trial = FitTrial(
        fitted.model,
        test,
        config.seed,
        level=fitted.joint.level,
        method=model.method,
        reference=fitted.constant_rates,
        grid=config.evaluation.grid,
        period=fitted.model.summary().get("baseline_period"),
        bounds=intervals.bounds if intervals and intervals.share_history else None,
        breakdowns=domain.breakdowns(),
        separation=domain.separation(),
        heads=fitted.joint.heads,
    )
    measured = assess(trial, figures)
    if intervals is not None:
        measured.metrics["interval_level"] = intervals.level
    return Measurements(metrics | measured.metrics, measured.tables)
