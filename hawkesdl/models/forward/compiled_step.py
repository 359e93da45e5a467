"""A step as a program for the interpreter: its sections, and where their inputs and results lie in memory."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hawkesdl.compiled import Held, compiled
from hawkesdl.models.step import Event, Step
from hawkesdl.models.tracing import interpreter
from hawkesdl.models.tracing.bounds import upper_bound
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
    bound: int
    rate: int
    shares: int
    next_state: int
    after_prepare: int
    after_bound: int
    after_rate: int
    after_shares: int
    after_update: int
    classes: int
    unknown_code: int


HeldStep = Held[tuple[Program, Layout]]


class CompiledStep(threading.local):
    """Each thread that uses it has a memory of its own."""

    def __init__(self, program: Program, layout: Layout, functions: list[Function]) -> None:
        self.program, self.layout, self.functions = program.for_thread(), layout, functions
        self.held = _hold((self.program, layout))

    @classmethod
    def of(cls, step: Step, draws: bool = False, may_tie: bool = True) -> "CompiledStep":
        """draws: it has a bound, its rate has the baseline, and it is only asked about times after the latest event."""
        table, reads = Table(), step.reads
        sizes = 1, 1, 1, len(reads.covariates), len(reads.outcomes)
        given = [Traced.given(table, example) for example in (flattened(step.first_state), *map(np.zeros, sizes))]
        state, (time, end, code, covariates, outcomes) = refilled(step.first_state, given[0]), given[1:]

        answer = step.read(state.whole if draws else step.visible(state, time), time, covariates)
        rate = Traced(table, slots_of(table, answer.rate * step.baseline.at(time) if draws else answer.rate))
        bound = upper_bound(rate, time, time, end) if draws else np.empty(0)
        after = flattened(step.advanced(state, Event(time, code[0].typed(np.intp), covariates, outcomes), may_tie))
        results = [slots_of(table, result) for result in (bound, rate, answer.sizes if draws else answer.shares, after)]

        of_bound, of_rate, of_shares, of_update = map(table.needed_for, results)
        steady = (of_bound | of_rate) - table.affected_by(np.append(time.slots, end.slots))
        sections = [of_bound - steady, of_rate - steady, of_shares - of_rate - steady, of_update]
        assembler = Assembler(table)
        addresses = [assembler.place(inputs.slots) for inputs in given]
        assembler.compute(steady)
        ends = [len(assembler)]
        for section, result in zip(sections, results, strict=True):
            addresses += assembler.compute(section, result)
            ends.append(len(assembler))
        addresses = [address + assembler.size for address in addresses]
        layout = Layout._make([*addresses, *ends, len(answer.sizes), len(reads.codes_among(reads.classes)) - 1])
        for reason in table.untraced:
            notify(f"The model uses {reason}, which cannot be traced. That part runs in torch, and is much slower.")
        return cls(assembler.finish(), layout, assembler.functions)

    def loop(self, plain: Callable[..., Any], fast: Callable[..., Any]) -> Callable[..., Any]:
        """A function of `held` and further arguments.

        `fast` is `plain`, compiled with the interpreter. It cannot call back into Python, as an untraced part needs.
        """

        def in_python(_: HeldStep, *arguments: Any) -> Any:
            with np.errstate(all="ignore"):
                return plain(partial(run_instructions, functions=self.functions), self.program, self.layout, *arguments)

        return in_python if self.functions else fast


def run_instructions(program: Program, first: int, stop: int, functions: Sequence[Function] = ()) -> None:
    """From Python, which carries out the calls among them."""
    for position in first + np.flatnonzero(program.instructions["kind"][first:stop] == Kind.CALL):
        _run(program, first, int(position))
        _, size, out, operands, count, function, *_ = program.instructions[position].item()
        program.memory[out : out + size] = functions[function](program.memory[operands : operands + count])
        first = int(position) + 1
    _run(program, first, stop)


@compiled
def _run(program: Program, first: int, stop: int) -> None:
    interpreter.run(program, first, stop)


@compiled
def _hold(value: tuple[Program, Layout]) -> Held[tuple[Program, Layout]]:
    return Held(value)
