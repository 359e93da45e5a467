"""The one rule that turns a share of the paths into a probability."""

import numpy as np
from numpy.typing import ArrayLike


def chance(share: ArrayLike, paths: ArrayLike, least_miss: ArrayLike = 1) -> np.ndarray:
    """Never 0 or 1: where all paths agree, half a path is taken to differ.

    least_miss: takes the place of that half path below 1, if it is less.
    """
    half_path = 0.5 / np.maximum(paths, 1)
    return np.clip(np.asarray(share), half_path, 1 - np.minimum(half_path, least_miss))
