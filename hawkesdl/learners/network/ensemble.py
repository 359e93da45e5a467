"""The built-in function of a head: a weighted sum of the outputs of networks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hawkesdl.learners.network.modules import DenseModule, HeadModule
from hawkesdl.learners.network.stack import Architecture, Stack
from hawkesdl.learners.training.ramps import Ramp, with_ramps
from hawkesdl.models.heads import Head


@dataclass(frozen=True)
class Ensemble:
    """A HeadFunction. shares: for each stack, the weight of each member."""

    head: Head
    ramps: tuple[Ramp, ...]
    stacks: list[Stack]
    shares: list[Tensor]

    def log_rates(self, inputs: np.ndarray) -> np.ndarray:
        values = torch.from_numpy(with_ramps(inputs, self.ramps)).to(self.stacks[0].weights)[None]
        parts = [
            (stack.outputs(values) * shares[:, None, None]).sum(0, keepdim=True)
            for stack, shares in zip(self.stacks, self.shares, strict=True)
        ]
        limit = self.stacks[0].limit  # the rounding of a mean could pass it
        outputs = sum(parts[1:], parts[0]).double().clamp_(-limit, limit)
        return self.head.contrast.log_rates(outputs)[0].cpu().numpy()

    def weights_for(self, architecture: Architecture, members: range) -> Tensor | None:
        """Its members of this shape, in turn, as a start for the same number of new ones."""
        stack = next((stack for stack in self.stacks if stack.architecture == architecture), None)
        return None if stack is None else stack.weights[[member % len(stack) for member in members]]

    def as_module(self) -> HeadModule:
        members = [DenseModule(stack, member) for stack in self.stacks for member in range(len(stack))]
        return HeadModule(members, torch.cat(self.shares), torch.zeros(self.head.outputs), self.ramps).float()

    def summary(self) -> dict[str, Any]:
        """`parameters` are those of the largest member."""
        linear = [
            shares for stack, shares in zip(self.stacks, self.shares, strict=True) if not stack.architecture.hidden
        ]
        return {
            "ramps": len(self.ramps),
            "members": sum(map(len, self.stacks)),
            "linear_share": round(float(sum(shares.sum() for shares in linear)), 3),
            "parameters": max(stack.architecture.parameters for stack in self.stacks),
        }

    def saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        tensors: dict[str, Tensor] = {}
        for position, (stack, shares) in enumerate(zip(self.stacks, self.shares, strict=True)):
            tensors |= {f"{position}.weights": stack.weights, f"{position}.shares": shares}
        networks = [stack.architecture.model_dump() for stack in self.stacks]
        return {"ramps": [ramp.model_dump() for ramp in self.ramps], "networks": networks}, tensors

    @classmethod
    def restore(cls, head: Head, entry: dict[str, Any], tensors: dict[str, Tensor]) -> "Ensemble":
        shapes = [Architecture(**shape) for shape in entry["networks"]]
        stacks = [Stack(shape, tensors[f"{position}.weights"]) for position, shape in enumerate(shapes)]
        shares = [tensors[f"{position}.shares"] for position in range(len(shapes))]
        return cls(head, tuple(Ramp(**ramp) for ramp in entry["ramps"]), stacks, shares)
