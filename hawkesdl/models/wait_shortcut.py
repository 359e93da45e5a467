"""The total rate at many ages after an event, from that at a few of them.

One model's curves of log rate against age have few shapes. A sample of whole curves shows which ages tell them apart,
and how the others follow from those. This is empirical interpolation (Barrault et al., 2004), by least squares.
"""

from dataclasses import dataclass

import numpy as np

_TOLERANCE, _COVERED = 0.003, 0.99  # the relative error of the integrated rate, and the share of curves within it
_LEAST_HAZARD = 0.05  # that of the lowest quantile. Before it, an error counts relative to it.
_NO_HAZARD = 1e-8  # in one cell. How far below it a rate lies does not matter.


@dataclass(frozen=True, eq=False)
class Shortcut:
    """cells: those whose rates are needed. floors, centre: the least and the mean log rate of every cell.

    to_scores, shapes: from the centred log rates of the `cells` to uncorrelated scores, and from those to all cells.
    reach: the largest squared norm of the sample's scores.
    """

    cells: np.ndarray
    floors: np.ndarray
    centre: np.ndarray
    to_scores: np.ndarray
    shapes: np.ndarray
    reach: float

    @classmethod
    def of(cls, rates: np.ndarray, widths: np.ndarray, spent: np.ndarray) -> "Shortcut":
        """rates: a sample, as (events, cells). spent: each event's integrated rate before the first cell."""
        floors, steps = np.log(_NO_HAZARD / widths), rates * widths
        logs = np.maximum(np.log(rates), floors)
        ends = spent[:, None] + steps.cumsum(1)
        weights = np.exp((steps - ends) / 4) / ends.clip(_LEAST_HAZARD)  # few waits outlast a large hazard
        centred = logs - logs.mean(0)
        residuals, cells = centred.copy(), list[int]()
        while len(cells) < len(widths):
            errors = steps * np.expm1(np.minimum(-residuals, 50))
            if np.quantile(np.abs(weights * errors.cumsum(1)).max(1), _COVERED) < _TOLERANCE:
                break
            cells.append(int(np.square(weights * errors).sum(0).argmax()))
            pivot = residuals[:, cells[-1]]
            residuals -= np.outer(pivot, pivot @ residuals / max(pivot @ pivot, 1e-300))
        cells = cells or [len(widths) - 1]  # it shows an event whose rate is far from all of the sample's
        to_scores = np.linalg.pinv(np.linalg.qr(centred[:, cells], "r"))
        scores = centred[:, cells] @ to_scores
        reach = np.square(scores).sum(1).max()
        return cls(np.array(cells), floors, logs.mean(0), to_scores, scores.T @ centred, float(reach))

    def completed(self, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the rates in the `cells`: whether each event is like the sample, and all the rates of those that are."""
        centred = np.maximum(np.log(rates), self.floors[self.cells]) - self.centre[self.cells]
        scores = np.einsum("ek,ks->es", centred, self.to_scores)  # BLAS would leave its threads spinning
        logs = np.einsum("es,sc->ec", scores, self.shapes)
        usual = (np.square(scores).sum(1) <= self.reach) & (np.abs(logs[:, self.cells] - centred).max(1) < _TOLERANCE)
        return usual, np.exp(self.centre + logs[usual])
