"""Draw the paths from each origin, and count their events. Only a few origins' paths are in memory at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from threading import Event
from typing import NamedTuple

import numpy as np

from hawkesdl.cores import usable_cores
from hawkesdl.errors import ConfigError
from hawkesdl.events.between.states import STATE_LAG
from hawkesdl.models.domain import Outlook
from hawkesdl.models.forward.event_log import EventLog
from hawkesdl.models.forward.interface import Events
from hawkesdl.models.forward.observation import Observation
from hawkesdl.seeds import stream
from hawkesdl.workflows.forecasting.dynamics import Dynamics
from hawkesdl.workflows.forecasting.origins import Origins

MAX_HELD = 60_000_000  # numbers that are noted of the paths in hand
MAX_DRAWN = 1e10  # events, at the training rate
MAX_ROWS = 20_000_000

_BATCH = 1000  # paths that advance together, with a random stream of their own
_BATCHES_PER_CORE = 8  # in hand at a time


class Drawn(NamedTuple):
    """counts: (paths, horizons, types), up to each horizon. waits, types: (paths, next events); inf and -1 for none.

    watched: what an outlook notes of each path.
    """

    counts: np.ndarray
    waits: np.ndarray
    types: np.ndarray
    watched: np.ndarray
    events: Events | None


class PathCounts:
    """Counts the events on one batch of the `paths` from an origin, up to each of these sorted horizons."""

    def __init__(self, past: Observation, origin: float, horizons: np.ndarray, paths: int, types: int) -> None:
        self.past, self.origin, self.horizons = past, origin, horizons
        self._limits = origin + horizons[:-1] + STATE_LAG * past.tick
        self._counts = np.zeros((min(paths, _BATCH), len(horizons), types), np.intp)

    def add(self, events: Events, types: np.ndarray) -> None:
        spans = events.paths * len(self.horizons) + np.searchsorted(self._limits, events.times)
        np.add.at(self._counts.ravel(), spans * self._counts.shape[2] + types, 1)

    def counts(self) -> np.ndarray:
        """(paths, horizons, types)"""
        return self._counts.cumsum(1)


@dataclass(frozen=True, eq=False)
class Drawing:
    """horizons: sorted. ranks: how many of each path's first events to note. keep: all of its events too.

    outlook: what the events' domain forecasts beside their counts. fan: also counts its own origin's first batch.
    """

    dynamics: Dynamics
    horizons: np.ndarray
    paths: int
    seed: int
    ranks: int = 0
    keep: bool = False
    outlook: Outlook | None = None
    fan: PathCounts | None = None
    outcome_sums: int = 0  # that the heads of outcomes keep for each horizon

    @property
    def values_per_path(self) -> int:
        """How many numbers are noted of each path."""
        per_horizon = len(self.dynamics.stepper.reads.classes.types) + (4 if self.dynamics.loop else 0)
        return len(self.horizons) * (per_horizon + self.outcome_sums) + 2 * self.ranks

    def each(self, windows: list[Origins]) -> Iterator[tuple[Observation, float, Drawn]]:
        """An origin's draws depend on nothing but its past, its time and the seed."""
        firsts, cores = range(0, self.paths, _BATCH), usable_cores()
        at_once = min(cores * _BATCHES_PER_CORE // len(firsts), MAX_HELD // (self.paths * self.values_per_path))
        origins = (
            (window, float(time), state.copy(), chances)
            for window in windows
            for time, state, chances in zip(
                window.times,
                window.past.replayed(self.dynamics.stepper, window.times),
                window.past.level_chances(window.times),
                strict=True,
            )
        )
        if any(window.path is None for window in windows):
            _ = self.dynamics.law  # once, and not in each thread
        with ThreadPoolExecutor(cores) as pool, ExitStack() as leaving:
            given_up = Event()  # after an error or Ctrl-C, the threads must not draw on to the horizon
            leaving.callback(given_up.set)
            while some := list(islice(origins, max(1, at_once))):
                jobs = [(*origin, first) for origin in some for first in firsts]
                batches = pool.map(lambda job: self._batch(given_up, *job), jobs)
                for window, time, *_ in some:
                    *arrays, events = zip(*islice(batches, len(firsts)), strict=True)
                    kept = Events.joined(list(events)) if self.keep else None
                    drawn = Drawn._make([*map(np.concatenate, arrays), kept])
                    del arrays, events  # or the batches would stay in memory beside their join
                    yield window.past, time, drawn

    def _batch(
        self, given_up: Event, window: Origins, origin: float, state: np.ndarray, chances: np.ndarray | None, first: int
    ) -> Drawn:
        dynamics, past, paths = self.dynamics, window.past, min(_BATCH, self.paths - first)
        classes = dynamics.stepper.reads.classes
        rng = stream(self.seed, "forecast", str(past.window), repr(origin), first)
        law, present, clock = window.path or dynamics.law, past.present(origin), past.clock(origin)
        sampler = dynamics.sampler(law, state, present, clock, paths, rng, chances=chances, uncertain=True)
        tallies = [PathCounts(past, origin, self.horizons, paths, len(classes.types))]
        if self.fan and self.fan.past is past and self.fan.origin == origin and not first:
            tallies.append(self.fan)
        kept = EventLog(past.events.take(slice(0)))
        waits, first_types = np.full((paths, self.ranks), np.inf), np.full((paths, self.ranks), -1)
        watch = self.outlook and self.outlook.watch(sampler, origin)
        for events in sampler.advance(origin + self.horizons[-1]):
            if given_up.is_set():
                break
            if watch:
                watch.add(events)
            types = classes.type_index[events.codes]
            for tally in tallies:
                tally.add(events, types)
            if self.ranks:  # a batch holds each path's events together
                ranks = sampler.counts[events.paths] + np.arange(len(types))
                ranks -= np.bincount(events.paths).cumsum()[events.paths]
                early = np.flatnonzero(ranks < self.ranks)
                waits[events.paths[early], ranks[early]] = events.times[early] - origin
                first_types[events.paths[early], ranks[early]] = types[early]
            if self.keep:
                kept.add(events._replace(paths=events.paths + first))
        watched = watch.finish(sampler) if watch and not given_up.is_set() else np.empty(0)
        return Drawn(tallies[0].counts(), waits, first_types, watched, kept.events() if self.keep else None)


def check_size(drawing: Drawing, origins: int) -> None:
    """Refuse a forecast that would take too long or too much memory, before any of it is drawn."""
    dynamics, remedy = drawing.dynamics, "Ask for fewer origins or --paths, or a shorter --horizon."
    events = origins * drawing.paths * (1 + dynamics.rate * drawing.horizons[-1])
    dynamics.check_events(events, dynamics.most_kept_events if drawing.keep else MAX_DRAWN, remedy)
    if (held := drawing.paths * drawing.values_per_path) > MAX_HELD:
        raise ConfigError(
            f"The paths from one origin would take {8e-9 * held:.3g} GB of memory; the limit is {8e-9 * MAX_HELD:.3g} "
            f"GB. Ask for at most {MAX_HELD // drawing.values_per_path:,} --paths, or fewer horizons or next events."
        )
    types = len(dynamics.stepper.reads.classes.types)
    if (rows := origins * (len(drawing.horizons) * (types + drawing.outcome_sums) + drawing.ranks)) > MAX_ROWS:
        raise ConfigError(
            f"The forecast's tables would have {rows:,} rows; the limit is {MAX_ROWS:,}. Ask for fewer origins, "
            "horizons or next events."
        )
