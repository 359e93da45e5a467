"""The Stepper of every model: its step, traced and run by the interpreter."""

import threading

import numpy as np

from hawkesdl.compiled import Held, compiled
from hawkesdl.models.forward.compiled_step import CompiledStep, Machine, run
from hawkesdl.models.forward.draws import drawn
from hawkesdl.models.forward.interface import Events, Paths
from hawkesdl.models.forward.thinning import MOST_EXCESS, add_event, copy, thin, write_outputs
from hawkesdl.models.step import DrawnLevels, Step
from hawkesdl.models.tracing.nested import flattened, leaves


class TracedStepper:
    def __init__(self, step: Step) -> None:
        self.step, self.reads, self._following = step, step.reads, CompiledStep.of(step)
        self._read, self._update = self._following.checked(_read), self._following.checked(_update)
        past = leaves(step.first_state)
        self._levels = np.flatnonzero(flattened([np.full(part.size, isinstance(part, DrawnLevels)) for part in past]))
        self._drawing, self._lock = dict[tuple[bool, bool], CompiledStep](), threading.Lock()

    def start(self, paths: int) -> np.ndarray:
        return np.tile(flattened(self.step.first_state), (paths, 1))

    def update(self, states: np.ndarray, events: Events) -> None:
        self._update(self._following.machine, states, tuple(events))  # numba is slow to tell a named tuple's type

    def read(self, state: np.ndarray, time: float, covariates: np.ndarray, shares: np.ndarray) -> float:
        return self._read(self._following.machine, state, time, covariates, shares)

    def summarise(self, state: np.ndarray, events: Events, rows: np.ndarray, count: int) -> np.ndarray:
        """The step's outputs at events that follow `state`, which stays as it is. Each path's events lie together.

        rows: where among the `count` rows of the result each event's outputs go, or -1.
        """
        following = self._following
        outputs = np.empty((count, following.layout.output_count))
        following.checked(_summarise)(following.machine, state, tuple(events), rows, outputs)
        return outputs

    def draw(self, paths: Paths, rng: np.random.Generator) -> Events:
        step, excess = self.drawing(paths)
        return drawn(step.checked(thin), paths, rng, step.machine, excess, pooled=not self.step.uniforms)

    def drawing(self, paths: Paths) -> tuple[CompiledStep, np.ndarray]:
        """The step and the count of excess with which `thin` draws these paths. Their states get their levels."""
        may_tie, probes = paths.clock.tick > 0, bool(self.step.may_probe and paths.excess[0] >= MOST_EXCESS)
        with self._lock:
            if (may_tie, probes) not in self._drawing:
                self._drawing[may_tie, probes] = CompiledStep.of(self.step, draws=True, may_tie=may_tie, probes=probes)
        if len(self._levels) and (classes := paths.levels.shape[1]):
            paths.states[:, self._levels.reshape(-1, classes)] = paths.levels[:, None]
        return self._drawing[may_tie, probes], paths.excess if self.step.may_probe and not probes else np.zeros(1)


@compiled
def _read(held: Held[Machine], state: np.ndarray, time: float, covariates: np.ndarray, shares: np.ndarray) -> float:
    machine = held.value
    memory, at = machine.program.memory, machine.layout
    copy(state, memory[at.state :])
    copy(covariates, memory[at.covariates :])
    memory[at.time] = time
    run(machine, 0, at.after_shares)
    copy(memory[at.shares : at.shares + len(shares)], shares)
    return memory[at.rate]


@compiled
def _summarise(
    held: Held[Machine], first: np.ndarray, events: tuple[np.ndarray, ...], rows: np.ndarray, outputs: np.ndarray
) -> None:
    machine, (paths, times, codes, covariates, outcomes) = held.value, events
    memory, at = machine.program.memory, machine.layout
    state = memory[at.state : at.state + len(first)]
    for event in range(len(times)):
        if event == 0 or paths[event] != paths[event - 1]:
            copy(first, state)
        copy(covariates[event], memory[at.covariates :])
        if rows[event] >= 0:
            write_outputs(machine, times[event], codes[event], outcomes[event], outputs[rows[event]])
        if event + 1 < len(times):
            add_event(machine, times[event], codes[event], outcomes[event], state)


@compiled
def _update(held: Held[Machine], states: np.ndarray, events: tuple[np.ndarray, ...]) -> None:
    machine, (paths, times, codes, covariates, outcomes) = held.value, events
    memory, at = machine.program.memory, machine.layout
    for row in range(len(times)):
        state = states[paths[row]]
        copy(state, memory[at.state :])
        copy(covariates[row], memory[at.covariates :])
        add_event(machine, times[row], codes[row], outcomes[row], state)
