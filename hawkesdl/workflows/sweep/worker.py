"""What runs in a local worker: `start` once, `take` once, and then `answer` for each task."""

import gc
import os
import signal
import sys
from contextlib import redirect_stderr, suppress
from io import StringIO
from multiprocessing.connection import Connection
from threading import Thread
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the parent waits while this module loads
    from hawkesdl.workflows.sweep.bench import Bench
    from hawkesdl.workflows.sweep.tasks import Reply, Task

_bench: "Bench"


def start(lifeline: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    gc.set_threshold(500_000, 10, 10)  # as in `cli.app.main`
    Thread(target=_end_with_parent, args=[lifeline], daemon=True).start()


def take(bench: "Bench") -> None:
    global _bench
    _bench = bench


def answer(task: "Task", seat: int) -> "Reply":
    from hawkesdl.learners.registry import find_learner

    find_learner(task.config.model.learner).imported()
    if "torch" in sys.modules:  # a learner without it uses no GPU, and is spared its import
        from hawkesdl.learners.gpus import keep_to_one_gpu

        keep_to_one_gpu(seat)
    with redirect_stderr(StringIO()):  # the parent has said once what each fit would repeat
        return _bench.run(task)


def _end_with_parent(lifeline: Connection) -> None:
    """The parent never writes to the pipe, and the system closes it however the parent ends."""
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(0)
