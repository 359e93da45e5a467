"""The one compiled loop that runs any program, so nothing is compiled for a model. It trusts every address."""

import math
from typing import Any

import numpy as np

from hawkesdl.compiled import part
from hawkesdl.models.tracing.program import ROWS, VECTOR, Program
from hawkesdl.models.tracing.table import Kind

_U = np.uintp  # numba checks a signed index for being negative, which stops a loop from using vectors
_LOG_2, _MANTISSA = math.log(2), 52
_WHOLE = 2.0**_MANTISSA + 1023  # a sum with it is rounded to a whole number. 1023 is the bias of an exponent
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_SHORT, _LONG = (tuple(1 / math.factorial(power) for power in range(terms)) for terms in (8, 12))  # series of exp
_LOG_SERIES = tuple(2 / power for power in range(1, 21, 2))


@part(in_order=True)
def run(program: Program, first: int, stop: int) -> None:
    """Carry out the instructions from `first` to `stop`. Each fills `size` addresses from `out` on."""
    memory, indexes = program.memory, program.indexes
    for position in range(_U(first), _U(stop)):
        instruction = program.instructions[position]
        kind, size = instruction.kind, _U(instruction.size)
        out, a, b, c = _U(instruction.out), _U(instruction.a), _U(instruction.b), _U(instruction.c)
        places = range(size if size < 3 else _U((size + _U(VECTOR - 1)) & ~_U(VECTOR - 1)))
        if kind == Kind.ADD:
            for i in places:
                memory[out + i] = memory[a + i] + memory[b + i]
        elif kind == Kind.SUBTRACT:
            for i in places:
                memory[out + i] = memory[a + i] - memory[b + i]
        elif kind == Kind.MULTIPLY:
            for i in places:
                memory[out + i] = memory[a + i] * memory[b + i]
        elif kind == Kind.DIVIDE:
            for i in places:
                memory[out + i] = memory[a + i] / memory[b + i]
        elif kind == Kind.MAXIMUM:
            for i in places:
                left, right = memory[a + i], memory[b + i]
                memory[out + i] = left if (left > right) | (left != left) else right
        elif kind == Kind.MINIMUM:
            for i in places:
                left, right = memory[a + i], memory[b + i]
                memory[out + i] = left if (left < right) | (left != left) else right
        elif kind == Kind.LESS:
            for i in places:
                memory[out + i] = memory[a + i] < memory[b + i]
        elif kind == Kind.LESS_EQUAL:
            for i in places:
                memory[out + i] = memory[a + i] <= memory[b + i]
        elif kind == Kind.EQUAL:
            for i in places:
                memory[out + i] = memory[a + i] == memory[b + i]
        elif kind == Kind.WHERE:
            for i in places:
                left, right = memory[b + i], memory[c + i]
                memory[out + i] = left if memory[a + i] else right
        elif kind == Kind.ABS:
            for i in places:
                memory[out + i] = abs(memory[a + i])
        elif kind == Kind.FLOOR:
            for i in places:
                memory[out + i] = np.floor(memory[a + i])
        elif kind == Kind.RINT:
            for i in range(size):
                memory[out + i] = np.rint(memory[a + i])
        elif kind == Kind.SINGLE:
            for i in places:
                memory[out + i] = np.float32(memory[a + i])
        elif kind == Kind.SQRT:
            for i in range(size):
                memory[out + i] = math.sqrt(memory[a + i])
        elif kind == Kind.EXP:
            for i in places:
                memory[out + i] = _exp(memory[a + i], _LONG)
        elif kind == Kind.LOG:
            for i in places:
                memory[out + i] = _log(memory[a + i])
        elif kind == Kind.TANH:
            for i in places:
                memory[out + i] = 1 - 2 / (_exp(2 * memory[a + i], _SHORT) + 1)
        elif kind == Kind.SIGMOID:
            for i in places:
                memory[out + i] = 1 / (1 + _exp(-memory[a + i], _SHORT))
        elif kind == Kind.SILU:
            for i in places:
                memory[out + i] = memory[a + i] / (1 + _exp(-memory[a + i], _SHORT))
        elif kind == Kind.GELU:
            for i in range(size):
                memory[out + i] = memory[a + i] * (1 + math.erf(memory[a + i] / math.sqrt(2))) / 2
        elif kind == Kind.ERF:
            for i in range(size):
                memory[out + i] = math.erf(memory[a + i])
        elif kind == Kind.SIN:
            for i in range(size):
                memory[out + i] = math.sin(memory[a + i])
        elif kind == Kind.COPY:
            for i in places:
                memory[out + i] = memory[a + i]
        elif kind == Kind.FILL:
            value = memory[a]
            for i in places:
                memory[out + i] = value
        elif kind == Kind.GATHER:
            for i in range(size):
                memory[out + i] = memory[indexes[a + i]]
        elif kind == Kind.SUM:
            for i in range(size):
                total = 0.0
                for j in range(b):
                    total += memory[a + i * b + j]
                memory[out + i] = total
        elif kind == Kind.HIGHEST:
            for i in range(size):
                highest = -np.inf
                for j in range(b):
                    value = memory[a + i * b + j]
                    highest = value if (value > highest) | (value != value) else highest
                memory[out + i] = highest
        elif kind == Kind.LINEAR:
            _dense(program, instruction)
        elif kind == Kind.SPARSE:
            _sparse(memory, indexes, instruction)
        else:
            _along_lines(memory, indexes, instruction)


