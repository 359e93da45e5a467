"""The scores of the classes on some of the events: each source's, and those that do not closely follow another."""

from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.events.decay import Past
from hawkesdl.events.split import HeldOut
from hawkesdl.events.table import SOURCE
from hawkesdl.scores.classification import event_scores
from hawkesdl.scores.leaderboard import separated
from hawkesdl.scores.trial import Trial


def by_source(trial: Trial, reference: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """reference: the `event_scores` of the baseline."""
    scores, sources = _scores(trial), trial.test.rows[SOURCE].to_numpy()
    scores["baseline_log_loss"] = reference.get("log_loss", reference["type_log_loss"])
    return {str(name): _means(own) for name, own in scores.groupby(sources)}


def against_repetition(trial: Trial, separation: float) -> dict[str, Any]:
    """`repeat_accuracy` is that of naming the last type again. `separated` leaves out the events that come soonest."""
    scores, held_out = _scores(trial), trial.test.held_out
    apart = scores[separated(held_out.context, separation)[held_out.scored]]
    return {"repeat_accuracy": float(scores["repeat_accuracy"].mean())} | (
        {"separation": separation, "separated": _means(apart)} if len(apart) else {}
    )


def _scores(trial: Trial) -> pd.DataFrame:
    return event_scores(trial.probabilities, trial.test.rows).assign(repeat_accuracy=_repeats(trial.test.held_out))


def _repeats(held_out: HeldOut) -> np.ndarray:
    events = held_out.context
    types = pd.factorize(events.frame["type"])[0]
    past = Past.at_events(events.frame["time"].to_numpy(), events.window_edges(), not events.observed.ordered_ties)
    return (past.latest(types, -1) == types)[held_out.scored]


def _means(scores: pd.DataFrame) -> dict[str, Any]:
    return {"events": len(scores)} | scores.mean().dropna().to_dict()
