"""Upper bounds of the intensities along one window, in pieces that each hold a bounded number of candidates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np

from hawkesdl.errors import SimulationError
from hawkesdl.simulation.paths import ChainPath, DiffusionPath
from hawkesdl.simulation.plan import MAX_CANDIDATES, SamplingPlan, no_bound
from hawkesdl.simulation.process import Process

Paths = Mapping[str, ChainPath | DiffusionPath]

CANDIDATES = 1 << 17  # in a piece: its arrays stay in the processor's cache
_STEPS = 1 << 12


@dataclass(frozen=True)
class Envelope:
    """Type i's intensity is at most `bounds[i, c]` between `edges[c]` and `edges[c + 1]`."""

    edges: np.ndarray
    bounds: np.ndarray

    def masses(self) -> np.ndarray:
        """The integral of all types' bounds, up to each edge."""
        return np.concatenate([[0], (self.bounds.sum(0) * np.diff(self.edges)).cumsum()])


def envelopes(process: Process, plan: SamplingPlan, paths: Paths) -> Iterator[Envelope]:
    candidates = 0.0
    for start, end in pairwise(np.linspace(0, plan.horizon, ceil(plan.horizon / plan.step / _STEPS) + 1)):
        whole = _envelope(process, plan, paths, start, end)
        masses = whole.masses()
        candidates += masses[-1] * plan.baseline_bound
        if candidates > MAX_CANDIDATES:
            raise SimulationError(
                f"By t = {end:g} the intensities' bounds ask for {candidates:.3g} thinning candidates; the limit is "
                f"{MAX_CANDIDATES:,}. Set each type's `bound`, or cap its intensity with min(..., limit)."
            )
        pieces = ceil(masses[-1] * plan.baseline_bound / CANDIDATES)
        cuts = np.interp(np.linspace(0, masses[-1], pieces + 1)[1:-1], masses, whole.edges)
        for low, high in pairwise(np.unique([start, *cuts, end])):
            first, stop = np.searchsorted(whole.edges, low, side="right") - 1, np.searchsorted(whole.edges, high)
            yield Envelope(whole.edges[first : stop + 1].clip(low, high), whole.bounds[:, first:stop])


def _envelope(process: Process, plan: SamplingPlan, paths: Paths, start: float, end: float) -> Envelope:
    """Moving bounds come from the path at the edges alone, so the candidates still see its exact law in between."""
    names = dict.fromkeys(name for index in plan.moving for name in process.intensities[index].variables)
    jumps = [paths[name].times for name in names if name in process.chains]
    edges = np.linspace(start, end, ceil((end - start) / plan.step) + 1)
    edges = np.unique(np.concatenate([edges, *(times[slice(*times.searchsorted([start, end]))] for times in jumps)]))
    ranges = {name: paths[name].ranges(edges) for name in names}
    bounds = np.repeat(plan.bounds[:, None], len(edges) - 1, 1)
    for index in plan.moving:
        formula = process.intensities[index]
        bounds[index] = np.minimum(bounds[index], formula.upper(ranges))
        if np.isinf(bounds[index]).any():
            raise no_bound(formula, formula.place.removesuffix("intensity") + "bound")
        if not bounds[index].all():  # no candidate falls under a bound of 0 to find a negative intensity
            idle = edges[:-1][bounds[index] == 0]
            formula({name: paths[name].at(idle) for name in formula.variables}, len(idle))
    return Envelope(edges, bounds)
