"""The table of operations. Every number of a computation has a slot, and an operation fills new slots from old ones.

Slices, joins and reshapes only rearrange slots, so they are no operations, and the table knows no shapes.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from itertools import groupby
from typing import NamedTuple

import numpy as np

Function = Callable[[np.ndarray], np.ndarray]

_GIVEN, _CONSTANT = -1, -2  # in place of the operation that fills a slot


class Kind(IntEnum):
    """The interpreter takes some of these by their range."""

    # Element by element. A comparison gives 0 or 1.
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MAXIMUM = auto()
    MINIMUM = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    EQUAL = auto()
    WHERE = auto()
    ABS = auto()
    SINGLE = auto()  # rounds to float32
    EXP = auto()
    LOG = auto()
    TANH = auto()
    SIGMOID = auto()
    SILU = auto()
    FLOOR = auto()
    RINT = auto()
    SQRT = auto()
    GELU = auto()
    ERF = auto()
    SIN = auto()
    # Of each `group` of operands.
    SUM = auto()
    HIGHEST = auto()
    # Each element has a broken line of its own.
    LOOKUP = auto()  # the height at a knot, given by its position
    INTERP = auto()
    PEAK = auto()  # the greatest height between two places
    # Of all operands at once.
    LINEAR = auto()
    CALL = auto()  # a function that could not be traced
    # Only in a program.
    COPY = auto()
    FILL = auto()
    GATHER = auto()
    SPARSE = auto()


class Lines(NamedTuple):
    """Element i has the `sizes[i]` knots and heights from `firsts[i]` on. Beyond them, its line is flat."""

    knots: np.ndarray
    heights: np.ndarray  # slots
    firsts: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True, eq=False)
class Operation:
    """operands, results: flat arrays of slots. single: float32 is precise enough for it.

    matrix: (operands + 1, results), whose last row is the bias.
    group: how many operands a reduction takes at a time, or a function that can take any number of such groups.
    """

    kind: Kind
    operands: tuple[np.ndarray, ...]
    single: bool = False
    group: int = 0
    lines: Lines | None = None
    matrix: np.ndarray | None = None
    function: Function | None = None
    results: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))

    @property
    def reads(self) -> np.ndarray:
        return np.concatenate([*self.operands, *([self.lines.heights] if self.lines else [])])


class Table:
    """values: of each slot, on the example that is being traced. Slot 0 is the constant 0.

    untraced: what kept each function that it calls from being traced.
    """

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.values, self.makers, self.size = np.zeros(1024), np.full(1024, _CONSTANT), 1
        self.untraced: set[str] = set()
        self._known: dict[object, np.ndarray] = {}

    def given(self, example: np.ndarray) -> np.ndarray:
        """Slots that are filled from outside."""
        return self._reserve(example, _GIVEN)

    def constant(self, values: np.ndarray) -> np.ndarray:
        if (key := values.astype(float).tobytes()) not in self._known:
            self._known[key] = self._reserve(values, _CONSTANT).ravel()
        return self._known[key].reshape(values.shape)

    @property
    def constants(self) -> np.ndarray:
        """For each slot, whether it is one."""
        return self.makers[: self.size] == _CONSTANT

    def is_constant(self, slots: np.ndarray) -> bool:
        return bool((self.makers[slots] == _CONSTANT).all())

    def add(self, operation: Operation, example: np.ndarray) -> np.ndarray:
        """The slots of its results, in the shape of `example`. Nothing is computed twice, nor from constants alone."""
        if not example.size or self.is_constant(operation.reads):
            return self.constant(example)
        arrays = (
            *operation.operands,
            *(operation.lines or ()),
            *([] if operation.matrix is None else [operation.matrix]),
        )
        key = (
            operation.kind,
            operation.single,
            operation.group,
            operation.function,
            *(part.tobytes() for part in arrays),
        )
        if key not in self._known:
            self._known[key] = self._reserve(example, len(self.operations)).ravel()
            self.operations.append(replace(operation, results=self._known[key]))
        return self._known[key].reshape(example.shape)

    def makers_of(self, slots: np.ndarray) -> set[int]:
        """The positions of the operations that fill these slots."""
        return set(self.makers[slots].ravel().tolist()) - {_GIVEN, _CONSTANT}

    def needed_for(self, slots: np.ndarray) -> set[int]:
        """The positions of all operations that these slots depend on."""
        needed = self.makers_of(slots)
        for position in range(max(needed, default=0), 0, -1):
            if position in needed:
                needed |= self.makers_of(self.operations[position].reads)
        return needed

    def affected_by(self, slots: np.ndarray) -> set[int]:
        """The positions of all operations that depend on these slots."""
        marked, affected = np.zeros(self.size, bool), set[int]()
        marked[slots] = True
        for position, operation in enumerate(self.operations):
            if marked[operation.reads].any():
                marked[operation.results] = True
                affected.add(position)
        return affected

    def batches(self, positions: Iterable[int]) -> list[list[Operation]]:
        """These operations in an order in which they can run. Those of a batch are alike, and need not each other.

        So code that is written for one covariate or one member of an ensemble runs for all of them at once.
        """
        levels = dict[int, int]()
        for position in sorted(positions):
            earlier = self.makers_of(self.operations[position].reads)
            levels[position] = 1 + max((levels.get(maker, 0) for maker in earlier), default=0)

        def likeness(position: int) -> tuple[int, ...]:
            operation = self.operations[position]
            return levels[position], operation.kind, operation.single, operation.group

        batches = groupby(sorted(levels, key=likeness), likeness)
        return [[self.operations[position] for position in batch] for _, batch in batches]

    def _reserve(self, example: np.ndarray, maker: int) -> np.ndarray:
        slots = np.arange(self.size, self.size + example.size)
        self.size += example.size
        if self.size > len(self.values):
            self.values, self.makers = np.resize(self.values, 2 * self.size), np.resize(self.makers, 2 * self.size)
        self.values[slots], self.makers[slots] = example.ravel(), maker
        return slots.reshape(example.shape)


def merged(batch: Sequence[Operation]) -> list[Operation]:
    """The same work, in as few operations as its kind allows."""
    first = batch[0]
    if first.kind is Kind.LINEAR:
        return [_side_by_side(list(alike)) for _, alike in groupby(batch, lambda linear: linear.reads.tobytes())]
    if first.function and not (first.group and all(other.function is first.function for other in batch)):
        return list(batch)
    operands = tuple(map(np.concatenate, zip(*(operation.operands for operation in batch), strict=True)))
    lines = _joined([operation.lines for operation in batch if operation.lines]) if first.lines else None
    results = np.concatenate([operation.results for operation in batch])
    return [replace(first, operands=operands, lines=lines, results=results)]


def _side_by_side(linears: list[Operation]) -> Operation:
    matrix = np.hstack([linear.matrix for linear in linears if linear.matrix is not None])
    return replace(linears[0], matrix=matrix, results=np.concatenate([linear.results for linear in linears]))


def _joined(parts: list[Lines]) -> Lines:
    offsets = np.cumsum([0, *(len(part.knots) for part in parts)])
    shifted = [part._replace(firsts=part.firsts + offset) for part, offset in zip(parts, offsets, strict=False)]
    return Lines(*map(np.concatenate, zip(*shifted, strict=True)))
