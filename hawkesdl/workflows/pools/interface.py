"""A command sees only `WorkerPool`, so this machine and a cluster share the rest of its code."""

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from hawkesdl.errors import HawkesError
from hawkesdl.models.settings import LearnerChoice
from hawkesdl.progress import silenced


class AnyTask(Protocol):
    @property
    def learner(self) -> LearnerChoice | None:
        """What it fits with. A worker needs a GPU only if that loads torch."""


Task = TypeVar("Task", bound=AnyTask)
Value = TypeVar("Value")
_Given = TypeVar("_Given", contravariant=True)
_Found = TypeVar("_Found", covariant=True)


class Runner(Protocol[_Given, _Found]):
    """Does the tasks, and holds what they share, such as their events. Each worker gets its own copy, once."""

    def run(self, task: _Given) -> _Found: ...


@dataclass(frozen=True)
class Reply(Generic[Value]):
    """A task's value, or the error that it met. died: that was the death of its worker. notices: what it printed."""

    value: Value | None = None
    error: str | None = None
    died: bool = False
    notices: tuple[str, ...] = ()


class WorkerPool(Protocol[Task, Value]):
    lost: list[str]  # a sentence for each worker that died without failing a fit

    @property
    def slots(self) -> int:
        """How many fits can run at once, just now."""

    @property
    def capacity(self) -> int:
        """How many fits to hand it at once: those beyond `slots` wait in its own queue."""

    def submit(self, task: Task) -> None: ...

    def collect(self) -> list[tuple[Task, Reply[Value]]]:
        """The tasks that have ended, well or not. Waits about a second at most for one."""


def attempt(runner: Runner[Task, Value], task: Task) -> Reply[Value]:
    """Whatever one task does, its worker goes on."""
    try:
        with silenced():
            return Reply(runner.run(task))
    except HawkesError as error:
        return Reply(error=str(error))
    except Exception as error:
        return Reply(error=f"{type(error).__name__}: {error}")
