"""`hawkesdl sweep`."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

import hawkesdl
from hawkesdl.cli import options
from hawkesdl.cli.printing import print_facts, print_json, print_table
from hawkesdl.experiments.notices import notify
from hawkesdl.experiments.storage.runs import NEXT, open_run
from hawkesdl.experiments.wording import counted

if TYPE_CHECKING:
    import pandas as pd

    from hawkesdl.experiments.sweeps.findings import Sweep


def sweep(
    config: options.ConfigName = None,
    grid: Annotated[
        list[str] | None, Option(metavar="KEY=V1,V2", help="Values of one config key. Replaces the config's grid.")
    ] = None,
    replicates: Annotated[int | None, Option(metavar="N", help="Fits of each cell. [default: the config's]")] = None,
    jobs: Annotated[int | None, Option(metavar="N", help="Fits at once. [default: one a core]")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what it would cost.")] = False,
    show: Annotated[
        str | None, Option(metavar="RUN", help="Only table and draw this sweep, finished or not, in a new run.")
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
    """Fit a grid of settings; the same command resumes. With no CONFIG, the paper's robustness grid."""
    if show is not None:
        from hawkesdl.experiments.sweeps.findings import load_sweep

        _print(load_sweep(open_run(show, "sweep")).snapshot(out or NEXT), as_json)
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
    _print(result, as_json, tables=not dry_run)
    if result.metrics["failed"] and not dry_run:
        notify(
            f"Error: {result.metrics['failed']:,} of the fits failed; see failures.parquet. Run again to retry them."
        )
        raise Exit(1)


def _print(result: "Sweep", as_json: bool, tables: bool = True) -> None:
    from hawkesdl.experiments.sweeps.costs import in_words

    metrics, place = result.metrics, {} if result.run is None else {"run": str(result.run.path)}
    if as_json:
        shown = {name: result.tables[name] for name in ("summary", "slopes") if tables and name in result.tables}
        print_json(metrics | {name: table.to_dict("records") for name, table in shown.items()} | place)
        return
    if tables and len(result.results):
        _print_frame(result.summary[[*result.grid, "replicates", *result.headline, "steps", "seconds"]])
        if result.slopes is not None and len(result.slopes):
            _print_frame(result.slopes.drop(columns="intercept"))
    facts: dict[str, object] = {
        name: metrics[name] for name in ("cells", "replicates", "planned_fits") if name in metrics
    }
    facts |= {"fits_done": metrics["fits"]} | ({"failed": metrics["failed"]} if metrics.get("failed") else {})
    if "seconds_left" in metrics:
        facts["time_left"] = f"about {in_words(metrics['seconds_left'])}" if metrics["fits_left"] else "none"
    if "theoretical_slope" in metrics:
        facts["slope_of_Theorem_3.1"] = metrics["theoretical_slope"]
    if "projected_seconds" in metrics:
        cost = f"about {in_words(metrics['projected_seconds'])} in all, {metrics['jobs']} at a time"
        facts[f"cost_of_{counted(metrics['projected_replicates'], 'replicate')}"] = cost
    if tables and result.run is not None:
        place["figures"] = ", ".join(sorted(path.name for path in result.run.path.glob("*.png"))) or "none"
    print_facts(facts | place)


def _print_frame(table: "pd.DataFrame") -> None:
    print_table(table.astype(object).where(table.notna(), None).itertuples(index=False), list(table))
    print()
