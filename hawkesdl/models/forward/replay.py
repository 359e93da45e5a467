"""Any function of a step's past and of the event, at each row of a table. A head then needs no form for tables."""

from collections.abc import Callable
from copy import copy

import numpy as np
import pandas as pd

from hawkesdl.errors import DataError
from hawkesdl.events.ordering import feed_order, window_codes
from hawkesdl.models.forward.interface import Events, Reads
from hawkesdl.models.forward.stepper import TracedStepper
from hawkesdl.models.step import Event, Past, Step
from hawkesdl.models.tracing.nested import flattened


def replayed(
    step: Step, frame: pd.DataFrame, rows: np.ndarray | None, function: Callable[[Past, Event], np.ndarray]
) -> np.ndarray:
    """The function's results at these `rows` of the events, or at all. The events may be in any order."""
    rows = np.arange(len(frame)) if rows is None else rows
    events = _events(step.reads, frame, len(flattened(step.start())) > 0)
    wanted = np.full(len(frame), -1, np.intp)
    wanted[rows] = np.arange(len(rows))
    order = feed_order(events.times, events.paths, events.paths.max(initial=0) + 1)[0]
    if order is not None:
        events, wanted = events.take(order), wanted[order]
    asking = copy(step)
    asking.summarise = function  # type: ignore[method-assign, assignment]
    stepper = TracedStepper(asking)
    return stepper.summarise(stepper.start(1)[0], events, wanted, len(rows))


def _events(reads: Reads, frame: pd.DataFrame, has_past: bool) -> Events:
    """Each window is a path. Without a past, rows need not be events, and an absent class is unknown."""
    types = reads.classes.types
    if len(types) == 1 and "type" not in frame:
        frame = frame.assign(type=types[0])
    if has_past and (absent := [name for name in ("time", "type") if name not in frame]):
        names = ", ".join(column.name for column in reads.outcomes)
        raise DataError(f"{names} depends on earlier events, but the rows have no {absent[0]!r}. Add that column.")
    frame = frame.assign(**{name: None for name in ("type", "mark") if name not in frame})
    if not has_past:
        return reads.events(frame.assign(time=0.0))
    windows = window_codes(frame)[0]
    events = reads.events(frame)
    return events if windows is None else events._replace(paths=windows.astype(np.intp))
