"""A fitted model as ordinary torch modules, which autograd can train further."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from hawkesdl.learners.network.stack import Stack
from hawkesdl.learners.training.ramps import Ramp, ramp_tensors
from hawkesdl.learners.training.scaling import Scaling
from hawkesdl.models.heads import Head

_ACTIVATIONS = {"leaky_relu": nn.LeakyReLU, "relu": nn.ReLU, "tanh": nn.Tanh, "silu": nn.SiLU, "gelu": nn.GELU}


class DenseModule(nn.Module):
    """One member of a Stack."""

    def __init__(self, stack: Stack, member: int) -> None:
        super().__init__()
        self.architecture, self.limit = stack.architecture, stack.limit
        self.ceiling = deepcopy(stack.ceiling)
        *hidden, self.output = (_linear(layer[member]) for layer in stack.layers)
        self.hidden = nn.Sequential()
        for depth, layer in enumerate(hidden):
            self.hidden.append(layer)
            if depth < self.architecture.activated:
                self.hidden.append(_ACTIVATIONS[self.architecture.activation]())

    def forward(self, inputs: Tensor) -> Tensor:
        values = self.hidden(inputs[:, : self.architecture.inputs])
        outputs = self.output(values).clamp(-self.limit, self.limit)
        return outputs if self.ceiling is None else self.ceiling(inputs, outputs)


def _linear(layer: Tensor) -> nn.Linear:
    """The last column of `layer` is the bias."""
    linear = nn.Linear(1, len(layer), device="meta")  # draws no random numbers
    linear.weight, linear.bias = nn.Parameter(layer[:, :-1].clone()), nn.Parameter(layer[:, -1].clone())
    linear.in_features = layer.shape[1] - 1
    return linear


class HeadModule(nn.Module):
    """From (rows, inputs) to (rows, outputs): `offset` plus a weighted mean of members, which also read the ramps."""

    shares: Tensor
    offset: Tensor

    def __init__(
        self, members: Sequence[nn.Module], shares: Tensor, offset: Tensor, ramps: tuple[Ramp, ...] = ()
    ) -> None:
        super().__init__()
        self.members, self.ramps = nn.ModuleList(members), ramps
        self.register_buffer("shares", shares.clone())
        self.register_buffer("offset", offset.clone())

    def forward(self, inputs: Tensor) -> Tensor:
        if self.ramps:
            inputs = torch.cat([inputs, ramp_tensors(inputs, self.ramps)], 1)
        outputs = self.offset.expand(len(inputs), -1)
        for member, share in zip(self.members, self.shares, strict=True):
            outputs = outputs + share * member(inputs.clone())  # a member may change its input in place
        return outputs


class ModelModule(nn.Module):
    """From (rows, inputs) to log-probabilities, as (rows, classes). `heads` holds a HeadModule for each head."""

    def __init__(self, heads: dict[Head, HeadModule], scalings: list[Scaling]) -> None:
        super().__init__()
        self.heads = nn.ModuleList(heads.values())
        owners = [scaling.name for scaling in scalings for _ in scaling.inputs]
        self._positions = {
            head: [position for name in head.covariates for position, owner in enumerate(owners) if owner == name]
            for head in heads
        }

    def forward(self, inputs: Tensor) -> Tensor:
        parts = []
        for module, (head, positions) in zip(self.heads, self._positions.items(), strict=True):
            log_rates = head.contrast.log_rates(module(inputs[:, positions]).T[None])[0].T
            # The column -1, of the classes that the head ignores, picks the padding of zeros.
            parts.append(nn.functional.pad(log_rates.log_softmax(1), (0, 1))[:, list(head.columns)])
        return torch.stack(parts).sum(0)
