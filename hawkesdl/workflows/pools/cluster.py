"""Workers of a Dask cluster that the user started. This is a client alone, and listens on no port."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any, Generic

import cloudpickle
from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker

from hawkesdl.errors import ConfigError, RunError
from hawkesdl.notices import notify
from hawkesdl.version import __version__
from hawkesdl.workflows.pools.interface import Reply, Runner, Task, Value, attempt

_CONNECT_SECONDS = 10
_QUEUED_FITS = 500  # an adaptive cluster asks for as many workers as its queue would keep busy


class _RunnerPlugin(WorkerPlugin):
    """The scheduler hands a plugin to each worker once, also to those that join later."""

    def __init__(self, runner: Runner[Any, Any]) -> None:
        self.runner, self.version = runner, __version__


def _run(plugin_name: str, task: bytes) -> Reply[Any]:
    plugin = get_worker().plugins[plugin_name]
    assert isinstance(plugin, _RunnerPlugin)
    if plugin.version != __version__:
        return Reply(error=f"Its worker has hawkesdl {__version__}, not {plugin.version}. Install the same one.")
    return attempt(plugin.runner, cloudpickle.loads(task))


class ClusterPool(Generic[Task, Value]):
    """Dask itself moves a dead worker's fit to another worker, and gives up on one that kills several."""

    def __init__(self, client: Client, plugin_name: str, jobs: int | None) -> None:
        self.lost: list[str] = []
        self._client, self._plugin_name, self._jobs = client, plugin_name, jobs
        self._running: dict[Future, Task] = {}
        self._ended: SimpleQueue[Future] = SimpleQueue()
        self._unsent: list[tuple[Task, Reply[Value]]] = []
        self._threads: dict[str, int] = {}
        self._priorities = count(0, -1)  # first come, first served
        self._count_workers(at_start=True)

    @property
    def slots(self) -> int:
        threads = max(1, sum(self._threads.values()))
        return min(threads, self._jobs or threads)

    @property
    def capacity(self) -> int:
        return self._jobs or self.slots + _QUEUED_FITS

    def submit(self, task: Task) -> None:
        key = f"fit-{secrets.token_hex(16)}"
        try:
            pickled = cloudpickle.dumps(task)  # as bytes, it needs nothing installed on the scheduler
        except Exception as error:
            self._unsent.append((task, Reply(error=f"{type(error).__name__}: {error}")))
            return
        future = self._client.submit(_run, self._plugin_name, pickled, key=key, priority=next(self._priorities))
        self._running[future] = task
        future.add_done_callback(self._ended.put)

    def collect(self) -> list[tuple[Task, Reply[Value]]]:
        if self._unsent:
            return [self._unsent.pop()]
        ended = []
        with suppress(Empty):
            ended.append(self._ended.get(timeout=1))
            while True:
                ended.append(self._ended.get_nowait())
        self._count_workers()
        replies = [(future, self._reply(future)) for future in ended]
        return [(self._running.pop(future), reply) for future, reply in replies if reply is not None]

    def _reply(self, future: Future) -> Reply[Value] | None:
        try:
            return future.result(timeout=_CONNECT_SECONDS)
        except TimeoutError:  # its worker died holding the result, so Dask is fitting it again
            future.add_done_callback(self._ended.put)
            return None
        except KilledWorker:
            return Reply(
                error="Each worker that took it died. If memory ran out, raise their --memory-limit.", died=True
            )
        except Exception as error:
            return Reply(error=f"{type(error).__name__}: {error}")

    def _count_workers(self, at_start: bool = False) -> None:
        try:
            if self._client.status != "running":
                raise ConnectionError
            threads = self._client.nthreads()
        except OSError:
            raise RunError("The Dask scheduler has gone. Start it again, and repeat the command.") from None
        for address in self._threads.keys() - threads.keys():
            self.lost.append(f"The worker {address} has gone. Any fit that it had goes to another.")
            notify(self.lost[-1])
        if not threads and (self._threads or at_start):
            notify("The cluster has no workers. Waiting for one; Ctrl-C stops.")
        self._threads = threads


@contextmanager
def cluster_pool(runner: Runner[Task, Value], address: str, jobs: int | None) -> Iterator[ClusterPool[Task, Value]]:
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"No Dask scheduler answers at {address!r} ({error}). Start one with `dask scheduler`, and give the "
            "address that it prints, such as tcp://127.0.0.1:8786."
        ) from None
    name = f"hawkesdl-{secrets.token_hex(8)}"
    try:
        try:
            client.register_plugin(_RunnerPlugin(runner), name=name)
        except Exception as error:
            raise RunError(
                f"The cluster cannot load the work ({error}). Install hawkesdl {__version__} on its scheduler "
                "and workers."
            ) from None
        yield ClusterPool(client, name, jobs)
    finally:
        if client.status == "running":
            with suppress(OSError, ValueError, KeyError):  # a worker that has only just come does not have it yet
                client.unregister_worker_plugin(name)
        client.close()
