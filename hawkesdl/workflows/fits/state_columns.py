"""The covariates of rows to predict, from states over time."""

from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.between.delays import Delays
from hawkesdl.events.between.quadrature import state_changes
from hawkesdl.events.between.states import just_earlier, on_dates_of, with_states
from hawkesdl.events.ordering import feed_order
from hawkesdl.events.reader import read_rows
from hawkesdl.events.settings import ReadSettings
from hawkesdl.events.table import EventTable, Observed
from hawkesdl.workflows.data import inputs


def with_state_columns(
    read: EventTable, data: inputs.Data, states: inputs.Table | None, delays: Delays | None, reading: ReadSettings
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The rows `read` from `data` in their own order, with the covariates of `states` and any delayed ones.

    Also those covariates over time, if they are known.
    """
    rows = read.frame
    if states is None:
        if delays is not None and not set(delays.names) <= set(rows):
            read = delays.added_to(inputs.events_already_read(data) or read)
        return read.frame, None if read.states is None else read.states.assign(time=state_changes(read)[0])
    given, tick = read_rows(states, reading), reading.tick or 0
    if "time" not in rows or "time" not in given or ("window" in rows) != ("window" in given):
        raise DataError("The rows and their states must both have a 'time', and either both a 'window' or neither.")
    if reading.origin is not None:
        given = on_dates_of(rows, given)
    if reading.states_at_stamp == "before":
        given = given.assign(time=just_earlier(given["time"].to_numpy(), tick))
    labels = pd.Index(rows["window"].astype(str).unique() if "window" in rows else ["0"])
    windows = pd.DataFrame({"window": range(len(labels)), "start": -np.inf, "end": rows["time"].max()})
    (frame, order), (given, _) = (_in_order(table, labels) for table in (rows, given))
    events = EventTable(frame, windows, given, observed=Observed(tick=tick))
    events = replace(events, frame=with_states(events, given, "The rows"))
    events = events if delays is None else delays.added_to(events)
    found, given = events.frame.take(np.argsort(order)), cast(pd.DataFrame, events.states)
    rows = rows.assign(**{name: found[name].array for name in found if name != "window"})
    return rows, given.assign(window=labels.take(given["window"].to_numpy()))


def _in_order(rows: pd.DataFrame, labels: pd.Index) -> tuple[pd.DataFrame, np.ndarray]:
    """Those of these windows, which become their positions, by window and time. Also where they came from."""
    rows = rows.assign(window=labels.get_indexer(rows["window"].astype(str)) if "window" in rows else 0)
    rows = rows[rows["window"] >= 0]
    order = feed_order(rows["time"].to_numpy(float), rows["window"].to_numpy(), len(labels))[0]
    order = np.arange(len(rows)) if order is None else order
    return rows.take(order).reset_index(drop=True), order
