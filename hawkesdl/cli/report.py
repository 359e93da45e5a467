"""`hawkesdl report`."""

from typing import Annotated

from typer import Argument, Option

import hawkesdl
from hawkesdl.cli import options
from hawkesdl.cli.printing import print_facts
from hawkesdl.runs.store import NEXT


def report(
    run: Annotated[str | None, Argument(metavar="[RUN]", help="A run of any kind. [default: the latest]")] = None,
    data: Annotated[
        str | None, Option(metavar="RUN|TABLE", help="The events to score a fit on. [default: as for evaluate]")
    ] = None,
    states: options.States = None,
    device: options.Device = None,
    seed: options.Seed = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Describe a run in one self-contained HTML page.

    See docs/evaluation.md.
    """
    result = hawkesdl.report(run, data, states=states, device=device, seed=seed, out=out or NEXT)
    facts = result.metrics | {"page": str(result.path), "run": str(result.run and result.run.path)}
    print_facts(facts, as_json)
