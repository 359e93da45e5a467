"""Draw an event table from a process."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hawkesdl.events.table import KNOWN_AFTER, EventTable, Observed
from hawkesdl.progress import progress
from hawkesdl.simulation.places import COLUMNS
from hawkesdl.simulation.plan import plan_of
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.window import Records, Window


def sample(process: Process, seed: int, horizon: float | None = None, *, keep_states: bool = True) -> EventTable:
    """`keep_states` also keeps the covariates between events, for a likelihood fit. The events are the same without."""
    settings = process.settings
    plan = plan_of(process, settings.horizon if horizon is None else horizon)
    sampled = len(process.chains) < len(settings.covariates)
    keep_states = keep_states and bool(settings.covariates)
    events: list[tuple[int, Records]] = []
    states: list[tuple[int, Records]] = []
    count = 0
    with progress("Simulating", plan.horizon * settings.windows) as advance:
        for index in range(settings.windows):
            window = Window(process, plan, np.random.Generator(np.random.SFC64([seed, index])), count)
            for records, probes, length in window.pieces():
                events.append((index, records))
                if keep_states and sampled:
                    states.append((index, probes))
                advance(length)
            if keep_states and not sampled:
                states.append((index, window.jumps()))
            count = window.events
    frame, rng = _frame(process, events), np.random.default_rng(seed)
    for name, amount in process.amounts.items():
        frame[name] = amount.draw(frame, rng)
    if process.places:
        frame[COLUMNS] = process.places.draw(frame, rng)
    facts: dict[str, object] = {"spectral_radius": plan.spectral_radius} if process.excitation else {}
    return EventTable(
        frame=frame,
        windows=pd.DataFrame({"window": np.arange(settings.windows), "start": 0.0, "end": float(plan.horizon)}),
        states=_frame(process, states) if keep_states else None,
        states_sampled=keep_states and sampled,
        type_covariates=process.listed_covariates,
        mark_covariates=process.mark_covariates,
        observed=Observed(ordered_ties=True),
        facts=facts | ({KNOWN_AFTER: dict.fromkeys(process.amounts, 0.0)} if process.amounts else {}),
    )


def _frame(process: Process, pieces: list[tuple[int, Records]]) -> pd.DataFrame:
    def take_out(name: str) -> np.ndarray:  # frees the pieces as it goes
        return np.concatenate([records.pop(name) for _, records in pieces])

    sizes = [len(records["time"]) for _, records in pieces]
    columns: dict[str, Any] = {"time": take_out("time")}
    if "type" in pieces[0][1]:
        classes = take_out("type").astype(np.intp)
        types, marks = zip(*process.classes.pairs, strict=True)
        columns["type"] = _labelled(types, classes)
        if process.classes.marks:
            columns["mark"] = _labelled(marks, classes)
    if process.settings.windows > 1:
        columns["window"] = np.repeat([index for index, _ in pieces], sizes)
    for name in process.settings.covariates:
        columns[name] = take_out(name)
        if name in process.chains and process.chains[name].is_text:
            columns[name] = _labelled(process.discrete_states[name], columns[name].astype(np.intp))
    return pd.DataFrame(columns, copy=False)


def _labelled(labels: Sequence[Any], positions: np.ndarray) -> Any:
    if isinstance(labels[0], str):
        return pd.array(labels, dtype="str").take(positions)
    return np.array(labels).take(positions)