@part(inlined=True, in_order=True)
def _dense(program: Program, instruction: Any) -> None:
    """a, b: the list of the operands' addresses, and its length. c, d: where the bias and rows are, and their width."""
    memory, indexes, weights, singles, sums = (
        program.memory,
        program.indexes,
        program.weights,
        program.singles,
        program.sums,
    )
    first, width, rows = _U(instruction.c), _U(instruction.d), _U(instruction.b)
    for row in range(rows):
        singles[row] = memory[indexes[instruction.a + row]]
    for start in range(_U(0), rows, _U(ROWS)):
        for i in range(width):
            total = np.float32(0)
            for row in range(ROWS):
                total += singles[start + _U(row)] * weights[first + (start + _U(row + 1)) * width + i]
            sums[i] += total
    for i in range(width):
        memory[_U(instruction.out) + i], sums[i] = sums[i] + weights[first + i], 0


@part(inlined=True, in_order=True)
def _sparse(memory: np.ndarray, indexes: np.ndarray, instruction: Any) -> None:
    """a: the list of each term's operand. b: that of where each result's terms end. c: their weights. d: the biases."""
    start = _U(0)
    for i in range(_U(instruction.size)):
        total, end = memory[instruction.d + i], _U(indexes[instruction.b + i])
        for term in range(start, end):
            total += memory[instruction.c + term] * memory[indexes[instruction.a + term]]
        memory[instruction.out + i], start = total, end


@part(inlined=True, in_order=True)
def _along_lines(memory: np.ndarray, indexes: np.ndarray, instruction: Any) -> None:
    """a, b: the places, or the ends of a stretch. c: the knots. d: the heights. e: the list of each line's span."""
    for i in range(_U(instruction.size)):
        first, size = _U(indexes[instruction.e + i + i]), _U(indexes[instruction.e + i + i + _U(1)])
        knots, heights = memory[instruction.c + first :][:size], memory[instruction.d + first :][:size]
        start, end = memory[instruction.a + i], memory[instruction.b + i]
        if instruction.kind == Kind.LOOKUP:
            memory[instruction.out + i] = heights[_U(min(start, size - 1.0) if start > 0 else 0.0)]
            continue
        knot, height = _height_at(knots, heights, start)
        if instruction.kind == Kind.PEAK:
            last, last_height = _height_at(knots, heights, end)
            for between in range(knot + _U(start >= knots[0]), last + _U(1)):
                last_height = max(last_height, heights[between])
            height = max(height, last_height) if start <= end else np.nan
        memory[instruction.out + i] = height


@part(inlined=True, in_order=True)
def _height_at(knots: np.ndarray, heights: np.ndarray, place: float) -> tuple[Any, float]:
    """The last knot up to `place`, and the line's height at that place."""
    knot, size = _U(0), _U(len(knots))
    while size > 1:
        half = size >> _U(1)
        knot, size = knot + half * _U(knots[knot + half] <= place), size - half
    following = knot + _U(1)
    if place <= knots[knot] or following == _U(len(knots)):
        return knot, heights[knot]
    slope = (heights[following] - heights[knot]) / (knots[following] - knots[knot])
    return knot, heights[knot] + slope * (place - knots[knot])


@part(inlined=True, in_order=True)
def _series(terms: tuple[float, ...], x: float) -> float:
    """The even and the odd terms apart, so that neither waits for the other."""
    even, odd = terms[len(terms) - 2], terms[len(terms) - 1]
    for power in range(len(terms) - 4, -1, -2):
        even, odd = even * (x * x) + terms[power], odd * (x * x) + terms[power + 1]
    return even + x * odd


@part(inlined=True, in_order=True)
def _exp(value: float, terms: tuple[float, ...]) -> float:
    """In plain arithmetic, which runs on vectors: a power of 2, times the series for the rest."""
    within = -709.0 if value < -709.0 else value
    within = 710.0 if within > 710.0 else within
    shifted = within * (1 / _LOG_2) + _WHOLE  # its last bits are then the power's exponent
    rest = within - (shifted - _WHOLE) * _LOG_2
    return _series(terms, rest) * np.int64(np.float64(shifted).view(np.int64) << _MANTISSA).view(np.float64)


@part(inlined=True, in_order=True)
def _log(value: float) -> float:
    """Likewise: the exponent, plus the series of 2 atanh((m - 1) / (m + 1)) for a mantissa m near 1."""
    bits = np.float64(value).view(np.int64)
    power = (bits - _ROOT_HALF) >> _MANTISSA
    mantissa = np.int64(bits - (power << _MANTISSA)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    result = np.float64(np.int32(power)) * _LOG_2 + ratio * _series(_LOG_SERIES, ratio * ratio)
    return (result if value < np.inf else value) if value > 0 else (-np.inf if value == 0 else np.nan)
