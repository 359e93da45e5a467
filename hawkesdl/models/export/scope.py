"""The nodes of an ONNX graph, or of one of its subgraphs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

Shape = Sequence[int | str]


class Value(NamedTuple):
    """A tensor of the graph, as (rows, width)."""

    name: str
    dtype: np.dtype
    width: int


class Scope:
    """A subgraph may read the values of the `outer` scope."""

    def __init__(self, outer: "Scope | None" = None) -> None:
        self._numbers: Iterator[int] = outer._numbers if outer else count()
        self._inputs, self._nodes, self._constants = list[ValueInfoProto](), list[NodeProto](), list[TensorProto]()
        self._known = dict[str | bytes, str]()

    def input(self, name: str, dtype: Any, *shape: int | str) -> str:
        self._inputs.append(_declared(name, dtype, shape))
        return name

    def node(self, operator: str, *inputs: str | np.ndarray | list[int], **attributes: Any) -> str:
        """The name of its output. An input is a name or a constant."""
        names = [given if isinstance(given, str) else self._constant(np.asarray(given)) for given in inputs]
        if (key := repr((operator, names, attributes))) not in self._known:
            self._known[key] = self._add(operator, names, 1, attributes)[0]
        return self._known[key]

    def cast(self, value: Value, dtype: Any) -> str:
        if value.dtype == dtype:
            return value.name
        return self.node("Cast", value.name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def choose(self, condition: Value, chosen: Callable[["Scope"], Value], other: Value) -> Value:
        """For one row. `chosen` is computed only if the condition holds."""
        then, otherwise = Scope(self), Scope(self)
        branches = {"then_branch": then.subgraph([chosen(then)]), "else_branch": otherwise.subgraph([other])}
        return other._replace(
            name=self._add("If", [self.node("Squeeze", self.cast(condition, bool), [0])], 1, branches)[0]
        )

    def scan(self, step: Callable[["Scope", Value, Value], list[Value]], state: Value, rows: Value) -> list[Value]:
        """`step` takes a state and one row, and gives the next state and some results.

        Returns the last state, and each result for all rows.
        """
        body = Scope(self)
        given = [v._replace(name=body.input(self._new_name(), v.dtype, 1, v.width)) for v in (state, rows)]
        after, *results = step(body, *given)
        attributes = {"body": body.subgraph([after, *results]), "num_scan_inputs": 1}
        inputs = [state.name, self.node("Unsqueeze", rows.name, [1])]
        last, *stacks = self._add("Scan", inputs, 1 + len(results), attributes)
        names = [self.node("Squeeze", stack, [1]) for stack in stacks]
        return [value._replace(name=name) for value, name in zip([after, *results], [last, *names], strict=True)]

    def subgraph(self, outputs: Sequence[Value]) -> GraphProto:
        return self.graph({self._new_name(): (value.name, value.dtype, (1, value.width)) for value in outputs})

    def graph(self, outputs: Mapping[str, tuple[str, Any, Shape]]) -> GraphProto:
        """outputs: by the names that they are to have, each one's present name, type and shape."""
        self._nodes += [helper.make_node("Identity", [present], [name]) for name, (present, *_) in outputs.items()]
        declared = [_declared(name, dtype, shape) for name, (_, dtype, shape) in outputs.items()]
        return helper.make_graph(self._nodes, self._new_name(), self._inputs, declared, self._constants)

    def _constant(self, values: np.ndarray) -> str:
        if (key := f"{values.dtype}{values.shape}".encode() + values.tobytes()) not in self._known:
            self._known[key] = self._new_name()
            self._constants.append(numpy_helper.from_array(values, self._known[key]))
        return self._known[key]

    def _add(self, operator: str, inputs: list[str], outputs: int, attributes: Mapping[str, Any]) -> list[str]:
        names = [self._new_name() for _ in range(outputs)]
        self._nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names

    def _new_name(self) -> str:
        return f"v{next(self._numbers)}"


def _declared(name: str, dtype: Any, shape: Shape) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
