"""What the trainer sees of a head: rows of inputs, counts and exposure, which add up where inputs are alike."""

from dataclasses import dataclass

import numpy as np
import torch

from hawkesdl.models.contrast import Batch, Contrast

FOLDS = 10
_BLOCKS_PER_FOLD = 4  # so that every fold samples early and late times


@dataclass(frozen=True)
class Rows:
    """The last axis of each array runs over the rows."""

    contrast: Contrast
    inputs: np.ndarray  # (inputs, rows) float32
    counts: np.ndarray  # (columns, rows) float32
    exposure: np.ndarray | None  # (rows,) or (columns, rows) float32: time at risk; None in a ratio head
    fold: np.ndarray  # (rows,) int8

    def __len__(self) -> int:
        return len(self.fold)

    @property
    def at_risk(self) -> np.ndarray:
        """What each row's expected counts are in proportion to: its exposure if it has one, or else its events."""
        return self.counts.sum(0) if self.exposure is None else np.atleast_2d(self.exposure).mean(0)

    def batch(self, device: torch.device, dtype: torch.dtype = torch.float32) -> Batch:
        inputs, counts = (torch.from_numpy(array).to(device, dtype)[None] for array in (self.inputs, self.counts))
        exposure = (
            None if self.exposure is None else torch.from_numpy(np.atleast_2d(self.exposure)).to(device, dtype)[None]
        )
        return Batch(self.contrast, inputs, counts, exposure)

    def outcomes(self) -> np.ndarray:
        """The counts, and then any exposure, as (values, rows)."""
        return self.counts if self.exposure is None else np.vstack([self.counts, self.exposure])

    def added_up(self, groups: np.ndarray, size: int) -> "Rows":
        """One row for each of `size` groups, at its centroid. A group lies within one fold."""

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(groups, values, size)

        pull = self.contrast.centroid_weights(self.counts.sum(0), self.at_risk)
        weight = total(pull).clip(1e-30)
        inputs = np.array([total(values * pull) / weight for values in self.inputs], np.float32).reshape(-1, size)
        fold = np.empty(size, np.int8)
        fold[groups] = self.fold
        exposure = None if self.exposure is None else np.apply_along_axis(total, -1, self.exposure).astype(np.float32)
        counts = np.array([total(column) for column in self.counts], np.float32)
        return Rows(self.contrast, inputs, counts, exposure, fold)

    def residuals(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The counts less what their group's own frequencies expect, and its variance for independent events."""
        mass = np.atleast_2d(self.at_risk if self.exposure is None else self.exposure).astype(float)
        group_mass = np.array([np.bincount(groups, column)[groups] for column in mass]).clip(1e-30)
        rate = np.array([np.bincount(groups, counts)[groups] for counts in self.counts]) / group_mass
        poisson = (mass * rate * (1 - mass / group_mass)).clip(0)
        return self.counts - mass * rate, self.contrast.variance_of_counts(poisson, rate, group_mass)

    def take(self, index: np.ndarray | slice) -> "Rows":
        exposure = None if self.exposure is None else self.exposure[..., index]
        return Rows(self.contrast, self.inputs[:, index], self.counts[:, index], exposure, self.fold[index])


def concatenate(parts: list[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    exposures = [part.exposure for part in parts if part.exposure is not None]
    return Rows(
        parts[0].contrast,
        np.concatenate([part.inputs for part in parts], 1),
        np.concatenate([part.counts for part in parts], 1),
        np.concatenate(exposures, -1) if exposures else None,
        np.concatenate([part.fold for part in parts]),
    )


def folds_at(shares: np.ndarray) -> np.ndarray:
    """The fold of rows that come after these shares of the events.

    Folds are made of long blocks of time, so that an event's look-alike neighbours are held out with it.
    """
    return ((shares * (FOLDS * _BLOCKS_PER_FOLD)).astype(np.int16) % FOLDS).astype(np.int8)
