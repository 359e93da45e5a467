"""All of a model's explanation, on as many of the events as is quick."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hawkesdl.cores import one_blas_thread
from hawkesdl.events.between.features import measured
from hawkesdl.events.split import HeldOut
from hawkesdl.models.interface import IntensityModel, covariates_of
from hawkesdl.models.joint import JointModel
from hawkesdl.scores.explanation import importance
from hawkesdl.scores.explanation.effects import effect_table
from hawkesdl.scores.explanation.influence import MOST_TYPES, Lags, influence_tables
from hawkesdl.scores.explanation.sample import LEAST_SUBJECTS, Sample
from hawkesdl.scores.tallies import Measurements
from hawkesdl.seeds import stream

INFLUENCE, BY_LAG, EFFECTS, IMPORTANCE = "influence", "influence_by_lag", "effects", "importance"

_MOST_EVENTS, _MOST_VALUES = 250_000, 30_000_000
_HELD_OUT_EVENTS, _MOST_PREDICTIONS = (2000, 30_000), 600_000
_ROWS_PER_EVENT = 4  # of a model of time, with its nodes


@one_blas_thread()
def explain_model(joint: JointModel, parts: Sequence[HeldOut], held_out: HeldOut | None, seed: int) -> Measurements:
    """parts: the events for effects and influence, trained on or not, in order of time. held_out: for importance."""
    model, copies = joint.model, joint.delays.covariate_of if joint.delays else {}
    names = covariates_of(model)
    covariates = measured(names, model.history)
    rows_per_event = _ROWS_PER_EVENT if isinstance(model, IntensityModel) else 1
    width = 2 * len(names) + 4 * len(covariates) + 12 * min(len(model.classes.types), MOST_TYPES)
    parts = _latest(parts, min(_MOST_EVENTS, _MOST_VALUES // (rows_per_event * width)))
    lags = Lags.of(model, parts)
    sample = Sample.of(model, parts, stream(seed, "evaluation", "effects"), lags.recipe if lags else None, joint.level)
    sample = replace(sample, covariate_of=copies)
    influence, by_lag = influence_tables(sample, lags)
    tables = {INFLUENCE: influence, BY_LAG: by_lag, EFFECTS: effect_table(sample)}
    metrics = {
        "of_rates": sample.timed,
        "events": len(sample.events),
        "subjects": sample.subject_count,
        "errors_by": "subject" if sample.subject_count >= LEAST_SUBJECTS else "blocks of time",
        "held_out_events": 0,
    }
    unscored = [name for name in covariates if name not in copies]
    tables[IMPORTANCE] = pd.DataFrame({"covariate": unscored}, dtype=str).reindex(columns=importance.COLUMNS)
    if held_out is not None and names:
        per_event = importance.DRAWS * rows_per_event
        most = np.clip(_MOST_PREDICTIONS // (per_event * (len(covariates) + 1)), *_HELD_OUT_EVENTS)
        most = min(most, _MOST_VALUES // (per_event * len(names)))
        rng = stream(seed, "evaluation", "importance")
        unseen = Sample.of(model, [_thinned(held_out, int(most), sample.timed)], rng)
        if len(unseen.events):
            tables[IMPORTANCE] = importance.importance_table(unseen, rng, copies)
            metrics["held_out_events"] = len(unseen.events)
    return Measurements(metrics, tables)


def _latest(parts: Sequence[HeldOut], most: int) -> list[HeldOut]:
    kept: list[HeldOut] = []
    for part in reversed(parts):
        if len(part) > most:
            return [_last_of(part, most), *kept] if most else kept
        kept, most = [part, *kept], most - len(part)
    return kept


def _last_of(part: HeldOut, size: int) -> HeldOut:
    if not part.timed:
        return replace(part, scored=part.scored[-size:])
    return HeldOut.between(part.context, len(part.context) - size)


def _thinned(part: HeldOut, most: int, timed: bool) -> HeldOut:
    """Times can be scored only in a whole span, but classes at any selection of events."""
    if len(part) <= most:
        return part
    return _last_of(part, most) if timed else HeldOut(part.context, part.scored[:: -(-len(part) // most)], False)
