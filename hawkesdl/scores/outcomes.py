"""The scores of a fit's heads of outcomes: their log-likelihood, and their calibration."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.events.split import HeldOut
from hawkesdl.models.forward.columns import as_floats
from hawkesdl.models.interface import KnowsOutcomes, Model
from hawkesdl.models.outcomes import RANK_PREFIX, OutcomeHead
from hawkesdl.notices import notify
from hawkesdl.scores.tallies import Measurements

OUTCOME_CALIBRATION = "outcome_calibration"
_BINS, _SHOWN_BINS = 1000, 20


def outcome_scores(
    head: OutcomeHead, held_out: HeldOut, rng: np.random.Generator, truth: Model | None = None
) -> pd.DataFrame:
    """`OutcomeHead.score` of the scored events that have its columns, by their row in the context, and the truth's."""
    from hawkesdl.models.forward.replay import replayed  # numba is slow to load

    frame = held_out.context.frame
    if not set(head.columns) <= set(frame):
        return pd.DataFrame()
    values = as_floats(head.modelled, frame)
    rows = held_out.scored[~np.isnan(values[held_out.scored]).any(1)]
    if not len(rows):
        return pd.DataFrame()
    scores = head.score(partial(replayed, head, frame, rows), values[rows], rng).set_axis(rows)
    true_logs = truth.outcome_log_densities(head.columns, frame) if isinstance(truth, KnowsOutcomes) else None
    return scores if true_logs is None else scores.assign(true_log_likelihood=true_logs[rows])


def outcome_totals(scores: Sequence[pd.DataFrame]) -> dict[Any, Any]:
    """By the head's position and the score: a sum or, of ranks, a histogram."""
    totals = dict[Any, Any]()
    for position, table in enumerate(scores):
        totals[position, "events"] = len(table)
        for name, values in table.items():
            is_rank = str(name).startswith(RANK_PREFIX)
            totals[position, name] = np.histogram(values.clip(0, 1), _BINS, (0, 1))[0] if is_rank else values.sum()
    return totals


def outcome_measurements(heads: Sequence[OutcomeHead], totals: dict[Any, Any]) -> Measurements:
    """The calibration error is the largest distance between the ranks' distribution and the uniform one."""
    metrics, tables = dict[str, Any](), []
    for position, head in enumerate(heads):
        sums = {name: total for (of_head, name), total in totals.items() if of_head == position}
        if not (events := sums.pop("events")):
            notify(f"No scored event has {' and '.join(head.columns)}, so the {head.kind} is not scored.")
            continue
        ranks = {name: sums.pop(name) / events for name in list(sums) if name.startswith(RANK_PREFIX)}
        error = max(np.abs(np.cumsum(shares - 1 / _BINS)).max() for shares in ranks.values())
        means = {f"{name}_per_event": float(total / events) for name, total in sums.items()}
        head.keyed({"events": events, **means, "calibration_error": float(error)}, metrics)
        for name, shares in ranks.items():
            outcome = (head.label or head.kind) + name.removeprefix(RANK_PREFIX)
            table = {"outcome": outcome, "rank": (np.arange(_SHOWN_BINS) + 0.5) / _SHOWN_BINS, "events": events}
            tables.append(pd.DataFrame(table | {"share": shares.reshape(_SHOWN_BINS, -1).sum(1)}))
    if not tables:
        return Measurements()
    metrics["outcome_kinds"] = list(dict.fromkeys(head.kind for head in heads))
    return Measurements(metrics, {OUTCOME_CALIBRATION: pd.concat(tables, ignore_index=True)})
