"""One fit of a sweep, as any worker runs it. Its row depends on its task alone."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from hawkesdl.errors import HawkesError
from hawkesdl.experiments.configuration.config import Config
from hawkesdl.experiments.data.datasets import Dataset
from hawkesdl.experiments.fits import fitting
from hawkesdl.experiments.scoring import evaluating
from hawkesdl.experiments.sweeps.scoring import FreshSample
from hawkesdl.experiments.sweeps.tasks import Outcome, Task
from hawkesdl.progress import silenced
from hawkesdl.seeds import derive
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.sampling import sample
from hawkesdl.simulation.settings import SimulationSettings

Value = TypeVar("Value")

_OF_THE_FIT = ("events", "parameters", "steps", "stopped", "seconds")


class Bench:
    """A worker's tables, and the samples that it used last: the cells that share one come in a row."""

    def __init__(self, datasets: dict[str, Dataset]) -> None:
        self._datasets = datasets
        self._last: dict[str, tuple[object, Any]] = {}

    def run(self, task: Task) -> Outcome:
        try:
            import hawkesdl.estimation.fitting  # noqa: F401  (loading torch is no part of any fit)

            clock = time.perf_counter()
            with silenced():
                metrics = self._fit_and_score(task)
            return Outcome(metrics, time.perf_counter() - clock - metrics["seconds"])
        except HawkesError as error:
            return Outcome(error=str(error))
        except Exception as error:  # whatever one cell does, the others go on
            return Outcome(error=f"{type(error).__name__}: {error}")

    def _fit_and_score(self, task: Task) -> dict[str, Any]:
        config = task.config
        fitted = fitting.train(*self._prepared(task))
        if fitted.truth is None or config.model.of_intensities:
            scores = evaluating.measure(fitted)
        else:
            truth, horizon = fitted.truth, config.evaluation.horizon or fitted.truth.horizon
            key = (truth.model_dump(exclude={"horizon"}), horizon, config.seed)
            scores = self._kept("fresh", key, lambda: FreshSample.of(truth, config)).measure(fitted)
        scores["scored_events"] = scores.pop("events")
        metrics = {name: value for name, value in scores.items() if isinstance(value, float | None)}
        metrics["scored_events"] = scores["scored_events"]
        return metrics | {name: fitted.metrics.get(name) for name in _OF_THE_FIT}

    def _prepared(self, task: Task) -> tuple[Dataset, Config]:
        config = task.config
        if task.source is None:
            assert config.simulation is not None
            truth, states = config.simulation, config.model.of_intensities
            key: object = (truth, config.seed, states)
            dataset = self._kept("sample", key, lambda: _simulated(truth, config.seed, states))
        else:
            dataset, key = self._datasets[task.source], (task.source, task.most_events)
            if task.most_events is not None:
                dataset = Dataset.of(dataset.part(0, task.most_events))
        # The ratio methods are prepared alike, and history is slow to compute.
        method = config.model.method if config.model.of_intensities else "two-step"
        key = (key, config.history, config.training.holdout, config.model.model_copy(update={"method": method}))
        dataset, settled = self._kept("prepared", key, lambda: fitting.prepare(dataset, config))
        changes = {"model": settled.model, "model.method": config.model.method, "history": settled.history}
        return dataset, config.changed(changes | {"training.holdout": settled.training.holdout})

    def _kept(self, slot: str, key: object, make: Callable[[], Value]) -> Value:
        kept = self._last.get(slot)
        if kept is None or kept[0] != key:
            kept = self._last[slot] = key, make()
        return kept[1]


def _simulated(truth: SimulationSettings, seed: int, keep_states: bool) -> Dataset:
    return Dataset.of(sample(Process(truth), derive(seed, "data"), keep_states=keep_states), truth=truth)
