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

    def outcomes(self) -> np.ndarray:
        """The counts, and then any exposure, as (values, rows)."""
        return self.counts if self.exposure is None else np.vstack([self.counts, self.exposure])

    def added_up(self, groups: np.ndarray, size: int) -> "Rows":
        """One row for each of `size` groups, at its centroid. A group lies within one fold."""

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(groups, values, size)

        events = self.counts.sum(0)
        # Exposure places an intensity head's centroid, so that events do not pull it towards themselves.
        pull = events if self.exposure is None else self.exposure + 1e-6 * self.exposure.mean() * events
        weight = total(pull).clip(1e-30)
        inputs = np.array([total(values * pull) / weight for values in self.inputs], np.float32).reshape(-1, size)
        fold = np.empty(size, np.int8)
        fold[groups] = self.fold
        exposure = None if self.exposure is None else total(self.exposure).astype(np.float32)
        return Rows(inputs, np.array([total(counts) for counts in self.counts], np.float32), exposure, fold)

    def residuals(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The counts less what their group's own frequencies expect, and its variance for independent events."""
        mass = (self.counts.sum(0) if self.exposure is None else self.exposure).astype(float)
        group_mass = np.bincount(groups, mass)[groups].clip(1e-30)
        rate = np.array([np.bincount(groups, counts)[groups] for counts in self.counts]) / group_mass
        variance = (mass * rate * (1 - mass / group_mass)).clip(0)
        if self.exposure is None:
            variance *= (1 - rate) * group_mass / (group_mass - 1).clip(1)
        return self.counts - mass * rate, variance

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
