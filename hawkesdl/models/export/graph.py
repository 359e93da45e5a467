"""The graph that scores rows by a step: its inputs, its outputs, its metadata and its state.

Its state is the fit's seal, and then the step's own. A graph cannot raise an error, so a row that a stream would refuse
gives NaN, and leaves the state as it was.
"""

import csv
import io
import json
import zlib
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import ModelProto, helper, load

from hawkesdl.events.classes import Classes
from hawkesdl.events.reading.feed_clock import FeedClock
from hawkesdl.models.export.operations import write
from hawkesdl.models.export.scope import Scope, Shape, Value
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.step import Event, State, Step
from hawkesdl.models.tracing.nested import flattened, refilled
from hawkesdl.version import __version__

PRODUCER = "hawkesdl"
OPSET, IR_VERSION = 13, 7  # of 2020, so that old runtimes load it
_ROWS, _NO_EVENT = "rows", -1


def scoring_graph(step: Step, classes: Classes, dtype: Any, identity: str, clock: FeedClock) -> ModelProto:
    """dtype: of the covariates and probabilities. identity: tells this fit's states from those of others."""
    scope, outputs = Scope(), dict[str, tuple[str, Any, Shape]]()
    covariates = _table_input(scope, "covariates", dtype, step.reads.covariates)
    if _has_past(step):
        seal = 1 + zlib.crc32(f"{__version__} {identity}".encode())
        times, codes = _column_input(scope, "times", float), _column_input(scope, "classes", np.int64)
        state, *features = _follow(scope, step, seal, clock, times, codes, covariates)
        outputs["next_state"] = scope.node("Squeeze", state.name, [0]), float, [state.width]
        probabilities, *summary = write(scope, partial(_answers, step), covariates, codes, *features)
    else:
        codes = _column_input(scope, "classes", np.int64) if step.outputs else Value("", np.dtype(np.int64), 0)
        probabilities, *summary = write(scope, partial(_without_past, step), covariates, codes)
    if summary:
        outputs["outputs"] = summary[0].name, float, [_ROWS, len(step.outputs)]
    shape = [_ROWS if covariates.width or outputs else 1, len(classes)]
    model = helper.make_model(
        scope.graph({"probabilities": (probabilities.name, dtype, shape)} | outputs),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name=PRODUCER,
        producer_version=__version__,
    )
    helper.set_model_props(model, _metadata(step, classes, clock))
    return model


def is_exported(path: Path) -> bool:
    """Whether the file is a graph that hawkesdl wrote."""
    try:
        return load(path, "protobuf", load_external_data=False).producer_name == PRODUCER
    except DecodeError:
        return False


def _has_past(step: Step) -> bool:
    """Or its shares follow the clock, so that it reads the times all the same."""
    return len(flattened(step.first_state.whole)) > 0 or bool(step.baseline.groups)


def _table_input(scope: Scope, name: str, dtype: Any, columns: Sequence[Column]) -> Value:
    """With no columns there is no such input, since the usual calls of Java and Rust refuse an empty one."""
    return Value(scope.input(name, dtype, _ROWS, len(columns)) if columns else "", np.dtype(dtype), len(columns))


def _column_input(scope: Scope, name: str, dtype: Any) -> Value:
    return Value(scope.node("Unsqueeze", scope.input(name, dtype, _ROWS), [1]), np.dtype(dtype), 1)


def _without_past(step: Step, covariates: Any, code: Any) -> list[Any]:
    sound = _sound(step.reads.covariates, covariates)
    if covariates.dtype == float and covariates.size:
        sound = sound & _has_float64(sound)
    if step.outputs:
        sound = sound & (code >= _NO_EVENT) & (code < len(step.reads.classes))
    return _answers(step, covariates, code, sound, np.zeros(1), np.empty(0))


def _answers(step: Step, covariates: Any, code: Any, sound: Any, time: Any, flat_past: Any) -> list[Any]:
    """The probabilities, and then any outputs. Those of a row with no event are for an unknown class."""
    past, reads = refilled(step.first_state.whole, flat_past), step.reads
    probabilities = np.where(sound, step.read(past, time, covariates).shares, np.nan).astype(covariates.dtype)
    if not step.outputs:
        return [probabilities]
    code = np.where(code == _NO_EVENT, len(reads.codes_among(reads.classes)) - 1, code)[0]
    outputs = step.summarise(past, Event(time, code, covariates, np.full(len(reads.outcomes), np.nan)))
    return [probabilities, np.where(sound, outputs, np.nan)]


