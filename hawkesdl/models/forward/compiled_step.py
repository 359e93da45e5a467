"""A step as a program for the interpreter: its sections, and where their inputs and results lie in memory."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hawkesdl.compiled import Held, compiled, small_part
from hawkesdl.models.step import Event, Step
from hawkesdl.models.tracing import interpreter
from hawkesdl.models.tracing.bounds import can_be_bounded, probed_bound, upper_bound
from hawkesdl.models.tracing.nested import flattened, refilled
from hawkesdl.models.tracing.program import Assembler, Program
from hawkesdl.models.tracing.table import Function, Kind, Table
from hawkesdl.models.tracing.traced import Traced, slots_of
from hawkesdl.notices import notify


class Layout(NamedTuple):
    """The addresses of the inputs and the results, and the instruction after the last of each section.

    `prepare` comes first, and computes all that the bound and the rate need but the time does not change.
    """

    state: int
    time: int
    end: int  # of the stretch from `time` that the bound holds for
    code: int
    covariates: int
    outcomes: int
    uniforms: int
    bound: int
    rate: int
    shares: int
    next_state: int
    outputs: int  # the outcomes of a step that draws, and otherwise their summary
    after_prepare: int
    after_bound: int
    after_rate: int
    after_shares: int
    after_update: int
    after_outputs: int
    uniform_count: int
    output_count: int
    state_size: int
    classes: int
    unknown_code: int
    probing_scale: float  # the step's shortest scale if its bound is probed, and otherwise inf


class Machine(NamedTuple):
    """All that a compiled loop needs to run a step. interpreter: a pointer to that function, or to a stand-in."""

    program: Program
    layout: Layout
    interpreter: Any


class CompiledStep(threading.local):
    """Each thread that uses it has a memory of its own. functions: those that could not be traced."""

    def __init__(self, program: Program, layout: Layout, functions: list[Function]) -> None:
        self.program, self.layout, self.functions, self._errors = program.for_thread(), layout, functions, list[Any]()
        self._interpreter = type(interpreter.run)(self._call_back) if functions else interpreter.run
        self.machine = _hold(Machine(self.program, layout, self._interpreter))

    @classmethod
    def of(cls, step: Step, draws: bool = False, may_tie: bool = True, probes: bool = False) -> "CompiledStep":
        """draws: it has a bound, its rate has the baseline, and it is only asked about times after the latest event.

        probes: its bound is probed, even if one could be derived.
        """
        table, reads = Table(), step.reads
        sizes = 1, 1, 1, len(reads.covariates), len(reads.outcomes), step.uniforms
        given = [Traced.given(table, example) for example in (flattened(step.first_state), *map(np.zeros, sizes))]
        state, (time, end, code, covariates, outcomes, uniforms) = refilled(step.first_state, given[0]), given[1:]

        answer = step.read(state.whole if draws else step.visible(state, time), time, covariates)
        if answer.rate.size != 1 or answer.sizes.ndim != 1 or len(answer.sizes) > len(reads.classes):
            raise ValueError("A step's `read` must return one rate, and one size for each class.")
        rate, bound = Traced(table, slots_of(table, answer.rate)), np.empty(0)
        probes = draws and (probes or not can_be_bounded(rate, time))
        if draws:
            rate, bound = _rate_and_bound(step, rate, state.latest, time, end, probes)
        event = Event(time, code[0].typed(np.intp), covariates, outcomes)
        after, seen = (
            flattened(step.advanced(state, event, may_tie)),
            step.visible(state, time) if may_tie else state.whole,
        )
        outputs = step.draw(seen, event, uniforms) if draws else step.summarise(seen, event)
        shares = answer.sizes if draws else answer.shares
        results = [slots_of(table, result) for result in (bound, rate, shares, after, outputs)]

        of_bound, of_rate, of_shares, of_update, of_outputs = map(table.needed_for, results)
        steady = (of_bound | of_rate) - table.affected_by(np.append(time.slots, end.slots))
        sections = [of_bound - steady, of_rate - steady, of_shares - of_rate - steady, of_update, of_outputs]
        assembler = Assembler(table)
        addresses = [assembler.place(inputs.slots) for inputs in given]
        assembler.compute(steady)
        ends = [len(assembler)]
        for section, result in zip(sections, results, strict=True):
            addresses += assembler.compute(section, result)
            ends.append(len(assembler))
        addresses = [address + assembler.size for address in addresses]
        unknown_code = len(reads.codes_among(reads.classes)) - 1
        scale = float(step.shortest_scale) if probes else np.inf
        counts = step.uniforms, len(outputs), len(after), len(answer.sizes)
        layout = Layout._make([*addresses, *ends, *counts, unknown_code, scale])
        for reason in table.untraced:
            notify(f"The model uses {reason}, which cannot be traced. That part runs in torch, and is much slower.")
        return cls(assembler.finish(), layout, assembler.functions)

    def checked(self, loop: Callable[..., Any]) -> Callable[..., Any]:
        """The loop, which now raises any error that a function had in it, such as Ctrl-C."""

        def raising(*arguments: Any) -> Any:
            result = loop(*arguments)
            if self._errors:
                raise self._errors.pop()
            return result

        return raising if self.functions else loop

    def _call_back(self, *arguments: Any) -> None:
        """An exception cannot pass through compiled code, so the state stays as it was, and NaN stops a draw."""
        try:
            if not self._errors:
                *_, first, stop = arguments
                run_with_calls(self.program, first, stop, self.functions)
        except BaseException as error:
            self._errors.append(error)
        if self._errors:
            memory, at = self.program.memory, self.layout
            memory[at.next_state :][: at.state_size] = memory[at.state :][: at.state_size]
            memory[at.bound] = np.nan


def _rate_and_bound(step: Step, rate: Any, latest: Any, time: Any, end: Traced, probes: bool) -> tuple[Any, Any]:
    """Both with the baseline. The bound holds from `time` to `end`."""
    factor = Traced(time.table, slots_of(time.table, step.baseline.at(time)))
    if probes:
        notify("No usable bound on the model's rate can be derived, so it is probed instead, with a wide margin.")
        bound = probed_bound(rate, time, time, end, time - latest + step.shortest_scale)
    else:
        bound = upper_bound(rate, time, time, end)
    return rate * factor, bound * upper_bound(factor, time, time, end)


def run_with_calls(program: Program, first: int, stop: int, functions: Sequence[Function]) -> None:
    """Run these instructions from Python, which carries out the calls among them."""
    pointers = [array.ctypes.data_as(kind) for array, kind in zip(program, interpreter.run.argtypes, strict=False)]
    for position in (first + np.flatnonzero(program.instructions[first:stop, 0] == Kind.CALL)).tolist():
        interpreter.run(*pointers, first, position)
        _, size, out, operands, count, function, *_ = program.instructions[position].tolist()
        program.memory[out : out + size] = functions[function](program.memory[operands : operands + count])
        first = position + 1
    interpreter.run(*pointers, first, stop)


@small_part
def run(machine: Machine, first: int, stop: int) -> None:
    instructions, indexes, weights, memory, singles, sums = machine.program
    pointers = instructions.ctypes, indexes.ctypes, weights.ctypes, memory.ctypes, singles.ctypes, sums.ctypes
    machine.interpreter(*pointers, first, stop)


@compiled
def _hold(machine: Machine) -> Held[Machine]:
    return Held(machine)
