"""What a sweep fits: the config and the events of each cell, and what makes two sweeps the same."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from hawkesdl.config.overrides import dotted
from hawkesdl.config.tree import Config, Origin, overlap
from hawkesdl.errors import ConfigError, HawkesError
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.split import DEFAULT_HOLDOUT
from hawkesdl.events.table import DAYS_ZONE
from hawkesdl.learners.registry import find_learner, network_hashes
from hawkesdl.models.settings import AUTO
from hawkesdl.notices import notify
from hawkesdl.simulation.process import Process
from hawkesdl.version import __version__
from hawkesdl.workflows.data import inputs
from hawkesdl.workflows.data.dataset import Dataset, truth_record
from hawkesdl.workflows.data.default_data import choose_source
from hawkesdl.workflows.specifying.default_learner import tunes_network
from hawkesdl.workflows.specifying.problem import holdout_share, specify
from hawkesdl.workflows.specifying.unread_columns import check_columns, check_ignored
from hawkesdl.workflows.specifying.unread_settings import (
    as_read,
    unread_settings,
    with_needed_learner,
)
from hawkesdl.workflows.sweeping.cells import Grid, as_json, combinations, describe, named

_IMMATERIAL: dict[str, Any] = {
    **dict.fromkeys(("data", "states", "table"), True),  # the events count by their content
    **dict.fromkeys(("ingest", "compare", "intervals"), True),
    "training": {"device", "threads"},
    "evaluation": {"figures"},
    "sweep": {"grid", "replicates", "jobs", "scheduler", "smoothness", "dimensions"},
}


@dataclass(frozen=True, eq=False)
class Cell:
    """source: which of the study's datasets it is fitted to; None if each replicate simulates its own."""

    name: str
    values: dict[str, Any]
    config: Config
    source: str | None

    @cached_property
    def sample(self) -> str:
        """Equal for the cells that are fitted to the same events within a replicate."""
        return self.source or self.config.model_dump_json(include={"seed", "simulation"})


@dataclass(frozen=True, eq=False)
class Study:
    """parent: the run that holds the events, if all the cells share one."""

    config: Config
    grid: Grid
    cells: list[Cell]
    datasets: dict[str, Dataset]
    parent: str | None
    origins: Mapping[str, Origin]

    def identity(self) -> dict[str, Any]:
        """Everything that a row depends on, by dotted key. Jobs, scheduler and replicates are not among it."""
        settings = self.config.model_dump(mode="json", exclude=_IMMATERIAL, exclude_defaults=True)
        identity = {key: value for key, value in dotted(settings) if key not in self.grid}
        identity |= {f"the grid's {key}": sorted(values, key=_order) for key, values in self.grid.items()}
        networks = network_hashes(cell.config.model.learner for cell in self.cells)
        identity |= {f"the hash of {name}": digest for name, digest in networks.items()}
        if self.datasets:
            identity["the events' hash"] = sorted(map(_content_hash, self.datasets.values()))
        return identity | {"hawkesdl's version": __version__}


def differences(saved: Mapping[str, Any], asked: Mapping[str, Any]) -> list[str]:
    def shown(identity: Mapping[str, Any], key: str) -> str:
        return as_json(identity[key]) if key in identity else "not set"

    pairs = ((key, shown(saved, key), shown(asked, key)) for key in {**saved, **asked})
    return [f"{key} is {there} there, and {here} here" for key, there, here in pairs if there != here]


