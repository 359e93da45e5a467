"""`simulate --from`: new events from a fitted model."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from hawkesdl.errors import ConfigError
from hawkesdl.events.between import measured
from hawkesdl.events.observed import Observed
from hawkesdl.events.table import EventTable
from hawkesdl.markets import domain
from hawkesdl.models.forward.columns import as_frame
from hawkesdl.models.forward.interface import Clock, Events, Present, Reads
from hawkesdl.models.forward.sampler import Changes
from hawkesdl.progress import progress
from hawkesdl.runs.store import Run
from hawkesdl.scores.realism import traits
from hawkesdl.simulation.outlook import MAX_EVENTS
from hawkesdl.simulation.settings import MAX_WINDOWS
from hawkesdl.workflows.dataset import Dataset
from hawkesdl.workflows.dynamics import Dynamics
from hawkesdl.workflows.fitted import Fit
from hawkesdl.workflows.load import choose_fit
from hawkesdl.workflows.source_fit import SourceFit

_NEAR_ZERO = 20  # mean waits, within which the first training event shows that the clock started at 0


def from_fit(fit: Fit | str | Path | Run, seed: int, horizon: float | None, windows: int) -> tuple[Dataset, Fit]:
    """Windows that start as the training windows did, and by default last as long."""
    fitted = choose_fit(fit)
    held_out = None if fitted.memory.training else fitted.holdout
    dynamics = Dynamics.of(fitted, held_out.context if held_out else None)
    bounds, training = fitted.memory.windows, dynamics.training
    if horizon is None:
        horizon = fitted.metrics["duration"] if bounds is None else float((bounds["end"] - bounds["start"]).median())
    _check_size(horizon, windows, dynamics.rate)
    start = 0.0 if bounds is None else float(bounds["start"].min())
    clock = Clock.near(dynamics.tick, start if training is None else training.frame["time"].iloc[0])
    start = float(clock.floor(0.0 if abs(start) * dynamics.rate < _NEAR_ZERO else start))
    stepper, rng = dynamics.stepper, np.random.default_rng(seed)
    changes = list[Changes]() if stepper.reads.covariates and not dynamics.closed else None
    sampler = dynamics.sampler(
        dynamics.law, stepper.start(1), Present(start, start, None), clock, windows, rng, changes
    )
    parts = [sampler.add(_openers(training, stepper.reads, windows, start, rng))]
    with progress("Simulating", horizon * windows) as advance:
        reached = start * windows
        for events in sampler.advance(start + horizon):
            parts.append(events)
            advance(sampler.paths.now.sum() - reached)
            reached = sampler.paths.now.sum()
            _check_size(1, 1, sampler.counts.sum())
    model, spans = fitted.model, pd.DataFrame({"window": np.arange(windows), "start": start, "end": start + horizon})
    if dynamics.closed:
        table = cast("domain.BookLaw", dynamics.law).table(Events.joined(parts), spans)
    else:
        table = EventTable(
            frame=_frame(Events.joined(parts), stepper.reads, windows, start + horizon),
            windows=spans,
            states=_states(changes, stepper.reads, windows, parts[0]) if changes else None,
            type_covariates=tuple(measured(model.type_covariates, model.history)),
            mark_covariates=tuple(measured(model.mark_covariates, model.history)),
            observed=Observed(tick=clock.tick, ordered_ties=not clock.tick),
        )
    source = SourceFit(
        fitted.config.model, model.history is not None, lambda: model, lambda: training and _traits(training)
    )
    return Dataset.of(_typed_like(table, training), facts=fitted.origin["facts"], drawn_from=source), fitted


def _traits(training: EventTable) -> pd.DataFrame:
    """Those of the events' domain have no `unit`."""
    return pd.concat([traits(training), domain.traits(training)], ignore_index=True)


def _check_size(horizon: float, windows: int, rate: float) -> None:
    if not 0 < horizon < np.inf:
        raise ConfigError(f"--horizon is {horizon}, but it must be a positive number of seconds.")
    if not 1 <= windows <= MAX_WINDOWS:
        raise ConfigError(f"--windows is {windows:,}, but it must be from 1 to {MAX_WINDOWS:,}.")
    if (events := horizon * windows * rate) > MAX_EVENTS:
        raise ConfigError(f"This gives {events:.3g} events or so; the limit is {MAX_EVENTS:,}. Shorten --horizon.")


def _openers(training: EventTable | None, reads: Reads, windows: int, start: float, rng: np.random.Generator) -> Events:
    """Where each of many training windows opens with an event, the model never learned to wait for the first."""
    frame = pd.DataFrame(columns=["time", "type", "mark", *(own.name for own in reads.covariates + reads.outcomes)])
    if training is not None and len(training.windows) > 1:
        opening = training.frame["time"].to_numpy() == training.windows["start"].to_numpy()[training.window_positions()]
        if opening.sum() > len(training.windows) / 2:
            frame = training.frame.iloc[rng.choice(np.flatnonzero(opening), windows)]
    return reads.events(frame)._replace(paths=np.arange(len(frame)), times=np.full(len(frame), start))


def _frame(events: Events, reads: Reads, windows: int, end: float) -> pd.DataFrame:
    np.minimum(events.times, end, out=events.times)  # the last stamp may be rounded past it
    if windows > 1:
        events = events.take(np.argsort(events.paths, kind="stable"))
    columns = {"time": events.times, **reads.labels(events.codes)} | ({"window": events.paths} if windows > 1 else {})
    further = as_frame(reads.covariates, events.covariates), as_frame(reads.outcomes, events.outcomes)
    return pd.concat([pd.DataFrame(columns, copy=False), *further], axis=1)


def _states(changes: list[Changes], reads: Reads, windows: int, openers: Events) -> pd.DataFrame:
    """A row for each time at which some covariate changed, and one for what the event that opens a window met."""
    first = Changes(openers.paths, np.nextafter(openers.times, -np.inf), openers.covariates)
    paths, times, values = map(np.concatenate, zip(first, *changes, strict=True))
    order = np.argsort(paths, kind="stable")
    order = order[np.append((np.diff(paths[order]) != 0) | (np.diff(times[order]) != 0), True)]
    bits = values[order].view(np.int64)  # so that missing values are equal
    order = order[np.append(True, (np.diff(paths[order]) != 0) | (bits[1:] != bits[:-1]).any(1))]
    place = {"time": times[order]} | ({"window": paths[order]} if windows > 1 else {})
    return pd.concat([pd.DataFrame(place), as_frame(reads.covariates, values[order])], axis=1)


def _typed_like(table: EventTable, training: EventTable | None) -> EventTable:
    """Whole numbers stay whole."""
    if training is None:
        return table
    whole = {name: kind for name, kind in training.frame.dtypes.items() if kind.kind in "iub" and name != "window"}

    def typed(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.astype({name: kind for name, kind in whole.items() if name in rows and rows[name].dtype == float})

    return replace(table, frame=typed(table.frame), states=None if table.states is None else typed(table.states))
