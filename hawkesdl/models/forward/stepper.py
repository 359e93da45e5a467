"""The Stepper of every model: its step, traced and run by the interpreter."""

from functools import cached_property

import numpy as np

from hawkesdl.compiled import compiled, part
from hawkesdl.models.forward.compiled_step import CompiledStep, HeldStep, Layout
from hawkesdl.models.forward.draws import Draws, drawn
from hawkesdl.models.forward.interface import Events, Paths
from hawkesdl.models.forward.thinning import Run, add_event, copy, thin
from hawkesdl.models.step import Step
from hawkesdl.models.tracing import interpreter
from hawkesdl.models.tracing.nested import flattened
from hawkesdl.models.tracing.program import Program


class TracedStepper:
    def __init__(self, step: Step) -> None:
        self.step, self.reads, self._following = step, step.reads, CompiledStep.of(step)
        self._read, self._update = self._following.loop(_read, _fast_read), self._following.loop(_update, _fast_update)

    def start(self, paths: int) -> np.ndarray:
        return np.tile(flattened(self.step.first_state), (paths, 1))

    def update(self, states: np.ndarray, events: Events) -> None:
        self._update(self._following.held, states, tuple(events))  # numba is slow to tell a named tuple's type

    def read(self, state: np.ndarray, time: float, covariates: np.ndarray, shares: np.ndarray) -> float:
        return self._read(self._following.held, state, time, covariates, shares)

    def draw(self, paths: Paths, rng: np.random.Generator) -> Events:
        step = self._on_clock if paths.clock.tick else self._in_continuous_time
        return drawn(step.loop(thin, _fast_thin), paths, rng, step.held)

    @cached_property
    def _on_clock(self) -> CompiledStep:
        return CompiledStep.of(self.step, draws=True)

    @cached_property
    def _in_continuous_time(self) -> CompiledStep:
        return CompiledStep.of(self.step, draws=True, may_tie=False)


@part
def _read(
    run: Run, program: Program, at: Layout, state: np.ndarray, time: float, covariates: np.ndarray, shares: np.ndarray
) -> float:
    memory = program.memory
    copy(state, memory[at.state :])
    copy(covariates, memory[at.covariates :])
    memory[at.time] = time
    run(program, 0, at.after_shares)
    copy(memory[at.shares : at.shares + len(shares)], shares)
    return memory[at.rate]


@part
def _update(run: Run, program: Program, at: Layout, states: np.ndarray, events: tuple[np.ndarray, ...]) -> None:
    paths, times, codes, covariates, outcomes = events
    for row in range(len(times)):
        state = states[paths[row]]
        copy(state, program.memory[at.state :])
        copy(covariates[row], program.memory[at.covariates :])
        add_event(run, program, at, times[row], codes[row], outcomes[row], state)


@compiled
def _fast_read(step: HeldStep, state: np.ndarray, time: float, covariates: np.ndarray, shares: np.ndarray) -> float:
    program, layout = step.value
    return _read(interpreter.run, program, layout, state, time, covariates, shares)


@compiled
def _fast_update(step: HeldStep, states: np.ndarray, events: tuple[np.ndarray, ...]) -> None:
    program, layout = step.value
    _update(interpreter.run, program, layout, states, events)


@compiled
def _fast_thin(step: HeldStep, paths: Paths, draws: Draws, rng: np.random.Generator) -> int:
    program, layout = step.value
    return thin(interpreter.run, program, layout, paths, draws, rng)
