"""The columns of a prediction. Importing this does not load torch."""

from collections.abc import Collection
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.between.features import measured, unknown_between
from hawkesdl.events.between.held_covariates import with_held_states
from hawkesdl.events.between.quadrature import Nodes, nodes_at, nodes_at_events
from hawkesdl.events.counted_rows import events_of_counted
from hawkesdl.events.ordering import feed_order, window_codes
from hawkesdl.events.settings import OUTCOME_PREFIX
from hawkesdl.events.table import ROW_EVENTS, EventTable, Observed
from hawkesdl.models.interface import IntensityModel, Model, SelfExciting
from hawkesdl.models.level.filtered import FilteredLevel
from hawkesdl.models.level.level import Level
from hawkesdl.models.level.reference import Reference
from hawkesdl.models.outcomes import OutcomeHead
from hawkesdl.models.waits import QUANTILES, knows_waits, next_event
from hawkesdl.notices import notify

PREFIXES = ("p_", "intensity_", "rate_", "lower_", "upper_", "wait_", "background_", OUTCOME_PREFIX)


def predictions(
    model: Model,
    rows: pd.DataFrame,
    level: Level | None = None,
    tick: float = 0,
    states: pd.DataFrame | None = None,
    held: Collection[str] = (),
) -> pd.DataFrame:
    """`p_<class>`. An intensity model adds `intensity_<type>` and, where rows have a `time`, `rate_<type>`.

    Where the rows are events, the probabilities and rates follow the `level`. That takes the covariates between
    events: from `states`, or else from the rows for those that are `held` since the row before.
    A Hawkes model adds `background_<class>`.
    """
    logs, values, levels = model.log_probabilities(rows), {}, np.ones((len(rows), 1))
    if isinstance(model, IntensityModel):
        values["intensity"] = np.exp(model.log_intensities(rows))
        if "time" in rows:
            values["rate"] = values["intensity"] * model.baseline(rows["time"].to_numpy(float))[:, None]
        if level is not None and not _absent_columns(model, rows) and not _is_grid(model, rows, tick):
            filtered, nodes = _filtered(level, rows, tick, states, held)
            if level.reference is model:
                levels = filtered.means(nodes)[:, level.groups]
            logs, values["rate"] = (
                filtered.on_classes(logs, nodes),
                values["rate"] * filtered.on_types(values["rate"], nodes),
            )
    parts = [pd.DataFrame(np.exp(logs), columns=[f"p_{name}" for name in model.classes.names], copy=False)]
    parts += [
        pd.DataFrame(array, columns=[f"{kind}_{label}" for label in model.classes.types])
        for kind, array in values.items()
    ]
    if isinstance(model, SelfExciting) and model.tells_background:
        parts.append(_background_chances(cast(Reference, model), rows, levels))
    return pd.concat(parts, axis=1) if values else parts[0]


def _filtered(
    level: Level, rows: pd.DataFrame, tick: float, states: pd.DataFrame | None, held: Collection[str]
) -> tuple[FilteredLevel, Nodes]:
    """The level over the events that the rows stand for, and a node at each row."""
    model = level.model
    names = measured(model.type_covariates, model.history) if level.facts.needs_states else []
    if level.facts.held:  # rows of one window that differ in a subject's covariate are cases to compare, not events
        windows = _windows(rows)
        held = [name for name in names if rows[name].groupby(windows).nunique(dropna=False).max() == 1]
    events, nodes = _events_and_nodes(model, rows, tick, states if names else None, [n for n in names if n in held])
    filtered = FilteredLevel(level.as_predicted, events)
    if filtered.is_blind and (unknown := unknown_between(events, names, None)):
        notify(f"These predictions are at the usual level. To follow it, give {unknown[0]!r} over time with --states.")
    return filtered, nodes


def _background_chances(model: Reference, rows: pd.DataFrame, levels: np.ndarray) -> pd.DataFrame:
    """That an event of each class at a row's time has no parent. levels: (rows, classes or 1)."""
    backgrounds = model.background_rates(rows).T
    chances = levels * backgrounds / (model.class_rates(rows).T + (levels - 1) * backgrounds)
    return pd.DataFrame(chances, columns=[f"background_{name}" for name in model.classes.names], copy=False)


def outcome_predictions(head: OutcomeHead, rows: pd.DataFrame) -> pd.DataFrame:
    """The head's outputs, given as much of each row's class as the rows have."""
    from hawkesdl.models.forward.replay import replayed  # numba is slow to load

    for column in head.reads.outcomes:
        if head.has_past and not column.late and column.name not in rows:
            notify(f"The rows have no {column.name!r}, so its earlier values count as missing.")
    return pd.DataFrame(replayed(head, rows, None, head.summarise), columns=list(head.outputs), copy=False)


