"""`ingest`: vendor files to events."""

from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from hawkesdl.config.overrides import Overrides
from hawkesdl.config.tree import Config, ConfigSource, load_config, write_config
from hawkesdl.events.chunks.row_groups import GrowingTable
from hawkesdl.events.chunks.storage import write_events
from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable
from hawkesdl.markets.domain import domain_of
from hawkesdl.markets.ingest import Ingestion, ingest_files
from hawkesdl.markets.user_covariates import FurtherStates
from hawkesdl.runs.atomic import move, sha256
from hawkesdl.runs.recording import Draft, new_run
from hawkesdl.runs.store import Out, Run, open_run
from hawkesdl.workflows.data.dataset import Dataset, counts_by_name, load_dataset
from hawkesdl.workflows.data.wildcards import Files, paths_of_files

if TYPE_CHECKING:
    from hawkesdl.workflows.data.inputs import Data

States: TypeAlias = "Data | list[Data] | None"


def ingest(
    files: Files,
    config: ConfigSource = None,
    *,
    format: str | None = None,
    events: str | None = None,
    moves: float | str | Sequence[float | str] | None = None,
    states: States = None,
    overrides: Overrides = None,
    out: Out | None = None,
) -> Dataset:
    """Events from a vendor's files, with a `report` of what was dropped. With `out`, save them as a run.

    events: "market" for market orders, or "book" for all that happens at the best quotes.
    moves: horizons in seconds, over which to add the mid-price's move after each event.
    states: tables of further covariates over time, or ingests of other instruments, to join to the orders.
    """
    settings = load_config(config, overrides, format=format, events=events, moves=moves)
    if out is not None:
        return load_dataset(ingest_to_run(files, settings, states, out))
    table, report = ingest_files(paths_of_files(files), settings.ingest, settings.history, _further(states, settings))
    return Dataset.of(table, report=report)


def ingest_to_run(files: Files, settings: Config, states: States, out: Out) -> Run:
    """As `ingest`, but each day is written as it is read, so that memory follows one day's files."""
    further = _further(states, settings)
    ingestion = Ingestion(paths_of_files(files), settings.ingest, settings.history, further)
    with new_run("ingest", "ingest", out) as draft, ExitStack() as stack:
        hasher = ThreadPoolExecutor(1)
        stack.callback(hasher.shutdown, wait=False, cancel_futures=True)
        joined = [file for table in further for file in table.files]
        hashes = {str(path.absolute()): hasher.submit(sha256, path) for path in (*ingestion.files, *joined)}
        _record_days(ingestion.days(), draft)
        draft.metrics |= {name: value for name, value in ingestion.report().items() if name not in ("kind", "orders")}
        draft.record["inputs"] = {name: digest.result() for name, digest in hashes.items()}
        write_config(settings, draft.folder, "ingest", "history")
    return open_run(draft.path)


def _further(states: States, config: Config) -> list[FurtherStates]:
    states = config.states if states is None else states
    if states is None:
        return []
    from hawkesdl.workflows.data.inputs import further_states  # with the reader of event tables, which few ingests need

    return [further_states(source, config) for source in (states if isinstance(states, list) else [states])]


def _record_days(days: Iterable[EventTable], draft: Draft) -> None:
    windows, counts, state_rows = [], Counter[str](), []
    files: dict[str, GrowingTable] = {}
    with ExitStack() as stack:
        for day in days:
            tables = {"events": day.frame, "states": day.states} | domain_of(day.facts).further_tables(day)
            for name, rows in tables.items():
                if name not in files:
                    files[name] = stack.enter_context(GrowingTable(draft.folder / f"{name}.part"))
                if rows is not None:
                    files[name].append(rows)
            state_rows.append(None if day.states is None else len(day.states))
            windows.append(day.windows)
            counts.update(counts_by_name(day, Classes.of(day.frame)))
    # The last day speaks for them all. Without its rows, it gives the facts and the table of windows.
    outline = replace(day, frame=day.frame.head(0), windows=pd.concat(windows, ignore_index=True), states=None)
    draft.record |= write_events(outline, draft.folder) | {"events": counts.total()}
    if None in state_rows:
        files.pop("states").path.unlink(missing_ok=True)
    else:
        draft.record["states"] = sum(filter(None, state_rows))
    for file in files.values():
        move(file.path, file.path.with_suffix(".parquet"))
    draft.metrics = {"events": counts.total(), "covariates": day.covariates, "classes": dict(sorted(counts.items()))}
