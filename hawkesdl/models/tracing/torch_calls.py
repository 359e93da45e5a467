"""Torch modules inside traced code. A module runs on the example, and each function that it calls is recorded.

`torch.export` would do this too, but takes seconds to load and to trace, where this takes milliseconds.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from hawkesdl.models.tracing.nested import flattened, leaves, mapped, refilled
from hawkesdl.models.tracing.table import Kind, Table
from hawkesdl.models.tracing.torch_functions import FUNCTIONS
from hawkesdl.models.tracing.traced import Traced, example_of, linear, record, slots_of, table_of

_TOLERANCE = 1e-3


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


# These only rearrange their first argument, so they are run on its slots.
_MOVES = _names(
    "T mT cat chunk clone column_stack concat concatenate contiguous data detach diag diag_embed diagonal dropout "
    "expand expand_as flatten flip gather getitem hstack index_select movedim narrow pad permute repeat "
    "repeat_interleave reshape reshape_as roll select split squeeze stack t tensor_split tile transpose tril triu "
    "unbind unflatten unfold unsqueeze view view_as vstack"
)
# These are affine, so their matrix is read off from what they give for each unit vector.
_AFFINE = _names("adaptive_avg_pool1d avg_pool1d batch_norm conv1d cumsum diff index_add")
_CASTS = _names("bool cpu double float int long to type type_as")
_WRITES = _names("copy fill setitem")
_SHAPES_ONLY = _names("empty_like full_like new_empty new_full new_ones new_tensor new_zeros ones_like zeros_like")
_READS_VALUES = _names("__array__ __bool__ __float__ __index__ __int__ allclose equal item numpy tolist")


class Untraceable(Exception):
    """Its message names the operation."""


def call(function: Callable[..., Any], *arguments: Any, device: torch.device) -> Any:
    """Call a function of tensors on arrays, or tuples of them. If any are traced, so are its results.

    A function that cannot be traced becomes one operation, which torch carries out.
    """
    table, examples = table_of(*leaves(arguments)), mapped(example_of, arguments)
    if table is None:
        with torch.no_grad():
            return mapped(_as_array, function(*mapped(partial(torch.tensor, device=device), arguments)))
    try:
        _check(function, examples, device)
        return _Recorder(table, device, checks=False).trace(function, arguments)
    except Untraceable as error:
        table.untraced.add(str(error))

    def in_torch(values: np.ndarray) -> np.ndarray:
        return flattened(call(function, *refilled(examples, values), device=device))

    results = call(function, *examples, device=device)
    operands = np.concatenate([slots_of(table, argument).ravel() for argument in leaves(arguments)])
    return refilled(results, record(table, flattened(results), Kind.CALL, operands, function=in_torch))


def _check(function: Callable[..., Any], examples: Any, device: torch.device) -> None:
    """Trace it on two random inputs. What bypassed the recorder then shows as a difference between the tables."""
    rng, traces = np.random.default_rng(0), []

    def probe(table: Table, like: np.ndarray) -> Traced:
        return Traced.given(table, rng.normal(size=like.shape).astype(like.dtype) if like.dtype.kind == "f" else like)

    for table in Table(), Table():
        results = _Recorder(table, device, checks=True).trace(function, mapped(partial(probe, table), examples))
        slots = [operation.reads for operation in table.operations] + [result.slots for result in leaves(results)]
        traces.append(flattened([table.values[: table.size][table.constants], slots]).tobytes())
    if traces[0] != traces[1]:
        raise Untraceable("code that runs outside Python's torch functions, or that draws random numbers")


class _Recorder(TorchFunctionMode):
    """Each tensor that depends on the arguments has a twin that holds its slots. A view of one has a view of the other.

    checks: compare each traced function with torch's own result.
    """

    def __init__(self, table: Table, device: torch.device, checks: bool) -> None:
        super().__init__()
        self.table, self.device, self.checks = table, device, checks
        # By id. The tensor is kept too, lest another take that id.
        self._twins: dict[int, tuple[Tensor, Tensor | Untraceable]] = {}

    def trace(self, function: Callable[..., Any], arguments: Any) -> Any:
        tensors = mapped(lambda array: torch.tensor(example_of(array), device=self.device), arguments)
        for tensor, array in zip(leaves(tensors), leaves(arguments), strict=True):
            self._twins[id(tensor)] = tensor, torch.tensor(slots_of(self.table, array))
        with torch.no_grad(), np.errstate(all="ignore"), self:
            results = function(*tensors)
        return mapped(self._traced, results)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not any(map(self._depends, leaves([args, list(kwargs.values())]))):
            return func(*args, **kwargs)
        full_name = (func.__self__ if func.__name__ == "__get__" else func).__name__
        name = full_name.strip("_")
        if full_name in _READS_VALUES:
            raise Untraceable("a branch on a tensor's values")
        arrays, named = mapped(self._array, args), {key: mapped(self._array, value) for key, value in kwargs.items()}
        if name in _WRITES:
            self._twins[id(args[0])] = args[0], self._twin(args[0])  # before it changes
        result = func(*args, **kwargs)
        changed = [args[0]] if name == "setitem" else [leaf for leaf in leaves(result) if isinstance(leaf, Tensor)]
        if not changed or name in _SHAPES_ONLY or (name in _CASTS and result is args[0]):
            return result
        try:
            if name in _WRITES:
                self._write(*args)
            elif name in _MOVES and not (name == "getitem" and self._depends(args[1])):
                self._move(name, func, args, kwargs, changed)
            else:
                self._compute(changed, self._results(name, func, arrays, named, changed[0]))
        except Exception as error:
            raise Untraceable(f"the operation {name!r}") from error
        return result

    def _write(self, target: Tensor, *index_and_value: Any) -> None:
        *index, value = index_and_value
        if any(map(self._depends, leaves(index))):
            raise IndexError("the index is traced")
        self._twin(target)[_on_cpu(index[0]) if index else ...] = self._twin(torch.as_tensor(value))
        self._compare(target)

    def _move(self, name: str, func: Any, args: Any, kwargs: Any, results: list[Tensor]) -> None:
        if not name.endswith("_as") and any(map(self._depends, leaves([args[1:], list(kwargs.values())]))):
            raise IndexError("an index is traced")
        twins = func(mapped(self._twin, args[0]), *_on_cpu(args[1:]), **{k: _on_cpu(v) for k, v in kwargs.items()})
        for result, twin in zip(results, leaves(twins), strict=True):
            self._twins[id(result)] = result, twin
            self._compare(result)

    def _results(self, name: str, func: Any, arrays: Any, named: Any, like: Tensor) -> Any:
        if name in _CASTS:
            return arrays[0].astype(_as_array(like).dtype) if isinstance(arrays[0], Traced) else arrays[0]
        if name == "getitem":
            return Traced(self.table, slots_of(self.table, arrays[0]), arrays[0].dtype)[arrays[1]]
        if name in _AFFINE:
            return _affine(func, [arrays, list(named.values())], list(named)).reshape(like.shape)
        return FUNCTIONS[name](*arrays, **named)

    def _compute(self, results: list[Tensor], arrays: Any) -> None:
        for result in results[len(leaves(arrays)) :]:
            self._twins[id(result)] = result, Untraceable("the positions of a maximum or a minimum")
        for result, array in zip(results, leaves(arrays), strict=False):
            slots = torch.tensor(slots_of(self.table, array)).reshape(result.shape)
            # A change in place goes into the twin that there is, and so reaches its views.
            twin = self._twin(result) if self._depends(result) else torch.empty_like(result, dtype=torch.int64).cpu()
            self._twins[id(result)] = result, twin.copy_(slots)
            self._compare(result)

    def _compare(self, tensor: Tensor) -> None:
        if self.checks:
            found, expected = self.table.values[self._twin(tensor).numpy()], _as_array(tensor).astype(float)
            if not np.allclose(found.clip(-1e29), expected.clip(-1e29), _TOLERANCE, _TOLERANCE, equal_nan=True):
                raise ValueError("torch gives other values")

    def _depends(self, value: Any) -> bool:
        return id(value) in self._twins

    def _twin(self, tensor: Tensor) -> Tensor:
        if not self._depends(tensor):
            return torch.tensor(self.table.constant(_as_array(tensor)))
        if isinstance(twin := self._twins[id(tensor)][1], Untraceable):
            raise twin
        return twin

    def _traced(self, tensor: Tensor) -> Traced:
        return Traced(self.table, self._twin(tensor).numpy().copy(), _as_array(tensor).dtype)

    def _array(self, value: Any) -> Any:
        if self._depends(value):
            return self._traced(value)
        return _as_array(value).copy() if isinstance(value, Tensor) else value


def _affine(func: Any, arguments: Any, names: list[str]) -> Any:
    """arguments: the positional ones, and those of the `names`."""
    traced = [leaf for leaf in leaves(arguments) if isinstance(leaf, Traced)]
    operands: Any = np.concatenate([array.reshape(-1) for array in traced])

    def at(values: np.ndarray) -> np.ndarray:
        replacements = iter(refilled([np.zeros(array.shape) for array in traced], values))

        def tensor(leaf: Any) -> Any:
            array = next(replacements) if isinstance(leaf, Traced) else leaf
            if not isinstance(array, np.ndarray):
                return array
            return torch.tensor(array, dtype=torch.float64 if array.dtype.kind == "f" else None)

        given, named = mapped(tensor, arguments)
        return _as_array(func(*given, **dict(zip(names, named, strict=True)))).ravel()

    bias = at(np.zeros(operands.size))
    matrix = np.array([at(unit) - bias for unit in np.eye(operands.size)])
    return linear(operands, matrix.astype(operands.dtype), bias)


def _on_cpu(values: Any) -> Any:
    return mapped(lambda leaf: leaf.cpu() if isinstance(leaf, Tensor) else leaf, values)


def _as_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()
