"""Interval arithmetic behind NumPy's own functions, so that the code that computes a formula also bounds it."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

Ends = tuple[Any, Any]


class Interval(NDArrayOperatorsMixin):
    """Arrays of closed ranges. A truth value is 0 or 1, so an undecided comparison is the range [0, 1]."""

    def __init__(self, low: Any, high: Any) -> None:
        # An end that cannot be computed, such as inf - inf, could be anything.
        self.low, self.high = np.fmax(low, -np.inf, dtype=float), np.fmin(high, np.inf, dtype=float)

    @classmethod
    def of(cls, value: Any) -> "Interval":
        return value if isinstance(value, cls) else cls(value, value)

    def __bool__(self) -> bool:
        raise TypeError("A range is neither true nor false.")

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("A range is not an array.")

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self.__array_function__(function, (), inputs, options) if method == "__call__" else NotImplemented

    def __array_function__(self, function: Any, _: Any, inputs: tuple, options: dict) -> Any:
        if function not in RULES or options:
            return NotImplemented
        return Interval(*RULES[function](*map(Interval.of, inputs)))


def _hull(*values: Any) -> Ends:
    return reduce(np.minimum, values), reduce(np.maximum, values)


def _increasing(function: Callable[..., Any]) -> Callable[..., Ends]:
    return lambda *ranges: (function(*(x.low for x in ranges)), function(*(x.high for x in ranges)))


def _multiply(x: Interval, y: Interval) -> Ends:
    # An infinite end is never reached, so 0 times it is 0.
    return _hull(*(np.where((a == 0) | (b == 0), 0, a * b) for a in (x.low, x.high) for b in (y.low, y.high)))


def _divide(x: Interval, y: Interval) -> Ends:
    spans_zero = (y.low < 0) & (y.high >= 0)
    inverse = Interval(np.where(spans_zero, -np.inf, 1 / y.high), np.where(spans_zero, np.inf, 1 / (y.low + 0.0)))
    return _multiply(x, inverse)


def _absolute(x: Interval) -> Ends:
    return np.maximum(np.maximum(x.low, -x.high), 0), np.maximum(-x.low, x.high)


def _power(x: Interval, y: Interval) -> Ends:
    if y.low.ndim == 0 and y.low == y.high and float(y.low).is_integer():
        if y.low < 0:
            return _divide(Interval.of(1), x**-y.low)
        base = x if y.low % 2 else abs(x)
        return base.low**y.low, base.high**y.low
    # A negative base has a value only at whole exponents, and then of either sign.
    size = abs(x)
    low, high = _hull(*(a**b for a in (size.low, size.high) for b in (y.low, y.high)))
    return np.where(x.low < 0, -high, low), high


def _wave(function: np.ufunc, peak: float) -> Callable[[Interval], Ends]:
    def rule(x: Interval) -> Ends:
        def reaches(phase: float) -> Any:
            return np.floor((x.high - phase) / (2 * np.pi)) >= np.ceil((x.low - phase) / (2 * np.pi))

        low, high = _hull(function(x.low), function(x.high))
        return np.where(reaches(peak + np.pi), -1, low), np.where(reaches(peak), 1, high)

    return rule


def _tangent(x: Interval) -> Ends:
    one_branch = np.floor(x.low / np.pi + 0.5) == np.floor(x.high / np.pi + 0.5)
    return np.where(one_branch, np.tan(x.low), -np.inf), np.where(one_branch, np.tan(x.high), np.inf)


def _remainder(x: Interval, y: Interval) -> Ends:
    one_period = (y.low == y.high) & (y.low > 0) & (x.low // y.low == x.high // y.low)
    return (
        np.where(one_period, x.low % y.low, np.minimum(y.low, 0)),
        np.where(one_period, x.high % y.low, np.maximum(y.high, 0)),
    )


def _equal(x: Interval, y: Interval) -> Ends:
    return (x.low >= y.high) & (x.high <= y.low), (x.low <= y.high) & (x.high >= y.low)


def _where(condition: Interval, x: Interval, y: Interval) -> Ends:
    false = condition == 0
    low, high = _hull(x.low, x.high, y.low, y.high)
    cases = [false.high == 0, false.low == 1]
    return np.select(cases, [x.low, y.low], low), np.select(cases, [x.high, y.high], high)


def _ends(x: Any) -> Ends:
    return x.low, x.high


def _on_positives(function: np.ufunc, floor: float = 0) -> Callable[[Interval], Ends]:
    return lambda x: (function(np.maximum(x.low, floor)), function(x.high))


_MONOTONE = (np.add, np.positive, np.exp, np.expm1, np.tanh, np.sinh, np.arctan, np.floor, np.ceil, np.sign)
RULES: dict[Any, Callable[..., Ends]] = {
    **{function: _increasing(function) for function in (*_MONOTONE, np.minimum, np.maximum, np.clip, np.logaddexp)},
    np.subtract: lambda x, y: (x.low - y.high, x.high - y.low),
    np.negative: lambda x: (-x.high, -x.low),
    np.multiply: _multiply,
    np.divide: _divide,
    np.floor_divide: lambda x, y: _ends(np.floor(x / y)),
    np.remainder: _remainder,
    np.power: _power,
    np.square: lambda x: _ends(x**2),
    np.absolute: _absolute,
    np.sqrt: _on_positives(np.sqrt),
    np.log: _on_positives(np.log),
    np.log1p: _on_positives(np.log1p, -1),
    np.cosh: lambda x: _increasing(np.cosh)(abs(x)),
    np.sin: _wave(np.sin, np.pi / 2),
    np.cos: _wave(np.cos, 0),
    np.tan: _tangent,
    np.less: lambda x, y: (x.high < y.low, x.low < y.high),
    np.less_equal: lambda x, y: (x.high <= y.low, x.low <= y.high),
    np.greater: lambda x, y: _ends(y < x),
    np.greater_equal: lambda x, y: _ends(y <= x),
    np.equal: _equal,
    np.not_equal: lambda x, y: _ends(1 - (x == y)),
    np.logical_and: lambda x, y: _ends(np.minimum(x != 0, y != 0)),
    np.logical_or: lambda x, y: _ends(np.maximum(x != 0, y != 0)),
    np.where: _where,
}
