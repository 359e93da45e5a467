"""A table's operations as instructions for the interpreter, with an address in its memory for each slot."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hawkesdl.models.tracing.table import Function, Kind, Operation, Table, merged

VECTOR = 8  # an instruction may read and write this far past its end, which spares its loop a remainder
FIELDS = 8  # of an instruction: its kind, the number and address of its results, and what its kind needs
ROWS, COLUMNS = 8, 32  # of a tile of a dense matrix. With a fixed size, its loop needs few checks

_LINE = 16  # float32 values in a cache line
_START = 12  # what it costs to start an instruction, in values gathered
_DENSE = 0.1  # the share of a matrix from which multiplying by its zeros is quicker than skipping them
_TINY = 1e-20  # a pruned weight, whose products would be slow subnormal numbers
_TOP = 1 << 31


class Program(NamedTuple):
    """indexes: lists that instructions refer to. weights: of dense matrices.

    memory: with its constants in place. singles, sums: room for one product with a dense matrix.
    """

    instructions: np.ndarray
    indexes: np.ndarray
    weights: np.ndarray
    memory: np.ndarray
    singles: np.ndarray
    sums: np.ndarray

    def for_thread(self) -> "Program":
        return self._replace(memory=_aligned(self.memory), singles=_aligned(self.singles), sums=_aligned(self.sums))


class Assembler:
    """Addresses are handed out downwards, since a loop that writes just above what it reads cannot use vectors.

    They are negative until `finish`, when `size` is added. functions: those that the CALL instructions name.
    """

    def __init__(self, table: Table) -> None:
        self.table, self.size, self.functions = table, VECTOR, list[Function]()
        self._addresses = np.zeros(table.size, np.intp)
        self._instructions, self._indexes, self._weights = list[list[int]](), list[int](), [np.empty(0, np.float32)]
        self._constants, self._arranged, self._matrices = dict[bytes, int](), dict[bytes, int](), dict[bytes, int]()
        self._widest = 0

    def __len__(self) -> int:
        return len(self._instructions)

    def place(self, slots: np.ndarray) -> int:
        """Give these slots consecutive addresses, and return the first."""
        first = self._reserve(slots.size)
        self._addresses[slots.ravel()] = first + np.arange(slots.size)
        return first

    def compute(self, positions: Iterable[int], *wanted: np.ndarray) -> list[int]:
        """Add these operations of the table. Returns where each of the `wanted` arrays of slots then begins."""
        self._arranged.clear()  # earlier instructions may not have run
        for batch in self.table.batches(positions):
            # In the order of their operands, which may then need no copy to lie side by side.
            batch.sort(key=lambda operation: self._addresses[operation.operands[0][0]])
            operations = min(merged(batch), batch, key=self._cost)
            sources = [self._sources(operation) for operation in operations]
            self.place(np.concatenate([operation.results for operation in operations]))
            for operation, source in zip(operations, sources, strict=True):
                self._emit(source[0], len(operation.results), self._addresses[operation.results[0]], *source[1:])
        return [self._arrange(slots.ravel()) for slots in wanted]

    def finish(self) -> Program:
        def settled(numbers: list[int] | list[list[int]]) -> np.ndarray:
            array = np.array(numbers, np.int64)
            return np.where(array < 0, array + self.size, array).astype(np.uint32)

        memory = np.zeros(self.size)
        for values, first in self._constants.items():
            memory[first:][: len(values) // 8] = np.frombuffer(values)
        instructions = settled(self._instructions).reshape(-1, FIELDS)
        weights, sums = _aligned(np.concatenate(self._weights)), np.zeros(self._widest, np.float32)
        return Program(instructions, settled(self._indexes), weights, memory, sums, sums)

    def _reserve(self, size: int) -> int:
        self.size += size + -size % VECTOR + _LINE  # a dense product writes whole lines
        return -self.size

    def _emit(self, *fields: int) -> None:
        self._instructions.append([*map(int, fields), *[0] * (FIELDS - len(fields))])

    def _list(self, numbers: np.ndarray) -> int:
        self._indexes += numbers.ravel().tolist()
        return len(self._indexes) - numbers.size

    def _constant(self, values: np.ndarray) -> int:
        if (key := values.astype(float).tobytes()) not in self._constants:
            self._constants[key] = self._reserve(values.size)
        return self._constants[key]

    def _addresses_of(self, slots: np.ndarray) -> np.ndarray:
        addresses, constants = self._addresses[slots], self.table.constants[slots]
        addresses[constants] = self._constant(self.table.values[slots[constants]]) + np.arange(constants.sum())
        return addresses

    def _runs(self, slots: np.ndarray) -> np.ndarray:
        """Where each run of consecutive addresses begins among the slots."""
        constants = self.table.constants[slots]
        addresses = np.where(constants, np.arange(len(slots)), self._addresses[slots])
        return np.flatnonzero(np.diff(addresses, prepend=_TOP) != 1)

    def _cost(self, operations: list[Operation]) -> float:
        linear = operations[0].kind is Kind.LINEAR  # it reads its operands wherever they are
        operands = {slots.tobytes(): slots for operation in operations for slots in operation.operands if not linear}
        runs = [(len(self._runs(slots)), len(slots)) for key, slots in operands.items() if key not in self._arranged]
        return _START * len(operations) + sum(min(_START * count, _START + size) for count, size in runs if count > 1)

    def _arrange(self, slots: np.ndarray) -> int:
        """The address from which these slots lie in order. They are copied there unless they already do."""
        addresses, runs, key = self._addresses_of(slots), self._runs(slots), slots.tobytes()
        if len(runs) <= 1:
            return int(addresses[0]) if len(runs) else -VECTOR
        if key not in self._arranged:
            first = self._arranged[key] = self._reserve(len(slots))
            if (slots == slots[0]).all():
                self._emit(Kind.FILL, len(slots), first, addresses[0])
            elif _START * len(runs) < _START + len(slots):
                for start, size in zip(runs, np.diff(runs, append=len(slots)), strict=True):
                    self._emit(Kind.COPY, size, first + start, addresses[start])
            else:
                self._emit(Kind.GATHER, len(slots), first, self._list(addresses))
        return self._arranged[key]

    def _sources(self, operation: Operation) -> list[int]:
        """The kind of the operation's instruction, and its fields after those of the results."""
        if operation.matrix is not None:
            return self._product(self._addresses_of(operation.operands[0]), operation.matrix, operation.single)
        fields = [operation.kind, *map(self._arrange, operation.operands)]
        if lines := operation.lines:
            spans = self._list(np.column_stack([lines.firsts, lines.sizes]))
            return [*fields[:2], fields[-1], self._constant(lines.knots), self._arrange(lines.heights), spans]
        if operation.function:
            self.functions.append(operation.function)
            return [*fields, len(operation.reads), len(self.functions) - 1]
        return [*fields, operation.group]

    def _product(self, addresses: np.ndarray, matrix: np.ndarray, single: bool) -> list[int]:
        weights, bias = matrix[:-1], matrix[-1]
        if not single or np.count_nonzero(weights) < _DENSE * weights.size:
            results, terms = np.nonzero(weights.T)
            ends = np.searchsorted(results, np.arange(len(bias)), side="right")
            values = self._constant(weights[terms, results])
            return [Kind.SPARSE, self._list(addresses[terms]), self._list(ends), values, self._constant(bias)]
        used = (np.abs(weights) > _TINY).any(1)
        addresses = np.append(addresses[used], [self._constant(np.zeros(1))] * (-used.sum() % ROWS)).astype(np.intp)
        width, padded = len(bias) + -len(bias) % _LINE, np.zeros((len(addresses), len(bias) + -len(bias) % COLUMNS))
        padded[: used.sum(), : len(bias)] = np.where(np.abs(weights) > _TINY, weights, 0)[used]
        tiles = [block.ravel() for block in np.hsplit(padded, padded.shape[1] // COLUMNS)]
        first = self._matrix(np.concatenate([np.pad(bias, (0, width - len(bias))), *tiles], dtype=np.float32))
        self._widest = max(self._widest, len(addresses), width)
        return [Kind.LINEAR, self._list(addresses), len(addresses), first, width]

    def _matrix(self, weights: np.ndarray) -> int:
        """One that is used twice is kept once, since a product takes as long as its weights take to load."""
        if (key := weights.tobytes()) not in self._matrices:
            self._matrices[key] = sum(map(len, self._weights))
            self._weights.append(weights)
        return self._matrices[key]


def _aligned(values: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line. A load that straddles two lines takes twice as long."""
    room = np.empty(len(values) + _LINE, values.dtype)
    copy = room[-(room.ctypes.data // room.itemsize) % _LINE :][: len(values)]
    copy[:] = values
    return copy
