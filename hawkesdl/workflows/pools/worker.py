"""What runs in a local worker: `start` once, `take` once, and then `answer` for each task."""

import gc
import os
import signal
import sys
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from io import StringIO
from multiprocessing.connection import Connection
from threading import Thread
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # the parent waits while this module loads
    from hawkesdl.workflows.pools.interface import AnyTask, Reply, Runner

_runner: "Runner[Any, Any]"


def start(lifeline: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    gc.set_threshold(500_000, 10, 10)  # for the reason given in `cli.app.main`
    Thread(target=_end_with_parent, args=[lifeline], daemon=True).start()


def take(runner: "Runner[Any, Any]") -> None:
    global _runner
    _runner = runner


def answer(task: "AnyTask", seat: int) -> "Reply[Any]":
    from hawkesdl.learners.registry import find_learner
    from hawkesdl.workflows.pools.interface import attempt

    if task.learner is not None:
        find_learner(task.learner).imported()
    if "torch" in sys.modules:  # a learner without it uses no GPU, and is spared its import
        from hawkesdl.learners.gpus import keep_to_one_gpu

        keep_to_one_gpu(seat)
    with redirect_stderr(StringIO()) as printed:  # each fit would repeat the same
        reply = attempt(_runner, task)
    return replace(reply, notices=tuple(printed.getvalue().splitlines()))


def _end_with_parent(lifeline: Connection) -> None:
    """The parent never writes to the pipe, and the system closes it however the parent ends."""
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(0)
