"""Rows that join a window long after its start have a past that they do not show."""

import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.history import History
from hawkesdl.events.ordering import follow_one_another
from hawkesdl.events.table import ROW_START
from hawkesdl.notices import notify
from hawkesdl.wording import counted


def check_past(rows: pd.DataFrame, history: History, trained: pd.DataFrame | None, shared_calendar: bool) -> None:
    """trained: the windows of the training events, if they are known."""
    if trained is None or "time" not in rows:
        return
    windows, reach = trained.set_index("window"), max(history.scales)
    labels = rows["window"].astype(str) if "window" in rows else pd.Series(str(windows.index[-1]), rows.index)
    if ROW_START in rows:  # a time at risk shows the past from its start
        rows = rows.assign(time=rows[ROW_START])
    firsts, starts = rows["time"].groupby(labels).transform("min"), labels.map(windows["start"].rename(str))
    in_turn = follow_one_another(windows["start"].to_numpy(), windows["end"].to_numpy())
    # A new trial starts as the training ones did.
    are_trials = not in_turn and not shared_calendar
    late = firsts > (starts.fillna(windows["start"].max()) if are_trials else starts) + reach
    alone = (rows["time"] == firsts).all()
    remedy = "Put the earlier events of the window before them or, if they start afresh, give them a new `window`."
    if alone and late.all() and starts.notna().all():
        raise DataError(f"The model reads earlier events, but the past of these rows is missing. {remedy}")
    if late.any():
        affected = counted(int((late & (rows["time"] < firsts + reach)).sum()), "row")
        notify(f"The model reads earlier events, but the past of the first {affected} is missing. {remedy}")
    elif alone and len(windows) > 1 and not (firsts <= starts.fillna(0)).all():
        notify("The model reads earlier events, but these rows have no past, so each counts as a first event.")
