"""Open the events that a command is given: a table, a run or a Dataset."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias, cast

import pandas as pd
import pyarrow as pa

from hawkesdl.config.overrides import Overrides
from hawkesdl.config.tree import Config, ConfigSource, load_config
from hawkesdl.errors import DataError, suggestion
from hawkesdl.events import reader
from hawkesdl.events.between.held_covariates import HELD
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.history import History, add_history, with_history
from hawkesdl.events.reading.formats import ArrowStream, parquet_files
from hawkesdl.events.settings import HistorySettings, ReadSettings
from hawkesdl.events.table import SOURCE, SOURCES, EventTable
from hawkesdl.markets.covariates import with_capped_spread
from hawkesdl.markets.domain import declared, domain_of
from hawkesdl.markets.user_covariates import FurtherStates, with_further_states
from hawkesdl.models.domain import Facts
from hawkesdl.runs import store
from hawkesdl.runs.atomic import sha256
from hawkesdl.runs.store import RECORD, Run
from hawkesdl.workflows.data.dataset import KINDS, Dataset, load_dataset, open_source

Table: TypeAlias = reader.TableInput
# A table, a run of `simulate` or `ingest`, or events already read.
Data: TypeAlias = Table | Run | EventTable


def read_events(
    data: Data,
    config: ConfigSource = None,
    *,
    states: Table | None = None,
    history: bool | None = None,
    overrides: Overrides = None,
) -> Dataset:
    """Read and check an event table or a run. `history=True` adds covariates computed from earlier events."""
    settings = load_config(config, overrides, history=history)
    return with_asked_history(open_data(data, settings, states), settings.history)


def open_data(data: Data, config: Config, states: Table | None = None, between_events: bool = True) -> Dataset:
    return source_of(data, config, states, between_events).whole()


def open_past(data: Data, config: Config, states: Table | None = None) -> Dataset:
    """What a forecast starts from, which may be a time without events."""
    return _opened(data, config, states, between_events=True).whole()


def source_of(data: Data, config: Config, states: Table | None = None, between_events: bool = True) -> Source[Dataset]:
    """A large ingest stays on disk, and all other events are read."""
    source = _opened(data, config, states, between_events)
    if not len(source) and (config.table.has_status or config.table.has_counts):
        raise DataError("No row of the table has an event. Check its status or count, and table.censored.")
    return source


def _opened(data: Data, config: Config, states: Table | None, between_events: bool) -> Source[Dataset]:
    states = config.states if states is None else states
    source = _located(data)
    if isinstance(source, Run | EventTable):
        opened = open_source(source, between_events) if isinstance(source, Run) else Source.of(Dataset.of(source))
        if states is None or not opened.table.domain.takes_further_states():
            refuse_states(states)
            return opened
        further = further_states(states, config)
        joined = opened.table.inputs | {str(file.absolute()): sha256(file) for file in further.files}
        opened = replace(opened, table=replace(opened.table, inputs=joined))
        return opened.changed(partial(with_further_states, further=further))
    states = Path(states).expanduser() if isinstance(states, str | Path) else states
    events = reader.read_events(source, config.table, states, holdout=config.training.holdout)
    if config.domain is not None:
        events = declared(events, config.ingest)
    paths = [path for path in (source, states) if isinstance(path, Path)]
    files = [file for path in paths for file in (parquet_files(path) if path.is_dir() else [path])]
    return Source.of(Dataset.of(events, inputs={str(file.absolute()): sha256(file) for file in files}))


def further_states(data: Data, config: Config) -> FurtherStates:
    """Covariates over time to join to an ingest: a table of them, or another ingest."""
    source = _located(data)
    if isinstance(source, Run):
        found = FurtherStates.of_ingest(load_dataset(source), str(source.path))
        return replace(found, files=(source.path / "states.parquet",))
    if isinstance(source, EventTable):
        return FurtherStates.of_ingest(source, "The states")
    if not isinstance(source, Path):
        table = source if isinstance(source, pd.DataFrame) else pa.table(source).to_pandas()
        return FurtherStates.of_table(table, config.ingest.columns)
    files = parquet_files(source) if source.is_dir() else [source]
    return replace(FurtherStates.of_table(source, config.ingest.columns), files=tuple(files))


def facts_of(data: Data) -> Facts:
    """What a run or a Dataset says of its origin. A table says nothing."""
    source = _located(data)
    return source.record["facts"] if isinstance(source, Run) else source.facts if isinstance(source, EventTable) else {}


def events_already_read(data: Data) -> EventTable | None:
    """Those of a run or a Dataset, which bring their own states."""
    source = _located(data)
    return load_dataset(source) if isinstance(source, Run) else source if isinstance(source, EventTable) else None


def pooled_name(data: Data, facts: Facts) -> str | None:
    """What pooled events call these: their instrument, or else their file or run."""
    on_disk = _located(data) if isinstance(data, str | Path | Run) else None
    return domain_of(facts).instrument or (Path(on_disk).stem if isinstance(on_disk, Path | Run) else None)


def as_model_reads(rows: pd.DataFrame, data: Data, wanted: Collection[str], model_facts: Facts) -> pd.DataFrame:
    """Rows of `data`, with the `wanted` columns that follow from its others, or from which source it is."""
    rows = _derived(rows, wanted, model_facts)
    if SOURCES in model_facts and SOURCE in wanted and SOURCE not in rows:
        return rows.assign(**{SOURCE: pooled_name(data, facts_of(data)) or "unnamed"})
    return rows


def states_as_model_reads(
    states: pd.DataFrame, rows: pd.DataFrame, wanted: Collection[str], model_facts: Facts
) -> pd.DataFrame:
    """As `as_model_reads`, for the states of these `rows`, which it has read. Each window is of its rows' source."""
    states = _derived(states, wanted, model_facts)
    if SOURCES not in model_facts or SOURCE not in wanted or SOURCE in states or rows.empty:
        return states
    sources = rows[SOURCE].iloc[0]
    if "window" in rows and "window" in states:
        of_windows = rows[SOURCE].astype(str).groupby(rows["window"].astype(str)).first()
        sources = states["window"].astype(str).map(of_windows).fillna(sources)
    return states.assign(**{SOURCE: sources})


