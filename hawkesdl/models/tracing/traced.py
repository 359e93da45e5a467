"""An array whose values come later. NumPy's functions and operators on it add operations to its table.

Code that is traced never branches on an array's values, and never writes into an array.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from hawkesdl.models.tracing.table import Kind, Lines, Operation, Table

Axes = int | Sequence[int] | None

_erf = np.vectorize(math.erf, otypes=[float])
_ELEMENTWISE: dict[Kind, Callable[..., np.ndarray]] = {
    Kind.ADD: np.add,
    Kind.SUBTRACT: np.subtract,
    Kind.MULTIPLY: np.multiply,
    Kind.DIVIDE: np.divide,
    Kind.MAXIMUM: np.maximum,
    Kind.MINIMUM: np.minimum,
    Kind.LESS: np.less,
    Kind.LESS_EQUAL: np.less_equal,
    Kind.EQUAL: np.equal,
    Kind.WHERE: np.where,
    Kind.ABS: np.absolute,
    Kind.FLOOR: np.floor,
    Kind.RINT: np.rint,
    Kind.SINGLE: lambda values: values.astype(np.float32),
    Kind.SQRT: np.sqrt,
    Kind.EXP: np.exp,
    Kind.LOG: np.log,
    Kind.TANH: np.tanh,
    Kind.SIGMOID: lambda values: 1 / (1 + np.exp(-values)),
    Kind.SILU: lambda values: values / (1 + np.exp(-values)),
    Kind.GELU: lambda values: (values * (1 + _erf(values / math.sqrt(2))) / 2).astype(values.dtype),
    Kind.ERF: lambda values: _erf(values).astype(values.dtype),
    Kind.SIN: np.sin,
}
# The constant that leaves the other operand as it is, and the places where it may stand.
_NEUTRAL = {
    Kind.ADD: (0, (0, 1)),
    Kind.SUBTRACT: (0, (1,)),
    Kind.MULTIPLY: (1, (0, 1)),
    Kind.DIVIDE: (1, (1,)),
    Kind.MAXIMUM: (-np.inf, (0, 1)),
    Kind.MINIMUM: (np.inf, (0, 1)),
}


class Traced(NDArrayOperatorsMixin):
    """slots: in the array's own shape. dtype: what NumPy would give, though every slot holds a float64."""

    def __init__(self, table: Table, slots: Any, dtype: Any = float) -> None:
        self.table, self.slots, self.dtype = table, np.asarray(slots), np.dtype(dtype)
        self.shape, self.ndim, self.size = self.slots.shape, self.slots.ndim, self.slots.size

    @classmethod
    def given(cls, table: Table, example: np.ndarray) -> Any:
        return cls(table, table.given(example), example.dtype)

    @property
    def example(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(self.table.values[self.slots], self.dtype)

    def with_slots(self, slots: Any) -> Any:
        return Traced(self.table, slots, self.dtype)

    def typed(self, dtype: Any) -> Any:
        """As `astype`, but with no rounding: for values that already fit that type, or need no more precision."""
        return Traced(self.table, self.slots, dtype)

    def __len__(self) -> int:
        return len(self.slots)

    def __bool__(self) -> NoReturn:
        raise TypeError("A traced array has no values yet. Use np.where.")

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("A traced array has no values yet. To index an array with it, use `lookup`.")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc not in _FUNCTIONS:
            return NotImplemented
        return _FUNCTIONS[ufunc](*operands)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return _FUNCTIONS[function](*arguments, **options) if function in _FUNCTIONS else NotImplemented

    def __getitem__(self, key: Any) -> Any:
        return lookup(self, key) if isinstance(key, Traced) else self.with_slots(self.slots[key])

    def __iter__(self) -> Any:
        return map(self.with_slots, self.slots)

    def reshape(self, *shape: Any) -> Any:
        return self.with_slots(self.slots.reshape(*shape))

    def swapaxes(self, first: int, second: int) -> Any:
        return self.with_slots(self.slots.swapaxes(first, second))

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        """Only here is a number rounded to float32, so code that needs the last bit asks after each operation."""
        kind = np.dtype(dtype).kind
        if kind == "b":
            return self != 0
        if kind in "iu" and self.dtype.kind == "f":
            return np.where(self < 0, -np.floor(-self), np.floor(self)).typed(dtype)  # type: ignore[attr-defined]
        return apply(Kind.SINGLE, self) if dtype == np.float32 and self.dtype.kind == "f" else self.typed(dtype)

    def clip(self, low: Any = None, high: Any = None) -> Any:
        raised = self if low is None else np.maximum(self, low)
        return raised if high is None else np.minimum(raised, high)

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Any:
        return self._reduced(Kind.SUM, np.sum, axis, keepdims)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Any:
        return self._reduced(Kind.HIGHEST, np.max, axis, keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Any:
        total = self.sum(axis, keepdims)
        return total * (total.size / self.size)

    def _reduced(self, kind: Kind, function: Callable[..., Any], axis: Any, keepdims: bool) -> Any:
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        with np.errstate(all="ignore"):
            example = np.asarray(function(self.example, axes, keepdims=keepdims))
        slots = np.moveaxis(self.slots, axes, range(-len(axes), 0)).ravel()
        if slots.size == example.size:
            return Traced(self.table, slots.reshape(example.shape), example.dtype)
        return record(self.table, example, kind, slots, group=slots.size // max(example.size, 1))


def record(table: Table, example: np.ndarray, kind: Kind, *operands: np.ndarray, **details: Any) -> Any:
    """Add an operation on these slots, whose result on the table's example is `example`."""
    details.setdefault("single", example.dtype == np.float32)
    operation = Operation(kind, tuple(slots.ravel() for slots in operands), **details)
    return Traced(table, table.add(operation, example), example.dtype)


def table_of(*arrays: Any) -> Table | None:
    return next((array.table for array in arrays if isinstance(array, Traced)), None)


def slots_of(table: Table, values: Any, dtype: Any = None) -> np.ndarray:
    """A constant is first rounded to `dtype`, as NumPy rounds it."""
    return values.slots if isinstance(values, Traced) else table.constant(np.asarray(values, dtype))


def example_of(values: Any) -> Any:
    return values.example if isinstance(values, Traced) else values


def apply(kind: Kind, *operands: Any) -> Any:
    """An operation element by element, on any arrays or numbers."""
    examples, table = list(map(example_of, operands)), table_of(*operands)
    with np.errstate(all="ignore"):
        example = np.asarray(_ELEMENTWISE[kind](*examples))
        if table is None:
            return example
        dtype = np.result_type(*examples) if example.dtype == bool else example.dtype
        slots = np.broadcast_arrays(*(slots_of(table, operand, dtype) for operand in operands))
    if (same := _without_work(table, kind, slots)) is not None:
        return Traced(table, same, example.dtype)
    return record(table, example, kind, *slots, single=dtype == np.float32)


def _without_work(table: Table, kind: Kind, slots: Sequence[np.ndarray]) -> np.ndarray | None:
    """The slots that already hold the result, if any do."""
    if kind is Kind.WHERE and table.is_constant(slots[0]):
        return np.where(table.values[slots[0]], slots[1], slots[2])
    if kind is Kind.EXP and len(makers := table.makers_of(slots[0])) == 1:
        inner = table.operations[makers.pop()]
        if inner.kind is Kind.LOG and np.array_equal(inner.results, slots[0].ravel()):
            return inner.operands[0].reshape(slots[0].shape)
    neutral, places = _NEUTRAL.get(kind, (0, ()))
    for place in places:
        if table.is_constant(slots[place]) and (table.values[slots[place]] == neutral).all():
            return slots[1 - place]
    return None


def linear(values: Any, matrix: np.ndarray, bias: np.ndarray | None = None) -> Any:
    """`values @ matrix + bias`, for a constant matrix."""
    dtype, size = np.result_type(values.dtype, matrix), matrix.shape[1]
    whole = np.vstack([matrix, np.zeros(size) if bias is None else bias]).astype(dtype)
    if not isinstance(values, Traced) or not values.size:
        return example_of(values) @ whole[:-1] + whole[-1]
    with np.errstate(all="ignore"):
        rows = [
            record(values.table, row.example @ whole[:-1] + whole[-1], Kind.LINEAR, row.slots, matrix=whole)
            for row in values.reshape(-1, len(matrix))
        ]
    return np.concatenate(rows).reshape(*values.shape[:-1], size)


def lookup(array: Any, index: Any) -> Any:
    """`array[index]`, also where only the index is traced. A traced index that is out of range is clipped."""
    if not isinstance(index, Traced):
        return array[index]
    example = np.asarray(example_of(array)[index.example.astype(np.intp).clip(0, len(array) - 1)])
    columns, size = slots_of(index.table, array).reshape(len(array), -1).T, len(array)
    firsts = np.tile(size * np.arange(len(columns)), index.size)
    lines = Lines(np.arange(float(columns.size)) % size, columns.ravel(), firsts, np.full(len(firsts), size))
    return record(index.table, example, Kind.LOOKUP, index.slots.repeat(len(columns)), lines=lines)


def _interp(places: Traced, knots: Any, heights: Any) -> Any:
    knots, heights = np.asarray(knots, float), heights if isinstance(heights, Traced) else np.asarray(heights, float)
    example = np.asarray(np.interp(places.example, knots, example_of(heights)))
    firsts = np.zeros(places.size, np.intp)
    lines = Lines(knots, slots_of(places.table, heights), firsts, firsts + len(knots))
    return record(places.table, example, Kind.INTERP, places.slots, lines=lines)


def _matmul(left: Any, right: Any) -> Any:
    if right.ndim == 1:
        return (left @ right[:, None])[..., 0]
    if left.ndim == 1:
        return (left[None] @ right)[..., 0, :]
    if not isinstance(right, Traced) and right.ndim == 2:
        return linear(left, right)
    if not isinstance(left, Traced) and left.ndim == 2:
        return linear(right.swapaxes(-1, -2), left.T).swapaxes(-1, -2)
    return (left[..., None, :] * right.swapaxes(-1, -2)[..., None, :, :]).sum(-1)


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, Traced):
        sign = np.where(base < 0, np.where(exponent % 1 == 0, 1 - 2 * (exponent % 2), np.nan), 1)
        return np.where(exponent == 0, 1, sign * np.exp(exponent * np.log(abs(base))))
    if np.ndim(exponent):
        choices = (np.where(exponent == power, _power(base, power), 0) for power in np.unique(exponent).tolist())
        return reduce(np.add, choices)
    if 2 * exponent != round(2 * float(exponent)):
        return np.exp(exponent * np.log(base))
    if exponent < 0:
        return 1 / _power(base, -exponent)
    if exponent % 1:
        return np.sqrt(base) * _power(base, exponent // 1)
    if exponent % 2:
        return base * _power(base, exponent - 1)
    return np.square(_power(base, exponent // 2)) if exponent else np.ones(base.shape, base.dtype)


def _joined(join: Callable[..., np.ndarray], parts: Sequence[Any], *axis: int) -> Any:
    table = table_of(*parts)
    assert table is not None
    slots = join([slots_of(table, part) for part in parts], *axis)
    return Traced(table, slots, np.result_type(*(np.asarray(example_of(part)).dtype for part in parts)))


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{function: partial(apply, kind) for kind, function in _ELEMENTWISE.items()},
    **{join: partial(_joined, join) for join in (np.concatenate, np.column_stack, np.stack)},
    np.broadcast_to: lambda values, shape: values.with_slots(np.broadcast_to(values.slots, shape)),
    np.clip: Traced.clip,
    np.interp: _interp,
    np.matmul: _matmul,
    np.power: _power,
    np.negative: lambda values: values * -1,
    np.square: lambda values: abs(values) * abs(values),  # so that its bounds are never negative
    np.ceil: lambda values: -np.floor(-values),
    np.cos: lambda values: np.sin(values + math.pi / 2),
    np.expm1: lambda values: (np.exp(values.typed(float)) - 1).typed(np.result_type(values.dtype, np.float32)),
    np.log1p: lambda values: np.log(values.typed(float) + 1).typed(np.result_type(values.dtype, np.float32)),
    np.floor_divide: lambda values, divisor: np.floor(values / divisor),
    np.remainder: lambda values, period: values - period * np.floor(values / period),
    np.greater: lambda left, right: apply(Kind.LESS, right, left),
    np.greater_equal: lambda left, right: apply(Kind.LESS_EQUAL, right, left),
    np.not_equal: lambda left, right: ~apply(Kind.EQUAL, left, right),
    np.isnan: lambda values: values != values,
    np.bitwise_and: partial(apply, Kind.MINIMUM),
    np.bitwise_or: partial(apply, Kind.MAXIMUM),
    np.invert: lambda values: (1 - values).typed(bool),
}
