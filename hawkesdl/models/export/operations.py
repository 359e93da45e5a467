"""Traced code as nodes of ONNX. The code sees one row, and the nodes work on any number of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hawkesdl.errors import ConfigError
from hawkesdl.models.export.scope import Scope, Value
from hawkesdl.models.tracing.table import Kind, Lines, Operation, Table, merged
from hawkesdl.models.tracing.traced import Traced, slots_of

_COMPARISONS = {Kind.LESS: "Less", Kind.LESS_EQUAL: "LessOrEqual", Kind.EQUAL: "Equal"}
_OPERATORS = _COMPARISONS | {
    Kind.ADD: "Add",
    Kind.SUBTRACT: "Sub",
    Kind.MULTIPLY: "Mul",
    Kind.DIVIDE: "Div",
    Kind.MAXIMUM: "Max",
    Kind.MINIMUM: "Min",
    Kind.ABS: "Abs",
    Kind.FLOOR: "Floor",
    Kind.RINT: "Round",
    Kind.SQRT: "Sqrt",
    Kind.EXP: "Exp",
    Kind.LOG: "Log",
    Kind.TANH: "Tanh",
    Kind.SIGMOID: "Sigmoid",
    Kind.ERF: "Erf",
    Kind.SIN: "Sin",
}
_SINGLE_ONLY = Kind.ERF, Kind.GELU  # in ONNX Runtime


def write(scope: Scope, function: Callable[..., Sequence[Any]], *inputs: Value) -> list[Value]:
    """Trace a function of one row of each input, and add the nodes that give its results."""
    table = Table()
    given = [Traced.given(table, np.zeros(value.width, value.dtype)) for value in inputs]
    results = [(slots_of(table, result).ravel(), result.dtype) for result in function(*given)]
    writer = _Writer(scope, table)
    for value, array in zip(inputs, given, strict=True):
        writer.register(value, array.slots)
    for batch in table.batches(table.needed_for(np.concatenate([slots for slots, _ in results]))):
        for operation in merged(batch):
            writer.register(writer.result_of(operation), operation.results)
    return [Value(writer.gathered(slots, dtype), dtype, len(slots)) for slots, dtype in results]


class _Writer:
    """It knows in which value, and in which of its columns, each slot is."""

    def __init__(self, scope: Scope, table: Table) -> None:
        self.scope, self.table, self.node = scope, table, scope.node
        self._values, (self._owners, self._columns) = list[Value](), np.zeros((2, table.size), np.int64)

    def register(self, value: Value, slots: np.ndarray) -> None:
        self._owners[slots], self._columns[slots] = len(self._values), np.arange(len(slots))
        self._values.append(value)

    def gathered(self, slots: np.ndarray, dtype: Any) -> str:
        """These slots side by side. If all are constants, they have one row."""
        constant = self.table.constants[slots]
        with np.errstate(over="ignore"):
            constants = np.where(constant, self.table.values[slots], 0).astype(dtype)[None]
        if constant.all():
            return self.node("Identity", constants)
        slots = np.where(constant, slots[~constant][0], slots)
        owners, columns, parts, width = self._owners[slots], self._columns[slots], [], 0
        for owner in dict.fromkeys(owners.tolist()):
            value, first, stop = self._values[owner], columns[owners == owner].min(), columns[owners == owner].max() + 1
            if stop - first < value.width:
                value = value._replace(name=self.node("Slice", value.name, [first], [stop], [1]))
            parts.append(self.scope.cast(value, dtype))
            columns[owners == owner] += width - first
            width += stop - first
        name = parts[0] if len(parts) == 1 else self.node("Concat", *parts, axis=1)
        if not np.array_equal(columns, np.arange(width)):
            name = self.node("Gather", name, columns, axis=1)
        if not constant.any():
            return name
        if np.dtype(dtype) == bool:  # which ONNX Runtime's Where does not take
            return self.node("Or", self.node("And", name, ~constant), constants)
        return self.node("Where", constant, constants, name)

    def result_of(self, operation: Operation) -> Value:
        kind, width = operation.kind, len(operation.results)
        if kind is Kind.CALL:
            raise ConfigError(
                f"The model uses {' and '.join(sorted(self.table.untraced))}, which cannot be exported. Write that "
                "part with other operations, or score this fit in Python with `fit.stream()`."
            )
        dtype = np.dtype(np.float32 if operation.single or kind in _SINGLE_ONLY else float)
        name = self._nodes_of(operation, dtype)
        return Value(name, np.dtype(bool) if kind in _COMPARISONS else dtype, width)

    def _nodes_of(self, operation: Operation, dtype: np.dtype) -> str:
        kind, node, first = operation.kind, self.node, operation.operands[0]
        if operation.lines:
            along = self._lookup if kind is Kind.LOOKUP else self._interp
            heights = along(self.gathered(first, float), operation.lines)
            return self.scope.cast(Value(heights, np.dtype(float), 0), dtype)
        operands = operation.operands
        if any(len(np.unique(slots)) > 1 for slots in operands):  # then the others are broadcast
            operands = tuple(slots[:1] if (slots == slots[0]).all() else slots for slots in operands)
        if kind is Kind.WHERE:
            return node("Where", self.gathered(operands[0], bool), *(self.gathered(s, dtype) for s in operands[1:]))
        values, *others = (self.gathered(slots, dtype) for slots in operands)
        if operation.matrix is not None:
            pruned = operation.single & (np.abs(operation.matrix) < 1e-20)  # their products would be subnormal
            matrix = np.where(pruned, 0, operation.matrix)
            return node("Add", node("MatMul", values, matrix[:-1]), matrix[-1])
        if operation.group:
            groups = node("Reshape", values, [0, len(operation.results), operation.group])
            if kind is Kind.SUM:
                return node("ReduceSum", groups, [2], keepdims=0)
            return node("ReduceMax", groups, axes=[2], keepdims=0)
        match kind:
            case Kind.SINGLE:  # older runtimes drop two casts in a row, and the rounding with them
                return node("Neg", node("Neg", values)) if self._any_double(first) else values
            case Kind.SILU:
                return node("Mul", values, node("Sigmoid", values))
            case Kind.GELU:
                half = node("Mul", values, np.array(0.5, dtype))
                return node("Add", half, node("Mul", half, node("Erf", node("Mul", values, np.array(0.5**0.5, dtype)))))
        return node(_OPERATORS[kind], values, *others)

    def _any_double(self, slots: np.ndarray) -> bool:
        return any(self._values[owner].dtype == float for owner in set(self._owners[slots].tolist()))

    def _heights_at(self, lines: Lines, knots: str) -> str:
        if self.table.is_constant(lines.heights):
            return self.node("Gather", self.table.values[lines.heights], knots)
        return self.node("GatherElements", self.gathered(lines.heights, float), knots, axis=1)

    def _lookup(self, places: str, lines: Lines) -> str:
        node, whole = self.node, self.scope.cast(Value(places, np.dtype(float), 0), np.int64)
        within = node("Min", node("Max", whole, np.zeros((), np.int64)), (lines.sizes - 1).astype(np.int64))
        return self._heights_at(lines, node("Add", within, lines.firsts.astype(np.int64)))

    def _interp(self, places: str, lines: Lines) -> str:
        node, sizes, lasts = self.node, lines.sizes.astype(np.int64), (lines.firsts + lines.sizes - 1).astype(np.int64)
        places = node("Min", node("Max", places, lines.knots[lines.firsts]), lines.knots[lasts])
        knot = node("Identity", lines.firsts.astype(np.int64))
        while (sizes > 1).any():  # a binary search, for all lines at once
            later, sizes = node("Add", knot, sizes // 2), sizes - sizes // 2
            knot = node("Where", node("LessOrEqual", node("Gather", lines.knots, later), places), later, knot)
        height = self._heights_at(lines, knot)
        following = node("Min", node("Add", knot, np.ones((), np.int64)), lasts)
        rise = node("Sub", self._heights_at(lines, following), height)
        gaps = np.diff(lines.knots, append=0)
        slope = node("Div", rise, node("Gather", np.where(gaps > 0, gaps, 1), knot))
        return node("Add", height, node("Mul", slope, node("Sub", places, node("Gather", lines.knots, knot))))
