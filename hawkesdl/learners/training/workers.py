"""Where networks run: the device, and one thread for each independent piece of work."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import torch

from hawkesdl.cores import one_blas_thread, usable_cores
from hawkesdl.errors import ConfigError
from hawkesdl.notices import notify
from hawkesdl.progress import Advance, progress

Item = TypeVar("Item")
Result = TypeVar("Result")
_GLOBAL_GENERATOR = threading.RLock()


@cache
def choose_device(name: str) -> torch.device:
    """`auto` is the GPU if PyTorch can compute on one. Seeing a GPU is not enough: it may have no kernels for it."""
    if name == "cuda" and not torch.cuda.is_available():
        raise ConfigError("--device cuda was asked for, but PyTorch sees no CUDA device. Use --device auto or cpu.")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    try:
        # This also loads CUDA's linear algebra, which fails if two threads get there at once (pytorch/pytorch#90613).
        torch.linalg.cholesky_ex(torch.ones(1, 1, device="cuda")).L.item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        cause = str(error).strip().partition("\n")[0]
        problem = f"PyTorch {torch.__version__} cannot compute on this GPU ({cause})"
        if name == "cuda":
            raise ConfigError(f"{problem}. Use --device cpu, or install a PyTorch build that supports it.") from None
        notify(f"{problem}, so the CPU is used.")
        return torch.device("cpu")
    return torch.device("cuda")


class Workers:
    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool, self.abandoned = pool, threading.Event()

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        def run(item: Item) -> Result:
            with torch.inference_mode():
                return function(item)

        return list(self._pool.map(run, items))

    def run(self, function: Callable[[], Result]) -> Result:
        return self.map(lambda _: function(), [None])[0]

    def map_with_progress(
        self, function: Callable[[Item, Advance], Result], items: Sequence[Item], costs: Sequence[float]
    ) -> list[Result]:
        """The costliest start first. `function` reports its progress, which is where Ctrl-C or a failure ends it."""
        order = sorted(range(len(items)), key=lambda position: -costs[position])
        with progress("Fitting", sum(costs)) as advance:

            def run(position: int) -> Result:
                def report(share: float) -> None:
                    if self.abandoned.is_set():
                        raise InterruptedError
                    advance(share * costs[position])

                return function(items[position], report)

            results = dict(zip(order, self.map(run, order), strict=True))
        return [results[position] for position in range(len(items))]


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Modules draw their weights and dropout from torch's global generator. Borrow it, and put it back as it was."""
    gpus = [device] if device.type == "cuda" else []
    with _GLOBAL_GENERATOR, torch.random.fork_rng(gpus), torch.inference_mode(False):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield


class _FullPrecision:
    """Meanwhile, cuDNN does not round its products to TF32, whose three digits would part a GPU's results from a CPU's.

    The setting is the whole process's. So the first thread to come changes it, and the last to go puts it back.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._restore = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        cudnn: Any = torch.backends.cudnn
        settings: list[tuple[Any, str, Any]] = [(cudnn, "allow_tf32", False)]
        if hasattr(cudnn, "conv"):  # from torch 2.9. An operation inherits cuDNN's setting unless it has its own.
            settings = [(owner, "fp32_precision", "ieee") for owner in (cudnn, cudnn.conv, cudnn.rnn)]
        with self._lock:
            self._users += 1
            for owner, name, full in settings:
                if (before := getattr(owner, name)) != full:
                    setattr(owner, name, full)
                    self._restore.callback(setattr, owner, name, before)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore.close()


full_precision = _FullPrecision()


def _prepare_thread() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # pruned weights would otherwise slow every product they enter


@contextmanager
def workers(threads: int | None) -> Iterator[Workers]:
    """Products this small gain nothing from several threads, and stall when one of them waits for a busy core.

    With one thread for each, results also do not depend on the number of cores.
    """
    before, pool = torch.get_num_threads(), ThreadPoolExecutor(threads or usable_cores(), initializer=_prepare_thread)
    team = Workers(pool)
    try:
        with one_blas_thread(), full_precision:
            yield team
    finally:
        team.abandoned.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)
