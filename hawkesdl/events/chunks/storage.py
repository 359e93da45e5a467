"""An event table as the Parquet files of a run."""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from hawkesdl.events.chunks.row_groups import GrowingTable, RowGroups
from hawkesdl.events.chunks.source import Source, StoredWindows
from hawkesdl.events.clock import exact_step
from hawkesdl.events.history import History
from hawkesdl.events.reading.files import read_table
from hawkesdl.events.table import RESERVED, EventTable, Observed


def write_events(events: EventTable, folder: Path) -> dict[str, Any]:
    """Write the tables, and return the JSON values that `load_events` needs beside them."""
    tables = {"events": events.frame, "windows": events.windows, "states": events.states}
    names = [name for name, table in tables.items() if table is not None]
    with ThreadPoolExecutor() as pool:  # Arrow writes a file on one core
        list(pool.map(lambda name: write_table(tables[name], folder / f"{name}.parquet"), names))
    return _facts(events)


def _facts(events: EventTable) -> dict[str, Any]:
    return {
        "events": len(events),
        "windows": len(events.windows),
        "states": None if events.states is None else len(events.states),
        "states_sampled": events.states_sampled,
        "type_covariates": None if events.type_covariates is None else list(events.type_covariates),
        "mark_covariates": None if events.mark_covariates is None else list(events.mark_covariates),
        "history": events.history and events.history.model_dump(mode="json"),
        "facts": events.facts,
        "observed": events.observed.model_dump(),
    }


def load_events(folder: Path, facts: dict[str, Any], states: bool = True) -> EventTable:
    """The table that `write_events` wrote. Ratio models need no `states`, which can be the largest file."""
    frame, windows = (read_table(folder / f"{name}.parquet") for name in ("events", "windows"))
    kept = read_table(folder / "states.parquet") if states and facts["states"] is not None else None
    return _table(frame, windows, kept, facts)


def _table(
    frame: pd.DataFrame, windows: pd.DataFrame, states: pd.DataFrame | None, facts: dict[str, Any]
) -> EventTable:
    events = EventTable(
        frame=frame,
        windows=windows,
        states=states,
        states_sampled=facts["states_sampled"],
        type_covariates=None if facts["type_covariates"] is None else tuple(facts["type_covariates"]),
        mark_covariates=None if facts["mark_covariates"] is None else tuple(facts["mark_covariates"]),
        history=facts["history"] and History.model_validate(facts["history"]),
        facts=facts["facts"],
    )
    if "observed" in facts:
        return replace(events, observed=Observed.model_validate(facts["observed"]))
    tick = exact_step(events.frame["time"].to_numpy(), events.window_edges())  # format 1 kept no clock
    return replace(events, observed=Observed(tick=tick, ordered_ties=True))


def open_events(folder: Path, facts: dict[str, Any], states: bool = True) -> Source[EventTable]:
    """As `load_events`, but a large table that was written window by window stays on disk."""
    windows = read_table(folder / "windows.parquet")
    names = ["events", "states"] if states and facts["states"] is not None else ["events"]
    files = [file for name in names if (file := RowGroups.of(folder / f"{name}.parquet", windows["window"]))]
    if len(files) == len(names):
        stored = StoredWindows.of(files[0], files[1] if files[1:] else None, len(windows))
        busiest = np.diff(stored.edges).argmax(0, keepdims=True)
        outline = _table(files[0].read(busiest, RESERVED), windows.iloc[busiest], None, facts)
        outline = replace(outline, frame=files[0].read(busiest[:0]), windows=windows)
        if (source := Source(outline, 0, int(stored.edges[-1]), stored)).is_large:
            return source
    return Source.of(load_events(folder, facts, states))


def write_chunks(chunks: Iterable[EventTable], folder: Path) -> dict[str, Any]:
    """As `write_events`, for consecutive chunks of whole windows, which `open_events` can then read apart."""
    windows, sizes = [], Counter[str]()
    with GrowingTable(folder / "events.parquet") as events, GrowingTable(folder / "states.parquet") as states:
        for chunk in chunks:
            for file, rows in ((events, chunk.frame), (states, chunk.states)):
                for first, stop in pairwise(() if rows is None else np.unique(chunk.window_edges(rows))):
                    file.append(cast(pd.DataFrame, rows).iloc[first:stop])
                    sizes[file.path.stem] += int(stop - first)
            windows.append(chunk.windows)
    outline = replace(chunk, windows=pd.concat(windows, ignore_index=True))
    write_table(outline.windows, folder / "windows.parquet")
    return _facts(outline) | {"events": sizes["events"], "states": sizes.get("states")}


def write_table(table: pd.DataFrame, path: Path) -> None:
    # Measurements neither repeat nor compress, so trying either only costs time.
    labels = [name for name in table if table[name].dtype.kind != "f"]
    compression = {name: "snappy" if name in labels else "none" for name in table}
    table.to_parquet(path, index=False, use_dictionary=labels, compression=compression, write_statistics=False)
