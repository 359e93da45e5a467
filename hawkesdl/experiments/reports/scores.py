"""The page of an evaluation, whose sections a fit's page shares."""

from typing import Any

import pandas as pd

from hawkesdl.experiments.reports.blocks import facts, grid, pictures, side_warnings, source_name
from hawkesdl.experiments.scoring.evaluating import CALIBRATION, ORDER_FLOW, Evaluation
from hawkesdl.experiments.wording import SCORED_ON, TARGETS, cell
from hawkesdl.reporting.page import Block, Folded, Headline, Page, Section, Table

_CAPTIONS = {
    CALIBRATION: "On the diagonal, a class that is given a probability of 30% comes 30% of the time.",
    ORDER_FLOW: "The paper's Figure 7: the next order's class by imbalance, last sign and spread.",
}
_TIMING = {
    "log_likelihood_per_event": "Log-likelihood an event",
    "poisson_log_likelihood_per_event": "That of a Poisson process",
    "ks_p_value": "Kolmogorov-Smirnov p-value of the residuals",
    "ljung_box_p_value": "Ljung-Box p-value of the residuals",
}
_ERRORS = {
    "risk": "Risk per unit of time (4.17)",
    "expected_risk": "Expected risk, with the true probabilities in place of labels",
    "l2_error": "L2 error (4.19)",
    "linf_error": "L-infinity error (4.20)",
    "likelihood_risk": "Likelihood risk per unit of time",
    "intensity_error": "Relative error of the intensities",
}


def evaluation_page(evaluation: Evaluation) -> Page:
    metrics = evaluation.metrics
    fit = source_name(evaluation.run.record | {"inputs": ()}) if evaluation.run else ""
    summary = f"A model{fit}, scored on {scored_events(metrics)}."
    title = f"Evaluation: {metrics['method']} {metrics['learner']}"
    return Page(title, summary, score_headlines(metrics), score_sections(evaluation), score_warnings(metrics))


def scored_events(metrics: dict[str, Any]) -> str:
    return f"{metrics['events']:,} {SCORED_ON[metrics['scored_on']]}"


def score_warnings(metrics: dict[str, Any]) -> list[str]:
    warnings = side_warnings(metrics)
    if left_out := metrics["training_events_left_out"]:
        warnings.append(f"The model was trained on {left_out:,} events of this data. They are left out of every score.")
    if unseen := metrics["unseen_classes"]:
        warnings.append(f"Classes unknown to the model count as misses, and have no log loss: {cell(unseen)}.")
    return warnings


def score_headlines(metrics: dict[str, Any]) -> list[Headline]:
    headlines, baseline = [], metrics["baseline"]
    if "log_likelihood_per_event" in metrics:
        poisson = f"Poisson process: {metrics['poisson_log_likelihood_per_event']:.4f}"
        headlines.append(Headline("Log-likelihood an event", f"{metrics['log_likelihood_per_event']:.4f}", poisson))
    loss = "type_log_loss" if metrics["log_loss"] is None else "log_loss"
    if "calibration_error" in metrics:  # a single class has none
        label = loss.replace("_", " ").capitalize()
        headlines.append(Headline(label, f"{metrics[loss]:.4f}", f"baseline {baseline[loss]:.4f}"))
        headlines.append(Headline("Accuracy", f"{metrics['accuracy']:.1%}", f"baseline {baseline['accuracy']:.1%}"))
        headlines.append(
            Headline("Calibration error", f"{100 * metrics['calibration_error']:.2f}", "percentage points")
        )
    if "l2_error" in metrics:
        headlines.append(Headline("L2 error", f"{metrics['l2_error']:.3g}", "from the true probabilities"))
    return headlines


def score_sections(evaluation: Evaluation) -> list[Section]:
    metrics, drawn = evaluation.metrics, pictures(evaluation, _CAPTIONS)
    rows = [
        [label, *(f"{source[f'{prefix}log_loss']:.4f}" for source in (metrics, metrics["baseline"]))]
        + [f"{source[f'{prefix}accuracy']:.1%}" for source in (metrics, metrics["baseline"])]
        for prefix, label in TARGETS.items()
        if prefix == "type_" or metrics["mark_log_loss"] is not None
    ]
    table = pd.DataFrame(
        rows, columns=["Forecast of", "Log loss", "Baseline log loss", "Accuracy", "Baseline accuracy"]
    )
    caption = (
        f"On {scored_events(metrics)}. Log loss is in nats an event, and lower is better. "
        "The baseline is the class frequencies of the training events."
    )
    with_truth = [picture for picture in drawn if picture.name not in _CAPTIONS and picture.name.startswith("figure")]
    calibration: list[Block] = [picture for picture in drawn if picture.name in _CAPTIONS]
    timing: list[Block] = [picture for picture in drawn if picture not in [*with_truth, *calibration]]
    if tests := [[label, cell(metrics[name])] for name, label in _TIMING.items() if name in metrics]:
        timing.insert(0, Table(tests, caption="A small p-value says that the model misses something in the timing."))
    scores: list[Block] = [grid(table, caption)] * (CALIBRATION in evaluation.tables)
    if ORDER_FLOW in evaluation.tables:
        scores.append("Type 0 is a sell and type 1 a buy. Mark 1 is an order that changes the price.")
    scores.append(Folded("Every metric", facts(metrics)))
    errors = [
        (label, metrics[name], metrics.get(f"{name}_standard_error"))
        for name, label in _ERRORS.items()
        if metrics.get(name) is not None
    ]
    truth: list[Block] = [grid(pd.DataFrame(errors, columns=["Measure", "Value", "Standard error"]))] * bool(errors)
    return [
        Section("Scores", scores),
        Section("Calibration", calibration),
        Section("When events come", timing),
        Section("Against the truth", [*truth, *with_truth]),
    ]
