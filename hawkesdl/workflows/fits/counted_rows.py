"""The past of rows that are no events themselves: those with a status, or with a count."""

import numpy as np
import pandas as pd

from hawkesdl.events.decay import Past
from hawkesdl.events.history import History
from hawkesdl.events.ordering import feed_order, window_codes
from hawkesdl.events.table import ROW_EVENTS


def with_counted_history(rows: pd.DataFrame, history: History) -> pd.DataFrame:
    """`rows`, in their own order, with the history that the events of earlier rows leave at their times."""
    times, (codes, labels) = rows["time"].to_numpy(float), window_codes(rows)
    sources = np.arange(len(rows)).repeat(rows[ROW_EVENTS].to_numpy())
    order, edges, _ = feed_order(times[sources], None if codes is None else codes[sources], len(labels))
    sources = sources if order is None else sources[order]
    events = rows.take(sources)
    if "type" not in events:
        events = events.assign(type=history.types[0])
    computed = history.columns(events, Past.at_times(times[sources], edges, times, codes))
    return pd.concat([rows.drop(columns=list(computed), errors="ignore"), computed.set_axis(rows.index)], axis=1)
