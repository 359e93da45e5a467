"""Progress bars on stderr, silent when it is not a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Advance = Callable[[float], None]

_silenced = ContextVar("silenced", default=False)


@contextmanager
def silenced() -> Iterator[None]:
    """Hide the bars of the work inside, such as the fits of a sweep."""
    token = _silenced.set(True)
    try:
        yield
    finally:
        _silenced.reset(token)


@contextmanager
def progress(description: str, total: float) -> Iterator[Advance]:
    """Yield a function that adds to the work done. Only the outermost bar shows."""
    if _silenced.get() or not sys.stderr.isatty():
        yield lambda amount: None
        return

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar, silenced():
        task = bar.add_task(escape(description), total=total)
        yield lambda amount: bar.advance(task, amount)
