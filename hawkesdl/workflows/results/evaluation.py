"""What `evaluate` returns, and its page, whose sections a fit's page shares."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from hawkesdl.config.tree import Config
from hawkesdl.models.domain import Domain
from hawkesdl.reporting.blocks import Block, Folded, Headline, Page, Picture, Section, Table, drawing, facts, grid
from hawkesdl.scores.outcomes import OUTCOME_CALIBRATION
from hawkesdl.scores.probabilities import class_label
from hawkesdl.scores.suite import CALIBRATION, RATES
from hawkesdl.scores.trial import ScoringSet
from hawkesdl.wording import cell
from hawkesdl.workflows.fits.fitted import Fit
from hawkesdl.workflows.fits.scoring import score_fit
from hawkesdl.workflows.results.provenance import source_name
from hawkesdl.workflows.results.result import Result

_SCORED_ON = {"fresh sample": "events of a fresh sample", "holdout": "held-out events", "data": "events not trained on"}
_TARGETS = {"type_": "type", "mark_": "mark, given type", "": "type and mark"}
_RESIDUALS = {
    "ks_statistic": "KS distance",
    "ks_p_value": "KS p-value",
    "residual_autocorrelation": "autocorrelation",
    "ljung_box_p_value": "Ljung-Box p-value",
}
_NEXT_EVENT = {
    "time_log_likelihood_per_event": "log-likelihood of its time",
    "type_log_likelihood_per_event": "log-likelihood of its type",
    "mark_log_likelihood_per_event": "log-likelihood of its mark",
    "next_type_accuracy": "accuracy of its type, before its time is known",
    "next_time_rmse": "root mean square error of its time",
    "next_time_mae": "mean absolute error of its time",
}
_ERRORS = {
    "risk": "risk per unit of time (4.17)",
    "expected_risk": "expected risk",
    "l2_error": "L2 error (4.19)",
    "linf_error": "L-infinity error (4.20)",
    "likelihood_risk": "likelihood risk per unit of time",
    "expected_likelihood_risk": "expected likelihood risk",
    "intensity_error": "relative error of the intensities",
}
_TIMING_FIGURES = {
    RATES: ("intensities.rates_figure", "Rates"),
    "residual_qq": ("intensities.qq_figure", "Time-rescaled residuals"),
    "residual_autocorrelation": ("intensities.autocorrelation_figure", "Time-rescaled residuals"),
}
_CURVE_TITLES = {
    "figure1_log_ratios": "Log-ratios of the classes",
    "figure2_type_log_ratios": "Log-ratios of the types",
    "figure3_mark_log_ratios": "Log-ratios of the marks",
    "figure4_probabilities": "Probabilities",
    "figure5_probabilities": "Probabilities",
}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """What `evaluate` returns. Each table has a figure of the same name."""

    @classmethod
    def of(cls, fitted: Fit, test: ScoringSet, config: Config) -> Self:
        measured = score_fit(fitted, test, config)
        return cls(measured.metrics, measured.tables)

    def describe(self) -> Page:
        return evaluation_page(self)


def evaluation_page(evaluation: Evaluation) -> Page:
    metrics = evaluation.metrics
    fit = source_name(evaluation.run.record | {"inputs": ()}) if evaluation.run else ""
    return Page(
        f"Evaluation: {metrics['method']} {metrics['learner']}",
        f"The fit{fit}, scored on {scored_events(metrics)}.",
        _headlines(metrics),
        [
            Section(
                "Scores",
                [*_classes(metrics), *_subsets(metrics, evaluation.domain), Folded("Every metric", facts(metrics))],
            ),
            Section("Calibration", _calibration(evaluation)),
            Section("When events come", _timing(evaluation)),
            Section("Outcomes", _outcomes(evaluation)),
            Section("Against the truth", _truth(evaluation)),
        ],
        _warnings(metrics, evaluation.domain),
    )


def scored_events(metrics: dict[str, Any]) -> str:
    return f"{metrics['events']:,} {_SCORED_ON[metrics['scored_on']]}"


def _warnings(metrics: dict[str, Any], domain: Domain) -> list[str]:
    warnings = domain.warnings()
    if left_out := metrics["training_events_left_out"]:
        warnings.append(f"The model was trained on {left_out:,} events of this data. They are left out of every score.")
    if unseen := metrics["unseen_classes"]:
        warnings.append(f"Classes unknown to the model count as misses, and have no log loss: {cell(unseen)}.")
    return warnings


def _headlines(metrics: dict[str, Any]) -> list[Headline]:
    headlines, baseline = [], metrics["baseline"]
    if "log_likelihood_per_event" in metrics:
        poisson = f"Poisson process: {metrics['poisson_log_likelihood_per_event']:.4f}"
        headlines.append(Headline("Log-likelihood per event", f"{metrics['log_likelihood_per_event']:.4f}", poisson))
    if "calibration_error" in metrics:  # a single class has none
        loss = "type_log_loss" if metrics["log_loss"] is None else "log_loss"
        headlines += [
            Headline(loss.replace("_", " ").capitalize(), f"{metrics[loss]:.4f}", f"baseline {baseline[loss]:.4f}"),
            Headline("Accuracy", f"{metrics['accuracy']:.1%}", f"baseline {baseline['accuracy']:.1%}"),
            Headline("Calibration error", f"{100 * metrics['calibration_error']:.2f}", "percentage points"),
        ]
    if "l2_error" in metrics:
        headlines.append(Headline("L2 error", f"{metrics['l2_error']:.3g}", "from the true probabilities"))
    return headlines


def _classes(metrics: dict[str, Any]) -> list[Block]:
    if "calibration_error" not in metrics:
        return []
    sources = metrics, metrics["baseline"]
    rows = [
        [
            label,
            *(f"{source[f'{prefix}log_loss']:.4f}" for source in sources),
            *(f"{source[f'{prefix}accuracy']:.1%}" for source in sources),
        ]
        for prefix, label in _TARGETS.items()
        if prefix == "type_" or metrics["mark_log_loss"] is not None
    ]
    caption = (
        "Log loss is in nats per event, and lower is better. The baseline is the class frequencies of the training "
        f"events. The calibration error is {100 * metrics['calibration_error']:.2f} percentage points."
    )
    return [grid(pd.DataFrame(rows, columns=["", "log loss", "baseline", "accuracy", "baseline"]), caption)]


def _subsets(metrics: dict[str, Any], domain: Domain) -> list[Block]:
    """Beside the rule that the type repeats: without the events that closely follow another, and by source."""
    subsets = {"all": metrics} if "repeat_accuracy" in metrics else {}
    if "separated" in metrics:
        subsets[f"over {metrics['separation']:g} s after the last"] = metrics["separated"]
    rows = [
        [
            name,
            f"{scores['events']:,}",
            f"{scores.get('log_loss') or scores.get('type_log_loss', 0):.4f}",
            *(f"{scores[key]:.1%}" for key in ("type_accuracy", "repeat_accuracy")),
        ]
        for name, scores in [*subsets.items(), *metrics.get("by_source", {}).items()]
    ]
    word = domain.word_for_type
    columns = ["", "events", "log loss", f"{word} accuracy", "repeat"]
    caption = f"repeat is the accuracy of always predicting the previous {word}. {domain.caveat}".strip()
    return [grid(pd.DataFrame(rows, columns=columns), caption)] if rows else []


def _calibration(evaluation: Evaluation) -> list[Block]:
    caption = "Points on the diagonal are well calibrated: a class given 30% comes 30% of the time."
    blocks = _picture(evaluation, CALIBRATION, "frequencies.calibration_figure", "Calibration", caption=caption)
    for view in evaluation.domain.breakdowns():
        blocks += _picture(
            evaluation, view.name, "frequencies.breakdown_figure", view.title, view, caption=view.caption
        )
    return blocks


def _timing(evaluation: Evaluation) -> list[Block]:
    metrics = evaluation.metrics
    if "log_likelihood" not in metrics:
        return []
    rows = [
        [name, *(f"{metrics[f'{prefix}log_likelihood_per_{unit}']:.5g}" for prefix in ("", "poisson_"))]
        for name, unit in {"per event": "event", "per second": "time"}.items()
    ]
    caption = f"The model expected {metrics['expected_events']:,.0f} events."
    blocks: list[Block] = [grid(pd.DataFrame(rows, columns=["log-likelihood", "model", "constant rate"]), caption)]
    if shown := [[label, cell(metrics[key])] for key, label in _NEXT_EVENT.items() if metrics.get(key)]:
        blocks.append(Table(shown, ["the next event", "value"], [False, True]))
    if types := {f"type {label}": tests for label, tests in metrics.get("residuals_by_type", {}).items()}:
        tested = {"all": metrics} | (types if len(types) > 1 else {})
        rows = [[name, *(f"{tests[key]:.3g}" for key in _RESIDUALS)] for name, tests in tested.items()]
        caption = "A small p-value says that the model misses something in the timing."
        blocks.append(grid(pd.DataFrame(rows, columns=["residuals", *_RESIDUALS.values()]), caption))
    for name, (function, title) in _TIMING_FIGURES.items():
        blocks += _picture(evaluation, name, function, title)
    return blocks


def _outcomes(evaluation: Evaluation) -> list[Block]:
    prefixes = tuple(f"{kind}_" for kind in evaluation.metrics.get("outcome_kinds", ()))
    if not (scores := {name: value for name, value in evaluation.metrics.items() if name.startswith(prefixes)}):
        return []
    caption = "The bars are level if each value is as likely to fall in any part of its predicted distribution."
    title = "Calibration of the outcomes"
    return [
        facts(scores),
        *_picture(evaluation, OUTCOME_CALIBRATION, "frequencies.ranks_figure", title, caption=caption),
    ]


def _truth(evaluation: Evaluation) -> list[Block]:
    metrics, blocks = evaluation.metrics, list[Block]()
    errors = [(label, metrics, name) for name, label in _ERRORS.items() if metrics.get(name) is not None]
    if len(heads := metrics.get("risk_by_head", {})) > 1:
        errors += [(f"expected risk, {head}", risks, "expected_risk") for head, risks in heads.items()]
    if errors:
        rows = [
            [label, cell(scores[name]), cell(scores.get(f"{name}_standard_error"))] for label, scores, name in errors
        ]
        caption = "An expected risk has the true probabilities in place of the drawn events, so it is less noisy."
        blocks.append(Table(rows, ["against the truth", "value", "standard error"], [False, True, True], caption))
    for name, title in _CURVE_TITLES.items():
        blocks += _picture(evaluation, name, "curves.curves_figure", title, metrics.get("interval_level"))
    return blocks


def _in_words(table: pd.DataFrame, domain: Domain) -> pd.DataFrame:
    """With the field's own names for the classes, if it has any."""
    names = {class_label(*pair): name for pair, name in domain.class_names().items()}
    return table.replace({column: names for column in ("class", "curve") if column in table}) if names else table


def _picture(
    evaluation: Evaluation, name: str, function: str, title: str, *more: Any, caption: str = ""
) -> list[Block]:
    """The figure of the table `name`, if there is one."""
    if (table := evaluation.tables.get(name)) is None:
        return []
    title = f"{title} ({evaluation.domain.qualified('{method} {learner}'.format_map(evaluation.metrics))})"
    return [Picture(name, drawing(function, _in_words(table, evaluation.domain), title, *more), caption, table)]
