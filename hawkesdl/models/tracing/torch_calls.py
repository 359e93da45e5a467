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
_SPREADS = 1, 4


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


# These only rearrange their first argument, so they are run on its slots.
_MOVES = _names(
    "T alpha_dropout broadcast_to cat chunk clone column_stack concat concatenate contiguous data detach diag "
    "diag_embed diagonal dropout dropout1d dropout2d expand expand_as flatten flip gather getitem hstack index_select "
    "mT moveaxis movedim narrow pad permute ravel repeat repeat_interleave reshape reshape_as roll select split "
    "squeeze stack swapaxes t tensor_split tile transpose tril triu unbind unflatten unfold unsqueeze view view_as "
    "vstack"
)
# These are affine, so their matrix is read off from what they give for each unit vector.
_AFFINE = _names(
    "adaptive_avg_pool1d adaptive_avg_pool2d avg_pool1d avg_pool2d batch_norm conv1d conv2d conv_transpose1d diff "
    "interpolate"
)
_CASTS = _names("bool cpu double float int long to type type_as")
_WRITES = _names("copy fill setitem")
# These read only the shape and type of their first argument.
_SHAPES_ONLY = _names(
    "device dim dtype element_size empty_like full_like hash is_complex is_contiguous is_cpu is_cuda is_floating_point "
    "is_nested is_sparse layout len ndim ndimension nelement new_empty new_full new_ones new_tensor new_zeros numel "
    "ones_like repr requires_grad shape size stride zeros_like"
)
_READS_VALUES = _names("__array__ __bool__ __float__ __index__ __int__ allclose equal item numpy tolist")
_UNFILLED = _names("empty empty_like new_empty")
_ALIASES = {"axis": "dim", "keepdims": "keepdim"}


class Untraceable(Exception):
    """Its message names the operation."""


