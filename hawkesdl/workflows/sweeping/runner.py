"""One fit of a sweep, as any worker runs it. Its row depends on its task alone."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from hawkesdl.events.chunks.source import Source
from hawkesdl.events.split import before, cut_at
from hawkesdl.learners.registry import find_learner
from hawkesdl.models.settings import AUTO
from hawkesdl.scores.trial import ScoringSet
from hawkesdl.seeds import derive
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.sampling import sample
from hawkesdl.simulation.settings import SimulationSettings
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.fits.fitted import Fit
from hawkesdl.workflows.fits.scoring import score_fit
from hawkesdl.workflows.fits.scoring_set import choose_scoring_set, fresh_sample
from hawkesdl.workflows.fits.training import train
from hawkesdl.workflows.specifying.default_learner import has_choice, specify_by_default
from hawkesdl.workflows.specifying.problem import Problem, holdout_share, specification_of, specify, with_usable_method
from hawkesdl.workflows.sweeping.tasks import CellResult, CellTask

Value = TypeVar("Value")

_OF_THE_FIT = ("events", "parameters", "steps", "stopped", "seconds")


class CellRunner:
    """A worker's tables, and the samples that it used last: the cells that share one come in a row."""

    def __init__(self, datasets: dict[str, Dataset]) -> None:
        self._datasets = datasets
        self._last: dict[str, tuple[object, Any]] = {}

    def run(self, task: CellTask) -> CellResult:
        find_learner(task.learner).imported()  # no part of any fit
        clock = time.perf_counter()
        metrics = self._fit_and_score(task)
        return CellResult(metrics, time.perf_counter() - clock - metrics["seconds"])

    def _fit_and_score(self, task: CellTask) -> dict[str, Any]:
        config = task.config.changed({"intervals.level": None})
        problem, cut = self._problem(task)
        fitted = train(problem, cut, problem.recorded(config))
        scores = score_fit(fitted, self._scoring_set(fitted), config, figures=False).metrics
        metrics: dict[str, Any] = {name: value for name, value in scores.items() if isinstance(value, float | None)}
        for amount in config.model.amounts:
            by_column = {name: value for name, value in scores.items() if isinstance(value, dict) and amount in value}
            metrics |= {f"{name}.{amount}": value[amount] for name, value in by_column.items()}
        if config.model.learner == AUTO and problem.learner.learns_history:
            metrics["chosen_learner"] = fitted.metrics["learner"]
        return metrics | {"scored_events": scores["events"]} | {name: fitted.metrics.get(name) for name in _OF_THE_FIT}

    def _problem(self, task: CellTask) -> tuple[Problem, int]:
        config, model = task.config, with_usable_method(task.config.model)
        if task.source is None:
            assert config.simulation is not None
            drawn = config.simulation, config.seed, model.of_intensities
            dataset = self._kept("sample", drawn, lambda: _simulated(*drawn))
            key: list[object] = [*drawn]
        else:
            dataset, key = self._datasets[task.source], [task.source, task.most_events]
            if task.most_events is not None:
                dataset = before(dataset, cut_at(dataset, task.most_events / len(dataset)))
        cut = Source.of(dataset).training_cut(holdout_share(dataset, config))
        if has_choice(dataset, config):
            return specify_by_default(dataset, config, cut), cut
        # History is slow to compute, and the cells of one sample mostly share it.
        key += [cut, config.history, model.model_copy(update={"method": model.of_intensities})]
        shared = self._kept("problem", key, lambda: specify(dataset, config, cut))
        settled = shared.specification.model.model_copy(update={"method": model.method})
        specification = specification_of(shared.specification.classes, settled, config)
        kept: dict[str, Any] = {
            "weights": shared.specification.weights,
            "mirror_image": shared.specification.mirror_image,
        }
        return replace(shared, specification=replace(specification, **kept)), cut

    def _scoring_set(self, fitted: Fit) -> ScoringSet:
        config, truth = fitted.config, fitted.truth
        if truth is None or config.model.of_intensities:
            return choose_scoring_set(fitted, config)
        most = config.sweep.scored_events
        key = truth.model_dump(exclude={"horizon"}), config.evaluation.horizon or truth.horizon, config.seed, most
        return self._kept("fresh", key, lambda: fresh_sample(truth, config).thinned(most))

    def _kept(self, slot: str, key: object, make: Callable[[], Value]) -> Value:
        kept = self._last.get(slot)
        if kept is None or kept[0] != key:
            kept = self._last[slot] = key, make()
        return kept[1]


def _simulated(truth: SimulationSettings, seed: int, keep_states: bool) -> Dataset:
    return Dataset.of(sample(Process(truth), derive(seed, "data"), keep_states=keep_states), truth=truth)