def plan_study(
    config: Config, grid: Grid, data: inputs.Data | None, states: inputs.Table | None, origins: Mapping[str, Origin]
) -> Study:
    """Check every cell, and read each table once, before any work starts."""
    if data is not None and "data" in grid:
        raise ConfigError("The events are given both by --data and by the grid's `data`. Leave one out.")
    simulated = data is None and config.data is None and "data" not in grid
    varies_process = any(key.partition(".")[0] == "simulation" for key in grid)
    if varies_process and not simulated:
        raise ConfigError("The grid varies `simulation`, but the events are given. Leave out --data, or that key.")
    if simulated and config.simulation is None and not varies_process:
        data, simulated = choose_source(None, config, states).whole(), False
        if data.run is None:  # no run has events, so this is the paper's example
            data, simulated = None, True
    if simulated and (states is not None or config.states is not None):
        raise ConfigError("--states goes with an event table. Give one with --data.")
    config = config.changed({"simulation": (config.simulation or {}) if simulated else None})

    cells, datasets = [], {}
    for name, values in combinations(grid).items():
        settings = with_needed_learner(config.changed(values | {"training.threads": 1, "sweep.grid": {}}))
        find_learner(settings.model.learner)
        source = None if simulated else settings.model_dump_json(include={"data", "states", "table"})
        if source is not None and source not in datasets:
            datasets[source] = choose_source(data, settings, states).whole()
        cells.append(Cell(name, values, settings, source))
    marked = not datasets or any("mark" in dataset.frame for dataset in datasets.values())
    cells = _with_settings_as_read(cells, grid, origins, marked)
    if any(cell.values.get("model.learner") == AUTO and tunes_network(cell.config) for cell in cells):
        notify("These settings shape or train the network, so `auto` fits `network`. The config `paper` has none.")
    if simulated:
        _check_processes(cells)
    for source, dataset in datasets.items():
        _check_events(dataset, [cell for cell in cells if cell.source == source])
    parent = None
    if len(datasets) == 1:
        (only,) = datasets.values()
        config = inputs.naming_source(config, only, data, states).changed({"simulation": None})
        parent = None if only.run is None else str(only.run.path)
    datasets = {source: replace(dataset, run=None) for source, dataset in datasets.items()}
    return Study(config, named(grid), cells, datasets, parent, origins)


def _with_settings_as_read(cells: list[Cell], grid: Grid, origins: Mapping[str, Origin], marked: bool) -> list[Cell]:
    """Cells may share a setting that only some read. One that varies must be read by all, or it would seem idle."""
    varied = [key for key, values in grid.items() if len(values) > 1]
    for cell in cells:
        for key, reason in unread_settings(cell.config, origins, marked).items():
            if any(overlap(key, other) for other in varied):
                raise ConfigError(
                    f"The grid varies {key}, which would change nothing at {describe(cell.values)}: {reason}. "
                    "Take it out of the grid, or sweep such cells apart."
                )
    configs = as_read([cell.config for cell in cells], origins, marked)
    return [replace(cell, config=config) for cell, config in zip(cells, configs, strict=True)]


def _check_processes(cells: list[Cell]) -> None:
    processes = {cell.sample: cell.config.simulation for cell in cells}
    for settings in filter(None, processes.values()):
        if not settings.rebuildable:
            raise ConfigError("A sweep cannot send Python functions to its workers. Write the formulas as text.")
        Process(settings)


def _check_events(dataset: Dataset, cells: list[Cell]) -> None:
    """Say which covariates and events are used. A mistake that would fail every cell stops the sweep here."""
    if dataset.truth is not None and not dataset.truth.rebuildable:
        raise ConfigError("A sweep cannot send Python functions to its workers. Pass the events' `frame` alone.")
    for cell in cells:
        if dataset.truth is None and cell.config.training.holdout == 0:
            place = f" ({describe(cell.values)})" if cell.values else ""
            raise ConfigError(f"training.holdout is 0{place}, which leaves no events to score. Use 0.2, say.")
    if dataset.truth is None and cells[0].config.training.holdout is None:
        notify(f"Each fit is scored on the last {DEFAULT_HOLDOUT:.0%} of the events (training.holdout).")
    for config in {
        (cell.config.model.model_dump_json(), repr(cell.config.history)): cell.config for cell in cells
    }.values():
        check_ignored(config.model, dataset.covariates)
        check_columns(dataset, config)
    errors = []
    for cell in cells:
        try:
            cut = Source.of(dataset).training_cut(holdout_share(dataset, cell.config))
            specify(dataset, cell.config, cut).announce(cell.config.model)
        except HawkesError as error:
            errors.append(error)
        else:
            return
    raise errors[0]


def _content_hash(dataset: Dataset) -> str:
    facts: list[object] = [dataset.type_covariates, dataset.mark_covariates, truth_record(dataset.truth)]
    facts += [dataset.facts[DAYS_ZONE]] if DAYS_ZONE in dataset.facts else []  # it moves a holdout by date
    digest = hashlib.sha256(as_json(facts).encode())
    for table in (dataset.frame, dataset.windows, dataset.states):
        if table is not None:
            digest.update(as_json(list(table)).encode())
            digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return digest.hexdigest()[:16]


def _order(value: Any) -> tuple[float, str]:
    return value if isinstance(value, int | float) else 0, as_json(value)
