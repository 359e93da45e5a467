"""The graph that scores rows by a formula: its inputs, its outputs, its metadata and its state.

A state holds the fit's seal, the size of the latest tie, the past that the latest event saw, and the whole past.
A graph cannot raise an error, so a row that a stream would refuse gives NaN, and leaves the state as it was.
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
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.forward.interface import Reads
from hawkesdl.models.graph.formula import Event, Formula, Recursion
from hawkesdl.models.graph.scope import ROWS, Scope
from hawkesdl.models.graph.traced import Traced, node
from hawkesdl.version import __version__

PRODUCER = "hawkesdl"
OPSET, IR_VERSION = 13, 7  # of 2020, so that old runtimes load it
_NO_EVENT = -1
_SEAL, _TIE, _PASTS = range(3)


def scoring_graph(formula: Formula, classes: Classes, dtype: Any, identity: str, clock: FeedClock) -> ModelProto:
    """dtype: of the covariates and probabilities. identity: tells this fit's states from those of others."""
    scope, reads, size = Scope(), formula.reads, len(classes)
    covariates = scope.input("covariates", dtype, ROWS, len(reads.covariates))
    sound, features, states = _sound(reads.covariates, covariates), [], []
    shapes: dict[str, Sequence[int | str]] = {"probabilities": [ROWS, size]}
    if formula.recursion:
        times, seal = scope.input("times", float, ROWS), 1 + zlib.crc32(identity.encode())
        times = clock.move(times)
        sound = sound & (np.abs(times) < clock.largest)[:, None]
        state, sound, *features = _follow(scope, formula.recursion, reads, seal, times[:, None], covariates, sound)
        states, shapes["next_state"] = [state], state.shape
    probabilities: Any = np.where(sound, formula.probabilities(covariates, *features).astype(dtype), np.nan)
    if not isinstance(probabilities, Traced):  # it reads nothing, but has a row for each
        shape = node(np.array(covariates.shape), "Shape", covariates) + np.array([0, size])
        probabilities = node(probabilities, "Expand", probabilities, shape)
    model = helper.make_model(
        scope.graph([probabilities, *states], shapes),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name=PRODUCER,
        producer_version=__version__,
    )
    helper.set_model_props(model, _metadata(formula, classes, clock))
    return model


def is_exported(path: Path) -> bool:
    """Whether the file is a graph that hawkesdl wrote."""
    try:
        return load(path, "protobuf", load_external_data=False).producer_name == PRODUCER
    except DecodeError:
        return False


def _follow(
    scope: Scope, recursion: Recursion, reads: Reads, seal: int, times: Any, covariates: Any, sound: Any
) -> list[Any]:
    """The state after the rows, which of them are sound, and their features."""
    codes = scope.input("classes", np.int64, ROWS)[:, None]
    values = [covariates] if reads.remembers_covariates else []
    if reads.outcomes:
        values.append(scope.input("outcomes", float, ROWS, len(reads.outcomes)))
        sound = sound & (_sound(reads.outcomes, values[-1]) | (codes == _NO_EVENT))
    start = np.concatenate([[seal, 0], *[_packed(recursion.no_past)] * 2])
    given = scope.input("state", float, len(start))
    state: Any = np.where(given[_SEAL] == 0, start, given)
    sound = sound & (codes >= _NO_EVENT) & (codes < len(reads.classes))
    sound = sound & (state[_SEAL] == seal)
    rows: Any = np.concatenate([np.where(sound, times, -np.inf), codes, *values], 1)
    return scope.scan(partial(_step, recursion, len(reads.outcomes), covariates.dtype), state, rows)


def _step(recursion: Recursion, outcomes: int, dtype: Any, scope: Scope, state: Any, row: Any) -> list[Any]:
    middle = (_PASTS + len(state)) // 2
    seen = whole = state[middle:]
    time, latest, tied = row[:1], whole[:1], np.zeros(1)
    if recursion.strict:
        later = time > latest
        seen, tied = np.where(later, whole, state[_PASTS:middle]), np.where(later, 0, state[_TIE:_PASTS])
    in_order, past = time >= latest, _unpacked(recursion.no_past, seen)
    split = len(row) - outcomes
    event = Event(time, row[1].astype(np.int64), tied, row[None, 2:split].astype(dtype), row[None, split:])
    features = recursion.read(past, np.maximum(time, latest))
    added = recursion.add(past, _unpacked(recursion.no_past, whole), event)
    after: Any = np.concatenate([state[:_TIE], tied + 1, seen, _packed(added)])
    return [scope.choose(in_order & (row[1] > _NO_EVENT), after, state), in_order[None], *features]


def _packed(past: Any) -> np.ndarray:
    return np.concatenate([part.reshape(-1).astype(float) for part in past])


def _unpacked(like: Any, values: Any) -> Any:
    ends = np.cumsum([part.size for part in like]).tolist()
    return like._make(values[end - part.size : end].reshape(*part.shape) for part, end in zip(like, ends, strict=True))


def _sound(columns: Sequence[Column], values: Any) -> Any:
    """Whether each row is one that the model takes, as (rows, 1)."""
    if not columns:
        return np.ones((1, 1), bool)
    lows, highs = np.array([(0, len(own.levels)) if own.levels else (own.low, own.high) for own in columns], float).T
    values = values.astype(float)
    good = (values >= lows) & (values <= highs)
    if (categories := np.array([bool(own.levels) for own in columns])).any():
        good = good & ((np.floor(values) == values) | ~categories)
    if (optional := np.array([own.optional for own in columns])).any():
        good = good | (np.isnan(values) & optional)
    return good.sum(1, keepdims=True) == len(columns)


def _metadata(formula: Formula, classes: Classes, clock: FeedClock) -> dict[str, str]:
    reads = formula.reads
    columns = (*reads.covariates, *reads.outcomes)
    metadata = {
        "covariates": _listed(own.name for own in reads.covariates),
        "probabilities": _listed(f"p_{name}" for name in classes.names),
        "optional": _listed(own.name for own in columns if own.optional),
        "levels": json.dumps({own.name: own.levels for own in columns if own.levels}),
    }
    if formula.recursion:
        metadata |= {"classes": _listed(reads.classes.names), "outcomes": _listed(own.name for own in reads.outcomes)}
    if clock.origin:
        metadata["time_origin"] = str(clock.origin)
    return metadata


def _listed(names: Iterable[str]) -> str:
    """One line of CSV, which quotes a name with a comma."""
    csv.writer(line := io.StringIO()).writerow(names)
    return line.getvalue().removesuffix("\r\n")
