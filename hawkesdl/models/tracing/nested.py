"""Tuples and lists of arrays, to any depth, as a past or the arguments of a function are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hawkesdl.models.tracing.traced import Traced


def leaves(nested: Any) -> list[Any]:
    if isinstance(nested, tuple | list):
        return [leaf for part in nested for leaf in leaves(part)]
    return [nested]


def mapped(function: Callable[[Any], Any], nested: Any) -> Any:
    if not isinstance(nested, tuple | list):
        return function(nested)
    parts = [mapped(function, part) for part in nested]
    return getattr(nested, "_make", list if isinstance(nested, list) else tuple)(parts)


def flattened(nested: Any) -> Any:
    """All of the values, as one float64 vector."""
    return np.concatenate([np.empty(0), *(leaf.reshape(-1) for leaf in leaves(nested))])


def refilled(like: Any, values: Any) -> Any:
    """The reverse of `flattened`: arrays with the shapes and types of those in `like`."""
    ends = iter(np.cumsum([leaf.size for leaf in leaves(like)]).tolist())

    def filled(leaf: Any) -> Any:
        end = next(ends)
        part = values[end - leaf.size : end].reshape(leaf.shape)
        return part.typed(leaf.dtype) if isinstance(part, Traced) else part.astype(leaf.dtype)

    return mapped(filled, like)
