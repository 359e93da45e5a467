"""Fit and score every model on every fold: in this process, or on a pool of workers where that ends sooner."""

from collections import Counter
from dataclasses import replace
from multiprocessing import current_process

import psutil

from hawkesdl.cores import usable_cores
from hawkesdl.errors import RunError
from hawkesdl.notices import notify
from hawkesdl.progress import Advance, progress
from hawkesdl.scores.fold_scores import FoldScores
from hawkesdl.scores.settings import CompareSettings
from hawkesdl.scores.walk_forward import Fold
from hawkesdl.workflows.compare.bench import Bench, Scored, Task
from hawkesdl.workflows.compare.entrants import Entrant
from hawkesdl.workflows.pools.interface import Reply, WorkerPool
from hawkesdl.workflows.pools.opening import open_pool

_WORTH_WORKERS = 12  # rough seconds of work. They take about 2 s to start, and one process already uses two cores
_WORKER_BYTES, _BYTES_PER_VALUE, _CHUNKED_BYTES = 5e8, 40, 2e9  # what a worker needs: bare, and for its events
_TRIES = 2  # a fit that kills two workers would kill them all


def score_entrants(entrants: list[Entrant], bench: Bench, settings: CompareSettings) -> dict[str, FoldScores]:
    costs = [_rough_seconds(entrant, fold) for entrant in entrants for fold in entrant.folds]
    with progress("Comparing", sum(costs)) as advance:
        driver, jobs = _Driver(entrants, bench, advance), settings.jobs
        if settings.scheduler is None:
            jobs = jobs or _usual_jobs(costs, bench)
        if settings.scheduler is None and jobs == 1:
            driver.run_here()
        else:
            with open_pool(bench, jobs, settings.scheduler) as pool:
                driver.run_on(pool, 1 if settings.scheduler else max(1, usable_cores() // pool.slots))
    return {
        entrant.name: FoldScores.joined([part for fold in entrant.folds for part in driver.scores[entrant.name, fold]])
        for entrant in entrants
    }


class _Driver:
    def __init__(self, entrants: list[Entrant], bench: Bench, advance: Advance) -> None:
        self._bench, self._advance = bench, advance
        self._waiting = [Task(own, fold) for own in entrants for fold in own.folds[: 1 if own.tune else None]]
        self._deaths = Counter[tuple[str, Fold]]()
        self._said: set[str] = set()
        self.scores: dict[tuple[str, Fold], list[FoldScores]] = {}

    def run_here(self) -> None:
        while self._waiting:
            task = self._waiting.pop(0)
            self._record(task, self._bench.run(task))

    def run_on(self, pool: WorkerPool[Task, Scored], cores: int) -> None:
        """First come the fits that others wait for, and then the longest, so that all workers end together."""
        running = 0
        while self._waiting or running:
            self._waiting.sort(key=lambda task: (bool(task.entrant.tune), _rough_seconds(task.entrant, task.fold)))
            while self._waiting and running < pool.capacity:
                pool.submit(replace(self._waiting.pop(), cores=cores))
                running += 1
            for task, reply in pool.collect():
                running -= 1
                self._take(task, reply)

    def _take(self, task: Task, reply: Reply[Scored]) -> None:
        name = task.entrant.name
        if reply.value is not None:
            self._say_once(*reply.notices)
            self._record(task, reply.value)
        elif reply.died:
            self._deaths[name, task.fold] += 1
            if self._deaths[name, task.fold] == _TRIES:
                raise RunError(f"The model {name!r} cannot be fitted. {reply.error}")
            notify(f"Fitting {name!r} again. {reply.error}")
            self._waiting.append(task)
        else:  # a model that only this process can load then works, and a real mistake is raised with its traceback
            self._say_once(f"Fitting {name!r} in this process, as a worker could not: {reply.error}")
            self._record(task, self._bench.run(task))

    def _record(self, task: Task, scored: Scored) -> None:
        self.scores[task.entrant.name, task.fold] = scored.scores
        self._advance(_rough_seconds(task.entrant, task.fold))
        if scored.tuned is not None:
            tuned = replace(task.entrant, fit=scored.tuned, tune=None)
            self._waiting += [Task(tuned, fold) for fold in tuned.folds[1:]]

    def _say_once(self, *messages: str) -> None:
        for message in messages:
            if message not in self._said:
                self._said.add(message)
                notify(message)


def _rough_seconds(entrant: Entrant, fold: Fold) -> float:
    """On one core. A network sees each event less often as they grow in number."""
    return (fold[0] / 20_000) ** 0.4 * (0.05 if entrant.quick else 1)


def _usual_jobs(costs: list[float], bench: Bench) -> int:
    """One per core, but no more than there is work and memory for."""
    if sum(costs) < _WORTH_WORKERS or current_process().daemon:  # which may start no processes
        return 1
    events = max(
        _CHUNKED_BYTES if own.stored else _BYTES_PER_VALUE * own.table.frame.size for own in bench.sources.values()
    )
    room = psutil.virtual_memory().available / (_WORKER_BYTES + events)
    return max(1, min(usable_cores(), int(room), round(sum(costs) / max(costs) + 1)))
