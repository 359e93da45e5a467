"""The scores of the classes on some of the events: each source's, and those that do not closely follow another."""

from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.events.decay import Past
from hawkesdl.events.split import HeldOut
from hawkesdl.events.table import SOURCE
from hawkesdl.scores.classification import ScoreTotals
from hawkesdl.scores.fold_scores import separated
from hawkesdl.scores.trial import Trial


def totals_by_source(trial: Trial, reference: pd.DataFrame) -> dict[str, ScoreTotals]:
    """reference: the `event_scores` of the baseline."""
    scores, sources = _scores(trial), trial.test.rows[SOURCE].to_numpy()
    scores["baseline_log_loss"] = reference.get("log_loss", reference["type_log_loss"])
    return {str(name): ScoreTotals.of(of_source) for name, of_source in scores.groupby(sources)}


def totals_by_separation(trial: Trial, separation: float) -> dict[str, ScoreTotals]:
    """Of `all` the events, and of the `separated` ones, which leave out those that come soonest."""
    scores, held_out = _scores(trial), trial.test.held_out
    apart = scores[separated(held_out.context, separation)[held_out.scored]]
    return {"all": ScoreTotals.of(scores), "separated": ScoreTotals.of(apart)}


def against_repetition(totals: dict[str, ScoreTotals], separation: float) -> dict[str, Any]:
    """`repeat_accuracy` is that of naming the last type again."""
    return {"repeat_accuracy": totals["all"].means["repeat_accuracy"]} | (
        {"separation": separation, "separated": means_of(totals["separated"])} if totals["separated"].events else {}
    )


def means_of(totals: ScoreTotals) -> dict[str, Any]:
    return {"events": totals.events} | totals.means


def _scores(trial: Trial) -> pd.DataFrame:
    return trial.event_scores.assign(repeat_accuracy=_repeats(trial.test.held_out))


def _repeats(held_out: HeldOut) -> np.ndarray:
    events = held_out.context
    types = pd.factorize(events.frame["type"])[0]
    past = Past.at_events(events.frame["time"].to_numpy(), events.window_edges(), not events.observed.ordered_ties)
    return (past.latest(types, -1) == types)[held_out.scored]
