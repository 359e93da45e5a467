"""Rows whose inputs share a bin of a grid add up to one row, so that a million events become a few thousand.

Bins of width h shrink a wave of angular frequency w by about (w h)^2 / 24.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hawkesdl.learners.training.recipe import BinRecipe, DispersionRecipe
from hawkesdl.models.rows import FOLDS, Rows

_HASH_MULTIPLIER = np.int64(0x5851F42D4C957F2D)
_MOST_COARSENINGS = 20  # by then one bin spans every input


def bin_keys(inputs: np.ndarray, width: float) -> np.ndarray:
    """A 64-bit hash of each row's bin in a grid of the given width."""
    keys = np.zeros(inputs.shape[1], np.int64)
    for values in inputs:
        keys += np.floor(values * np.float32(1 / width)).astype(np.int64)
        keys *= _HASH_MULTIPLIER
    return keys


def finest_width(inputs: np.ndarray, widths: Sequence[float], most_bins: int, recipe: BinRecipe) -> float | None:
    """The first of the rising `widths` whose grid has few enough occupied bins, if any has."""
    sample = inputs[:, :: 1 + inputs.shape[1] // recipe.sample]
    found = None
    for width in reversed(widths):
        if len(pd.unique(bin_keys(sample, width))) > most_bins:
            break
        found = width
    return found


def as_good_as_discrete(sample: np.ndarray, recipe: BinRecipe) -> bool:
    """Whether the inputs keep coming back to the same values. Events in a row that share them are one visit."""
    keys = bin_keys(sample, recipe.widths[0])
    return len(pd.unique(keys)) * recipe.discrete_visits <= 1 + int(np.count_nonzero(np.diff(keys)))


def width_within(
    budgets: tuple[int, ...], sample: np.ndarray, inputs: int, events: int, recipe: BinRecipe
) -> float | None:
    """The finest width that keeps within the budget of bins for this many inputs and events."""
    growth = max(1, events / recipe.budget_events) ** recipe.budget_growth
    return finest_width(sample, recipe.widths, round(budgets[min(inputs, len(budgets)) - 1] * growth), recipe)


def merge(rows: Rows, width: float) -> Rows:
    """Add up the rows of each fold that share a bin, at their centroid."""
    if not len(rows):
        return rows
    bins, keys = pd.factorize(bin_keys(rows.inputs, width) + rows.fold)
    return rows.added_up(bins, len(keys))


def pooled(rows: Rows, width: float, first: int = 0) -> Rows:
    """Merge the folds from `first` on into one."""
    return merge(replace(rows, fold=np.minimum(rows.fold, first)), width)


def dispersion(rows: Rows, width: float, rng: np.random.Generator, grid: BinRecipe, recipe: DispersionRecipe) -> float:
    """How many times more the counts vary between folds than those of independent events would; at least 1.

    Each bin's own frequencies are its expectation, so that no model's misfit enters. Sums of random smooth
    functions of the inputs stand for the directions in which a network could chase the noise.
    """
    widths = [width * recipe.coarsening**power for power in range(_MOST_COARSENINGS)]
    width = finest_width(rows.inputs, widths, len(rows) // recipe.rows_per_bin, grid) or np.inf
    residual, variance = rows.residuals(pd.factorize(bin_keys(rows.inputs, width))[0])
    frequencies = rng.normal(0, recipe.frequency, (recipe.waves, len(rows.inputs)))
    waves = np.cos((frequencies @ rows.inputs + rng.uniform(0, 2 * np.pi, (recipe.waves, 1))).astype(np.float32))
    seen = sum(
        np.square(waves[:, in_fold] @ residual[:, in_fold].T).sum()
        for in_fold in rows.fold == np.arange(FOLDS)[:, None]
    )
    expected = np.square(waves).sum(0) @ variance.sum(0)
    ratio = float(seen / expected) if expected > 0 else 1.0
    return ratio if ratio > recipe.least else 1.0
