"""How many events a row stands for, where its `status` or its `count` says so."""

import re

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.classes import Label
from hawkesdl.events.reading.columns import covariate_of
from hawkesdl.events.reading.labels import labels_of
from hawkesdl.events.reading.layout import folded
from hawkesdl.events.reading.numbers import cell_error, check_cells
from hawkesdl.events.settings import ReadSettings

MAX_COUNTED_EVENTS, MAX_COUNTED_VALUES = 20_000_000, 400_000_000
STATUS_NAMES_TYPES = "status_names_types"  # a fact, since a later table may have just one of them
# What the columns of a counting-process table are usually called. Beside a stop, `time` is often the row's length.
_STOPS = ("stop", "tstop", "t_stop", "t.stop", "stop_time", "stop_date", "time2")
USUAL_NAMES = {
    "start": ("start", "tstart", "t_start", "t.start", "start_time", "start_date", "entry", "enter", "time1", "t0"),
    "time": (*_STOPS, "time", "end", "end_time", "end_date", "exit"),
    "status": ("status", "event"),
}
_NO_EVENT = re.compile(r"(?i)\(?(right.)?cens(or(ed|ing)?)?\)?|alive|no.event|none|no|n|false|f|0")


def with_usual_names(table: pd.DataFrame, settings: ReadSettings) -> ReadSettings:
    """Once the user has named one column of a counting-process table, the others go by their usual names."""
    if not settings.has_status:
        return settings
    taken = set(map(folded, settings.columns.values()))
    present = {folded(name) for name in table.columns} - taken
    found = {role: next((name for name in names if name in present), None) for role, names in USUAL_NAMES.items()}
    columns = {role: name for role, name in found.items() if name} | settings.columns
    return settings.model_copy(update={"columns": columns})


def take_row_events(columns: dict[str, pd.Series], place: str, settings: ReadSettings) -> np.ndarray | None:
    """The events of each row, or None if each is one. It takes the `status` or `count` out of `columns`.

    A count that is empty gives NaN. A status that tells several kinds of event apart becomes the `type`.
    """
    if settings.has_status and settings.has_counts:
        raise ConfigError(
            "table.columns has both `count` and `start` or `status`. A count covers the period of its row's time, so "
            "leave the others out. If a row stands for that many subjects, repeat it instead."
        )
    if settings.has_counts and "count" in columns:
        counts = _counts(columns.pop("count"), place, settings, len(columns))
    elif settings.has_status and "status" in columns:
        counts = _end_in_events(columns, place, settings).astype(float)
    else:
        return None
    for name in columns.keys() & {"type", "mark"}:  # a row without events needs no label
        labelled = columns[name][counts > 0].dropna()
        if len(labelled):
            columns[name] = columns[name].where(counts > 0, labelled.iloc[0])
        elif not (counts > 0).any():
            columns[name] = pd.Series(0, columns[name].index, name=columns[name].name)
    return counts


def _counts(values: pd.Series, place: str, settings: ReadSettings, width: int) -> np.ndarray:
    problem = "is no number of events. Give a whole number from 0 up, or leave it empty if nothing was observed."
    numbers = covariate_of(values, place, False, settings.decimal)
    if numbers.dtype.kind not in "iuf":
        raise cell_error(place, values, int(values.notna().argmax()), problem)
    counts = numbers.to_numpy(float)
    check_cells(place, values, np.isnan(counts) | ((counts >= 0) & (counts % 1 == 0)), problem)
    limit = min(MAX_COUNTED_EVENTS, MAX_COUNTED_VALUES // (width + 1))
    if (total := np.nansum(counts)) > limit:
        raise DataError(
            f"{place}, column {values.name!r}: the counts add up to {total:,.0f} events; the limit is {limit:,}. "
            "Give a shorter span, or fewer windows."
        )
    return counts


def _end_in_events(columns: dict[str, pd.Series], place: str, settings: ReadSettings) -> np.ndarray:
    values = columns.pop("status")
    status = labels_of(values, place, True, "status" in settings.categorical, settings.labels.get("status"))
    labels = status.unique().tolist()
    censored = _censored(labels, values.name, place, settings)
    if len(labels) - len(censored) > 1 or "status" in settings.labels:
        if "type" in columns:
            raise DataError(
                f"{place}: both {values.name!r} and {columns['type'].name!r} name the kind of event. Give the second "
                "another name with table.columns, or write the status as 0 and 1."
            )
        columns["type"] = status.rename("status")
    return ~status.isin(censored).to_numpy()


def _censored(labels: list[Label], name: object, place: str, settings: ReadSettings) -> list[Label]:
    """Those of the `labels` that mean no event."""
    if settings.censored is not None:
        stated = {folded(label) for label in settings.censored}
        return [label for label in labels if folded(label) in stated]
    found = [label for label in labels if _NO_EVENT.fullmatch(str(label))]
    # R reads 1 and 2 as censored and dead, and a column called `censored` is as often 1 for no event as 0.
    inverted = "censored" in folded(name) and all(
        len(str(label)) == 1 or label in ("True", "False") for label in labels
    )
    if inverted or (not found and len(labels) > 1):
        raise DataError(
            f"{place}, column {name!r}: which of {', '.join(map(str, labels[:8]))} means that a row ends in no event? "
            "Say so with --set table.censored=VALUE, or give 0 if every row ends in one."
        )
    return found
