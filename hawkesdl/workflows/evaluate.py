"""`evaluate`: score a fit on events that it was not trained on, and against the truth where that is known."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hawkesdl.config.overrides import Overrides, parse_overrides
from hawkesdl.config.tree import load_config, write_config
from hawkesdl.errors import ConfigError
from hawkesdl.notices import notify
from hawkesdl.runs import store
from hawkesdl.runs.recording import check_free, new_run
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.fits.fitted import Fit, choose_fit
from hawkesdl.workflows.fits.scoring import scoring_config
from hawkesdl.workflows.fits.scoring_set import choose_scoring_set, given_events
from hawkesdl.workflows.results.evaluation import Evaluation

_SECTIONS = ("seed", "data", "states", "table", "evaluation")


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
    changes = _checked_changes(overrides)
    check_free(out)
    fitted = choose_fit(fit, device)
    config = load_config(scoring_config(fitted), changes, seed=seed)
    test = choose_scoring_set(fitted, config, config.data if data is None else data, states)
    result = Evaluation.of(fitted, test, config)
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


def _checked_changes(overrides: Overrides) -> dict[str, Any]:
    changes = parse_overrides(overrides)
    for key in changes:
        if key.partition(".")[0] not in _SECTIONS:
            raise ConfigError(
                f"--set {key} would change nothing: evaluate reads only {', '.join(_SECTIONS)}. "
                "A fresh sample's length is evaluation.horizon; for another model, run fit."
            )
    return changes
