"""How much work can run side by side."""

import sys
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")

_limit: ContextVar[int | None] = ContextVar("limit", default=None)


def usable_cores() -> int:
    """The cores that this process may use, which a batch scheduler or a container may have limited."""
    from loky import cpu_count

    return _limit.get() or cpu_count()


@contextmanager
def limited_cores(count: int | None) -> Iterator[None]:
    """For work that has only a share of the machine."""
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Small products gain nothing from more threads, which on a busy machine spend seconds waiting for one another."""
    with _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"):
        yield


@lru_cache(maxsize=1)
def _thread_pools(imported_modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small prediction, so it is repeated only when an import may have added one."""
    return ThreadpoolController()


def ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """The same items. Each is made on another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
