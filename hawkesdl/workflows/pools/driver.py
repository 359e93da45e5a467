"""The one loop that runs the fits of a comparison or a sweep, on any pool."""

from collections.abc import Callable

from hawkesdl.workflows.pools.interface import Reply, Task, Value, WorkerPool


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
