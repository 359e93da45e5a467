"""The program of a local worker: it receives a bench, then answers each task with an outcome."""

import gc
import os
import sys
from contextlib import redirect_stderr, suppress
from io import StringIO
from multiprocessing.connection import Connection
from threading import Thread


def _end_with_parent() -> None:
    """The parent never writes to stdin, and the system closes it however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main() -> None:
    Thread(target=_end_with_parent, daemon=True).start()
    gc.set_threshold(500_000, 10, 10)  # as in `cli.app.main`
    connection = Connection(int(sys.argv[1]))
    with suppress(EOFError, OSError):
        bench = connection.recv()
        while True:
            task = connection.recv()
            with redirect_stderr(StringIO()):  # the parent has said once what each fit would repeat
                connection.send(bench.run(task))


if __name__ == "__main__":
    main()
