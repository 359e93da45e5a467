"""No workers: for work that is over before they would have started."""

from typing import Generic

from hawkesdl.workflows.pools.interface import Reply, Runner, Task, Value


class InProcessPool(Generic[Task, Value]):
    """A task's error is raised, with its traceback, and its notices are printed."""

    slots = capacity = 1

    def __init__(self, runner: Runner[Task, Value]) -> None:
        self.lost: list[str] = []
        self._runner = runner
        self._tasks: list[Task] = []

    def submit(self, task: Task) -> None:
        self._tasks.append(task)

    def collect(self) -> list[tuple[Task, Reply[Value]]]:
        task = self._tasks.pop()
        return [(task, Reply(self._runner.run(task)))]
