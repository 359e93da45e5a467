"""`hawkesdl simulate`."""

from typing import Annotated

from typer import Option

import hawkesdl
from hawkesdl.cli.options import ConfigName, Json, Out, Overrides, Seed
from hawkesdl.cli.printing import print_run
from hawkesdl.runs.store import NEXT


def simulate(
    config: ConfigName = None,
    fit: Annotated[str | None, Option("--from", metavar="FIT", help="Simulate this fitted model of time.")] = None,
    horizon: Annotated[float | None, Option(metavar="T", help="The length of each window, in seconds.")] = None,
    windows: Annotated[int | None, Option(metavar="N", help="The number of independent windows. [default: 1]")] = None,
    format: Annotated[
        str | None, Option(metavar="NAME", help="Also write a simulated order book as lobster files.")
    ] = None,
    overrides: Overrides = None,
    seed: Seed = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Simulate a marked point process, or a fitted model.

    Without CONFIG, it simulates the paper's example. See docs/simulation.md.
    """
    events = hawkesdl.simulate(
        config,
        fit=fit,
        horizon=horizon,
        windows=windows,
        format=format,
        seed=seed,
        overrides=overrides,
        out=out or NEXT,
    )
    print_run(events.run, as_json)
