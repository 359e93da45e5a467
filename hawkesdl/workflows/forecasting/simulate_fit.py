"""`simulate --from`: new events from a fitted model."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from threading import Event

import numpy as np
import pandas as pd

from hawkesdl.cores import usable_cores
from hawkesdl.errors import ConfigError, SimulationError
from hawkesdl.events.between.features import measured
from hawkesdl.events.table import EventTable, Observed
from hawkesdl.markets.domain import domain_of
from hawkesdl.models.forward.analogues import Analogues
from hawkesdl.models.forward.columns import as_frame
from hawkesdl.models.forward.event_log import EventLog
from hawkesdl.models.forward.interface import Clock, Events, Present, Reads
from hawkesdl.models.forward.sampler import CovariateChanges, Sampler
from hawkesdl.progress import progress
from hawkesdl.runs.store import Run
from hawkesdl.scores.realism import traits
from hawkesdl.simulation.settings import MAX_WINDOWS
from hawkesdl.workflows.data.dataset import Dataset
from hawkesdl.workflows.data.source_fit import SourceFit
from hawkesdl.workflows.fits.fitted import Fit, choose_fit
from hawkesdl.workflows.forecasting.dynamics import Dynamics

MAX_STATE_VALUES = 80_000_000  # rows of states times their columns, with a few more to sort them

_NEAR_ZERO = 20  # mean waits, within which the first training event shows that the clock started at 0
_GROUP_EVENTS, _GROUP_WINDOWS, _MOST_GROUPS = 20_000, 25, 8


def from_fit(fit: Fit | str | Path | Run, seed: int, horizon: float | None, windows: int) -> tuple[Dataset, Fit]:
    """Windows that start as the training windows did, and by default last as long."""
    fitted = choose_fit(fit)
    held_out = None if fitted.memory.training else fitted.holdout
    dynamics = Dynamics.of(fitted, held_out.context if held_out else None, simulating=True)
    bounds, training = fitted.memory.windows, dynamics.training
    if horizon is None:
        horizon = fitted.duration if bounds is None else float((bounds["end"] - bounds["start"]).median())
    _check_size(horizon, windows, dynamics)
    dynamics.warn_if_explosive()
    start = 0.0 if bounds is None else float(bounds["start"].min())
    clock = Clock.near(dynamics.tick, start if training is None else training.frame["time"].iloc[0])
    start = float(clock.floor(0.0 if abs(start) * dynamics.rate < _NEAR_ZERO else start))
    stepper, rng = dynamics.stepper, np.random.default_rng(seed)
    changes = list[CovariateChanges]() if stepper.reads.covariates and not dynamics.loop else None
    groups = _groups(windows, horizon * windows * dynamics.rate) if changes is None else [np.arange(windows)]
    present = Present(start, start, None)
    samplers = [
        dynamics.sampler(dynamics.law, stepper.start(1), present, clock, len(group), group_rng, changes)
        for group, group_rng in zip(groups, [rng, *rng.spawn(len(groups) - 1)], strict=True)
    ]
    opened = [sampler.add(_openers(dynamics, sampler, start)) for sampler in samplers]
    drawn = _drawn(samplers, opened, start + horizon, dynamics)
    parts = [part._replace(paths=part.paths + group[0]) for group, part in zip(groups, drawn, strict=True)]
    events = Events.joined(parts)
    model, spans = fitted.model, pd.DataFrame({"window": np.arange(windows), "start": start, "end": start + horizon})
    if dynamics.loop:
        table = dynamics.loop.table(dynamics.law, events, spans)
    else:
        delayed = fitted.joint.delays.names if fitted.joint.delays else ()  # a refit finds its own
        of_types, of_marks = (
            tuple(name for name in measured(names, model.history) if name not in delayed)
            for names in (model.type_covariates, model.mark_covariates)
        )
        table = EventTable(
            frame=_frame(events, stepper.reads, windows, start + horizon),
            windows=spans,
            states=_states(changes, stepper.reads, windows, opened[0]) if changes else None,
            type_covariates=of_types,
            mark_covariates=of_marks,
            observed=Observed(tick=clock.tick, ordered_ties=not clock.tick),
        )
    source = SourceFit(
        fitted.config.model,
        model.history is not None,
        lambda: model,
        lambda: training and _traits(training),
    )
    return Dataset.of(_typed_like(table, training), facts=fitted.origin["facts"], drawn_from=source), fitted


def _groups(windows: int, events: float) -> list[np.ndarray]:
    """Of windows, which draw side by side. Their number does not follow the cores, lest the events depend on those.

    The windows of a group share its returns to Python, so only many windows make more than two groups.
    """
    count = min(max(2 * (windows // (2 * _GROUP_WINDOWS)), 2), windows, events // _GROUP_EVENTS)
    return np.array_split(np.arange(windows), np.clip(int(count), 1, _MOST_GROUPS))


def _drawn(samplers: list[Sampler], opened: list[Events], end: float, dynamics: Dynamics) -> list[Events]:
    """The covariates of a closed loop are left out, as they follow from its events."""
    total, given_up = sum((end - sampler.paths.now).sum() for sampler in samplers), Event()

    def kept(events: Events) -> Events:
        return events._replace(covariates=np.empty((len(events.times), 0))) if dynamics.loop else events

    def draw(sampler: Sampler, first: Events) -> Events:
        log, reached = EventLog(kept(first)), sampler.paths.now.sum()
        for events in takewhile(lambda _: not given_up.is_set(), sampler.advance(end)):
            log.add(kept(events))
            advance(sampler.paths.now.sum() - reached)
            reached = sampler.paths.now.sum()
            if log.size * len(samplers) > dynamics.most_kept_events:
                raise _overrun(sampler, dynamics)
        return log.events()

    with progress("Simulating", total) as advance, ThreadPoolExecutor(usable_cores()) as pool:
        try:
            return list(pool.map(draw, samplers, opened))
        finally:
            given_up.set()  # after an error or Ctrl-C, the threads must not draw on to the end


def _traits(training: EventTable) -> pd.DataFrame:
    """Those of the events' domain have no `unit`."""
    return pd.concat([traits(training), domain_of(training.facts).traits(training)], ignore_index=True)


