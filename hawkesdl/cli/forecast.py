"""`hawkesdl forecast`."""

from typing import Annotated

from typer import Option

import hawkesdl
from hawkesdl.cli import options
from hawkesdl.cli.printing import print_result
from hawkesdl.runs.store import NEXT


def forecast(
    horizon: Annotated[
        str, Option(metavar="H[,H...]", help="How far ahead to count, in seconds or as in 5min, 2h or 10d.")
    ],
    run: options.FitRun = None,
    data: Annotated[
        str | None, Option(metavar="RUN|TABLE", help="The events so far. [default: those of the fit]")
    ] = None,
    at: Annotated[
        str | None,
        Option(metavar="T[,T...]", help="The times or dates to forecast from. [default: each window's end]"),
    ] = None,
    every: Annotated[
        str | None, Option(metavar="SECONDS", help="Backtest on the held-out events, at this mean interval.")
    ] = None,
    paths: Annotated[int | None, Option(metavar="N", help="Paths drawn per forecast. [default: 1000]")] = None,
    keep_paths: Annotated[bool | None, Option("--keep-paths", help="Also write the events of every path.")] = None,
    states: Annotated[
        str | None, Option(metavar="TABLE", help="Covariates over time. Rows after the origin give their future.")
    ] = None,
    overrides: options.Overrides = None,
    seed: options.Seed = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Forecast the number of events of each type, or backtest such forecasts.

    See docs/forecasting.md.
    """
    result = hawkesdl.forecast(
        run,
        data,
        horizon=horizon,
        at=at,
        every=every,
        paths=paths,
        keep_paths=keep_paths,
        states=states,
        seed=seed,
        overrides=overrides,
        out=out or NEXT,
    )
    print_result(result, as_json, () if every else ("forecast",))
