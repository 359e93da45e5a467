"""EasyTPP's layout, which has a record for each sequence, and in it a list of times and a list of types."""

import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.notices import notify

SEQUENCE_COLUMNS = ("time_since_start", "type_event")
_REDUNDANT = ("seq_idx", "seq_len", "dim_process", "time_since_last_event")


def holds_sequences(frame: pd.DataFrame) -> bool:
    if not len(frame) or not set(SEQUENCE_COLUMNS) <= set(frame):
        return False
    return pd.api.types.is_list_like(frame["time_since_start"].iloc[0])


def events_of_sequences(sequences: pd.DataFrame) -> pd.DataFrame:
    """By EasyTPP's convention, the first event only opens its sequence."""
    if unread := [str(name) for name in sequences if name not in SEQUENCE_COLUMNS + _REDUNDANT]:
        notify(f"Only the times and types of the sequences are read, and not {', '.join(unread)}.")
    labels = sequences.get("seq_idx")
    windows = labels if labels is not None and labels.is_unique else sequences.index
    columns = {"window": windows, "time": sequences["time_since_start"], "type": sequences["type_event"]}
    try:
        events = pd.DataFrame(columns).explode(["time", "type"]).dropna(how="all", subset=["time", "type"])
        times = pd.to_numeric(events["time"]).astype(float)
    except ValueError as error:
        raise DataError(f"Each sequence needs a list of numbers as times, and as many types ({error}).") from error
    return events.assign(time=times - times.groupby(level=0).transform("min")).infer_objects().reset_index(drop=True)