def _check_size(horizon: float, windows: int, dynamics: Dynamics) -> None:
    if not 0 < horizon < np.inf:
        raise ConfigError(f"--horizon is {horizon}, but it must be a positive number of seconds.")
    if not 1 <= windows <= MAX_WINDOWS:
        raise ConfigError(f"--windows is {windows:,}, but it must be from 1 to {MAX_WINDOWS:,}.")
    remedy = "Shorten --horizon, or ask for fewer --windows."
    dynamics.check_events(horizon * windows * dynamics.rate, dynamics.most_kept_events, remedy)
    rows, limit = (
        horizon * windows * dynamics.state_rate,
        MAX_STATE_VALUES // (4 + len(dynamics.stepper.reads.covariates)),
    )
    if rows > limit:
        raise ConfigError(
            f"The covariates change {dynamics.state_rate:.3g} times a second, so this would hold {rows:.3g} rows of "
            f"states in memory; the limit is {limit:,}. {remedy} Or fit on coarser states."
        )


def _overrun(sampler: Sampler, dynamics: Dynamics) -> SimulationError:
    """The size was within the limit at the training rate, so the model is the cause."""
    pace = sampler.counts.sum() / (dynamics.rate * (sampler.paths.now - sampler.start).sum())
    cause = "is explosive" if dynamics.spectral_radius >= 1 else "may be explosive" if pace > 2 else "is too busy"
    return SimulationError(
        f"The fit {cause}: it drew events at {pace:.3g} times the training rate, and passed the limit of "
        f"{dynamics.most_kept_events:,}. Shorten --horizon, or fit a longer record or another learner."
    )


