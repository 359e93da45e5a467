"""Two helpers for NumPy arrays: a field type that is saved in JSON, and blocks of rows to compute at a time."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

Array = Annotated[np.ndarray, PlainValidator(np.asarray), PlainSerializer(np.ndarray.tolist)]

_BLOCK = 4096  # rows, so that the work stays in the processor's cache


def row_blocks(rows: int) -> Iterator[slice]:
    """Yield slices that cover the rows. There is at least one, so that an empty result still has its shape."""
    return (slice(start, min(start + _BLOCK, rows)) for start in range(0, max(rows, 1), _BLOCK))
