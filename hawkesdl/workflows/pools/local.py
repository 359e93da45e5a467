"""Workers on this machine. Each is a loky executor of one process, so that its death costs one fit."""

import re
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from multiprocessing import Pipe
from typing import Generic

from loky import ProcessPoolExecutor
from loky.process_executor import TerminatedWorkerError

from hawkesdl.cores import usable_cores
from hawkesdl.errors import ConfigError
from hawkesdl.interrupts import uninterrupted
from hawkesdl.workflows.pools import worker
from hawkesdl.workflows.pools.interface import Reply, Runner, Task, Value

MAX_JOBS_PER_CORE = 8
_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"),
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # a larger fit is no leak, and a restarted worker would lose its tables
}


class LocalPool(Generic[Task, Value]):
    """A seat is the number of a worker, and of any that replaces it."""

    def __init__(self, runner: Runner[Task, Value], slots: int) -> None:
        self.slots = self.capacity = slots
        self.lost: list[str] = []
        self._runner = runner
        self._workers: dict[int, ProcessPoolExecutor] = {}
        self._free_seats = list(reversed(range(slots)))
        self._running: dict[Future[Reply[Value]], tuple[Task, int]] = {}
        self._lifeline = Pipe(duplex=False)

    @uninterrupted()
    def submit(self, task: Task) -> None:
        seat = self._free_seats.pop()
        if seat not in self._workers:
            self._start(seat)
        try:
            future = self._workers[seat].submit(worker.answer, task, seat)
        except BrokenExecutor:  # it has died since its last task began
            self._start(seat)
            future = self._workers[seat].submit(worker.answer, task, seat)
        self._running[future] = task, seat

    def collect(self) -> list[tuple[Task, Reply[Value]]]:
        replies = []
        for future in wait(self._running, timeout=1, return_when=FIRST_COMPLETED).done:
            task, seat = self._running.pop(future)
            self._free_seats.append(seat)
            replies.append((task, _reply(future)))
        return replies

    @uninterrupted()
    def close(self) -> None:
        for executor in self._workers.values():
            executor.shutdown(kill_workers=True)
        for end in self._lifeline:
            end.close()

    def _start(self, seat: int) -> None:
        executor = ProcessPoolExecutor(1, initializer=worker.start, initargs=[self._lifeline[0]], env=_ENVIRONMENT)
        executor.submit(worker.take, self._runner)  # as an argument of `start`, it would start the workers one by one
        self._workers[seat] = executor


def _reply(future: Future[Reply[Value]]) -> Reply[Value]:
    try:
        return future.result()
    except TerminatedWorkerError as error:
        signal = re.search(r"\(-(\d+)\)", str(error))
        cause = f" (signal {signal[1]})" if signal else ""
        return Reply(error=f"Its worker died{cause}. If memory ran out, use fewer --jobs.", died=True)
    except Exception as error:  # such as a user's network that cannot be pickled; loky's cause ends with the reason
        return Reply(error=str(error.__cause__ or error).strip('"\n').rpartition("\n")[2])


@contextmanager
def local_pool(runner: Runner[Task, Value], jobs: int | None) -> Iterator[LocalPool[Task, Value]]:
    cores = usable_cores()
    if jobs is not None and jobs > MAX_JOBS_PER_CORE * cores:
        raise ConfigError(f"--jobs {jobs} is over {MAX_JOBS_PER_CORE} for each of the {cores} cores here. Use {cores}.")
    pool = LocalPool(runner, jobs or cores)
    try:
        yield pool
    finally:
        pool.close()