def _openers(dynamics: Dynamics, sampler: Sampler, start: float) -> Events:
    """Where each of many training windows opens with an event, the model never learned to wait for the first."""
    training, reads = dynamics.training, dynamics.stepper.reads
    if training is not None and len(training.windows) > 1:
        times, owners = training.frame["time"].to_numpy(), training.window_positions()
        firsts = times[training.window_edges()[owners]]
        opening = (times == firsts) & (times <= training.windows["start"].to_numpy()[owners])
        if opening.sum() > len(training.windows) / 2:
            fixed = dynamics.law.record.fixed if isinstance(dynamics.law, Analogues) else np.empty(0, np.intp)
            openers = _of_like_subjects(reads.events(training.frame[opening]), fixed, sampler)
            return openers._replace(paths=np.arange(len(openers.times)), times=np.full(len(openers.times), start))
    names = ["time", "type", "mark", *(column.name for column in reads.covariates + reads.outcomes)]
    return reads.events(pd.DataFrame(columns=names))


def _of_like_subjects(events: Events, fixed: np.ndarray, sampler: Sampler) -> Events:
    """For each path, an event that has its values of the `fixed` covariates, or else any with those put in."""
    ahead = sampler.paths.ahead
    own = ahead.values[np.ix_(ahead.rows, fixed)]
    rows = np.ascontiguousarray(np.vstack([events.covariates[:, fixed], own]), float)
    kinds = np.unique(rows.view(np.int64), axis=0, return_inverse=True)[1]  # so that missing values are equal
    of_events, of_paths = np.split(kinds, [len(events.times)])
    order = np.argsort(of_events, kind="stable")
    firsts, stops = (np.searchsorted(of_events[order], of_paths, side) for side in ("left", "right"))
    found = stops > firsts
    chosen = events.take(order[sampler.rng.integers(firsts * found, np.where(found, stops, len(order)))])
    chosen.covariates[:, fixed] = own
    return chosen


def _frame(events: Events, reads: Reads, windows: int, end: float) -> pd.DataFrame:
    np.minimum(events.times, end, out=events.times)  # the last stamp may be rounded past it
    if windows > 1:
        events = events.take(np.argsort(events.paths, kind="stable"))
    columns = {"time": events.times, **reads.labels(events.codes)} | ({"window": events.paths} if windows > 1 else {})
    further = as_frame(reads.covariates, events.covariates), as_frame(reads.outcomes, events.outcomes)
    return pd.concat([pd.DataFrame(columns, copy=False), *further], axis=1)


def _states(changes: list[CovariateChanges], reads: Reads, windows: int, openers: Events) -> pd.DataFrame:
    """A row for each time at which some covariate changed, and one for what the event that opens a window met."""
    first = CovariateChanges(openers.paths, np.nextafter(openers.times, -np.inf), openers.covariates)
    rows = CovariateChanges(*map(np.concatenate, zip(first, *changes, strict=True)))
    changes.clear()  # they can be most of the memory in use
    if windows > 1:
        rows = rows.take(np.argsort(rows.paths, kind="stable"))
    rows = rows.take(np.append((rows.paths[1:] != rows.paths[:-1]) | (rows.times[1:] != rows.times[:-1]), True))
    rows = rows.without_repeats()
    place = {"time": rows.times} | ({"window": rows.paths} if windows > 1 else {})
    return pd.concat([pd.DataFrame(place, copy=False), as_frame(reads.covariates, rows.values)], axis=1)


def _typed_like(table: EventTable, training: EventTable | None) -> EventTable:
    """Whole numbers stay whole."""
    if training is None:
        return table
    whole = {name: kind for name, kind in training.frame.dtypes.items() if kind.kind in "iub" and name != "window"}

    def typed(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.astype({name: kind for name, kind in whole.items() if name in rows and rows[name].dtype == float})

    return replace(table, frame=typed(table.frame), states=None if table.states is None else typed(table.states))
