"""`evaluate`: score a fit on events that it was not trained on, and against the truth where that is known."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hawkesdl.config.overrides import Overrides, parse_overrides
from hawkesdl.config.tree import Config, load_config, write_config
from hawkesdl.errors import ConfigError
from hawkesdl.markets.domain import domain_of, domain_of_result
from hawkesdl.models.domain import joint_flags
from hawkesdl.notices import notify
from hawkesdl.reporting.blocks import Page
from hawkesdl.runs import store
from hawkesdl.runs.recording import check_free, new_run
from hawkesdl.scores.suite import FitTrial, assess
from hawkesdl.scores.trial import ScoringSet
from hawkesdl.workflows import inputs
from hawkesdl.workflows.fitted import Fit, choose_fit
from hawkesdl.workflows.pages.evaluation import evaluation_page
from hawkesdl.workflows.results import Result
from hawkesdl.workflows.scoring_set import choose_scoring_set, given_events

_SECTIONS = ("seed", "data", "states", "table", "evaluation")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """What `evaluate` returns. Each table has a figure of the same name."""

    def describe(self) -> Page:
        return evaluation_page(self)


def evaluate(
    fit: Fit | str | Path | store.Run | None = None,
    data: inputs.Data | None = None,
    *,
    states: inputs.Table | None = None,
    device: str | None = None,
    seed: int | None = None,
    overrides: Overrides = None,
    out: store.Out | None = None,
) -> Evaluation:
    """Score a fit, by default the latest. With `out`, save the metrics, tables and figures as a run.

    Without `data`, it is scored on a fresh sample of a simulation, or else on the events that it held out.
    """
    changes = _own_keys(overrides)
    check_free(out)
    fitted = choose_fit(fit, device)
    config = load_config(scoring_config(fitted), changes, seed=seed)
    test = choose_scoring_set(fitted, config, config.data if data is None else data, states)
    result = score_fit(fitted, test, config)
    if unseen := result.metrics["unseen_classes"]:
        counts = "; ".join(f"{name} ({count:,})" for name, count in unseen.items())
        notify(f"Events of classes unknown to the model count as misses, and are left out of the log loss: {counts}.")
    if out is None:
        return result
    events = given_events(test)
    with new_run("evaluate", "evaluate", out) as draft:
        result.record(draft, config.evaluation.figures)
        write_config(inputs.naming_source(config, events, data, states), draft.folder, *_SECTIONS)
        draft.record |= {
            "seeds": {"root": config.seed} | ({} if test.seed is None else {"evaluation": test.seed}),
            "parent": fitted.run and str(fitted.run.path),
            "inputs": events.inputs,
            "facts": events.facts,
        }
    return replace(result, run=store.open_run(draft.path))


def scoring_config(fitted: Fit) -> Config:
    """The fit's settings, less those that name its own events. Other tables are read on its clock."""
    table = {"table": fitted.reading, "table.windows": fitted.config.table.windows}
    return fitted.config.changed({"seed": 0, "data": None, "states": None} | table)


def score_fit(fitted: Fit, test: ScoringSet, config: Config, figures: bool = True) -> Evaluation:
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
        method=model.method,
        reference=fitted.constant_rates,
        grid=config.evaluation.grid,
        period=fitted.model.summary().get("baseline_period"),
        bounds=intervals.bounds if intervals else None,
        breakdowns=domain.breakdowns(),
        separation=domain.separation(),
    )
    measured = assess(trial, figures)
    if intervals is not None:
        measured.metrics["interval_level"] = intervals.level
    return Evaluation(metrics | measured.metrics, measured.tables)


def _own_keys(overrides: Overrides) -> dict[str, Any]:
    changes = parse_overrides(overrides)
    for key in changes:
        if key.partition(".")[0] not in _SECTIONS:
            raise ConfigError(
                f"--set {key} would change nothing: evaluate reads only {', '.join(_SECTIONS)}. "
                "A fresh sample's length is evaluation.horizon; for another model, run fit."
            )
    return changes
