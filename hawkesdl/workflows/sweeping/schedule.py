"""The order of the fits that a sweep lacks, and the time that is left. Each fit is saved as it ends."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice, takewhile
from typing import Any

from hawkesdl.notices import notify
from hawkesdl.seeds import derive
from hawkesdl.workflows.pools.driver import run_tasks
from hawkesdl.workflows.pools.interface import Reply, WorkerPool
from hawkesdl.workflows.sweeping.cells import describe
from hawkesdl.workflows.sweeping.costs import Costs, in_words, wall_seconds
from hawkesdl.workflows.sweeping.ledger import RESULTS, Ledger
from hawkesdl.workflows.sweeping.study import Cell, Study
from hawkesdl.workflows.sweeping.tasks import CellResult, CellTask

_LOG_SECONDS = 60
_START_AND_END_SECONDS = 4  # loading torch, and drawing


class CellSchedule:
    """overhead: the workers' seconds so far on anything but fitting."""

    def __init__(self, study: Study, ledger: Ledger, pool: WorkerPool[CellTask, CellResult]) -> None:
        self._study, self._ledger, self._pool, self._costs = study, ledger, pool, Costs(study)
        self._cells = {cell.name: cell for cell in study.cells}
        self._replicates = study.config.sweep.replicates
        self._submitted: dict[CellTask, float | None] = {}  # with when each began, or None while it is queued
        self._just_ended: list[CellTask] = []  # their workers are free, and still hold their samples
        self.waiting = deque(self._missing())
        self.overhead = 0.0

    def estimate(self, full_replicates: int) -> dict[str, Any]:
        """What is left, and what `full_replicates` cost in all. With no row to go by, this times one small fit."""
        if not self._ledger.rows[RESULTS] and self.waiting:
            pilots = iter([self._costs.pilot()])
            run_tasks(self._pool, lambda: next(pilots, None), self._record_pilot)
        seconds = self._left()[0] + _START_AND_END_SECONDS if self.waiting else 0.0
        return {"fits_left": len(self.waiting), "seconds_left": seconds} | self.projection(full_replicates)

    def projection(self, replicates: int) -> dict[str, Any]:
        seconds = wall_seconds(list(self._expected().values()) * replicates, self._pool.slots)
        return {"jobs": self._pool.slots, "projected_replicates": replicates, "projected_seconds": seconds}

    def run(self, saved: Callable[[], None]) -> None:
        with _display() as show:
            run_tasks(self._pool, self._next_task, self._record, partial(self._report, saved, show))

    def _report(self, saved: Callable[[], None], show: Callable[[str, float], None], ended: int) -> None:
        self._just_ended.clear()
        for task in islice(self._submitted, self._pool.slots):
            self._submitted[task] = self._submitted[task] or time.monotonic()
        if ended:
            self._ledger.save()
            saved()
        seconds, share = self._left()
        total = len(self._cells) * self._replicates
        done = total - len(self.waiting) - len(self._submitted)
        show(f"{done:,} of {total:,} fits, about {in_words(seconds)} left", 1 - share)

    def _missing(self) -> Iterator[tuple[Cell, int]]:
        """A replicate at a time, with the cells that share a sample together.

        The first goes from cheap to costly, so that most of a heatmap exists early. The others end on their cheap
        cells, so that no worker is left alone with a long fit.
        """
        samples: dict[str, list[Cell]] = {}
        for cell in sorted(self._study.cells, key=lambda cell: self._costs.rough[cell.name]):
            samples.setdefault(cell.sample, []).append(cell)
        cells = [cell for group in samples.values() for cell in group]
        for replicate in range(self._replicates):
            for cell in reversed(cells) if replicate else cells:
                if (cell.name, replicate) not in self._ledger.rows[RESULTS]:
                    yield cell, replicate

    def _next_task(self) -> CellTask | None:
        if not self.waiting:
            return None
        cell, replicate = self._choose(self._just_ended.pop() if self._just_ended else None)
        config, base = cell.config, self._study.config.simulation
        changes: dict[str, Any] = {"seed": derive(config.seed, "replicate", replicate)}
        if base is not None and config.evaluation.horizon is None:  # one fresh sample serves every horizon
            changes["evaluation.horizon"] = base.horizon
        task = CellTask(cell.name, replicate, config.changed(changes), cell.source)
        self._submitted[task] = None
        return task

    def _choose(self, ended: CellTask | None) -> tuple[Cell, int]:
        """Spare simulations: a free worker keeps to the sample that it holds, else takes one that no other holds."""
        replicate = self.waiting[0][1]

        def samples(tasks: Iterable[CellTask | None]) -> set[str]:
            return {self._cells[task.cell].sample for task in tasks if task and task.replicate == replicate}

        held, taken = samples([ended]), samples(self._submitted)
        candidates = takewhile(lambda fit: fit[1] == replicate, self.waiting)
        chosen = min(candidates, key=lambda fit: (fit[0].sample not in held, fit[0].sample in taken))
        self.waiting.remove(chosen)
        return chosen

    def _record(self, task: CellTask, reply: Reply[CellResult]) -> None:
        del self._submitted[task]
        self._just_ended.append(task)
        self._ledger.add(task, reply)
        if reply.value is not None:
            self.overhead += reply.value.overhead
        else:
            notify(f"Failed: {describe(self._cells[task.cell].values | {'replicate': task.replicate})}. {reply.error}")

    def _record_pilot(self, pilot: CellTask, reply: Reply[CellResult]) -> None:
        if reply.value is not None:
            self._costs.learn_from_pilot(pilot, reply.value.metrics["seconds"])
        else:
            notify(f"A trial fit failed, so the estimate of time is a guess. {reply.error}")

    def _expected(self) -> dict[str, float]:
        return self._costs.expected(self._ledger.mean_seconds())

    def _left(self) -> tuple[float, float]:
        """In seconds, and as a share of all the work."""
        expected, now = self._expected(), time.monotonic()
        fits = [expected[cell.name] for cell, _ in self.waiting]
        fits += [max(expected[task.cell] - (now - (since or now)), 0) for task, since in self._submitted.items()]
        return wall_seconds(fits, self._pool.slots), sum(fits) / (sum(expected.values()) * self._replicates)


@contextmanager
def _display() -> Iterator[Callable[[str, float], None]]:
    """A bar on a terminal. In a log, one line per minute, as a sweep can run for hours."""
    if not sys.stderr.isatty():
        logged = time.monotonic()

        def log(text: str, share: float) -> None:
            nonlocal logged
            if time.monotonic() - logged >= _LOG_SECONDS:
                logged = time.monotonic()
                notify(f"{text}.")

        yield log
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    columns = BarColumn(), TaskProgressColumn(), "{task.description}"
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2) as bar:
        line = bar.add_task("Starting", total=1)
        yield lambda text, share: bar.update(line, description=text, completed=share)
