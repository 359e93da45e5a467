"""Exact thinning: candidates are points under the bounds, and events are those that also lie under the rates."""

from dataclasses import dataclass

import numpy as np

from hawkesdl.errors import SimulationError
from hawkesdl.simulation.envelopes import Envelope
from hawkesdl.simulation.formulas import ROUNDING, Columns, Formula
from hawkesdl.simulation.process import Process


@dataclass(frozen=True)
class Candidates:
    """Sorted times, and heights that are uniform under the stacked bounds of all types in their step."""

    times: np.ndarray
    heights: np.ndarray
    steps: np.ndarray | int


def draw_candidates(
    process: Process, envelope: Envelope, baseline_bound: float, rng: np.random.Generator
) -> Candidates:
    """A Poisson process of rate baseline(t) * (sum of the bounds)."""
    masses, totals, edges = envelope.masses(), envelope.bounds.sum(0), envelope.edges
    times = rng.random(rng.poisson(masses[-1] * baseline_bound))
    if len(totals) == 1:
        times *= edges[1] - edges[0]
        times += edges[0]
    else:
        times = np.interp(np.sort(times) * masses[-1], masses, edges)  # far quicker in order
    kept, shares = thin_by_baseline(process, times, baseline_bound, rng)
    times = times.take(kept)
    times.sort()  # the shares are independent of the times, so they need not move with them
    steps = 0 if len(totals) == 1 else np.searchsorted(edges[1:-1], times, side="right")
    return Candidates(times, shares * totals[steps], steps)


def thin_by_baseline(
    process: Process, times: np.ndarray, bound: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that survive, and for each a fresh uniform number: its height as a share of the baseline."""
    baseline, heights = process.baseline(times), rng.random(len(times))
    _check_bound(process.baseline_formula, baseline, bound, {"t": times}, range(len(times)))
    heights *= bound
    kept = np.flatnonzero(heights < baseline)
    return kept, heights.take(kept) / baseline.take(kept)


def accept(process: Process, envelope: Envelope, candidates: Candidates, columns: Columns) -> np.ndarray:
    """Each candidate's type, or -1. A candidate lies in one type's band, so only that intensity is computed."""
    heights, steps = candidates.heights, candidates.steps
    types, top = np.full(len(heights), -1, np.int16), 0.0
    for index, formula in enumerate(process.intensities):
        bottom, top = top, top + envelope.bounds[index, steps]
        rows = np.flatnonzero((heights >= bottom) & (heights < top))
        intensities = formula(columns, len(heights), rows)
        bounds = envelope.bounds[index, steps if isinstance(steps, int) else steps[rows]]
        _check_bound(formula, intensities, bounds, columns, rows)
        under = heights.take(rows) - intensities < (bottom if np.ndim(bottom) == 0 else np.take(bottom, rows))
        types[rows.compress(under)] = index
    return types


def _check_bound(
    formula: Formula, values: np.ndarray, bounds: np.ndarray | float, columns: Columns, rows: np.ndarray | range
) -> None:
    above = values > bounds + ROUNDING * (1 + bounds)
    if above.any():
        first = int(above.argmax())
        raise SimulationError(
            f"{formula.place} is {values[first]:.6g}{formula.at(columns, rows[first])}, above its bound of "
            f"{np.broadcast_to(bounds, len(values))[first]:.6g}, so events would be missed. Raise the declared bound, "
            "or remove it to have one derived."
        )
