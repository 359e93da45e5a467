"""NumPy arrays as fields that are saved in JSON, and the size of the parts in which long ones are computed."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

Array = Annotated[np.ndarray, PlainValidator(np.asarray), PlainSerializer(np.ndarray.tolist)]

_PART = 4096  # rows, so that the work stays in the processor's cache


def parts(rows: int) -> Iterator[slice]:
    """At least one, so that what is computed of no rows still has its shape."""
    return (slice(start, min(start + _PART, rows)) for start in range(0, max(rows, 1), _PART))
