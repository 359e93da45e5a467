"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ConfigName = Annotated[
    str | None, Argument(metavar="CONFIG", help="A YAML file, or a packaged name (see `hawkesdl config`).")
]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one config key, such as network.depth=8.")
]
Seed = Annotated[int | None, Option("--seed", help="Root of every random stream. [default: 0]")]
Out = Annotated[
    Path | None, Option("--out", metavar="DIR", help="A new directory for the run. [default: the next in runs/]")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Data = Annotated[str | None, Option("--data", metavar="RUN|TABLE", help="A run, or a table of events.")]
States = Annotated[str | None, Option("--states", metavar="TABLE", help="A table of covariates over time.")]
TypeCovariates = Annotated[
    str | None, Option("--type-covariates", metavar="A,B", help="What the type depends on. [default: from the data]")
]
MarkCovariates = Annotated[
    str | None, Option("--mark-covariates", metavar="A,B", help="What the mark depends on. [default: from the data]")
]
History = Annotated[bool | None, Option("--history", help="Add covariates computed from earlier events.")]
Device = Annotated[
    str | None, Option("--device", metavar="auto|cpu|cuda", help="`auto` uses CUDA where there is one. [default: auto]")
]