def with_derived(dataset: Dataset, wanted: Collection[str], facts: Facts) -> Dataset:
    """With those `wanted` covariates that `ingest` would have derived from the others."""
    states = None if dataset.states is None else _derived(dataset.states, wanted, facts)
    return replace(dataset, frame=_derived(dataset.frame, wanted, facts), states=states)


def _derived(rows: pd.DataFrame, wanted: Collection[str], facts: Facts) -> pd.DataFrame:
    """The spread is capped in any table, as an ingest's file may have been read as one."""
    return domain_of(facts).with_derived(with_capped_spread(rows, wanted, facts.get("spread_cap")), wanted)


def with_history_of(dataset: Dataset, recipe: History | None) -> Dataset:
    """With a model's history covariates, where its recipe and the events differ on whether ties have an order."""
    if recipe is None:
        return dataset
    if not recipe.strict and not dataset.observed.ordered_ties:
        recipe = recipe.without_tie_order()
    elif dataset.history is None or dataset.history.ordered_ties == recipe.ordered_ties:
        return dataset
    return replace(dataset, frame=with_history(dataset.frame.drop(columns=list(recipe.names), errors="ignore"), recipe))


def open_rows(
    data: Data, settings: ReadSettings, wanted: Collection[str], facts: Facts, states: bool
) -> Iterable[EventTable]:
    """Chunks of the rows to predict at, in their own order, with the `wanted` columns. They need not be events.

    facts: those of the training events. states: whether to read those that the data have.
    """
    source = _located(data)
    if isinstance(source, Run):
        return open_source(source, states).reading(wanted).chunks()
    if isinstance(source, EventTable):
        return [source if states else replace(source, states=None)]
    rows = reader.read_rows(source, settings, [name for name in facts.get(HELD, ()) if name in wanted])
    return [EventTable(rows, pd.DataFrame())]


def naming_source(config: Config, dataset: Dataset, data: Data | None, states: Table | None = None) -> Config:
    """`config`, naming the events that were in fact used, so that it repeats the work."""
    if not isinstance(data, EventTable):  # a Dataset may have been cut or changed since it was read
        data = dataset.run or (config.data if data is None else data)
    path = Path(data).expanduser() if isinstance(data, str | Path | Run) else None
    changes = {"data": path, "simulation": dataset.truth if data is None else None}
    return config.changed(changes | ({"states": Path(states).expanduser()} if isinstance(states, str | Path) else {}))


def with_asked_history(dataset: Dataset, settings: HistorySettings, training_rows: int | None = None) -> Dataset:
    """Any `history` setting asks for history, and so does a self-exciting process.

    Events that have some keep it, unless the settings say how it differs.
    """
    if settings.enabled is False:
        return _without_history(dataset)
    customised = settings.model_copy(update={"enabled": None}).model_dump() != HistorySettings().model_dump()
    if not customised and (not (settings.enabled or is_self_exciting(dataset)) or dataset.history is not None):
        return dataset
    first_lag = dataset.domain.first_history_lag(dataset)
    return cast(Dataset, add_history(dataset, settings, training_rows, first_lag=first_lag))


def is_self_exciting(dataset: Dataset) -> bool:
    if dataset.drawn_from is not None and dataset.drawn_from.reads_past:
        return True
    return dataset.truth is not None and any(of_type.excitation for of_type in dataset.truth.types.values())


def _without_history(dataset: Dataset) -> Dataset:
    if dataset.history is None:
        return dataset
    computed = list(dataset.history.names)

    def kept(names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return names and tuple(name for name in names if name not in computed)

    return replace(
        dataset,
        frame=dataset.frame.drop(columns=computed),
        history=None,
        type_covariates=kept(dataset.type_covariates),
        mark_covariates=kept(dataset.mark_covariates),
    )


def _located(data: Data) -> Path | pd.DataFrame | ArrowStream | Run | EventTable:
    if isinstance(data, pd.DataFrame | ArrowStream | EventTable):
        return data
    if isinstance(data, list | tuple):
        raise DataError("Only `fit` pools a list of data. Give one run or table here.")
    if not isinstance(data, str | Path | Run):
        raise DataError(
            f"Events come as a DataFrame, an Arrow table, a path or a Dataset, not as a {type(data).__name__}."
        )
    path = store.locate(Path(data))
    if not path.exists():
        nearby = (entry.name for entry in path.parent.glob("[!.]*"))
        raise DataError(f"There is no file or run {path}. {suggestion(path.name, nearby) or 'Check the path.'}")
    return path if not path.is_dir() or _is_folder_of_parts(path) else store.open_run(path, *KINDS)


def _is_folder_of_parts(folder: Path) -> bool:
    """Runs hold Parquet files too, and so do damaged runs and folders of runs. All keep a record or a config."""
    files = parquet_files(folder)
    return bool(files) and not any(file.with_name(name).exists() for file in files for name in (RECORD, "config.yaml"))


def refuse_states(states: Table | None) -> None:
    if states is not None:
        raise DataError("--states goes with an event table or an ingest. A simulation or a Dataset has its own states.")
