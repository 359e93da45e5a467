"""The past of rows that are no events themselves: those with a status, or with a count."""

import numpy as np
import pandas as pd

from hawkesdl.events.decay import Past
from hawkesdl.events.history import History
from hawkesdl.events.ordering import feed_order, window_codes
from hawkesdl.events.table import ROW_EVENTS, ROW_START, SUBJECT, EventTable, Observed


def with_counted_history(rows: pd.DataFrame, history: History) -> pd.DataFrame:
    """`rows`, in their own order, with the history that the events of earlier rows leave at their times."""
    times, (codes, labels) = rows["time"].to_numpy(float), window_codes(rows)
    sources = np.arange(len(rows)).repeat(_counts(rows))
    order, edges, _ = feed_order(times[sources], None if codes is None else codes[sources], len(labels))
    sources = sources if order is None else sources[order]
    events = rows.take(sources)
    if "type" not in events:
        events = events.assign(type=history.types[0])
    computed = history.columns(events, Past.at_times(times[sources], edges, times, codes))
    return pd.concat([rows.drop(columns=list(computed), errors="ignore"), computed.set_axis(rows.index)], axis=1)


def events_of_counted(rows: pd.DataFrame, tick: float) -> tuple[EventTable, np.ndarray]:
    """Their events, in a window for each spell. Also the position of each row's window."""
    times, (codes, _) = rows["time"].to_numpy(float), window_codes(rows)
    subjects = np.zeros(len(rows), np.intp) if codes is None else codes
    order = np.lexsort((times, subjects))
    rows, times, subjects = rows.take(order), times[order], subjects[order]
    opens_subject, previous = np.diff(subjects, prepend=-1) > 0, np.roll(times, 1)
    if ROW_START in rows:
        starts = rows[ROW_START].to_numpy(float)
    else:  # a period with an empty count was not observed
        starts = np.where(rows[ROW_EVENTS].isna(), times, np.where(opens_subject, times - tick, previous))
    opens = opens_subject | (starts > previous + tick / 2)
    spells = opens.cumsum() - 1
    bounds = {"start": np.minimum(starts, times)[opens], "end": times[np.roll(opens, -1)]}
    windows = pd.DataFrame({"window": spells[opens], **bounds, SUBJECT: subjects[opens]})
    frame = rows.assign(window=spells).take(np.arange(len(rows)).repeat(_counts(rows)))
    return EventTable(frame, windows, observed=Observed(tick=tick)), spells[np.argsort(order)]


def _counts(rows: pd.DataFrame) -> np.ndarray:
    return rows[ROW_EVENTS].fillna(0).to_numpy(np.intp)
