"""Which pool does the work: this machine's, or a cluster's."""

from contextlib import AbstractContextManager
from importlib.util import find_spec

from hawkesdl.errors import ConfigError
from hawkesdl.workflows.pools.interface import Runner, Task, Value, WorkerPool
from hawkesdl.workflows.pools.local import local_pool


def open_pool(
    runner: Runner[Task, Value], jobs: int | None, scheduler: str | None
) -> AbstractContextManager[WorkerPool[Task, Value]]:
    if scheduler is None:
        return local_pool(runner, jobs)
    if find_spec("distributed") is None:
        raise ConfigError("--scheduler needs Dask. Install it with: pip install 'hawkesdl[cluster]'")

    from hawkesdl.workflows.pools.cluster import cluster_pool

    return cluster_pool(runner, scheduler, jobs)
