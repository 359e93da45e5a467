"""Self-excitation. Each event has a Poisson number of children, so a whole generation is drawn at once.

intensity_i(t) = formula_i(X_t) + sum over i's kernels of branching * decay * sum over earlier source events at s of
exp(-decay * (t - s)). The baseline multiplies all of it.
"""

from collections.abc import Sequence

import numpy as np

from hawkesdl.errors import ConfigError, suggestion
from hawkesdl.events.classes import Classes
from hawkesdl.simulation.settings import Kernel


class Excitation:
    """The kernels as links from a parent's class to a child's type, sorted by the parent's class."""

    def __init__(self, kernels: Sequence[Sequence[Kernel]], classes: Classes) -> None:
        links = sorted(
            (parent, child, kernel.branching, kernel.decay)
            for child, entries in enumerate(kernels)
            for kernel in entries
            for parent in _source_classes(kernel, classes, f"simulation.types.{classes.types[child]}.excitation")
            if kernel.branching
        )
        parents, children, self.branchings, self.decays = np.array(links, float).reshape(-1, 4).T
        self.parents, self.children = parents.astype(np.intp), children.astype(np.int16)
        self.matrix = np.zeros((len(classes.types), len(classes)))  # (child's type, parent's class)
        np.add.at(self.matrix, (self.children, self.parents), self.branchings)
        # Each class's links tile a stretch of one line, so one search finds the link of every child.
        self._ends, self._totals = self.branchings.cumsum(), self.matrix.sum(0)
        self._starts = self._totals.cumsum() - self._totals

    def __bool__(self) -> bool:
        return len(self.parents) > 0

    def offspring(
        self, times: np.ndarray, classes: np.ndarray, scale: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Times and types of the direct children of these events, were the baseline `scale` at all times."""
        parents = np.repeat(np.arange(len(times)), rng.poisson(scale * self._totals.take(classes)))
        classes = classes.take(parents)
        levels = self._starts.take(classes) + rng.random(len(parents)) * self._totals.take(classes)
        links = np.searchsorted(self._ends[:-1], levels, side="right")
        delays = rng.standard_exponential(len(parents)) / self.decays.take(links)
        return times.take(parents) + delays, self.children.take(links)


def _source_classes(kernel: Kernel, classes: Classes, place: str) -> list[int]:
    marks = {index: mark for index, (label, mark) in enumerate(classes.pairs) if str(label) == str(kernel.source)}
    if not marks:
        raise ConfigError(
            f"{place}: the source {kernel.source!r} is no type. {suggestion(kernel.source, classes.types)}"
        )
    chosen = [index for index, mark in marks.items() if kernel.mark is None or str(mark) == str(kernel.mark)]
    if not chosen:
        known = suggestion(kernel.mark, marks.values()) if classes.marks else "Drop `mark`, as no type has marks."
        raise ConfigError(f"{place}: the source {kernel.source!r} has no mark {kernel.mark!r}. {known}")
    return chosen
