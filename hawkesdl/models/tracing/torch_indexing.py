"""Torch's functions that find positions or take them, as NumPy code that can be traced."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hawkesdl.models.tracing.traced import Traced, lookup


def getitem(values: Any, key: Any) -> Any:
    """Traced integers may index any axes, if no axis is added or skipped before them."""
    key = list(key) if isinstance(key, tuple) else [key]
    traced = {axis: index for axis, index in enumerate(key) if isinstance(index, Traced)}
    if any(index is None or index is ... for index in key) or any(index.dtype == bool for index in traced.values()):
        raise IndexError("the axes of the result are not known")
    if list(traced) == [0] and len(key) == 1:
        return lookup(values, _from_start(key[0], len(values)))
    zeros = [np.zeros(index.shape, int) if axis in traced else index for axis, index in enumerate(key)]
    positions = np.arange(values.size).reshape(values.shape)[tuple(zeros)]
    for axis, index in traced.items():
        # Indexing an array that counts along this axis shows which entry of the index each result takes.
        counting = np.indices((*values.shape[:axis], index.size, *values.shape[axis + 1 :]))[axis]
        entries = counting[(*zeros[:axis], np.arange(index.size).reshape(index.shape), *zeros[axis + 1 :])]
        stride = int(np.prod(values.shape[axis + 1 :]))
        positions = positions + stride * _from_start(index, values.shape[axis]).reshape(-1)[entries]
    return lookup(values.reshape(-1), positions)


def _from_start(index: Any, size: int) -> Any:
    return np.where(index < 0, index + size, index)


def gather(values: Any, dim: int, index: Any) -> Any:
    key = list(np.indices(index.shape))
    key[dim] = index
    return getitem(values, tuple(key))


def index_select(values: Any, dim: int, index: Any) -> Any:
    return getitem(values, (*[slice(None)] * (dim % values.ndim), index))


def embedding(codes: Any, weight: Any, max_norm: float | None = None, **_: Any) -> Any:
    if max_norm is not None:
        raise ValueError("it rescales each row when that is first read")
    return lookup(weight, codes)


def scatter(values: Any, dim: int, index: Any, src: Any) -> Any:
    values, index = values.swapaxes(dim, -1), index.swapaxes(dim, -1)
    sources = src.swapaxes(dim, -1) if getattr(src, "ndim", 0) else np.broadcast_to(src, index.shape)
    for entry in range(index.shape[-1]):
        values = np.where(index[..., entry, None] == np.arange(values.shape[-1]), sources[..., entry, None], values)
    return values.swapaxes(dim, -1)


def argmax(values: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    """The first of equal values."""
    return (topk(values.reshape(-1), 1) if dim is None else topk(values, 1, dim))[1]


def sort(values: Any, dim: int = -1, descending: bool = False, stable: bool = True) -> tuple[Any, Any]:
    return topk(values, values.shape[dim], dim, descending)


def topk(values: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Any, Any]:
    """A value's rank is the number of those that come before it. Equal values keep their order."""
    if not sorted:
        raise ValueError("torch does not say what the order is")
    keys, size = (-values if largest else values).swapaxes(dim, -1), values.shape[dim]
    others, each = keys[..., None, :], keys[..., None]
    ranks = np.where(np.tri(size, k=-1, dtype=bool), others <= each, others < each).sum(-1)
    positions = np.where(ranks[..., None, :] == np.arange(k)[:, None], np.arange(size), 0).max(-1).swapaxes(dim, -1)
    return gather(values, dim, positions), positions


def max_pool1d(values: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, **_: Any) -> Any:
    size, step, padding, dilation = (np.ravel(n)[0] for n in (kernel_size, stride or kernel_size, padding, dilation))
    edge = np.full((*values.shape[:-1], padding), -np.inf, values.dtype)
    padded: Any = np.concatenate([edge, values, edge], -1)
    windows = sliding_window_view(padded.slots, dilation * (size - 1) + 1, -1)
    return padded.with_slots(windows[..., ::step, ::dilation]).max(-1)
