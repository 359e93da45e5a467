"""`hawkesdl simulate`."""

from typing import Annotated

from typer import Option

import hawkesdl
from hawkesdl.cli.options import ConfigName, Json, Out, Overrides, Seed
from hawkesdl.cli.printing import print_run
from hawkesdl.runs.store import NEXT


def simulate(
    config: ConfigName = None,
    horizon: Annotated[float | None, Option(metavar="T", help="Length of each window.")] = None,
    overrides: Overrides = None,
    seed: Seed = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Simulate a marked point process. With no CONFIG, the paper's example."""
    events = hawkesdl.simulate(config, horizon=horizon, seed=seed, overrides=overrides, out=out or NEXT)
    print_run(events.run, as_json)
