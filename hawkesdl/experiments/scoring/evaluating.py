"""`evaluate`: score a fit on events that it was not trained on, and against the truth where that is known."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError
from hawkesdl.evaluation.baselines import frequency_forecast
from hawkesdl.evaluation.calibration import calibration_error, calibration_table
from hawkesdl.evaluation.curves import curve_tables
from hawkesdl.evaluation.forecast import Forecast
from hawkesdl.evaluation.grid import grid_errors
from hawkesdl.evaluation.order_flow import is_order_flow, order_flow_table
from hawkesdl.evaluation.risk import risk
from hawkesdl.evaluation.scores import SCORES, score
from hawkesdl.experiments.configuration.config import Config, load_config, write_config
from hawkesdl.experiments.configuration.overrides import Overrides, parse_overrides
from hawkesdl.experiments.data import sources
from hawkesdl.experiments.fits.fitted import Fit
from hawkesdl.experiments.loading import choose_fit
from hawkesdl.experiments.scoring.held_out import HeldOut, held_out
from hawkesdl.experiments.scoring.intensity_evaluating import RATES, Timing
from hawkesdl.experiments.storage import runs
from hawkesdl.experiments.storage.recording import check_free, new_run
from hawkesdl.experiments.storage.results import Result

CALIBRATION, ORDER_FLOW = "calibration", "figure7_order_flow"

_SECTIONS = ("seed", "data", "states", "table", "evaluation")
_TITLES = {
    "figure1_log_ratios": "Log-ratios of the classes",
    "figure2_type_log_ratios": "Log-ratios of the types",
    "figure3_mark_log_ratios": "Log-ratios of the marks",
    "figure4_probabilities": "Probabilities",
    "figure5_probabilities": "Probabilities",
    ORDER_FLOW: "Market orders",
    CALIBRATION: "Calibration",
    RATES: "Rates",
    "residual_qq": "Time-rescaled residuals",
    "residual_autocorrelation": "Time-rescaled residuals",
}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """What `evaluate` returns. Each table has a figure of the same name."""

    def figures(self) -> dict[str, Any]:
        from hawkesdl.reporting.curves import curves_figure
        from hawkesdl.reporting.frequencies import calibration_figure, order_flow_figure
        from hawkesdl.reporting.intensities import autocorrelation_figure, qq_figure, rates_figure

        curves = partial(curves_figure, level=self.metrics.get("interval_level"))
        drawers = {CALIBRATION: calibration_figure, ORDER_FLOW: order_flow_figure, RATES: rates_figure}
        drawers |= {"residual_qq": qq_figure, "residual_autocorrelation": autocorrelation_figure}
        fit = (
            f"{self.metrics['method']} {self.metrics['learner']}" + ", inferred sides" * self.metrics["sides_inferred"]
        )
        return {
            name: drawers.get(name, curves)(table, f"{_TITLES[name]} ({fit})") for name, table in self.tables.items()
        }


def evaluate(
    fit: Fit | str | Path | runs.Run | None = None,
    data: sources.Data | None = None,
    *,
    states: sources.Table | None = None,
    device: str | None = None,
    seed: int | None = None,
    overrides: Overrides = None,
    out: runs.Out | None = None,
) -> Evaluation:
    """Score a fit, by default the latest. With `out`, save the metrics, tables and figures as a run.

    Without `data`, it is scored on a fresh sample of a simulation, or else on the events that it kept aside.
    """
    changes = _own_keys(overrides)
    check_free(out)
    fitted = choose_fit(fit, device)
    config = load_config(fitted.config, {"seed": 0, "data": None, "states": None} | changes, seed=seed)
    test = held_out(fitted, config, config.data if data is None else data, states)
    result = assess(fitted, test, config)
    if out is None:
        return result
    with new_run("evaluate", "evaluate", out) as draft:
        result.record(draft, config.evaluation.figures)
        write_config(sources.naming_source(config, test.events, data, states), draft.folder, *_SECTIONS)
        draft.record |= {
            "seeds": {"root": config.seed} | ({} if test.seed is None else {"evaluation": test.seed}),
            "parent": fitted.run and str(fitted.run.path),
            "inputs": test.events.inputs,
            "facts": test.events.facts,
        }
    return replace(result, run=runs.open_run(draft.path))


def assess(fitted: Fit, test: HeldOut, config: Config) -> Evaluation:
    """The metrics and tables of a fit on `test`."""
    metrics, forecast, timing = _scored(fitted, test, config)
    tables = {} if timing is None else timing.tables()
    if len(forecast.classes) > 1:
        tables[CALIBRATION] = calibration_table(forecast, test.rows)
        metrics["calibration_error"] = calibration_error(tables[CALIBRATION])
    if is_order_flow(forecast.classes, test.rows):
        tables[ORDER_FLOW] = order_flow_table(forecast, test.rows)
    if test.truth is not None and test.truth.history is None and len(forecast.classes) > 1:
        method, bounds = fitted.config.model.method, fitted.intervals.bounds if fitted.intervals else None
        tables |= curve_tables(fitted.model, test.truth, test.rows, test.truth.discrete_states, method, bounds)
    if fitted.intervals is not None:
        metrics["interval_level"] = fitted.intervals.level
    return Evaluation(metrics, tables)


def measure(fitted: Fit) -> dict[str, Any]:
    """The metrics of a bare `evaluate`, under the fit's own seed. This prints, draws and writes nothing."""
    return _scored(fitted, held_out(fitted, fitted.config), fitted.config)[0]


