"""Open a pool, on this machine or a cluster, and run the fits of a comparison or a sweep on it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.util import find_spec

from hawkesdl.errors import ConfigError
from hawkesdl.workflows.pools.interface import Reply, Runner, Task, Value, WorkerPool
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


def run_tasks(
    pool: WorkerPool[Task, Value],
    next_task: Callable[[], Task | None],
    record: Callable[[Task, Reply[Value]], None],
    report: Callable[[int], None] = lambda ended: None,
) -> None:
    """Keep the pool busy until nothing runs and `next_task` gives None. `record` may make more tasks ready.

    report: is told how many tasks have just ended, about once a second. The workers have their next ones by then.
    """
    running = ended = 0
    while True:
        while running < pool.capacity and (task := next_task()) is not None:
            pool.submit(task)
            running += 1
        report(ended)
        if not running:
            return
        replies = pool.collect()
        for task, reply in replies:
            record(task, reply)
        ended = len(replies)
        running -= ended
