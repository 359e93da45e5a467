"""`explain`: what drives a fit's events, with intervals."""

from dataclasses import replace
from pathlib import Path

from hawkesdl.config.overrides import Overrides, parse_overrides
from hawkesdl.config.tree import load_config, write_config
from hawkesdl.errors import ConfigError
from hawkesdl.runs import store
from hawkesdl.runs.recording import check_free, new_run
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.fits.explaining import events_to_explain
from hawkesdl.workflows.fits.fitted import Fit, choose_fit
from hawkesdl.workflows.fits.scoring import scoring_config
from hawkesdl.workflows.results.explanations import Explanation

_SECTIONS = ("seed", "data", "states", "table", "evaluation")


def explain(
    fit: Fit | str | Path | store.Run | None = None,
    data: inputs.Data | None = None,
    *,
    states: inputs.Table | None = None,
    device: str | None = None,
    seed: int | None = None,
    overrides: Overrides = None,
    out: store.Out | None = None,
) -> Explanation:
    """The influence of events, the effects of covariates and their importance. With `out`, save them as a run.

    Without `data`, they come from the events that the fit keeps. The fit is by default the latest.
    """
    changes = parse_overrides(overrides)
    if unread := [key for key in changes if key.partition(".")[0] not in _SECTIONS or key == "evaluation.grid"]:
        raise ConfigError(f"--set {unread[0]} would change nothing: explain does not read it.")
    check_free(out)
    fitted = choose_fit(fit, device)
    config = load_config(scoring_config(fitted), changes, seed=seed)
    given = config.data if data is None else data
    parts, held_out = events_to_explain(fitted, config, given, states)
    result = Explanation.of(fitted, parts, held_out, config.seed)
    if out is None:
        return result
    events = Dataset.of(parts[-1].context) if given is not None else Dataset.of(parts[-1].context, run=None, inputs={})
    with new_run("explain", "explain", out) as draft:
        result.record(draft, config.evaluation.figures)
        write_config(inputs.naming_source(config, events, data, states), draft.folder, *_SECTIONS)
        draft.record |= {
            "seeds": {"root": config.seed},
            "parent": fitted.run and str(fitted.run.path),
            "inputs": events.inputs,
            "facts": events.facts,
        }
    return replace(result, run=store.open_run(draft.path))
