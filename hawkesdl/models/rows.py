"""What the trainer sees of a head: rows of inputs, counts and exposure, which add up where inputs are alike."""

from dataclasses import dataclass, fields

import numpy as np

FOLDS = 10
_BLOCKS_PER_FOLD = 4  # so that every fold samples early and late times


@dataclass(frozen=True)
class Rows:
    """The last axis of each array runs over the rows."""

    inputs: np.ndarray  # (inputs, rows) float32
    counts: np.ndarray  # (columns, rows) float32
    exposure: np.ndarray | None  # (rows,) float32: time at risk; None in a ratio head
    fold: np.ndarray  # (rows,) int8

    def __len__(self) -> int:
        return len(self.fold)

    @property
    def mass(self) -> np.ndarray:
        """What expected counts are proportional to."""
        return self.counts.sum(0) if self.exposure is None else self.exposure

    def take(self, index: np.ndarray | slice) -> "Rows":
        arrays = (getattr(self, field.name) for field in fields(self))
        return Rows(*(None if array is None else array[..., index] for array in arrays))  # type: ignore[arg-type]


def concatenate(parts: list[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    columns = ([getattr(part, field.name) for part in parts] for field in fields(Rows))
    return Rows(*(None if arrays[0] is None else np.concatenate(arrays, -1) for arrays in columns))  # type: ignore[arg-type]


def folds_at(shares: np.ndarray) -> np.ndarray:
    """The fold of rows that come after these shares of the events.

    Folds are made of long blocks of time, so that an event's look-alike neighbours are held out with it.
    """
    return ((shares * (FOLDS * _BLOCKS_PER_FOLD)).astype(np.int16) % FOLDS).astype(np.int8)
