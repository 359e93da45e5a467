"""The networks, as plain modules. They correct the linear models, and start by changing next to nothing.

An encoder is any module that is built and called as `torch.nn.LSTM` is: `encoder(inputs, width)`, and then
`outputs, state = module(values, state)` on values of (steps, sequences, inputs).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hawkesdl.learners.recurrent.kernels import WAIT_FEATURES

Encoder = Callable[[int, int], nn.Module]
State = Any  # a tensor or a tuple of them, each with the sequences on its second axis

LARGEST_LOG = 15  # of a multiplier, which keeps a wild step of training finite


@dataclass(frozen=True)
class Choice:
    """A softmax's inputs, as positions among the covariates, and the classes whose marks it tells apart."""

    covariates: tuple[int, ...]
    classes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Architecture:
    """inputs: of a step. embedded: how many classes have an embedding. bases: of the rate; 0 in a ratio model.

    groups: each class's column in the `first` softmax, which is its type, or itself in a joint fit.
    """

    width: int
    hidden: int
    inputs: int
    embedded: int
    bases: int
    groups: tuple[int, ...]
    first: Choice
    marks: tuple[Choice, ...]


class Readout(nn.Sequential):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        last = nn.Linear(hidden, outputs)
        super().__init__(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU(), last)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)


class Member(nn.Module):
    """An encoder, and what is read from its state: a multiplier for each basis, and a shift for each class."""

    def __init__(self, architecture: Architecture, encoder: Encoder) -> None:
        super().__init__()
        self.architecture = shape = architecture
        self.read = nn.Linear(shape.inputs, shape.width)
        self.embedding = nn.Embedding(shape.embedded + 1, shape.width) if shape.embedded else None
        if self.embedding is not None:
            nn.init.normal_(self.embedding.weight, std=0.1)
        self.encoder = encoder(shape.width, shape.width)

        def readout(choice: Choice, extra: int, outputs: int) -> Readout:
            return Readout(2 * shape.width + extra + len(choice.covariates), shape.hidden, outputs)

        columns = max(shape.groups) + 1
        self.rate = readout(shape.first, 0, shape.bases) if shape.bases else None
        self.first = readout(shape.first, WAIT_FEATURES, columns) if columns > 1 else None
        self.marks = nn.ModuleList(readout(choice, WAIT_FEATURES, len(choice.classes)) for choice in shape.marks)

    def forward(self, inputs: Tensor, codes: Tensor, state: State) -> tuple[Tensor, State]:
        """From (steps, sequences, inputs) to the summary of the past after each: (steps, sequences, 2 * width)."""
        values = self.read(inputs)
        if self.embedding is not None:
            values = values + self.embedding(codes + 1)
        values = values.tanh()
        outputs, state = self.encoder(values, state)
        return torch.cat([outputs, values], 2), state

    def multipliers(self, summaries: Tensor, covariates: Tensor) -> Tensor:
        """(rows, bases)"""
        assert self.rate is not None
        return self.rate(_joined(self.architecture.first, covariates, summaries)).clamp(max=LARGEST_LOG).exp()

    def shifts(self, summaries: Tensor, waits: Tensor, covariates: Tensor, marks: bool = True) -> list[Tensor]:
        """Of the logits of the first softmax and then, if there are any, of the marks, as (rows, classes)."""
        shape, rows = self.architecture, len(summaries)
        if self.first is None:
            shifts = [summaries.new_zeros(rows, 1)]
        else:
            shifts = [self.first(_joined(shape.first, covariates, summaries, waits))]
        if marks and shape.marks:
            shifts.append(summaries.new_zeros(rows, len(shape.groups)))
            for choice, readout in zip(shape.marks, self.marks, strict=True):
                shifts[1][:, choice.classes] = readout(_joined(choice, covariates, summaries, waits))
        return shifts


class RecurrentNetwork(nn.Module):
    """The members together.

    linear: the linear rate's weights. start: those that the members multiply.
    trust: how much of their correction is applied, to the rate and to the classes. It is set on held-out events.
    """

    linear: Tensor
    start: Tensor
    trust: Tensor
    groups: Tensor

    def __init__(self, architecture: Architecture, members: list[Member]) -> None:
        super().__init__()
        self.architecture, self.members = architecture, nn.ModuleList(members)
        self.register_buffer("linear", torch.zeros(architecture.bases))
        self.register_buffer("start", torch.zeros(architecture.bases))
        self.register_buffer("trust", torch.zeros(2))
        self.register_buffer("groups", torch.tensor(architecture.groups), persistent=False)

    def weights(self, summaries: Tensor, covariates: Tensor) -> Tensor:
        """Of the bases, as (rows, bases). summaries: (rows, members, 2 * width)."""
        if not (self.members and self.trust[0]):
            return self.linear.expand(len(summaries), -1)
        each = [member.multipliers(own, covariates) for member, own in self._paired(summaries)]
        return torch.lerp(self.linear, self.start * torch.stack(each).mean(0), self.trust[0])

    def log_probabilities(
        self, summaries: Tensor, waits: Tensor, covariates: Tensor, linear: Tensor, marks: bool = True
    ) -> Tensor:
        """(rows, classes), from the `linear` log shares. Without `marks`, only the sums over types are right."""
        if not (self.members and self.trust[1]):
            return linear
        each = [member.shifts(own, waits, covariates, marks) for member, own in self._paired(summaries)]
        return self.shifted(linear, [self.trust[1] * torch.stack(own).mean(0) for own in zip(*each, strict=True)])

    def shifted(self, linear: Tensor, shifts: list[Tensor]) -> Tensor:
        """The first softmax, times that of the marks within each of its columns."""
        if shifts[0].shape == linear.shape:
            return (linear + shifts[0]).log_softmax(1)
        totals = self._log_sums(linear)
        within = linear - totals[:, self.groups] + sum(shifts[1:])
        return ((totals + shifts[0]).log_softmax(1) - self._log_sums(within))[:, self.groups] + within

    def _log_sums(self, logs: Tensor) -> Tensor:
        sums = logs.new_zeros(len(logs), max(self.architecture.groups) + 1)
        return sums.index_add(1, self.groups, logs.exp()).log()

    def _paired(self, summaries: Tensor) -> list[tuple[Any, Tensor]]:
        return list(zip(self.members, summaries.unbind(1), strict=True))


def _joined(choice: Choice, covariates: Tensor, *others: Tensor) -> Tensor:
    return torch.cat([*others, covariates[:, choice.covariates]] if choice.covariates else others, 1)
