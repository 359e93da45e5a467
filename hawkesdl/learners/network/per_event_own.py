"""A model of a user's own modules, one event at a time. Torch answers for all paths at once.

No bound can be derived through an arbitrary module. Its intensity is probed along each short stretch, and the highest
value is raised by the largest change between two probes and doubled. Every candidate is checked against that bound.
"""

from typing import TYPE_CHECKING

import numpy as np

from hawkesdl.compiled import compiled, hold, part
from hawkesdl.errors import SimulationError
from hawkesdl.learners.network.per_event import reads_of, update_all
from hawkesdl.learners.network.per_event_history import Counting, read_history
from hawkesdl.learners.network.per_event_scaling import Lines, scale
from hawkesdl.models.forward.columns import Column
from hawkesdl.models.forward.interface import Events, Paths
from hawkesdl.models.forward.thinning import Factors, Log, blank_states, drawn, past_at, thin

if TYPE_CHECKING:
    from hawkesdl.learners.network.model import NetworkModel

_PROBES, _MARGIN = 6, 2
_GROWTH = 8  # of the time since the last event, over one stretch


class OwnStepper:
    def __init__(self, model: "NetworkModel") -> None:
        self.model, self.reads = model, reads_of(model)
        self._computed = model.history.names if model.history else ()
        self._counting, self._factors = Counting.of(model.history, self.reads), Factors.of(model.factor)
        self._lines = Lines.of(
            model.scalings, (*map(Column, self._computed), *self.reads.covariates), len(self._computed)
        )
        self._held = hold(self._counting)
        owners = [scaling.name for scaling in model.scalings for _ in scaling.inputs]
        self._positions = [
            [position for name in function.head.covariates for position, owner in enumerate(owners) if owner == name]
            for function in model.functions
        ]

    def start(self, paths: int) -> np.ndarray:
        return blank_states(paths, self._counting.no_past())

    def update(self, states: np.ndarray, events: Events) -> None:
        update_all(self._held, states, events)

    def read(self, state: np.ndarray, time: float, covariates: np.ndarray, shares: np.ndarray) -> float:
        rates = self._rates(self._inputs(state[None], np.zeros(1, np.intp), np.array([time]), covariates[None]))[:, 0]
        shares[:] = rates / rates.sum()
        return float(rates.sum())

    def draw(self, paths: Paths, rng: np.random.Generator) -> Events:
        """One candidate on each path, under a constant bound, which is then kept or not."""
        bounds, stops = self._stretches(paths)
        flat = paths._replace(
            states=np.tile(np.column_stack([paths.states[:, 0], bounds]), 2), until=stops, singly=True
        )
        events = drawn(_propose, flat, rng, self._factors)
        if not len(events.times):
            return events
        rates = self._rates(self._inputs(paths.states, events.paths, events.times, events.covariates)).cumsum(0)
        if not (rates[-1] <= bounds[events.paths]).all():
            raise SimulationError(
                "The network's intensity is not finite, or has a spike between two events that is too narrow to bound, "
                "so its events cannot be drawn exactly. Train it with more weight decay, or use a built-in learner."
            )
        codes = (rates <= rng.random(len(events.times)) * bounds[events.paths]).sum(0)
        events = events._replace(codes=codes).take(codes < len(rates))
        firsts, choices = paths.pool.edges[events.codes], np.diff(paths.pool.edges)[events.codes]
        events = events._replace(outcomes=paths.pool.values[firsts + rng.integers(choices.clip(1))])
        if not paths.provisional:
            self.update(paths.states, events)
        return events

    def _stretches(self, paths: Paths) -> tuple[np.ndarray, np.ndarray]:
        """For each path, a bound and the time until which it holds."""
        course, clock, half = paths.course, paths.clock, paths.states.shape[1] // 2
        moving = np.flatnonzero(~clock.reached(paths.now, paths.until))
        bounds, stops = np.ones(len(paths.now)), paths.now.copy()
        changes = clock.floor(course.end_of(moving))
        passed = moving[clock.reached(paths.now[moving], changes)]
        course.rows[passed] += course.rows[passed] + 1 < course.stops[passed]
        starts = clock.floor(paths.now[moving] + clock.tick)
        ends = np.minimum(clock.floor(course.end_of(moving)), paths.until[moving])
        lengths = np.maximum(ends - starts, 0)
        if self._computed:
            ages = starts - paths.states[moving, half] + 100 * self._counting.least_gap
            lengths = np.minimum(lengths, (_GROWTH - 1) * ages)
        times = starts[:, None] + lengths[:, None] * (np.geomspace(1, 50, _PROBES) - 1) / 49
        times = np.maximum(times, np.nextafter(paths.states[moving, half], np.inf)[:, None])
        owners = moving.repeat(_PROBES)
        inputs = self._inputs(paths.states, owners, times.ravel(), course.values[course.rows[owners]])
        logs = np.logaddexp.reduce(self.model.functions[0].log_rates(inputs[self._positions[0]])).reshape(times.shape)
        bounds[moving] = _MARGIN * np.exp(logs.max(1) + np.abs(np.diff(logs)).max(1))
        stops[moving] = np.where(lengths < ends - starts, clock.floor(np.nextafter(starts + lengths, np.inf)), ends)
        return bounds, stops

    def _inputs(self, states: np.ndarray, paths: np.ndarray, times: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        return _inputs(self._counting, self._lines, len(self._computed), states, paths, times, covariates).T

    def _rates(self, inputs: np.ndarray) -> np.ndarray:
        """The intensity of each class, or in a ratio model its probability, as (classes, rows)."""
        logs = np.zeros((len(self.model.classes), inputs.shape[1]))
        for function, positions in zip(self.model.functions, self._positions, strict=True):
            columns = np.array(function.head.columns)
            logs[columns >= 0] += function.log_rates(inputs[positions])[columns[columns >= 0]]
        return np.exp(logs)


@compiled
def _inputs(
    counting: Counting,
    lines: Lines,
    computed: int,
    states: np.ndarray,
    paths: np.ndarray,
    times: np.ndarray,
    covariates: np.ndarray,
) -> np.ndarray:
    inputs, columns = np.empty((len(paths), len(lines.places)), np.float32), np.empty(computed + covariates.shape[1])
    for row in range(len(paths)):
        state = states[paths[row]]
        read_history(counting, state[past_at(state, times[row], counting.strict) :], times[row], columns)
        for index in range(covariates.shape[1]):
            columns[computed + index] = covariates[row, index]
        scale(lines, columns, inputs[row], 0, len(columns))
    return inputs


@part
def _nothing(*arguments: object) -> None:
    """A constant bound has nothing to prepare, split or update."""


@part
def _ceiling(model: int, work: int, past: np.ndarray, start: float, end: float) -> tuple[float, float]:
    return past[1], end


@part
def _total(model: int, work: int, past: np.ndarray, time: float) -> float:
    return past[1]


@compiled
def _propose(factors: Factors, paths: Paths, log: Log, rng: np.random.Generator) -> int:
    return thin(_nothing, _ceiling, _total, _nothing, _nothing, 0, 0, factors, paths, log, rng, np.ones(1))
