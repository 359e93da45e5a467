"""The clocks of every benchmark: one for a call, and one for a whole process."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Usage(NamedTuple):
    """megabytes: the peak of the process or of its largest child. On Linux it is at least that of its parent."""

    seconds: float
    cpu_seconds: float
    megabytes: float
    printed: str


def timed(call: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The best time, and the result. A call that takes over 10 s is not repeated."""
    seconds: list[float] = []
    while len(seconds) < repeats and min(seconds, default=0) < 10:
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def python(*words: object, folder: Path | str | None = None) -> Usage:
    """Run Python with these arguments, in `folder`. A failure ends the benchmark."""

    def run() -> tuple[int, Any, str]:
        with subprocess.Popen([sys.executable, *map(str, words)], cwd=folder, stdout=subprocess.PIPE) as process:
            printed = process.stdout.read().decode()
            return *os.wait4(process.pid, 0)[1:], printed

    seconds, (status, usage, printed) = timed(run)
    if status:
        sys.exit(f"Failed: python {' '.join(map(str, words[:8]))}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Usage(seconds, usage.ru_utime + usage.ru_stime, megabytes, printed)


def command(*words: object, folder: Path | str | None = None) -> Usage:
    """Run `hawkesdl` with these arguments."""
    return python("-m", "hawkesdl", *words, folder=folder)
