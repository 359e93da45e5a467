"""Choose the history covariates of an event table, and add them to it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.classes import Classes
from hawkesdl.events.clock import positive_gaps
from hawkesdl.events.decay import Past
from hawkesdl.events.history_recipe import HISTORY_PREFIX as HISTORY_PREFIX
from hawkesdl.events.history_recipe import LEARNED_PREFIX, History
from hawkesdl.events.ordering import feed_order, window_codes
from hawkesdl.events.settings import HistorySettings
from hawkesdl.events.split import before
from hawkesdl.events.table import EventTable

MAX_COLUMNS = 2000
_MOST_CLASSES_COUNTED = 16
_MOST_CHOSEN_SCALES = 8
_MANY_TYPES, _COUNTS_OF_MANY = 50, 500  # each type adds columns, and a fit takes time in proportion


def plan_history(training: EventTable, settings: HistorySettings, classes: Classes | None, first_lag: int) -> History:
    """Settle what `settings` leave open, from events that are not held out."""
    check_known_at_once(settings.weights, training.known_after)
    classes = classes or Classes.of(training.frame)
    by = settings.by or ("class" if len(classes) <= _MOST_CLASSES_COUNTED else "type")
    types = len(classes.types)
    recent = settings.recent if settings.recent is not None else 3 if types == 2 else int(types <= _MANY_TYPES)
    # Each of many types is rare, so the longer scales are those that see it.
    scales = settings.scales or _scales_of(training)[-max(2, _COUNTS_OF_MANY // types) :]
    history = History(
        types=classes.types,
        marks=classes.marks if by == "class" else None,
        scales=tuple(sorted(set(scales))),
        gap=settings.gap,
        lags=tuple(range(first_lag, recent + 1)),
        weights=settings.weights,
    )
    if len(history.names) > MAX_COLUMNS:
        raise ConfigError(
            f"These settings give {len(history.names):,} history covariates; the limit is {MAX_COLUMNS:,}. "
            "Give fewer history.scales, lower history.recent, or set history.by=type."
        )
    return history if training.observed.ordered_ties else history.without_tie_order()


def check_known_at_once(outcomes: Iterable[str], known_after: Mapping[str, float]) -> None:
    for name in outcomes:
        if known_after.get(name):
            raise ConfigError(
                f"{name} is known only {known_after[name]:g} s after its event, so a model that reads it as the past "
                "would see the future. Take it out of model.outcomes and history.weights."
            )


def add_history(
    events: EventTable,
    settings: HistorySettings,
    training_rows: int | None = None,
    classes: Classes | None = None,
    first_lag: int = 1,
) -> EventTable:
    """`events` with history covariates in place of any it had. The recipe follows its first `training_rows`.

    first_lag: of the recent types. It is 2 where a covariate already gives the latest event's type.
    """
    if settings.enabled is False:
        return events
    training = events if training_rows is None else before(events, training_rows)
    history = plan_history(training, settings, classes, first_lag)
    stale = {*history.names, *events.history_names}

    def extended(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return None if names is None else (*(name for name in names if name not in stale), *history.names)

    kept = events.frame[[name for name in events.frame if name not in stale]]
    return replace(
        events,
        frame=pd.concat([kept, history.at_events(events).set_axis(kept.index)], axis=1),
        history=history,
        type_covariates=extended(events.type_covariates),
        mark_covariates=extended(events.mark_covariates) if "mark" in kept else events.mark_covariates,
    )


def with_history(rows: pd.DataFrame, history: History | None) -> pd.DataFrame:
    """`rows`, in their own order, with the history covariates that they lack computed from their events."""
    lacking = [name for name in history.names if name not in rows] if history else []
    if history is None or not lacking:
        return rows
    frame = rows.assign(type=history.types[0]) if len(history.types) == 1 and "type" not in rows else rows
    labels = ["type"] if history.marks is None else ["type", "mark"]
    needed = ["time", *labels, *history.weights]
    if absent := [name for name in needed if name not in frame]:
        if lacking[0].startswith(LEARNED_PREFIX):
            raise DataError(
                f"The rows have no column {absent[0]!r}. The model learned its own summary of the past, so it needs "
                f"events with the columns {', '.join(needed)}. To predict from history covariates that you supply, "
                "fit with --learner network."
            )
        raise DataError(
            f"The rows have no column {lacking[0]!r}, and no {absent[0]!r} to compute it from. Supply the model's "
            f"history covariates, or events with the columns {', '.join(needed)}."
        )
    times, (codes, windows) = frame["time"].to_numpy(float), window_codes(frame)
    order, edges, _ = feed_order(times, codes, len(windows))
    if order is not None:
        frame, times = frame.take(order), times[order]
    computed = history.columns(frame, Past.at_events(times, edges, history.strict))[lacking]
    if order is not None:
        computed = computed.take(np.argsort(order))
    return pd.concat([rows, computed.set_axis(rows.index)], axis=1)


def _scales_of(events: EventTable) -> list[float]:
    """Round scales, evenly spread in logarithm from the short gaps to the span of about a hundred events."""
    gaps = positive_gaps(events.frame["time"].to_numpy(), events.window_edges())
    if not len(gaps):
        raise DataError(
            "No two training events of one window differ in time, so history has no time scale. Check 'time'."
        )
    longest = min(100 * gaps.mean(), gaps.sum() / len(events.windows) / 3)
    shortest = min(np.quantile(gaps[:: 1 + len(gaps) // 200_000], 0.02), longest / 10)
    low, high = np.round(2 * np.log10(np.clip([shortest, longest], 1e-9, 1e12)))  # in half decades
    steps = np.round(np.linspace(low, high, int(min(_MOST_CHOSEN_SCALES, max(4, (high - low) // 2 + 1)))))
    return [float(f"{10 ** (step / 2):.0e}") for step in steps]