def _follow(
    scope: Scope, step: Step, seal: int, clock: FeedClock, times: Value, codes: Value, covariates: Value
) -> list[Value]:
    """The state after the rows and, for each row, whether it is sound, its time, and the past that it sees."""
    reads, start = step.reads, np.append(seal, flattened(step.first_state))
    outcomes = _table_input(scope, "outcomes", float, reads.outcomes)
    given = Value(scope.node("Unsqueeze", scope.input("state", float, len(start)), [0]), np.dtype(float), len(start))

    def as_row(time: Any, code: Any, covariates: Any, outcomes: Any) -> list[Any]:
        time = clock.move(time)
        sound = _sound(reads.covariates, covariates) & (_sound(reads.outcomes, outcomes) | (code == _NO_EVENT))
        sound = sound & (abs(time) < clock.largest) & (code >= _NO_EVENT) & (code < len(reads.classes))
        return [flattened([np.where(sound, time, -np.inf), code, covariates, outcomes])]

    (rows,) = write(scope, as_row, times, codes, covariates, outcomes)
    (state,) = write(scope, lambda given: [np.where(given[0] == 0, start, given)], given)
    return scope.scan(partial(_take_row, step, seal, covariates.dtype), state, rows)


def _take_row(step: Step, seal: int, dtype: Any, scope: Scope, state: Value, row: Value) -> list[Value]:
    def unpacked(state: Any, row: Any) -> tuple[State, Event]:
        split = 2 + len(step.reads.covariates)
        event = Event(row[:1], row[1].typed(np.int64), row[2:split].typed(dtype), row[split:])
        return refilled(step.first_state, state[1:]), event

    def look(sealed: Any, row: Any) -> list[Any]:
        state, event = unpacked(sealed, row)
        sound = (event.time >= state.latest) & (sealed[:1] == seal) & _has_float64(sealed[:1])
        time = np.maximum(event.time, state.latest)
        return [sound & (event.code > _NO_EVENT), sound, time, flattened(step.visible(state, event.time))]

    def advance(sealed: Any, row: Any) -> list[Any]:
        return [flattened([sealed[:1], step.advanced(*unpacked(sealed, row))])]

    is_event, *features = write(scope, look, state, row)
    return [scope.choose(is_event, lambda branch: write(branch, advance, state, row)[0], state), *features]


def _has_float64(anything: Any) -> Any:
    """Some runtimes, such as OpenVINO, compute float64 as float32, in which times are far off. They fail this test."""
    large = abs(anything.astype(float)) + 2.0**30
    return large + 1 > large


def _sound(columns: Sequence[Column], values: Any) -> Any:
    """Whether the row is one that the model takes, as (1,)."""
    if not columns:
        return np.ones(1, bool)
    ranges = [(0, len(column.levels)) if column.levels else (column.low, column.high) for column in columns]
    (lows, highs), values = np.array(ranges, float).T, values.astype(float)
    good = (values >= lows) & (values <= highs)
    if (categories := np.array([bool(column.levels) for column in columns])).any():
        good = good & ((np.floor(values) == values) | ~categories)
    if (optional := np.array([column.optional for column in columns])).any():
        good = good | (np.isnan(values) & optional)
    return good.sum(keepdims=True) == len(columns)


def _metadata(step: Step, classes: Classes, clock: FeedClock) -> dict[str, str]:
    reads = step.reads
    columns = (*reads.covariates, *reads.outcomes)
    metadata = {
        "covariates": _listed(column.name for column in reads.covariates),
        "probabilities": _listed(f"p_{name}" for name in classes.names),
        "optional": _listed(column.name for column in columns if column.optional),
        "levels": json.dumps({column.name: column.levels for column in columns if column.levels}),
    }
    if _has_past(step):
        metadata |= {
            "classes": _listed(reads.classes.names),
            "outcomes": _listed(column.name for column in reads.outcomes),
        }
    if step.outputs:
        metadata |= {"classes": _listed(reads.classes.names), "outputs": _listed(step.outputs)}
    if clock.origin:
        metadata["time_origin"] = str(clock.origin)
    return metadata


def _listed(names: Iterable[str]) -> str:
    """One line of CSV, which quotes a name with a comma."""
    csv.writer(line := io.StringIO()).writerow(names)
    return line.getvalue().removesuffix("\r\n")
