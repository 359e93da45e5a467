"""The product of a row with a block of a matrix, written as vector instructions.

A plain loop this short is mostly checks and remainders, and keeps its sums in memory. This keeps them in registers.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK = 32  # units


def _multiply_block(_: Any, weights: Any, read: Any, written: Any) -> Any:
    """written[:BLOCK] = w[0] + read @ w[1:], with w the first rows of BLOCK `weights`. All are float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = zip(signature.args, arguments, strict=True)
        matrix, row, target = (context.make_array(kind)(context, builder, value) for kind, value in arrays)
        vector, whole = ir.VectorType(ir.FloatType(), BLOCK), ir.IntType(32)
        rows = builder.bitcast(matrix.data, vector.as_pointer())
        sums = cgutils.alloca_once_value(builder, builder.load(rows, align=4))
        with cgutils.for_range(builder, row.nitems) as loop:
            value = builder.load(builder.gep(row.data, [loop.index]))
            first = builder.insert_element(vector(ir.Undefined), value, whole(0))
            spread = builder.shuffle_vector(first, first, ir.VectorType(whole, BLOCK)([0] * BLOCK))
            own = builder.load(builder.gep(rows, [builder.add(loop.index, loop.index.type(1))]), align=4)
            product = builder.fmul(spread, own, flags=["contract"])
            builder.store(builder.fadd(builder.load(sums), product, flags=["contract"]), sums)
        builder.store(builder.load(sums), builder.bitcast(target.data, vector.as_pointer()), align=4)

    return types.void(weights, read, written), generate


multiply_block: Any = intrinsic(_multiply_block)  # numba itself passes the first argument
