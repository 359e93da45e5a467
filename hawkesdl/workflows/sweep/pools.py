"""Where fits run. A sweep sees only `WorkerPool`, so this machine and a cluster share the rest of its code."""

from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Protocol

from hawkesdl.config.sweep_settings import SweepSettings
from hawkesdl.errors import ConfigError
from hawkesdl.workflows.sweep.bench import Bench
from hawkesdl.workflows.sweep.tasks import Reply, Task


class WorkerPool(Protocol):
    lost: list[str]  # a sentence for each worker that died without failing a fit

    @property
    def slots(self) -> int:
        """How many fits can run at once, just now."""

    @property
    def capacity(self) -> int:
        """How many fits to hand it at once: those beyond `slots` wait in its own queue."""

    def submit(self, task: Task) -> None: ...

    def collect(self) -> list[tuple[Task, Reply]]:
        """The tasks that have ended, well or not. Waits about a second at most for one."""


def open_pool(settings: SweepSettings, bench: Bench) -> AbstractContextManager[WorkerPool]:
    """Each worker gets its own copy of `bench`, once."""
    if settings.scheduler is None:
        from hawkesdl.workflows.sweep.local import local_pool

        return local_pool(bench, settings.jobs)
    if find_spec("distributed") is None:
        raise ConfigError("--scheduler needs Dask. Install it with: pip install 'hawkesdl[cluster]'")

    from hawkesdl.workflows.sweep.cluster import cluster_pool

    return cluster_pool(bench, settings.scheduler, settings.jobs)