def _scored(fitted: Fit, test: HeldOut, config: Config) -> tuple[dict[str, Any], Forecast, Timing | None]:
    timing = Timing.of(fitted, test, config.seed)
    forecast = test.forecast(fitted.model) if timing is None else timing.fitted.forecast
    metrics = _metrics(fitted, test, forecast, config)
    return metrics if timing is None else metrics | timing.metrics(_training_counts(fitted)), forecast, timing


def _metrics(fitted: Fit, test: HeldOut, forecast: Forecast, config: Config) -> dict[str, Any]:
    method = fitted.config.model.method
    scores = score(forecast, test.rows)
    baseline = score(frequency_forecast(forecast.classes, _training_counts(fitted), len(test.rows)), test.rows)
    metrics = {
        "method": method,
        "learner": fitted.config.model.learner,
        "scored_on": test.source,
        "training_events_left_out": test.left_out,
        "sides_inferred": any(facts.get("sides_inferred") for facts in (test.events.facts, fitted.origin["facts"])),
        **scores,
        "baseline": {name: baseline[name] for name in SCORES},
    }
    if test.truth is None:
        return metrics
    metrics |= risk(forecast, test.forecast(test.truth), test.span, method)
    if test.truth.history is not None:  # the probabilities of a self-exciting process are no function of a grid
        return metrics
    return metrics | grid_errors(
        fitted.model, test.truth, test.rows, test.truth.discrete_states, config.evaluation.grid
    )


def _training_counts(fitted: Fit) -> np.ndarray:
    """The fit counted each `<type>_<mark>`, even if its model omits the marks."""
    counts, names = pd.Series(fitted.origin["class_counts"]), fitted.model.classes.names
    owners = [max((name for name in names if f"{key}_".startswith(f"{name}_")), key=len) for key in counts.index]
    return counts.groupby(owners).sum().reindex(names, fill_value=0).to_numpy()


def _own_keys(overrides: Overrides) -> dict[str, Any]:
    changes = parse_overrides(overrides)
    for key in changes:
        if key.partition(".")[0] not in _SECTIONS:
            raise ConfigError(
                f"--set {key} would change nothing: evaluate reads only {', '.join(_SECTIONS)}. "
                "A fresh sample's length is evaluation.horizon; for another model, run fit."
            )
    return changes
