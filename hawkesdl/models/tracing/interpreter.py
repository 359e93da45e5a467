"""The one compiled loop that runs any program, so nothing is compiled for a model. It trusts every address.

It is a C function, which other loops call through a pointer. They would otherwise each compile a copy of it.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from numba import float32, float64, intp, types, uint32, void

from hawkesdl.compiled import c_function, part
from hawkesdl.models.tracing.program import COLUMNS, FIELDS, ROWS, VECTOR
from hawkesdl.models.tracing.table import Kind

Pointer = Any

_LOG_2, _MANTISSA = math.log(2), 52
_WHOLE = 2.0**_MANTISSA + 1023  # a sum with it is rounded to a whole number. 1023 is the bias of an exponent
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_SHORT, _LONG = (tuple(1 / math.factorial(power) for power in range(terms)) for terms in (8, 12))  # series of exp
_LOG_SERIES = tuple(2 / power for power in range(1, 21, 2))

_inlined = partial(part, inlined=True, in_order=True)


@_inlined
def _series(terms: tuple[float, ...], x: float) -> float:
    """The even and the odd terms apart, so that neither waits for the other."""
    even, odd = terms[len(terms) - 2], terms[len(terms) - 1]
    for power in range(len(terms) - 4, -1, -2):
        even, odd = even * (x * x) + terms[power], odd * (x * x) + terms[power + 1]
    return even + x * odd


@_inlined
def _exp(value: float, terms: tuple[float, ...]) -> float:
    """In plain arithmetic, which runs on vectors: a power of 2, times the series for the rest."""
    within = -709.0 if value < -709.0 else value
    within = 710.0 if within > 710.0 else within
    shifted = within * (1 / _LOG_2) + _WHOLE  # its last bits are then the power's exponent
    rest = within - (shifted - _WHOLE) * _LOG_2
    return _series(terms, rest) * np.int64(np.float64(shifted).view(np.int64) << _MANTISSA).view(np.float64)


@_inlined
def _log(value: float) -> float:
    """Likewise: the exponent, plus the series of 2 atanh((m - 1) / (m + 1)) for a mantissa m near 1."""
    bits = np.float64(value).view(np.int64)
    power = (bits - _ROOT_HALF) >> _MANTISSA
    mantissa = np.int64(bits - (power << _MANTISSA)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    result = np.float64(np.int32(power)) * _LOG_2 + ratio * _series(_LOG_SERIES, ratio * ratio)
    return (result if value < np.inf else value) if value > 0 else (-np.inf if value == 0 else np.nan)


@_inlined
def _rarer_function(kind: int, value: float) -> float:
    if kind == Kind.FLOOR:
        return np.floor(value)
    if kind == Kind.RINT:
        return np.rint(value)
    if kind == Kind.SQRT:
        return math.sqrt(value)
    if kind == Kind.SIN:
        return math.sin(value)
    return math.erf(value) if kind == Kind.ERF else value * (1 + math.erf(value / math.sqrt(2))) / 2


@_inlined
def _height_at(memory: Pointer, knots: np.intp, heights: np.intp, size: np.intp, place: float) -> tuple[int, float]:
    """The last knot up to `place`, and the line's height at that place."""
    knot, left = 0, size
    while left > 1:
        half = left >> 1
        knot, left = knot + half * (memory[knots + knot + half] <= place), left - half
    before, height = memory[knots + knot], memory[heights + knot]
    if place <= before or knot + 1 == size:
        return knot, height
    slope = (memory[heights + knot + 1] - height) / (memory[knots + knot + 1] - before)
    return knot, height + slope * (place - before)


