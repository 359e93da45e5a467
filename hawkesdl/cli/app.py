"""The commands, and how the process starts and ends. Each command imports its work only when it runs."""

import atexit
import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer

from hawkesdl.cli import (
    compare,
    config,
    evaluate,
    explain,
    export,
    fit,
    forecast,
    ingest,
    predict,
    report,
    runs,
    simulate,
    sweep,
)
from hawkesdl.errors import ConfigError, HawkesError
from hawkesdl.interrupts import StopRequest
from hawkesdl.notices import notify
from hawkesdl.runs.stamps import command
from hawkesdl.version import __version__

INTERRUPTED = 128 + signal.SIGINT

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.command()(simulate.simulate)
app.command()(ingest.ingest)
app.command()(fit.fit)
app.command()(evaluate.evaluate)
app.command()(explain.explain)
app.command()(predict.predict)
app.command()(forecast.forecast)
app.command()(export.export)
app.command()(compare.compare)
app.command()(sweep.sweep)
app.command()(report.report)
app.command()(runs.runs)
app.command()(config.config)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"hawkesdl {__version__}")
        raise typer.Exit


@app.callback()
def _hawkesdl(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Deep learning of point processes. Start with: hawkesdl simulate && hawkesdl fit && hawkesdl evaluate"""


def run(words: Sequence[str]) -> int:
    """Run one command line and return its exit status. What a user can fix is a message, not a traceback."""
    token, logger, said = command.set(("hawkesdl", *words)), logging.getLogger("hawkesdl"), set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        """A command may read the same rows many times over."""
        was_said = record.getMessage() in said
        said.add(record.getMessage())
        return not was_said

    logger.addFilter(is_new)
    try:
        _refuse_repeats(words)
        app(list(words), prog_name="hawkesdl")
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            notify("Interrupted.")
        return int(stop.code or 0)
    except HawkesError as error:
        notify(f"Error: {error}")
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        cause = os.strerror(error.errno) if error.errno else error  # pyarrow pads its own wording
        notify(f"Error: {cause}{place}. Check the path, its permissions and the free disk space.")
    except MemoryError:
        notify("Error: out of memory. Use fewer events or a smaller network.")
    finally:
        logger.removeFilter(is_new)
        command.reset(token)
    return 1


def _refuse_repeats(words: Sequence[str]) -> None:
    """The parser would keep the last of two inputs, and drop the other without a word."""
    for option, taker in {"--data": "fit", "--states": "ingest"}.items():
        if taker not in words[:1] and sum(word.partition("=")[0] == option for word in words) > 1:
            raise ConfigError(
                f"{option} is given more than once, and takes one table or run. Join the tables into one, with a "
                "`window` column that tells them apart."
            )


def main() -> None:
    """The `hawkesdl` program."""
    # Importing torch and pandas makes a million objects that never die. Collecting among them, and taking them
    # apart at exit, would be a tenth of a whole fit. Registered first, `_leave` runs after every other exit handler.
    gc.set_threshold(2_000_000, 10, 10)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = [1]
    atexit.register(_leave, status)
    os.environ["PYTHONSAFEPATH"] = "1"  # so that a sweep's workers never import a user's own `random.py`
    stop = StopRequest()
    try:
        status[0] = run(sys.argv[1:])
    except BaseException:
        if stop.status is None:  # otherwise a library has turned the signal into an error of its own
            raise
    finally:
        stop.ignore()
    status[0] = stop.status or status[0]
    sys.exit(status[0])


def _leave(status: list[int]) -> None:
    try:
        sys.stdout.flush()
    except OSError:
        os._exit(status[0] or 1)
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(status[0])
