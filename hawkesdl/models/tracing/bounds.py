"""Interval arithmetic. From the operations that give a value at one time come those that bound it over a stretch.

The bounds are further operations in the same table, so they need no interpreter of their own, and those that the upper
bound does not need are never run. They tighten as the stretch gets shorter.
"""

from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from hawkesdl.models.tracing.table import Kind, Lines, Operation, Table
from hawkesdl.models.tracing.traced import Traced, apply, linear, record

_RISING = {Kind.ADD, Kind.MAXIMUM, Kind.MINIMUM, Kind.FLOOR, Kind.RINT, Kind.SINGLE, Kind.SQRT, Kind.EXP, Kind.LOG}
_RISING |= {Kind.TANH, Kind.SIGMOID, Kind.ERF, Kind.SUM, Kind.HIGHEST}
_VALLEYS = {Kind.ABS: 0.0, Kind.SILU: -1.278464542761074, Kind.GELU: -0.751791524693564}  # where each is lowest
_NEVER_NEGATIVE = {Kind.ABS, Kind.SQRT, Kind.EXP, Kind.SIGMOID, Kind.LESS, Kind.LESS_EQUAL, Kind.EQUAL}
_KEEPS_SIGN = _RISING - {Kind.LOG} | {Kind.MULTIPLY, Kind.DIVIDE}
_PROBES, _MARGIN = 8, 2
_OLDEST = 1e3  # an age, in lengths of a stretch, from which its probes are as good as evenly spaced


class Interval(NamedTuple):
    """positive: it is known never to be negative."""

    low: Any
    high: Any
    positive: bool = False

    @property
    def is_point(self) -> bool:
        return np.array_equal(self.low.slots, self.high.slots)


def upper_bound(value: Traced, time: Traced, start: Traced, end: Traced) -> Traced:
    """Of `value`, for every `time` from `start` to `end`."""
    table = value.table
    lows, highs, positive = np.arange(table.size), np.arange(table.size), _never_negative(table)
    lows[time.slots], highs[time.slots] = start.slots, end.slots

    def interval(slots: np.ndarray, dtype: Any) -> Interval:
        return Interval(Traced(table, lows[slots], dtype), Traced(table, highs[slots], dtype), positive[slots].all())

    for operation in _between(time, value):
        operands = [interval(slots, np.float32 if operation.single else float) for slots in operation.operands]
        if operation.lines:
            low, high = _along_lines(operation, operation.lines, operands[0], interval(operation.lines.heights, float))
        else:
            low, high = _bounds(operation, *operands)
        lows[operation.results], highs[operation.results] = low.slots, high.slots
    return value.with_slots(highs[value.slots])


def can_be_bounded(value: Traced, time: Traced) -> bool:
    """No bound can be derived through a function that could not be traced."""
    return not any(operation.kind is Kind.CALL for operation in _between(time, value))


def probed_bound(rate: Traced, time: Traced, start: Traced, end: Traced, age: Traced) -> Any:
    """A likely bound: the highest rate at several times, with their largest step and a margin on top.

    age: of the latest event, at `start`. The times are evenly spaced in its log, as rates change fastest at first.
    """
    length = end - start
    age = np.maximum(np.minimum(age, _OLDEST * length), 1e-300)
    times = start + age * np.expm1(np.linspace(0, 1, _PROBES) * np.log1p(length / age))
    logs = np.log(np.stack([_at(rate, time, other).typed(float) for other in times]).clip(1e-300))
    return _MARGIN * np.exp(logs.max(0) + abs(logs[1:] - logs[:-1]).max(0))


def _between(time: Traced, value: Traced) -> list[Operation]:
    """The operations through which the time reaches the value, in order."""
    table = value.table
    return [table.operations[at] for at in sorted(table.needed_for(value.slots) & table.affected_by(time.slots))]


def _never_negative(table: Table) -> np.ndarray:
    """For each slot, whether that follows from the operations alone."""
    positive = table.constants & (table.values[: table.size] >= 0)
    for operation in table.operations:
        signs = [positive[slots].all() for slots in operation.operands]
        if operation.lines:
            known = positive[operation.lines.heights].all()
        elif operation.matrix is not None:
            known = all(signs) and (operation.matrix >= 0).all()
        elif operation.kind is Kind.WHERE:
            known = all(signs[1:])
        else:
            enough = any if operation.kind is Kind.MAXIMUM else all
            known = operation.kind in _NEVER_NEGATIVE or (operation.kind in _KEEPS_SIGN and enough(signs))
        positive[operation.results] = known
    return positive