def call(function: Callable[..., Any], *arguments: Any, device: torch.device, by_row: bool = False) -> Any:
    """Call a function of tensors on arrays, or tuples of them. If any are traced, so are its results.

    A function that cannot be traced becomes one operation, which torch carries out.
    by_row: it maps each row of one matrix to a row of another, so torch may take the rows of several calls at once.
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
    except Exception as error:  # a fault that is the function's own comes again below
        table.untraced.add(f"code that raises {type(error).__name__} on random inputs")

    def in_torch(values: np.ndarray) -> np.ndarray:
        if by_row:
            return call(function, values.astype(examples[0].dtype).reshape(-1, width), device=device).ravel()
        return flattened(call(function, *refilled(examples, values), device=device))

    results, width = call(function, *examples, device=device), examples[0].shape[-1] if by_row else 0
    operands = np.concatenate([slots_of(table, argument).ravel() for argument in leaves(arguments)])
    return refilled(results, record(table, flattened(results), Kind.CALL, operands, function=in_torch, group=width))


def _check(function: Callable[..., Any], examples: Any, device: torch.device) -> None:
    """Trace it on two random inputs. What bypassed the recorder then shows as a difference between the tables.

    The second is wide, to get past thresholds. Its values may overflow, so they are not compared with torch's.
    """
    rng, traces = np.random.default_rng(0), []

    def probe(table: Table, spread: float, like: np.ndarray) -> Traced:
        values = rng.normal(0, spread, like.shape).astype(like.dtype) if like.dtype.kind == "f" else like
        return Traced.given(table, values)

    for spread in _SPREADS:
        table = Table()
        arguments = mapped(partial(probe, table, spread), examples)
        results = _Recorder(table, device, checks=spread == 1).trace(function, arguments)
        slots = [operation.reads for operation in table.operations] + [result.slots for result in leaves(results)]
        traces.append(flattened([table.values[: table.size][table.constants], slots]).tobytes())
    if traces[0] != traces[1]:
        raise Untraceable("code that runs outside Python's torch functions, or that draws random numbers")


class _Recorder(TorchFunctionMode):
    """Each storage that depends on the arguments has a twin that holds its slots, so a write reaches all of its views.

    checks: compare each traced function with torch's own result.
    """

    def __init__(self, table: Table, device: torch.device, checks: bool) -> None:
        super().__init__()
        self.table, self.device, self.checks = table, device, checks
        # By the storage's address. The tensor is kept too, lest another take that address.
        self._twins: dict[int, tuple[Tensor, Tensor | Untraceable]] = {}

    def trace(self, function: Callable[..., Any], arguments: Any) -> Any:
        tensors = mapped(lambda array: torch.tensor(example_of(array), device=self.device), arguments)
        for tensor, array in zip(leaves(tensors), leaves(arguments), strict=True):
            self._store(tensor, torch.tensor(slots_of(self.table, array)))
        with torch.no_grad(), np.errstate(all="ignore"), self:
            results = function(*tensors)
        return mapped(self._traced, results)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        full_name = (func.__self__ if func.__name__ == "__get__" else func).__name__
        name = full_name.strip("_")
        if name in _UNFILLED:
            return func(*args, **kwargs).zero_()  # so that every trace has the same constants
        read = args[1:] if name in _SHAPES_ONLY else args[:1] if name in _CASTS or name.endswith("_as") else args
        if not self._any_depends([read, list(kwargs.values())]):
            return func(*args, **kwargs)
        if full_name in _READS_VALUES:
            raise Untraceable("a branch on a tensor's values")
        try:
            if name in _WRITES or full_name == f"{name}_":
                self._follow(args[0])
            if name in _WRITES:
                return self._write(func, args)
            if name in _MOVES and (name.endswith("_as") or not self._any_depends([args[1:], list(kwargs.values())])):
                return self._move(name, func, args, kwargs)
            return self._compute(name, func, args, kwargs)
        except Untraceable:
            raise
        except Exception as error:
            raise Untraceable(f"the operation {name!r}") from error

    def _write(self, func: Any, args: Any) -> Any:
        target, *index, value = args
        values = self._array(value if isinstance(value, Tensor) else torch.tensor(value, dtype=target.dtype))
        values = _converted(values, target)
        if self._any_depends(index):
            filled = np.where(self._mask(index[0], target), values.reshape(()), self._traced(target))
            self._store(target, torch.tensor(slots_of(self.table, filled)))
        else:
            self._twin(target)[_on_cpu(index[0]) if index else ...] = torch.tensor(slots_of(self.table, values))
        result = func(*args)
        self._compare(target)
        return result

    def _mask(self, index: Tensor, target: Tensor) -> Traced:
        if index.dtype != torch.bool:
            raise IndexError("the index is traced")
        return self._traced(index).reshape(*index.shape, *[1] * (target.ndim - index.ndim))

    def _move(self, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        named = {key: _on_cpu(value) for key, value in kwargs.items()}
        if name == "pad" and kwargs.get("value"):
            named["value"] = int(self._twin(args[0].new_tensor(kwargs["value"])))
        twins = func(mapped(self._twin, args[0]), *_on_cpu(args[1:]), **named)
        results = func(*args, **kwargs)
        for result, twin in zip(leaves(results), leaves(twins), strict=True):
            if not self._depends(result):  # a view needs no twin of its own
                self._store(result, twin)
            self._compare(result)
        return results

    def _compute(self, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        arrays = mapped(self._array, args)
        named = {_ALIASES.get(key, key): mapped(self._array, value) for key, value in kwargs.items()}
        results = func(*args, **kwargs)
        if name in _CASTS:
            if results is args[0]:
                return results
            found = arrays[0].astype(_as_array(results).dtype)
        elif name in _AFFINE:
            found = _affine(func, [arrays, list(named.values())], list(named))
        else:
            found = FUNCTIONS[name](*arrays, **named)
        tensors = [result for result in leaves(results) if result is not None]
        for result, array in zip(tensors, leaves(found)[: len(tensors)], strict=True):
            self._store(result, torch.tensor(slots_of(self.table, _converted(array, result))).reshape(result.shape))
        self._compare(tensors[0])
        for result in tensors[1:]:  # such as the positions of equal values, which often go unused
            if not self._agrees(result):
                self._twins[_address(result)] = result, Untraceable(f"a further result of {name!r}")
        return results

    def _agrees(self, tensor: Tensor) -> bool:
        if not self.checks:
            return True
        found, expected = self.table.values[self._twin(tensor).numpy()], _as_array(tensor).astype(float)
        return np.allclose(found, expected, _TOLERANCE, _TOLERANCE, equal_nan=True)

    def _compare(self, tensor: Tensor) -> None:
        if not self._agrees(tensor):
            raise ValueError("torch gives other values")

    def _depends(self, value: Any) -> bool:
        if isinstance(value, slice):
            return self._any_depends([value.start, value.stop, value.step])
        return isinstance(value, Tensor) and value.numel() > 0 and _address(value) in self._twins

    def _any_depends(self, values: Any) -> bool:
        return any(map(self._depends, leaves(values)))

    def _follow(self, tensor: Tensor) -> None:
        """Give a constant its twin, before something that depends on the arguments is written into it."""
        if tensor.numel() and not self._depends(tensor):
            self._twins[_address(tensor)] = tensor, self._twin(tensor.as_strided([_capacity(tensor)], [1], 0))

    def _store(self, tensor: Tensor, slots: Tensor) -> None:
        if tensor.numel():
            self._twins.setdefault(_address(tensor), (tensor, torch.zeros(_capacity(tensor), dtype=torch.int64)))
            self._twin(tensor).copy_(slots)

    def _twin(self, tensor: Tensor) -> Tensor:
        if not self._depends(tensor):
            return torch.tensor(self.table.constant(_as_array(tensor)))
        if isinstance(twin := self._twins[_address(tensor)][1], Untraceable):
            raise twin
        return twin.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def _traced(self, tensor: Tensor) -> Traced:
        return Traced(self.table, self._twin(tensor).numpy().copy(), _as_array(tensor).dtype)

    def _array(self, value: Any) -> Any:
        if self._depends(value):
            return self._traced(value)
        return _as_array(value).copy() if isinstance(value, Tensor) else value


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _capacity(tensor: Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.element_size()


def _converted(values: Any, like: Tensor) -> Any:
    """As a tensor of this type would hold them. A sum of two masks, say, is again a mask."""
    dtype = _as_array(like).dtype
    return values if dtype.kind == "f" or values.dtype == dtype else values.astype(dtype)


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
