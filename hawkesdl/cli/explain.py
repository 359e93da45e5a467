"""`hawkesdl explain`."""

from typing import Annotated

from typer import Option

import hawkesdl
from hawkesdl.cli import options
from hawkesdl.cli.printing import print_result
from hawkesdl.runs.store import NEXT


def explain(
    run: options.FitRun = None,
    data: Annotated[
        str | None, Option(metavar="RUN|TABLE", help="The events to explain. [default: those that the fit keeps]")
    ] = None,
    states: options.States = None,
    device: options.Device = None,
    overrides: options.Overrides = None,
    seed: options.Seed = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Say how events influence one another, and what each covariate does.

    See docs/explaining.md.
    """
    result = hawkesdl.explain(run, data, states=states, device=device, seed=seed, overrides=overrides, out=out or NEXT)
    print_result(result, as_json, ("influence", "effects", "importance"))
