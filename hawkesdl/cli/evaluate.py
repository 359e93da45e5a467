"""`hawkesdl evaluate`."""

import math
from textwrap import fill
from typing import Annotated, Any

from typer import Argument, Option

import hawkesdl
from hawkesdl.cli import options
from hawkesdl.cli.printing import print_facts, print_run, print_table
from hawkesdl.experiments.notices import notify
from hawkesdl.experiments.storage.runs import NEXT
from hawkesdl.experiments.wording import SCORED_ON, TARGETS

_ERRORS = (
    "likelihood_risk",
    "expected_likelihood_risk",
    "intensity_error",
    "l2_error",
    "linf_error",
    "calibration_error",
)
_RESIDUALS = ("ks_statistic", "ks_p_value", "residual_autocorrelation", "ljung_box_p_value")


def evaluate(
    run: Annotated[str | None, Argument(metavar="[RUN]", help="A fit. [default: the latest]")] = None,
    data: Annotated[
        str | None,
        Option(metavar="RUN|TABLE", help="Events to score. [default: a fresh sample, or the fit's held-out events]"),
    ] = None,
    states: options.States = None,
    device: options.Device = None,
    overrides: options.Overrides = None,
    seed: options.Seed = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Score a fit on events that it was not trained on, and draw its figures."""
    result = hawkesdl.evaluate(run, data, states=states, device=device, seed=seed, overrides=overrides, out=out or NEXT)
    metrics = result.metrics
    if metrics["unseen_classes"]:
        counts = "; ".join(f"{name} ({count:,})" for name, count in metrics["unseen_classes"].items())
        notify(f"Events of classes unknown to the model count as misses, and are left out of the log loss: {counts}.")
    if as_json or result.run is None:
        print_run(result.run, as_json)
        return
    print(f"{metrics['method']} {metrics['learner']}, on {metrics['events']:,} {SCORED_ON[metrics['scored_on']]}\n")
    if "calibration_error" in metrics:  # with one class, there is only the time to score
        _print_scores(metrics)
        if "risk" in metrics:
            _print_risks(metrics)
    if "log_likelihood" in metrics:
        _print_timing(metrics)
    if metrics["sides_inferred"]:
        from hawkesdl.evaluation.order_flow import INFERRED_SIDES

        print(fill(INFERRED_SIDES, 80), end="\n\n")
    errors = {name: metrics[name] for name in _ERRORS if name in metrics}
    figures = [name for name in result.run.record["files"] if name.endswith(".png")]
    print_facts(errors | {"run": str(result.run.path), "figures": figures})


def _print_scores(metrics: dict[str, Any]) -> None:
    prefixes = ["type_"] if metrics["mark_log_loss"] is None else list(TARGETS)
    sources = metrics, metrics["baseline"]
    rows = [
        [
            TARGETS[prefix],
            *(f"{source[f'{prefix}log_loss']:8.4f}" for source in sources),
            *(f"{source[f'{prefix}accuracy']:8.1%}" for source in sources),
        ]
        for prefix in prefixes
    ]
    print_table(rows, ["", "log loss", "baseline", "accuracy", "baseline"])
    print("The baseline is the class frequencies of the training events.\n")


def _print_timing(metrics: dict[str, Any]) -> None:
    rows = [
        [name, *(metrics[f"{prefix}log_likelihood_per_{unit}"] for prefix in ("", "poisson_"))]
        for name, unit in {"an event": "event", "a second": "time"}.items()
    ]
    print_table(rows, ["log-likelihood", "model", "constant rate"])
    print(f"The model expected {metrics['expected_events']:,.0f} events.\n")
    if types := {f"type {label}": tests for label, tests in metrics.get("residuals_by_type", {}).items()}:
        tested = ({"all": metrics} | (types if len(types) > 1 else {})).items()
        rows = [[name, *(f"{tests[key]:.3g}" for key in _RESIDUALS)] for name, tests in tested]
        print_table(rows, ["residuals", "KS distance", "p-value", "autocorrelation", "p-value"])
        print("A small p-value rejects the model.\n")


def _print_risks(metrics: dict[str, Any]) -> None:
    heads = metrics["risk_by_head"]
    digits = max(0, 2 - math.floor(math.log10(metrics["risk_standard_error"] or 1)))
    rows = [
        [
            name,
            *(
                f"{head[key]: .{digits}f} +- {head[f'{key}_standard_error']:.{digits}f}"
                for key in ("risk", "expected_risk")
            ),
        ]
        for name, head in ({"all": metrics} | (heads if len(heads) > 1 else {})).items()
    ]
    print_table(rows, ["head", " risk per unit of time", " expected risk"])
    print()
