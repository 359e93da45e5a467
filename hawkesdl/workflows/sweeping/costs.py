"""How long each fit will take: a rough law of its size, scaled by the fits that were timed on these workers."""

from collections.abc import Mapping

import numpy as np

from hawkesdl.config.tree import Config
from hawkesdl.learners.registry import find_learner
from hawkesdl.workflows.sweeping.study import Cell, Study
from hawkesdl.workflows.sweeping.tasks import CellTask

_PILOT_DEPTH, _PILOT_WIDTH, _PILOT_EVENTS = 4, 64, 50_000
_WITH_OVERHEAD = 1.07


class Costs:
    def __init__(self, study: Study) -> None:
        self._study = study
        self.rough = {cell.name: _rough_seconds(cell.config, self._events(cell)) for cell in study.cells}
        self._pilot_scale = 1.0

    def pilot(self) -> CellTask:
        """The middle cell, cut down to about a second's work."""
        cell = sorted(self._study.cells, key=lambda cell: self.rough[cell.name])[len(self.rough) // 2]
        network = cell.config.network
        smaller = {"depth": min(network.depth or 8, _PILOT_DEPTH), "width": min(network.width or 64, _PILOT_WIDTH)}
        config = cell.config
        if network.depth or network.width:
            config = config.changed({"network": smaller | {"ensemble": 1, "activation": network.activation}})
        too_many = cell.source is not None and len(self._study.datasets[cell.source]) > _PILOT_EVENTS
        return CellTask(cell.name, -1, config, cell.source, _PILOT_EVENTS if too_many else None)

    def learn_from_pilot(self, task: CellTask, seconds: float) -> None:
        cell = next(cell for cell in self._study.cells if cell.name == task.cell)
        self._pilot_scale = seconds / _rough_seconds(task.config, task.most_events or self._events(cell))

    def expected(self, timed: Mapping[str, float]) -> dict[str, float]:
        """Seconds of a worker for each cell, given the mean fitting time of those cells that have one.

        Another cell's rough cost is scaled as those of the timed cells were, mostly the ones nearest to it in cost.
        """
        untimed = [name for name in self.rough if name not in timed]
        rough = np.array([self.rough[name] for name in untimed])
        scales = np.full(len(untimed), self._pilot_scale)
        if timed:
            names = list(timed)[-256:]
            known, seconds = np.array([(self.rough[name], timed[name]) for name in names]).T
            weights = 1 / (1 + np.log(rough[:, None] / known) ** 4)
            scales = weights @ (seconds / known) / weights.sum(1)
        estimates = {**timed, **dict(zip(untimed, (rough * scales).tolist(), strict=True))}
        return {name: seconds * _WITH_OVERHEAD for name, seconds in estimates.items()}

    def _events(self, cell: Cell) -> float:
        if cell.source is not None:
            return len(self._study.datasets[cell.source])
        assert cell.config.simulation is not None
        return 8 * cell.config.simulation.horizon * cell.config.simulation.windows  # the pilot corrects the rate


def _rough_seconds(config: Config, events: float) -> float:
    """On one core of a laptop. Only the ratios between cells matter once a fit has been timed."""
    network, size = config.network, events / 256_000
    heads = 1.6 if config.model.method in ("two-step", "mixed") else 1.0
    if find_learner(config.model.learner).quick:
        return 0.05 + 0.3 * heads * size
    if not (network.depth or network.width):
        return 0.5 * heads * (network.ensemble or 4) * size**0.3
    depth, width = network.depth or 8, network.width or 64
    return heads * (network.ensemble or 3) * (0.2 + (depth + 1) * (0.015 + 0.075 * (width / 64) ** 1.7)) * size**0.12


def wall_seconds(fits: list[float], slots: int) -> float:
    """No number of workers ends sooner than the longest fit."""
    return max(sum(fits) / slots, max(fits, default=0.0))


def in_words(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
