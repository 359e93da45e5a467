"""`hawkesdl sweep`."""

from typing import Annotated, Any

from typer import Exit, Option

import hawkesdl
from hawkesdl.cli import options
from hawkesdl.cli.printing import print_facts, print_json, print_result
from hawkesdl.notices import notify
from hawkesdl.runs.store import NEXT, open_run
from hawkesdl.wording import counted

_TABLES = ("summary", "slopes")


def sweep(
    config: options.ConfigName = None,
    grid: Annotated[
        list[str] | None,
        Option(metavar="KEY=V1,V2", help="Values to try for a config key. Repeatable. Replaces the config's grid."),
    ] = None,
    replicates: Annotated[int | None, Option(metavar="N", help="Fits per cell. [default: the config's]")] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only estimate the time it would take.")] = False,
    show: Annotated[
        str | None, Option(metavar="RUN", help="Only summarise this sweep, finished or not, in a new run.")
    ] = None,
    data: options.Data = None,
    type_covariates: options.TypeCovariates = None,
    mark_covariates: options.MarkCovariates = None,
    states: options.States = None,
    history: options.History = None,
    device: options.Device = None,
    overrides: options.Overrides = None,
    seed: options.Seed = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Fit and score every combination in a grid of settings.

    Without CONFIG, it runs the paper's `robustness` study. The same command resumes a stopped sweep. The exit status is
    1 if any fit failed. See docs/sweeps.md.
    """
    if show is not None:
        from hawkesdl.workflows.results.sweeps import load_sweep

        print_result(load_sweep(open_run(show, "sweep")).snapshot(out or NEXT), as_json, _TABLES)
        return
    result = hawkesdl.sweep(
        config,
        grid=grid,
        replicates=replicates,
        jobs=jobs,
        scheduler=scheduler,
        dry_run=dry_run,
        data=data,
        type_covariates=type_covariates,
        mark_covariates=mark_covariates,
        states=states,
        history=history,
        device=device,
        seed=seed,
        overrides=overrides,
        out=out or NEXT,
    )
    if not dry_run:
        print_result(result, as_json, _TABLES)
    elif as_json:
        print_json(result.metrics | ({} if result.run is None else {"run": str(result.run.path)}))
    if not as_json:
        _print_cost(result.metrics)
    if result.metrics["failed"] and not dry_run:
        notify(
            f"Error: {result.metrics['failed']:,} of the fits failed; see failures.parquet. Run again to retry them."
        )
        raise Exit(1)


def _print_cost(metrics: dict[str, Any]) -> None:
    from hawkesdl.workflows.sweeping.costs import in_words

    facts = {name: metrics[name] for name in ("cells", "replicates", "planned_fits")} | {"fits_done": metrics["fits"]}
    if "seconds_left" in metrics:
        facts["time_left"] = f"about {in_words(metrics['seconds_left'])}" if metrics["fits_left"] else "none"
    cost = f"about {in_words(metrics['projected_seconds'])} in all, {metrics['jobs']} at a time"
    print_facts(facts | {f"cost_of_{counted(metrics['projected_replicates'], 'replicate')}": cost}, False)
