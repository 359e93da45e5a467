"""Stacks of dense networks of one shape, which run as one batched product.

Derivatives are written out, since both optimisers need them layer by layer, and the second-order one row by row.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from hawkesdl.learners.network.ceiling import Ceiling, CeilingModule
from hawkesdl.learners.settings import Activation
from hawkesdl.learners.training.recipe import StartRecipe
from hawkesdl.learners.training.soap import as_layers
from hawkesdl.settings import Settings

_CPU_PIECE, _GPU_PIECE, _LEAST_PIECE_ROWS = 2**19, 2**26, 512  # values computed at a time
_aten, _MINUS_ONE = torch.ops.aten, torch.tensor(-1.0)
# Each is (before -> after, (slope after, before, after) -> slope before). It may overwrite its first.
_ACTIVATIONS: dict[Activation, tuple[Callable[[Tensor], Tensor], Callable[[Tensor, Tensor, Tensor], Tensor]]] = {
    "leaky_relu": (functional.leaky_relu, lambda s, z, h: _aten.leaky_relu_backward.default(s, z, 0.01, False)),
    "relu": (torch.relu, lambda s, z, h: _aten.threshold_backward.default(s, z, 0)),
    # torch.tanh is several times slower than the sigmoid on some processors. In place, a batch stays in the cache.
    "tanh": (
        lambda z: torch.add(_MINUS_ONE, z.add_(z).sigmoid_(), alpha=2, out=z),
        lambda s, z, h: _aten.tanh_backward.grad_input(s, h, grad_input=s),
    ),
    "silu": (functional.silu, lambda s, z, h: _aten.silu_backward.default(s, z)),
    "gelu": (functional.gelu, lambda s, z, h: _aten.gelu_backward.default(s, z)),
}


def float32_within(bound: float) -> float:
    """The largest float32 that is at most `bound`, so that clipping to it keeps the bound exactly."""
    nearest = torch.tensor(bound, dtype=torch.float32)
    return (nearest if nearest.item() <= bound else nearest.nextafter(torch.zeros(()))).item()


class Architecture(Settings):
    """linear_last: no activation follows the last hidden layer, as in the paper.

    max_output: the outputs are clipped to this size.
    """

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    activation: Activation = "tanh"
    linear_last: bool = False
    max_output: float | None = None
    ceiling: Ceiling | None = None

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """(units, inputs + 1) of each layer. The last column is the bias."""
        return [(after, before + 1) for before, after in pairwise((self.inputs, *self.hidden, self.outputs))]

    @property
    def activated(self) -> int:
        """How many layers an activation follows."""
        return len(self.hidden) - 1 if self.linear_last else len(self.hidden)

    @property
    def parameters(self) -> int:
        return sum(units * width for units, width in self.shapes)

    def widened(self, factor: float, **changes: int) -> "Architecture":
        hidden = tuple(round(factor * units) for units in self.hidden)
        return Architecture(**self.model_dump() | {"hidden": hidden} | changes)


@dataclass(frozen=True)
class Trace:
    """What each layer read and wrote, as (members, units, rows)."""

    read: list[Tensor]
    written: list[Tensor]

    @property
    def outputs(self) -> Tensor:
        return self.written[-1]


class Stack:
    """`weights` is (members, parameters), and may be changed in place."""

    def __init__(self, architecture: Architecture, weights: Tensor) -> None:
        self.architecture, self.weights = architecture, weights
        self.layers = as_layers(weights, architecture.shapes)
        self._parts = [(layer[:, :, :-1], layer[:, :, -1:]) for layer in self.layers]
        self._activated = architecture.activated
        self.limit = float32_within(architecture.max_output) if architecture.max_output else math.inf
        self.ceiling = None if architecture.ceiling is None else CeilingModule(architecture.ceiling, weights)

    def __len__(self) -> int:
        return len(self.weights)

    @classmethod
    def initial(
        cls, architecture: Architecture, members: int, outputs: Tensor, recipe: StartRecipe, generator: torch.Generator
    ) -> "Stack":
        """Random networks whose outputs start at about the constant `outputs`."""
        stack = cls(architecture, torch.randn(members, architecture.parameters, generator=generator).to(outputs))
        for depth, (matrix, bias) in enumerate(stack._parts):
            matrix /= max(1, matrix.shape[2]) ** 0.5
            if depth == len(architecture.hidden):
                matrix *= recipe.output_layer
                bias.copy_(outputs[..., None])
            elif depth == 0:
                stack.layers[0] *= recipe.first_layer
            else:
                bias *= recipe.inner_biases
                if recipe.near_identity:
                    stack.layers[depth] *= recipe.near_identity / len(architecture.hidden) ** 0.5
                    matrix.diagonal(dim1=1, dim2=2).add_(1)
        return stack

    def forward(self, inputs: Tensor) -> Trace:
        """Of (members or 1, inputs, rows), the networks read as many inputs as they have, from the first."""
        values = inputs[:, : self.architecture.inputs].expand(len(self), -1, -1)
        trace = Trace([], [])
        for depth, (matrix, bias) in enumerate(self._parts):
            trace.read.append(values)
            values = torch.baddbmm(bias, matrix, values)
            trace.written.append(values)
            if depth < self._activated:
                values = _ACTIVATIONS[self.architecture.activation][0](values)
        if self.architecture.max_output:
            values.clamp_(-self.limit, self.limit)
        if self.ceiling is not None:
            values.copy_(self.ceiling(trace.read[0].mT, values.mT).mT)
        return trace

    def outputs(self, inputs: Tensor) -> Tensor:
        """(members, outputs, rows), computed in pieces that stay in the processor's cache."""
        units = len(self) * (sum(self.architecture.hidden) + self.architecture.inputs + self.architecture.outputs)
        rows = max(_LEAST_PIECE_ROWS, (_GPU_PIECE if inputs.is_cuda else _CPU_PIECE) // max(1, units))
        pieces = [self.forward(piece).outputs for piece in inputs.split(rows, 2)]
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces, 2)

    def _backward(self, trace: Trace, slope: Tensor) -> Iterator[tuple[int, Tensor]]:
        """The slope in what each layer wrote, from the last layer to the first."""
        if self.architecture.max_output:  # a clipped output may be drawn back in, but not pushed further out
            slope = slope * ((trace.outputs.abs() < self.limit) | (trace.outputs * slope > 0))
        for depth in reversed(range(len(self._parts))):
            yield depth, slope
            if depth:
                slope = self._parts[depth][0].mT @ slope
                if depth <= self._activated:
                    deactivate = _ACTIVATIONS[self.architecture.activation][1]
                    slope = deactivate(slope, trace.written[depth - 1], trace.read[depth])

    def gradient(self, trace: Trace, slope: Tensor, out: "Stack") -> None:
        """Write the derivative of sum(slope * outputs) in the weights into those of `out`."""
        for depth, local in self._backward(trace, slope):
            matrix, bias = out._parts[depth]
            matrix.copy_(local @ trace.read[depth].mT)
            bias.copy_(local.sum(2, keepdim=True))

    def row_factors(self, trace: Trace, slope: Tensor) -> list[tuple[Tensor, Tensor]]:
        """For each layer, the two (members, size, rows) whose outer product is the derivative of each row alone."""
        slopes = [local for _, local in self._backward(trace, slope)][::-1]
        return list(zip(slopes, (functional.pad(read, (0, 0, 0, 1), value=1) for read in trace.read), strict=True))

    def row_gradients(self, trace: Trace, slope: Tensor) -> Tensor:
        """The derivative of each row alone, as (members, parameters, rows)."""
        members, _, rows = slope.shape
        result = slope.new_empty(members, self.architecture.parameters, rows)
        shapes = self.architecture.shapes
        pieces = result.split([units * width for units, width in shapes], 1)
        for depth, local in self._backward(trace, slope):
            piece = pieces[depth].view(members, *shapes[depth], rows)
            torch.mul(local[:, :, None], trace.read[depth][:, None], out=piece[:, :, :-1])
            piece[:, :, -1] = local
        return result
