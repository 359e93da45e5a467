"""Explain a fit. Effects and influence rest on all the events at hand, and importance on those not trained on."""

from pathlib import Path

import numpy as np

from hawkesdl.config.tree import Config
from hawkesdl.errors import DataError, HawkesError
from hawkesdl.events.split import HeldOut
from hawkesdl.markets.domain import domain_of
from hawkesdl.models.domain import joint_flags
from hawkesdl.notices import notify
from hawkesdl.scores.explanation.tables import explain_model
from hawkesdl.scores.tallies import Measurements
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.fits.fitted import Fit
from hawkesdl.workflows.fits.scoring import scoring_config
from hawkesdl.workflows.fits.scoring_set import choose_scoring_set, given_source

_PLENTY = 50_000  # held-out events, beside which more are not worth reading
_NO_EVENTS = "This fit's run keeps none of its events. Give them with --data, whether or not it was trained on them."


def events_to_explain(
    fitted: Fit, config: Config, data: inputs.Data | None, states: inputs.Table | None
) -> tuple[list[HeldOut], HeldOut | None]:
    """All the events, in order of time, and those that the fit was not trained on. A large run gives an even sample."""
    if data is not None:
        source = given_source(fitted, config, data, states)
        unseen = ~fitted.seen_in(source)
        held_out = source.picked(unseen)[0]() if unseen.any() else None
        if held_out is not None and fitted.config.model.of_intensities and not held_out.timed:
            held_out = None
        return [next(source.held_out(spread=True))], held_out
    held_out = None
    if states is not None or fitted.truth is not None or fitted.memory.held_out is not None:
        held_out = choose_scoring_set(fitted, config, None, states).held_out
    if not (parts := kept_events(fitted, held_out)):
        raise DataError(_NO_EVENTS)
    return parts, held_out


def kept_events(fitted: Fit, held_out: HeldOut | None) -> list[HeldOut]:
    """The training events where they can be had, and `held_out` unless it is a further simulation."""
    if (training := fitted.memory.training) is not None:
        whole = HeldOut(training, np.arange(len(training)))
        return [whole] if held_out is None or fitted.truth is not None else [whole, held_out]
    if fitted.truth is None and (held_out is None or len(held_out) < _PLENTY):
        if (again := _read_again(fitted)) is not None:
            return [again]
        if held_out is not None:
            notify("The fit's training events are not at hand. Give them with --data for narrower intervals.")
    return [] if held_out is None else [held_out]


def _read_again(fitted: Fit) -> HeldOut | None:
    """A ratio fit keeps no training events, but the table or run that it read may still be there, unchanged."""
    data, metrics = fitted.config.data, fitted.metrics
    if not isinstance(data, str | Path):
        return None
    try:
        source = given_source(fitted, scoring_config(fitted), data, fitted.config.states)
    except HawkesError:
        return None
    same_files = set(source.table.inputs.values()) == set(fitted.origin["inputs"].values())
    if not same_files or len(source) != metrics["events"] + metrics.get("held_out_events", 0):
        return None
    return next(source.held_out(spread=True))


def explain_fit(fitted: Fit, parts: list[HeldOut], held_out: HeldOut | None, seed: int) -> Measurements:
    model = fitted.config.model
    found = explain_model(fitted.joint, parts, held_out, seed)
    flags = joint_flags(domain_of(parts[-1].context.facts), fitted.domain)
    return Measurements({"method": model.method, "learner": model.learner_name, **flags, **found.metrics}, found.tables)
