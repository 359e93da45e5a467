"""The columns of a prediction. Importing this does not load torch."""

from typing import cast

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError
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


def predictions(model: Model, rows: pd.DataFrame, level: Level | None = None, tick: float = 0) -> pd.DataFrame:
    """`p_<class>`. An intensity model adds `intensity_<type>` and, where rows have a `time`, `rate_<type>`.

    Where the rows are events, the probabilities and rates follow the `level`.
    A Hawkes model adds `background_<class>`.
    """
    logs, values, levels = model.log_probabilities(rows), {}, np.ones((len(rows), 1))
    if isinstance(model, IntensityModel):
        values["intensity"] = np.exp(model.log_intensities(rows))
        if "time" in rows:
            values["rate"] = values["intensity"] * model.baseline(rows["time"].to_numpy(float))[:, None]
        level = level.as_streamed if level else None
        if level is not None and not _absent_columns(model, rows):
            events, nodes = _events_and_nodes(model, rows, tick)
            filtered = FilteredLevel(level, events)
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


def _events_and_nodes(model: Model, rows: pd.DataFrame, tick: float) -> tuple[EventTable, Nodes]:
    """The events that the rows stand for, and a node at each row."""
    if ROW_EVENTS in rows:
        events, windows = events_of_counted(_typed(model, rows), tick)
        return events, nodes_at(events, rows["time"].to_numpy(float), windows)
    events, places = _as_events(model, rows, tick)
    return events, nodes_at_events(events).take(places)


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
