"""An event table as the Parquet files of a run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from hawkesdl.events.clock import exact_step
from hawkesdl.events.files import read_table
from hawkesdl.events.history import History
from hawkesdl.events.observed import Observed
from hawkesdl.events.table import EventTable


def write_events(events: EventTable, folder: Path) -> dict[str, Any]:
    """Write the tables, and return the JSON values that `load_events` needs beside them."""
    for name, table in [("events", events.frame), ("windows", events.windows), ("states", events.states)]:
        if table is not None:
            write_table(table, folder / f"{name}.parquet")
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
    events = EventTable(
        frame=read_table(folder / "events.parquet"),
        windows=read_table(folder / "windows.parquet"),
        states=read_table(folder / "states.parquet") if states and facts["states"] is not None else None,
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


def write_table(table: pd.DataFrame, path: Path) -> None:
    # Measurements neither repeat nor compress, so trying either only costs time.
    labels = [name for name in table if table[name].dtype.kind != "f"]
    compression = {name: "snappy" if name in labels else "none" for name in table}
    table.to_parquet(path, index=False, use_dictionary=labels, compression=compression, write_statistics=False)
