"""Workers on this machine: a process each, behind a pair of pipes, so that one's death costs one fit."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Pipe, wait
from threading import Thread

from hawkesdl.cores import usable_cores
from hawkesdl.errors import ConfigError
from hawkesdl.workflows.sweep.bench import Bench
from hawkesdl.workflows.sweep.tasks import Outcome, Task

MAX_JOBS_A_CORE = 8
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


class _Worker:
    """Unlike multiprocessing's, it neither runs the user's script again nor inherits the lock on the run."""

    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "hawkesdl.workflows.sweep.worker", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )

    def send(self, *messages: object) -> None:
        """From a thread, as a large table fills the pipe while the worker is still starting."""

        def deliver() -> None:
            with suppress(OSError):  # its death shows when its answer is read
                for message in messages:
                    self.connection.send(message)

        Thread(target=deliver, daemon=True).start()

    def stop(self) -> int:
        self.process.kill()
        self.process.communicate()
        self.connection.close()
        return self.process.returncode


class LocalPool:
    def __init__(self, bench: Bench, slots: int) -> None:
        self.slots = slots
        self.lost: list[str] = []
        self._bench = bench
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, Task] = {}

    def submit(self, task: Task) -> None:
        if self._idle:
            worker = self._idle.pop()
            worker.send(task)
        else:
            worker = _Worker()
            worker.send(self._bench, task)
        self._busy[worker] = task

    def collect(self) -> list[tuple[Task, Outcome]]:
        ready = wait([worker.connection for worker in self._busy], timeout=1)
        ended = [worker for worker in self._busy if worker.connection in ready]
        return [(self._busy.pop(worker), self._answer(worker)) for worker in ended]

    def close(self) -> None:
        for worker in (*self._idle, *self._busy):
            worker.stop()

    def _answer(self, worker: _Worker) -> Outcome:
        try:
            outcome = worker.connection.recv()
        except (EOFError, OSError):
            status = worker.stop()
            cause = f"signal {-status}" if status < 0 else f"exit status {status}"
            return Outcome(error=f"Its worker died ({cause}). If memory ran out, use fewer --jobs.")
        self._idle.append(worker)
        return outcome


@contextmanager
def local_pool(bench: Bench, jobs: int | None) -> Iterator[LocalPool]:
    cores = usable_cores()
    if jobs is not None and jobs > MAX_JOBS_A_CORE * cores:
        raise ConfigError(f"--jobs {jobs} is over {MAX_JOBS_A_CORE} for each of the {cores} cores here. Use {cores}.")
    pool = LocalPool(bench, jobs or cores)
    try:
        yield pool
    finally:
        pool.close()
