"""`hawkesdl predict`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hawkesdl.cli.options import Device, FitRun, Json, Overrides, States
from hawkesdl.cli.printing import print_facts


def predict(
    data: Annotated[str, Option(metavar="RUN|TABLE", help="A run, or a table with the model's covariates.")],
    out: Annotated[Path, Option(metavar="FILE", help="The .csv or .parquet file to write.")],
    run: FitRun = None,
    states: States = None,
    waits: Annotated[bool, Option("--waits", help="Add the mean and quantiles of the wait after each event.")] = False,
    device: Device = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Write a fit's probabilities for each row of a table.

    See docs/predicting.md.
    """
    from hawkesdl.workflows.predict import predict_to_file

    facts = predict_to_file(run, data, out, states=states, waits=waits, device=device, overrides=overrides)
    print_facts(facts, as_json)
