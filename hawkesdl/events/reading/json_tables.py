"""Tables in JSON: one record per line, each layout that pandas writes, and EasyTPP's sequences."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa

from hawkesdl.errors import DataError
from hawkesdl.events.reading.numeric_times import UNIX_RANGES
from hawkesdl.notices import notify

SEQUENCE_COLUMNS = ("time_since_start", "type_event")
_REDUNDANT = ("seq_idx", "seq_len", "dim_process", "time_since_last_event")
_ROW_LABEL = re.compile(r"-?\d")  # a number or a date


def read_json(text: str) -> pa.Table:
    by_line = re.match(r"\s*\{.*\}\s*\n\s*\{", text)
    frame = _frame([json.loads(line) for line in text.split("\n") if line.strip()] if by_line else json.loads(text))
    frame = frame.rename(columns=str)
    if holds_sequences(frame):
        frame = events_of_sequences(frame)
    if (stamps := _as_stamps(frame.index)) is not None:
        frame[""] = stamps  # a nameless column, which is the time if no other is
    mixed = [name for name, dtype in frame.dtypes.items() if pd.api.types.is_object_dtype(dtype)]
    return pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "str")), preserve_index=False)


def _frame(content: Any) -> pd.DataFrame:
    if not isinstance(content, dict):
        return pd.DataFrame(content)
    if content.keys() == {"schema", "data"} and isinstance(content["schema"], dict):
        return _of_table_schema(content["schema"], content["data"])
    if content.keys() - {"index"} == {"columns", "data"}:
        return pd.DataFrame(**content)
    if content.keys() - {"index"} == {"name", "data"} and not isinstance(content["name"], list | dict):  # a Series
        return pd.DataFrame({content["name"]: content["data"]}, content.get("index"))
    if not all(isinstance(part, list | dict) for part in content.values()):
        return pd.DataFrame([content])
    first = next(iter(content.values()), None)
    if isinstance(first, dict) and _likeness_to_rows(content) > _likeness_to_rows(first):
        return pd.DataFrame(list(content.values()), list(content))
    return pd.DataFrame(content)


def _of_table_schema(schema: dict[str, Any], records: Any) -> pd.DataFrame:
    frame = pd.DataFrame(records)
    categories = [field["name"] for field in schema.get("fields", ()) if "enum" in field.get("constraints", ())]
    frame = frame.astype({name: "category" for name in categories if name in frame})
    keys = [name for name in schema.get("primaryKey", ()) if name in frame]
    return frame.set_index("index") if keys == ["index"] else frame


def _likeness_to_rows(keys: Collection[str]) -> tuple[bool, bool, int]:
    """An object of objects may have the rows outside or inside."""
    lacks_time = not any(re.search("time|date", key, re.IGNORECASE) for key in keys)
    return lacks_time, all(map(_ROW_LABEL.match, keys)), len(keys)


def _as_stamps(index: pd.Index) -> pd.DatetimeIndex | None:
    """pandas writes an index of date-times in ISO 8601, or as Unix milliseconds."""
    if isinstance(index, pd.RangeIndex) or not len(index):
        return None
    first = str(index[0])
    with suppress(ValueError, TypeError, OverflowError):
        if re.match(r"\d{4}-\d\d-\d\dT", first):
            return pd.to_datetime(index, format="ISO8601")
        if UNIX_RANGES["ms"][0] <= int(first) <= UNIX_RANGES["ms"][1]:
            return pd.to_datetime(index.astype("int64"), unit="ms", utc=True)
    return None


def holds_sequences(frame: pd.DataFrame) -> bool:
    """EasyTPP has a record for each sequence, and in it a list of times and a list of types."""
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