def wait_predictions(model: Model, rows: pd.DataFrame, tick: float, level: Level | None = None) -> pd.DataFrame:
    """`wait_mean` and `wait_<quantile>`: of the time from each row's event to the next. Rows may be in any order."""
    if not isinstance(model, IntensityModel):
        raise ConfigError("A ratio model does not know when events come. For waits, fit with --method likelihood.")
    if not knows_waits(model):
        raise ConfigError("This model's waits depend on how its covariates will move. `hawkesdl forecast` gives them.")
    if absent := _absent_columns(model, rows):
        raise DataError(f"A wait follows an event, but the rows have no {absent[0]!r}. Add that column.")
    events, places = _as_events(model, rows, tick)
    law = next_event(model, events, places, FilteredLevel(level, events) if level else None, types=False)
    names = [f"wait_{name}" for name in ("mean", *QUANTILES)]
    return pd.DataFrame(np.column_stack([law.mean_wait, law.quantiles]), columns=names)


def _absent_columns(model: Model, rows: pd.DataFrame) -> list[str]:
    """Those without which the rows are no events."""
    return [name for name in ("time", "type")[: 1 + (len(model.classes.types) > 1)] if name not in rows]


def _is_grid(model: Model, rows: pd.DataFrame, tick: float) -> bool:
    """Evenly spaced times ask a model without a past for a curve. As events, they would set its level."""
    if model.history is not None or "type" in rows or ROW_EVENTS in rows:
        return False
    times, windows = rows["time"].to_numpy(float), _windows(rows)
    order = np.lexsort((times, windows))
    gaps = np.diff(times[order])[np.diff(windows[order]) == 0]
    gaps = gaps if tick else gaps[gaps > 0]
    return len(gaps) > 1 and bool(np.allclose(gaps, gaps.mean()))


def _windows(rows: pd.DataFrame) -> np.ndarray:
    codes = window_codes(rows)[0]
    return np.zeros(len(rows), np.intp) if codes is None else codes


def _events_and_nodes(
    model: Model, rows: pd.DataFrame, tick: float, states: pd.DataFrame | None, held: list[str]
) -> tuple[EventTable, Nodes]:
    """The events that the rows stand for, with their states, and a node at each row."""
    times, places = rows["time"].to_numpy(float), None
    if ROW_EVENTS in rows:
        events, windows = events_of_counted(_typed(model, rows), tick)
    else:
        events, places = _as_events(model, rows, tick)
        windows = events.window_positions()[places]
    if states is not None:
        events, held = _with_states(events, rows, windows, states), [name for name in held if name not in states]
    if held:
        order = np.lexsort((times, windows))
        events = with_held_states(events, windows[order], np.roll(times[order], 1), rows[held].take(order))
    return events, nodes_at(events, times, windows) if places is None else nodes_at_events(events).take(places)


def _with_states(events: EventTable, rows: pd.DataFrame, windows: np.ndarray, states: pd.DataFrame) -> EventTable:
    """Each window takes the states that have the label of its rows. windows: the position of each row's."""
    firsts = np.unique(windows, return_index=True)[1]
    if "window" in rows:
        of_labels = states.groupby(states["window"].astype(str)).indices
        parts = [of_labels.get(label, firsts[:0]) for label in rows["window"].take(firsts).astype(str)]
    else:
        parts = [np.arange(len(states))] * len(firsts)
    labels = events.windows["window"].array.repeat([len(part) for part in parts])
    return replace(events, states=states.take(np.concatenate(parts)).assign(window=labels))


def _typed(model: Model, rows: pd.DataFrame) -> pd.DataFrame:
    return rows if "type" in rows else rows.assign(type=model.classes.types[0])


def _as_events(model: Model, rows: pd.DataFrame, tick: float) -> tuple[EventTable, np.ndarray]:
    """Each window lasts from its first event to its last. Also the place of each of the `rows` among the events."""
    rows = _typed(model, rows)
    times, (codes, labels) = rows["time"].to_numpy(float), window_codes(rows)
    order, edges, _ = feed_order(times, codes, len(labels))
    order = np.arange(len(rows)) if order is None else order
    windows = pd.DataFrame({"window": labels, "start": times[order[edges[:-1]]], "end": times[order[edges[1:] - 1]]})
    return EventTable(rows.take(order), windows, observed=Observed(tick=tick)), np.argsort(order)
