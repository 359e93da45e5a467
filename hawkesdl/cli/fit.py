"""`hawkesdl fit`."""

from typing import Annotated

from typer import Option

import hawkesdl
from hawkesdl.cli import options
from hawkesdl.cli.printing import print_run
from hawkesdl.reporting.blocks import grid
from hawkesdl.runs.store import NEXT


def fit(
    config: options.ConfigName = None,
    method: Annotated[
        str | None, Option(metavar="NAME", help="one-step, two-step, ratio, likelihood or mixed. [default: two-step]")
    ] = None,
    data: Annotated[
        list[str] | None, Option("--data", metavar="RUN|TABLE", help="A run or a table. Repeat it to pool several.")
    ] = None,
    type_covariates: options.TypeCovariates = None,
    mark_covariates: options.MarkCovariates = None,
    learner: Annotated[
        str | None,
        Option(metavar="NAME", help="network, recurrent, mixture, linear, hawkes, or your own. [default: auto]"),
    ] = None,
    amounts: Annotated[
        list[str] | None, Option("--amount", metavar="COLUMN", help="Also model this outcome_* column. Repeatable.")
    ] = None,
    place: Annotated[
        str | None, Option(metavar="X,Y", help="Also model places, given by two outcome_* columns.")
    ] = None,
    states: options.States = None,
    history: options.History = None,
    holdout: Annotated[
        str | None,
        Option(
            metavar="SHARE|DATE",
            help="The share of events to hold out, or their first date. "
            "[default: 0.2, or 0 on a simulation or a small cohort]",
        ),
    ] = None,
    start: Annotated[str | None, Option("--from", metavar="FIT", help="Continue training an earlier fit.")] = None,
    intervals: Annotated[
        float | None,
        Option(metavar="LEVEL", help="Add confidence intervals at this level, such as 0.9."),
    ] = None,
    device: options.Device = None,
    overrides: options.Overrides = None,
    seed: options.Seed = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Fit a model to events.

    Without `--data`, it takes the config's `data` or `simulation`, or else the latest run of `simulate` or `ingest`, or
    else the paper's example. See docs/concepts.md.
    """
    fitted = hawkesdl.fit(
        data[0] if data and len(data) == 1 else data or None,
        config,
        method=method,
        learner=learner,
        type_covariates=type_covariates,
        mark_covariates=mark_covariates,
        amounts=amounts or None,
        place=place,
        states=states,
        history=history,
        holdout=holdout,
        start=start,
        intervals=intervals,
        device=device,
        seed=seed,
        overrides=overrides,
        out=out or NEXT,
    )
    print_run(fitted.run, as_json, *([] if fitted.coefficients is None else [grid(fitted.coefficients)]))