def _bounds(operation: Operation, *operands: Interval) -> tuple[Any, Any]:
    kind, first, last = operation.kind, operands[0], operands[-1]
    again = partial(_again, operation)
    if kind in (Kind.SQRT, Kind.LOG) and not first.positive:
        return again(first.low.clip(0)), again(first.high)
    if kind in _RISING:
        return again(*(operand.low for operand in operands)), again(*(operand.high for operand in operands))
    if kind in _VALLEYS:
        return again(np.minimum(first.low.clip(_VALLEYS[kind]), first.high)), np.maximum(*map(again, first[:2]))
    match kind:
        case Kind.SUBTRACT:
            return first.low - last.high, first.high - last.low
        case Kind.MULTIPLY:
            return _product(first, last)
        case Kind.DIVIDE:
            return _quotient(first, last)
        case Kind.LESS | Kind.LESS_EQUAL | Kind.EQUAL:
            return _comparison(operation, first, last)
        case Kind.WHERE:
            conditions, chosen = _ends(first), operands[1]
            lows = [np.where(condition, chosen.low, last.low) for condition in conditions]
            highs = [np.where(condition, chosen.high, last.high) for condition in conditions]
            return reduce(np.minimum, lows), reduce(np.maximum, highs)
        case Kind.SIN:
            middle, radius = np.sin((first.low + first.high) / 2), (first.high - first.low) / 2
            return (middle - radius).clip(-1), (middle + radius).clip(None, 1)
        case Kind.LINEAR if operation.matrix is not None:
            return _linear(first, operation.matrix[:-1], operation.matrix[-1])
    raise NotImplementedError(f"{kind.name} has no bounds.")


def _comparison(operation: Operation, left: Interval, right: Interval) -> tuple[Any, Any]:
    itself = operation.operands[0] == operation.operands[1]  # the answer is then the same for any value
    left_high, right_high = (np.where(itself, side.low, side.high) for side in (left, right))
    if operation.kind is Kind.EQUAL:
        certain = (left.low == right_high) & (left_high == right.low)
        return certain, ~((left.low > right_high) | (right.low > left_high))
    return _again(operation, left_high, right.low), _again(operation, left.low, right_high)


def _again(operation: Operation, *operands: Traced) -> Any:
    """The same operation on other operands."""
    if operation.group:
        groups = operands[0].reshape(-1, operation.group)
        return groups.sum(1) if operation.kind is Kind.SUM else groups.max(1)
    return apply(operation.kind, *operands)


def _ends(interval: Interval) -> list[Any]:
    return [interval.low] if interval.is_point else [interval.low, interval.high]


def _is_negative_constant(interval: Interval) -> bool:
    return interval.low.table.is_constant(interval.low.slots) and bool((interval.low.example <= 0).all())


def _product(left: Interval, right: Interval) -> tuple[Any, Any]:
    if left.is_point:
        left, right = right, left
    if right.positive and (left.positive or right.is_point):
        return left.low * right.low, left.high * right.high
    if _is_negative_constant(right):
        return left.high * right.low, left.low * right.low
    corners = [one * other for one in _ends(left) for other in _ends(right)]
    return reduce(np.minimum, corners), reduce(np.maximum, corners)


def _quotient(top: Interval, bottom: Interval) -> tuple[Any, Any]:
    if bottom.positive and bottom.is_point:
        return top.low / bottom.low, top.high / bottom.low
    corners = [one / other for one in _ends(top) for other in _ends(bottom)]
    pole = False if bottom.positive or bottom.is_point else (bottom.low <= 0) & (bottom.high >= 0)
    return np.where(pole, -np.inf, reduce(np.minimum, corners)), np.where(pole, np.inf, reduce(np.maximum, corners))


def _linear(values: Interval, matrix: np.ndarray, bias: np.ndarray) -> tuple[Any, Any]:
    if (matrix >= 0).all():
        return linear(values.low, matrix, bias), linear(values.high, matrix, bias)
    moving = values.low.slots != values.high.slots
    middle = linear(values.low + values.high, matrix / 2, bias)
    radius = linear(values.high[moving] - values.low[moving], np.abs(matrix[moving]) / 2)
    return middle - radius, middle + radius


def _along_lines(operation: Operation, lines: Lines, places: Interval, heights: Interval) -> tuple[Any, Any]:
    table, example = places.low.table, places.low.table.values[operation.results]

    def along(kind: Kind, heights: Traced, *places: Traced) -> Any:
        slots = [place.slots for place in places]
        return record(table, example, kind, *slots, lines=lines._replace(heights=heights.slots))

    rising = table.is_constant(lines.heights) and (np.diff(table.values[lines.heights]) >= 0).all()
    if rising or places.is_point:
        return along(operation.kind, heights.low, places.low), along(operation.kind, heights.high, places.high)
    return -along(Kind.PEAK, -heights.low, *places[:2]), along(Kind.PEAK, heights.high, *places[:2])


def _at(value: Traced, time: Traced, other: Traced) -> Any:
    """`value`, computed from the `other` time."""
    table, slots = value.table, np.arange(value.table.size)
    slots[time.slots] = other.slots
    for operation in _between(time, value):
        lines = operation.lines and operation.lines._replace(heights=slots[operation.lines.heights])
        moved = replace(operation, operands=tuple(slots[operand] for operand in operation.operands), lines=lines)
        slots[operation.results] = table.add(moved, table.values[operation.results])
    return value.with_slots(slots[value.slots])
