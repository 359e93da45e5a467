"""Which states are alike. Numbers are compared by their ranks, so that no unit or outlier decides."""

import numpy as np

from hawkesdl.cores import one_blas_thread

_ROWS_PER_CELL, _MOST_CELLS = 32, 2048  # enough stretches to choose among, at a cost that stays under a second
_LEAST_CELLS = 4
_MOST_LEVELS = 16  # of a category, which come in the order of their frequency
_SAMPLE = 4096


class StateCells:
    """Every row of `values` belongs to the nearest of some of them, the centres."""

    def __init__(self, values: np.ndarray, categorical: list[bool]) -> None:
        self._categorical, self._sorted = categorical, np.sort(values[:: 1 + len(values) // _SAMPLE], axis=0)
        self._points = self._placed(values)
        rng, size = np.random.default_rng(0), int(np.clip(len(values) // _ROWS_PER_CELL, _LEAST_CELLS, _MOST_CELLS))
        distinct = np.unique(self._points[rng.integers(len(values), size=8 * size)], axis=0)
        self._centres = rng.permutation(distinct)[:size]
        used, self.of_rows = np.unique(_nearest(self._points, self._centres, 1)[:, 0], return_inverse=True)
        self._centres = self._centres[used]

    def __len__(self) -> int:
        return len(self._centres)

    def of(self, values: np.ndarray) -> np.ndarray:
        """The cells of a few further rows."""
        return np.square(self._placed(values)[:, None] - self._centres).sum(2).argmin(1)

    def nearest_rows(self, rows: np.ndarray, count: int) -> np.ndarray:
        """For each cell, the positions among `rows` of the `count` nearest, which repeat if there are too few."""
        nearest = _nearest(self._centres, self._points[rows], min(count, len(rows)))
        return nearest[:, np.arange(count) % nearest.shape[1]]

    def _placed(self, values: np.ndarray) -> np.ndarray:
        axes = []
        for column, known, categorical in zip(values.T, self._sorted.T, self._categorical, strict=True):
            if categorical:
                axes += [column == level for level in range(min(_MOST_LEVELS, int(known[-1]) + 1))]
            else:  # a missing value sorts last, and lies apart from the numbers
                ranks = np.searchsorted(known, column) + np.searchsorted(known, column, side="right")
                axes.append(ranks / (2 * len(known)) + np.isnan(column))
        return np.column_stack(axes).astype(np.float32)


@one_blas_thread()
def _nearest(points: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """(points, count): positions among `others`."""
    sizes, found = np.square(others).sum(1) / 2, []
    for part in np.array_split(points, 1 + len(points) * len(others) // 2**18):
        distances = sizes - part @ others.T
        found.append(distances.argmin(1)[:, None] if count == 1 else np.argpartition(distances, count - 1)[:, :count])
    return np.concatenate(found)