@c_function(void(*map(types.CPointer, (uint32, uint32, float32, float64, float32, float32)), intp, intp))
def run(
    instructions: Pointer,
    indexes: Pointer,
    weights: Pointer,
    memory: Pointer,
    singles: Pointer,
    sums: Pointer,
    first: int,
    stop: int,
) -> None:
    """Carry out a program's instructions from `first` to `stop`.

    Kinds share a loop where that costs nothing, since each loop adds to the time of the first use.
    Each instruction fills `size` addresses from `out` on. Unless a comment differs, a, b and c are its operands'.
    """
    for at in range(FIELDS * first, FIELDS * stop, FIELDS):
        kind, size, out = instructions[at], np.intp(instructions[at + 1]), np.intp(instructions[at + 2])
        a, b, c = np.intp(instructions[at + 3]), np.intp(instructions[at + 4]), np.intp(instructions[at + 5])
        places = range(size if size < 3 else (size + VECTOR - 1) & -VECTOR)
        if kind == Kind.ADD or kind == Kind.SUBTRACT:
            sign = 1.0 if kind == Kind.ADD else -1.0
            for i in places:
                memory[out + i] = memory[a + i] + sign * memory[b + i]
        elif kind == Kind.MULTIPLY:
            for i in places:
                memory[out + i] = memory[a + i] * memory[b + i]
        elif kind == Kind.DIVIDE:
            for i in places:
                memory[out + i] = memory[a + i] / memory[b + i]
        elif kind == Kind.MAXIMUM or kind == Kind.MINIMUM:
            sign = 1.0 if kind == Kind.MAXIMUM else -1.0
            for i in places:
                left, right = memory[a + i], memory[b + i]
                memory[out + i] = left if (sign * left > sign * right) | (left != left) else right
        elif Kind.LESS <= kind <= Kind.EQUAL:
            if_less, if_equal = 1.0 * (kind != Kind.EQUAL), 1.0 * (kind != Kind.LESS)
            for i in places:
                left, right = memory[a + i], memory[b + i]
                memory[out + i] = if_less if left < right else if_equal if left == right else 0.0
        elif kind == Kind.WHERE:
            for i in places:
                left, right = memory[b + i], memory[c + i]
                memory[out + i] = left if memory[a + i] else right
        elif kind == Kind.ABS:
            for i in places:
                memory[out + i] = abs(memory[a + i])
        elif kind == Kind.SINGLE:
            for i in places:
                memory[out + i] = np.float32(memory[a + i])
        elif kind == Kind.EXP:
            for i in places:
                memory[out + i] = _exp(memory[a + i], _LONG)
        elif kind == Kind.LOG:
            for i in places:
                memory[out + i] = _log(memory[a + i])
        elif Kind.TANH <= kind <= Kind.SILU:  # tanh(x) = 2 sigmoid(2 x) - 1
            scale = 2.0 if kind == Kind.TANH else 1.0
            for i in places:
                top = memory[a + i] if kind == Kind.SILU else scale
                memory[out + i] = top / (1 + _exp(-scale * memory[a + i], _SHORT)) + (1 - scale)
        elif Kind.FLOOR <= kind <= Kind.SIN:
            for i in range(size):
                memory[out + i] = _rarer_function(kind, memory[a + i])
        elif kind == Kind.COPY:
            for i in places:
                memory[out + i] = memory[a + i]
        elif kind == Kind.FILL:
            value = memory[a]
            for i in places:
                memory[out + i] = value
        elif kind == Kind.GATHER:  # a: the list of the addresses
            for i in range(size):
                memory[out + i] = memory[indexes[a + i]]
        elif kind == Kind.SUM:  # b: the size of a group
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
        elif kind == Kind.LINEAR:  # a, b: the list of the operands' addresses, and its length. c: the bias, then tiles
            width = np.intp(instructions[at + 6])
            for row in range(b):
                singles[row] = memory[indexes[a + row]]
            tile = c + width
            for column in range(0, width, COLUMNS):
                for row in range(0, b, ROWS):
                    for i in range(COLUMNS if column + COLUMNS < width else width - column):
                        even = odd = np.float32(0)
                        for j in range(0, ROWS, 2):
                            even += singles[row + j] * weights[tile + j * COLUMNS + i]
                            odd += singles[row + j + 1] * weights[tile + (j + 1) * COLUMNS + i]
                        sums[column + i] += even + odd
                    tile += ROWS * COLUMNS
            for i in range(width):
                memory[out + i], sums[i] = sums[i] + weights[c + i], 0
        elif kind == Kind.SPARSE:  # a, b: the lists of each term's operand, and of where each result's terms end
            biases, term = np.intp(instructions[at + 6]), 0
            for i in range(size):
                total = memory[biases + i]
                while term < indexes[b + i]:
                    total, term = total + memory[c + term] * memory[indexes[a + term]], term + 1
                memory[out + i] = total
        else:  # a, b: the places, or the ends of a stretch. c: the knots
            spans = np.intp(instructions[at + 7])
            for i in range(size):
                offset, count = np.intp(indexes[spans + 2 * i]), np.intp(indexes[spans + 2 * i + 1])
                knots, heights, place = c + offset, np.intp(instructions[at + 6]) + offset, memory[a + i]
                if kind == Kind.LOOKUP:
                    position = int(place) if 0 <= place < count else (count - 1) * (place > 0)
                    memory[out + i] = memory[heights + position]
                    continue
                knot, height = _height_at(memory, knots, heights, count, place)
                if kind == Kind.PEAK:
                    last, highest = _height_at(memory, knots, heights, count, memory[b + i])
                    for between in range(knot + (place >= memory[knots]), last + 1):
                        highest = memory[heights + between] if memory[heights + between] > highest else highest
                    height = (height if height > highest else highest) if place <= memory[b + i] else np.nan
                memory[out + i] = height
