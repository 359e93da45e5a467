"""How well the next event is foreseen from the one before it, before its time is known."""

from typing import Any

import numpy as np

from hawkesdl.events.decay import Past
from hawkesdl.models.interface import IntensityModel
from hawkesdl.models.level.filtered import FilteredLevel
from hawkesdl.models.waits import QUANTILES, next_event
from hawkesdl.scores.timing import Span

MOST_EVENTS = 20_000  # evenly spaced; each costs some fifty rates


def next_event_scores(model: IntensityModel, span: Span, level: FilteredLevel | None = None) -> dict[str, Any]:
    """The mean wait minimises the squared error, and the median the absolute one, so each is scored by its own."""
    events = span.events
    times = events.frame["time"].to_numpy()
    past = Past.at_events(times, events.window_edges(), strict=True)
    rows = span.rows[past.stop[span.rows] > past.first[span.rows]]
    if len(rows) > MOST_EVENTS:
        rows = rows[np.arange(MOST_EVENTS) * len(rows) // MOST_EVENTS]
    if not len(rows):
        return {}
    previous, preceding = np.unique(past.stop[rows] - 1, return_inverse=True)
    law, waits = next_event(model, events, previous, level), times[rows] - times[previous][preceding]
    types = model.classes.without_marks().codes(events.frame.iloc[rows])
    medians = law.quantiles[:, list(QUANTILES).index("q50")]
    scores = {
        "next_type_accuracy": np.mean(law.type_probabilities.argmax(1)[preceding] == types),
        "next_time_rmse": np.mean((law.mean_wait[preceding] - waits) ** 2) ** 0.5,
        "next_time_mae": np.mean(np.abs(medians[preceding] - waits)),
    }
    return {name: float(value) if np.isfinite(value) else None for name, value in scores.items()}
