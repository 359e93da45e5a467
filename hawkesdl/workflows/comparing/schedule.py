"""Fit and score every model on every fold: in this process, or on a pool of workers where that ends sooner."""

from collections import Counter
from contextlib import ExitStack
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
from hawkesdl.workflows.comparing.entrants import Entrant
from hawkesdl.workflows.comparing.runner import FoldResult, FoldRunner, FoldTask
from hawkesdl.workflows.pools.driver import open_pool, run_tasks
from hawkesdl.workflows.pools.in_process import InProcessPool
from hawkesdl.workflows.pools.interface import Reply, WorkerPool

_WORTH_WORKERS = 12  # rough seconds of work. They take about 2 s to start, and one process already uses two cores
_WORKER_BYTES, _BYTES_PER_VALUE, _CHUNKED_BYTES = 5e8, 40, 2e9  # what a worker needs: bare, and for its events
_TRIES = 2  # a fit that kills two workers would kill them all


def score_entrants(entrants: list[Entrant], runner: FoldRunner, settings: CompareSettings) -> dict[str, FoldScores]:
    costs = [_rough_seconds(entrant, fold) for entrant in entrants for fold in entrant.folds]
    is_local = settings.scheduler is None
    jobs = _usual_jobs(costs, runner) if is_local and settings.jobs is None else settings.jobs
    with progress("Comparing", sum(costs)) as advance, ExitStack() as stack:
        if is_local and jobs == 1:
            pool: WorkerPool[FoldTask, FoldResult] = InProcessPool(runner)
            cores = None
        else:
            pool = stack.enter_context(open_pool(runner, jobs, settings.scheduler))
            cores = max(1, usable_cores() // pool.slots) if is_local else 1
        schedule = FoldSchedule(entrants, runner, cores, advance)
        run_tasks(pool, schedule.next_task, schedule.record)
    return {entrant.name: schedule.scores_of(entrant) for entrant in entrants}


class FoldSchedule:
    """Which fit comes next, and what follows from its reply. A leaderboard needs them all, so none may fail."""

    def __init__(self, entrants: list[Entrant], runner: FoldRunner, cores: int | None, advance: Advance) -> None:
        self._runner, self._advance = runner, advance
        self._waiting = [
            FoldTask(entrant, fold, cores)
            for entrant in entrants
            for fold in (entrant.folds[:1] if entrant.tune else entrant.folds)
        ]
        self._deaths = Counter[tuple[str, Fold]]()
        self._said: set[str] = set()
        self._scores: dict[tuple[str, Fold], list[FoldScores]] = {}

    def next_task(self) -> FoldTask | None:
        """First come the fits that others wait for, and then the longest, so that all workers end together."""
        self._waiting.sort(key=lambda task: (bool(task.entrant.tune), _rough_seconds(task.entrant, task.fold)))
        return self._waiting.pop() if self._waiting else None

    def record(self, task: FoldTask, reply: Reply[FoldResult]) -> None:
        name = task.entrant.name
        if reply.value is not None:
            self._say_once(*reply.notices)
            self._keep(task, reply.value)
        elif reply.died:
            self._deaths[name, task.fold] += 1
            if self._deaths[name, task.fold] == _TRIES:
                raise RunError(f"The model {name!r} cannot be fitted. {reply.error}")
            notify(f"Fitting {name!r} again. {reply.error}")
            self._waiting.append(task)
        else:  # a model that only this process can load then works, and a real mistake is raised with its traceback
            self._say_once(f"Fitting {name!r} in this process, as a worker could not: {reply.error}")
            self._keep(task, self._runner.run(task))

    def scores_of(self, entrant: Entrant) -> FoldScores:
        return FoldScores.joined([part for fold in entrant.folds for part in self._scores[entrant.name, fold]])

    def _keep(self, task: FoldTask, result: FoldResult) -> None:
        self._scores[task.entrant.name, task.fold] = result.scores
        self._advance(_rough_seconds(task.entrant, task.fold))
        if result.tuned is not None:
            tuned = replace(task.entrant, fit=result.tuned, tune=None)
            self._waiting += [FoldTask(tuned, fold, task.cores) for fold in tuned.folds[1:]]

    def _say_once(self, *messages: str) -> None:
        for message in messages:
            if message not in self._said:
                self._said.add(message)
                notify(message)


def _rough_seconds(entrant: Entrant, fold: Fold) -> float:
    """On one core. A network sees each event less often as they grow in number."""
    return (fold[0] / 20_000) ** 0.4 * (0.05 if entrant.quick else 1)


def _usual_jobs(costs: list[float], runner: FoldRunner) -> int:
    """One per core, but no more than there is work and memory for."""
    if sum(costs) < _WORTH_WORKERS or current_process().daemon:  # which may start no processes
        return 1
    events = max(
        _CHUNKED_BYTES if source.stored else _BYTES_PER_VALUE * source.table.frame.size
        for source in runner.sources.values()
    )
    fit_in_memory = psutil.virtual_memory().available / (_WORKER_BYTES + events)
    return max(1, min(usable_cores(), int(fit_in_memory), round(sum(costs) / max(costs) + 1)))
