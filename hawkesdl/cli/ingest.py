"""`hawkesdl ingest`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hawkesdl.cli.options import Json, Out, Overrides
from hawkesdl.cli.printing import print_run
from hawkesdl.runs.store import NEXT


def ingest(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Vendor files or wildcards, in any order.")],
    config: Annotated[str | None, Option("--config", metavar="CONFIG", help="A YAML file, or a packaged name.")] = None,
    format: Annotated[
        str | None,
        Option(metavar="NAME", help="lobster, databento, tardis, binance, taq or custom. [default: inferred]"),
    ] = None,
    events: Annotated[
        str | None,
        Option(metavar="KIND", help="market orders, or all book events at the best quotes. [default: market]"),
    ] = None,
    moves: Annotated[
        str | None,
        Option(metavar="H[,H...]", help="Add the mid-price's move this long after each event, as in 1,10 or 500ms."),
    ] = None,
    states: Annotated[
        list[str] | None,
        Option(metavar="TABLE|RUN", help="More covariates over time, or another instrument's ingest. Repeatable."),
    ] = None,
    overrides: Overrides = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Turn a vendor's trades and quotes into events.

    See docs/market-data.md.
    """
    from hawkesdl.config.tree import load_config
    from hawkesdl.workflows.ingest import ingest_to_run

    settings = load_config(config, overrides, format=format, events=events, moves=moves)
    run = ingest_to_run(files, settings, [*states] if states else None, out or NEXT)
    print_run(run, as_json)
