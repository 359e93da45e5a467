"""What the trainer sees of a head: rows of inputs, counts and exposure, which add up where inputs are alike."""

from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

FOLDS = 10
_BLOCKS_PER_FOLD = 4
_GRID_SAMPLE = 50_000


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


def cell_keys(inputs: np.ndarray, width: float) -> np.ndarray:
    """A 64-bit hash of each row's box in a grid of the given width."""
    keys = np.zeros(inputs.shape[1], np.int64)
    for values in inputs:
        keys += np.floor(values * np.float32(1 / width)).astype(np.int64)
        keys *= np.int64(0x5851F42D4C957F2D)
    return keys


def finest_width(inputs: np.ndarray, widths: np.ndarray, most_cells: int) -> float | None:
    """The first of the rising `widths` whose grid has few enough occupied cells, if any has."""
    sample = inputs[:, :: 1 + inputs.shape[1] // _GRID_SAMPLE]
    found = None
    for width in widths[::-1]:
        if len(pd.unique(cell_keys(sample, width))) > most_cells:
            break
        found = float(width)
    return found


def merge(rows: Rows, width: float) -> Rows:
    """Add up the rows of each fold that share a grid cell, at their centroid."""
    if not len(rows):
        return rows
    cell, keys = pd.factorize(cell_keys(rows.inputs, width) + rows.fold)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell, values, len(keys))

    events = rows.counts.sum(0)
    # Exposure places an intensity head's centroid, so that events do not pull it towards themselves.
    pull = events if rows.exposure is None else rows.exposure + 1e-6 * rows.exposure.mean() * events
    weight = total(pull).clip(1e-30)
    inputs = np.array([total(values * pull) / weight for values in rows.inputs], np.float32).reshape(-1, len(keys))
    fold = np.empty(len(keys), np.int8)
    fold[cell] = rows.fold
    exposure = None if rows.exposure is None else total(rows.exposure).astype(np.float32)
    return Rows(inputs, np.array([total(counts) for counts in rows.counts], np.float32), exposure, fold)


def pooled(rows: Rows, width: float, first: int = 0) -> Rows:
    """Merge the folds from `first` on into one."""
    return merge(replace(rows, fold=np.minimum(rows.fold, first)), width)


def dispersion(rows: Rows, width: float, rng: np.random.Generator) -> float:
    """How many times more the counts vary between folds than those of independent events would; at least 1.

    Each cell's own frequencies are its expectation, so that no model's misfit enters. Sums of random smooth
    functions of the inputs stand for the directions in which a network could chase the noise.
    """
    # Folds can be compared only in cells that several of them visit.
    width = finest_width(rows.inputs, width * 1.4 ** np.arange(20), len(rows) // 4) or np.inf
    cell, _ = pd.factorize(cell_keys(rows.inputs, width))
    mass, directions = rows.mass.astype(float), 24
    cell_mass = np.bincount(cell, mass)[cell].clip(1e-30)
    rate = np.array([np.bincount(cell, counts)[cell] for counts in rows.counts]) / cell_mass
    residual = rows.counts - mass * rate
    variance = (mass * rate * (1 - mass / cell_mass)).clip(0)
    if rows.exposure is None:
        variance *= (1 - rate) * cell_mass / (cell_mass - 1).clip(1)
    phases = rng.normal(0, 1.5, (directions, len(rows.inputs))) @ rows.inputs + rng.uniform(0, 7, (directions, 1))
    waves = np.cos(phases.astype(np.float32))
    seen = sum(np.square(waves[:, own] @ residual[:, own].T).sum() for own in rows.fold == np.arange(FOLDS)[:, None])
    expected = np.square(waves).sum(0) @ variance.sum(0)
    ratio = float(seen / expected) if expected > 0 else 1.0
    return ratio if ratio > 1.5 else 1.0  # below that, it is the estimate's own noise
