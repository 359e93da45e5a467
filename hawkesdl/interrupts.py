"""Ctrl-C and SIGTERM. Python raises them wherever it happens to be, and some places lose them or cannot bear them."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import FrameType
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_RETRY_SECONDS = 0.02


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back the signals until a short block ends."""
    if threading.current_thread() is not threading.main_thread():  # which alone receives them
        yield
        return
    arrived: list[int] = []
    handlers = {number: handler for number in _SIGNALS if callable(handler := signal.getsignal(number))}
    try:
        for number in handlers:
            signal.signal(number, lambda number, frame: arrived.append(number))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])


class StopRequest:
    """Makes either signal end a program by unwinding it. status: the exit status for the signal, once one has come."""

    def __init__(self) -> None:
        self.status: int | None = None
        sys.unraisablehook = self._recover
        for number in _SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:  # as Ctrl-C is for a job in the background
                signal.signal(number, self._stop)

    def ignore(self) -> None:
        """The program is ending anyway."""
        for number in _SIGNALS:
            signal.signal(number, lambda number, frame: None)

    def _stop(self, number: int, frame: FrameType | None) -> None:
        self.status = 128 + number
        if any(caller.f_code.co_name == "_find_and_load" for caller, _ in walk_stack(frame)):
            self._repeat()  # an exception in the import of a C++ extension can abort the process
        else:
            raise SystemExit(self.status)

    def _recover(self, unraisable: Any) -> None:
        """Python drops an exception that is raised in a finaliser or in a weak reference's callback."""
        if self.status is None:
            sys.__unraisablehook__(unraisable)
        else:
            self._repeat()

    def _repeat(self) -> None:
        assert self.status is not None
        threading.Timer(_RETRY_SECONDS, _send, [self.status - 128]).start()


def _send(number: int) -> None:
    """To the main thread, so that it wakes from any wait."""
    if sys.platform == "win32":
        signal.raise_signal(number)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, number)
