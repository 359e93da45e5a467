"""`sweep`: plan the grid, say what it costs, fit what is missing, and draw it."""

import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from hawkesdl.config.overrides import Overrides, dotted, flag_changes, parse_overrides
from hawkesdl.config.tree import Config, ConfigSource, load_config, overlap, setting_origins
from hawkesdl.errors import ConfigError
from hawkesdl.models.settings import LearnerChoice
from hawkesdl.notices import notify
from hawkesdl.runs import store
from hawkesdl.runs.recording import amend
from hawkesdl.runs.stamps import now
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.pools.driver import open_pool
from hawkesdl.workflows.results.sweeps import Sweep
from hawkesdl.workflows.sweeping.cells import Grid, GridSource, named, parse_grid
from hawkesdl.workflows.sweeping.costs import in_words
from hawkesdl.workflows.sweeping.ledger import FAILED, FAILURES, RESULTS, UNFINISHED, Ledger, earlier_run, held_run
from hawkesdl.workflows.sweeping.runner import CellRunner
from hawkesdl.workflows.sweeping.schedule import CellSchedule
from hawkesdl.workflows.sweeping.study import Study, plan_study

DEFAULT_CONFIG = "robustness"


def sweep(
    config: ConfigSource = None,
    *,
    grid: GridSource | None = None,
    replicates: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
    data: inputs.Data | None = None,
    learner: LearnerChoice | None = None,
    type_covariates: Sequence[str] | None = None,
    mark_covariates: Sequence[str] | Mapping[Any, Sequence[str]] | None = None,
    states: inputs.Table | None = None,
    history: bool | None = None,
    device: str | None = None,
    seed: int | None = None,
    overrides: Overrides = None,
    out: store.Out | None = None,
) -> Sweep:
    """Fit and score each cell of a grid, `replicates` times; by default, the paper's robustness grid.

    With `out`, each fit is saved as it ends, and the same call resumes. A fit that fails is listed in `failures`.
    """
    config = DEFAULT_CONFIG if config is None else config
    flags = {
        "jobs": jobs,
        "scheduler": scheduler,
        "learner": learner,
        "type_covariates": type_covariates,
        "mark_covariates": mark_covariates,
        "history": history,
        "device": device,
        "seed": seed,
    }
    changes = parse_overrides(overrides) | flag_changes(flags)
    configured = load_config(config, changes)
    settings = load_config(configured, replicates=replicates)
    values = _grid(grid, settings, changes)
    if not values and settings.sweep.replicates == 1:
        raise ConfigError("There is nothing to sweep. Give --grid KEY=V1,V2, or `sweep.grid` in the config.")
    origins = setting_origins(config, changes | values)
    study = plan_study(settings.changed({"sweep.grid": named(values)}), values, data, states, origins)
    values = study.grid
    identity, full_replicates = study.identity(), max(configured.sweep.replicates, settings.sweep.replicates)
    earlier = earlier_run(identity, out)
    label = "sweep" + (f"-{Path(config).stem}" if isinstance(config, str | Path) and not grid else "")
    with (
        open_pool(CellRunner(study.datasets), settings.sweep.jobs, settings.sweep.scheduler) as pool,
        nullcontext(earlier) if dry_run or out is None else held_run(study, identity, label, out) as run,
    ):
        ledger = Ledger(values, run)
        schedule = CellSchedule(study, ledger, pool)
        estimate = schedule.estimate(full_replicates)
        if dry_run:
            return Sweep.of(ledger, settings.sweep, _counts(study, ledger) | estimate, values)
        _announce(study, ledger, estimate)
        before, clock = {} if run is None else run.recorded_metrics, time.perf_counter()

        def metrics() -> dict[str, Any]:
            return (
                _counts(study, ledger)
                | schedule.projection(full_replicates)
                | {
                    "seconds": before.get("seconds", 0) + time.perf_counter() - clock,
                    "overhead_seconds": before.get("overhead_seconds", 0) + schedule.overhead,
                    "lost_workers": before.get("lost_workers", []) + pool.lost,
                }
            )

        def note(**facts: Any) -> None:
            if run is not None:
                amend(run, metrics(), **facts)

        chosen = study.config.sweep.model_dump(exclude={"scheduler"})
        if run is not None and not schedule.waiting and run.record["status"] == store.COMPLETE:
            drawn = ("smoothness", "dimensions")
            if all(list(chosen[name]) == run.record["sweep"][name] for name in drawn):
                return Sweep.of(ledger, settings.sweep, before, values)
        note(status=UNFINISHED, sweep=chosen)
        schedule.run(note)
        result = Sweep.of(ledger, settings.sweep, metrics(), values)
        if run is not None:
            result.draw(run.path, settings.evaluation.figures)
            amend(run, result.metrics, status=FAILED if result.metrics["failed"] else store.COMPLETE, finished_at=now())
        return result


def _grid(given: GridSource | None, settings: Config, changes: Mapping[str, Any]) -> Grid:
    """A change wins over the config's grid, as over the rest of the config. It may not contradict a `given` grid."""
    grid, changes = parse_grid(given or settings.sweep.grid), dict(dotted(changes))
    typed = given or any(overlap(key, "sweep.grid") for key in changes)
    for key, value in changes.items():
        if key in grid and not typed:
            grid[key] = [value]
        elif value in grid.get(key, ()):
            notify(f"{key} is both set and in the grid. Every value of the grid is fitted.")
        elif any(overlap(key, other) for other in grid) or (given and overlap(key, "sweep.grid")):
            raise ConfigError(f"{key} is set to {value}, but the grid would replace that. Leave one of the two out.")
    return parse_grid(grid, settings.sweep.replicates)


def _counts(study: Study, ledger: Ledger) -> dict[str, Any]:
    replicates, results = study.config.sweep.replicates, ledger.rows[RESULTS]
    return {
        "cells": len(study.cells),
        "replicates": replicates,
        "planned_fits": len(study.cells) * replicates,
        "fits": len(results),
        "failed": sum(replicate < replicates for _, replicate in ledger.rows[FAILURES]),
        "fit_seconds": sum(row["seconds"] for row in results.values()),
    }


def _announce(study: Study, ledger: Ledger, estimate: Mapping[str, Any]) -> None:
    planned, left = len(study.cells) * study.config.sweep.replicates, estimate["fits_left"]
    if ledger.run is not None:
        path = ledger.run.path
        notify(f"Resuming {path}." if left < planned else f"Saving each fit to {path}. The same command resumes.")
    cost = f": about {in_words(estimate['seconds_left'])}, {estimate['jobs']} at a time" if left else ""
    notify(f"{left:,} of {planned:,} fits to do{cost}.")
