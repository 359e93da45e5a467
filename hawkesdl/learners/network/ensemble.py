"""A fitted head: a weighted mean of the outputs of networks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hawkesdl.learners.network.ramps import Ramp, with_ramps
from hawkesdl.learners.network.stack import Stack
from hawkesdl.models import contrast
from hawkesdl.models.heads import Head


@dataclass(frozen=True)
class Ensemble:
    """shares: for each stack, the weight of each member. Together they sum to 1."""

    head: Head
    ramps: tuple[Ramp, ...]
    stacks: list[Stack]
    shares: list[Tensor]

    @property
    def parameters(self) -> int:
        """Of the largest member."""
        return max(stack.architecture.parameters for stack in self.stacks)

    def log_rates(self, inputs: np.ndarray) -> np.ndarray:
        """Log-probabilities or log-intensities of the head's columns, as float64 (columns, rows)."""
        values = torch.from_numpy(with_ramps(inputs, self.ramps)).to(self.stacks[0].weights)[None]
        parts = [
            (stack.outputs(values) * shares[:, None, None]).sum(0, keepdim=True)
            for stack, shares in zip(self.stacks, self.shares, strict=True)
        ]
        limit = self.stacks[0].limit  # the rounding of a mean could pass it
        outputs = sum(parts[1:], parts[0]).double().clamp_(-limit, limit)
        return contrast.log_rates(outputs, self.head.intensity)[0].cpu().numpy()
