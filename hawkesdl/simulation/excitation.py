"""Self-excitation. Each event has a Poisson number of children, so a whole generation is drawn at once.

intensity_i(t) = formula_i(X_t) + sum over i's kernels of branching * decay * sum over earlier source events at s of
exp(-decay * (t - s)). The baseline multiplies all of it.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError, suggestion
from hawkesdl.events.classes import Classes
from hawkesdl.events.history import History
from hawkesdl.simulation.settings import Kernel


class _Counts(History):
    """Named apart from a table's own history covariates, which are logarithms of such counts."""

    def _scaled(self, what: str, labels: tuple[str, ...]) -> tuple[str, ...]:
        return super()._scaled("excitation", labels)


class Excitation:
    """The kernels as links from a parent's class to a child's type."""

    def __init__(self, kernels: Sequence[Sequence[Kernel]], classes: Classes) -> None:
        links = [
            (parent, child, kernel.branching, kernel.decay, kernel.spread or 0)
            for child, entries in enumerate(kernels)
            for kernel in entries
            for parent in _source_classes(kernel, classes, f"simulation.types.{classes.types[child]}.excitation")
            if kernel.branching
        ]
        parents, children, self.branchings, self.decays, self.spreads = np.array(links, float).reshape(-1, 5).T
        self.parents, self.children = parents.astype(np.intp), children.astype(np.int16)
        self.matrix = np.zeros((len(classes.types), len(classes)))  # (child's type, parent's class)
        np.add.at(self.matrix, (self.children, self.parents), self.branchings)
        self.reads_marks = any(kernel.mark is not None for entries in kernels for kernel in entries)
        self.first_classes = np.searchsorted(classes.type_index, np.arange(len(classes.types))).astype(np.int16)
        self.history = None
        if links:
            decays, scale_index = np.unique(self.decays, return_inverse=True)
            scales = tuple((1 / decays).tolist())
            self.history = _Counts(types=classes.types, marks=classes.marks, scales=scales, log=False, strict=True)
            self._columns = np.array(self.history.count_names)[self.parents * len(scales) + scale_index].tolist()

    def __bool__(self) -> bool:
        return len(self.parents) > 0

    def add_to(self, intensities: np.ndarray, states: pd.DataFrame) -> None:
        """Add each kernel's term to `intensities` (rows, types), from the history columns of `states`."""
        for link, weight in enumerate(self.branchings * self.decays):
            intensities[:, self.children[link]] += weight * states[self._columns[link]].to_numpy(float)

    def offspring(
        self, times: np.ndarray, classes: np.ndarray, scale: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Times and types of the direct children of these events, were the baseline `scale` at all times."""
        # A link's children are Poisson in all, and each belongs to any event of the parent class with equal chance.
        sizes = np.bincount(classes, minlength=self.matrix.shape[1])
        firsts, sizes = (sizes.cumsum() - sizes)[self.parents], sizes[self.parents]
        counts = rng.poisson(scale * self.branchings * sizes)
        parents = (rng.random(counts.sum()) * sizes.repeat(counts)).astype(np.intp) + firsts.repeat(counts)
        delays = rng.standard_exponential(len(parents)) / self.decays.repeat(counts)
        return times.take(classes.argsort(kind="stable")).take(parents) + delays, self.children.repeat(counts)


def _source_classes(kernel: Kernel, classes: Classes, place: str) -> list[int]:
    marks = {index: mark for index, (label, mark) in enumerate(classes.pairs) if str(label) == str(kernel.source)}
    if not marks:
        raise ConfigError(
            f"{place}: the source {kernel.source!r} is not a type. {suggestion(kernel.source, classes.types)}"
        )
    chosen = [index for index, mark in marks.items() if kernel.mark is None or str(mark) == str(kernel.mark)]
    if not chosen:
        known = suggestion(kernel.mark, marks.values()) if classes.marks else "Drop `mark`, as no type has marks."
        raise ConfigError(f"{place}: the source {kernel.source!r} has no mark {kernel.mark!r}. {known}")
    return chosen
