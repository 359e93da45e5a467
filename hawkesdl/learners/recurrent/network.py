"""The networks, as plain modules. A model is a mixture of its members and of the linear models.

An encoder is any module that is built and called as `torch.nn.LSTM` is: `encoder(inputs, width)`, and then
`outputs, state = module(values, state)` on values of (steps, sequences, inputs).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from hawkesdl.learners.recurrent.kernels import WAIT_FEATURES

Encoder = Callable[..., nn.Module]
State = Any  # a tensor or a tuple of them, each with the sequences on its second axis
# The model that a readout corrects. A "plain" one ignores all events but the latest. With None, there is no readout.
BaseModelName = Literal["linear", "plain"] | None

RATE, CLASSES = 0, 1  # the two factors of the likelihood, which are mixed separately
LARGEST_LOG = 15  # of a multiplier, which keeps a wild step of training finite
_BEND = 2  # the size of the first weights on a lone covariate


@dataclass(frozen=True)
class ReadoutSpec:
    """The positions of the covariates that a readout gets and, if it predicts marks, the classes that it serves."""

    covariates: tuple[int, ...]
    classes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Architecture:
    """The sizes that all members share.

    width, layers: the units and the layers of the encoder.
    hidden, depth: the units and the hidden layers of each readout.
    inputs: the number of inputs per step, of which the last `counts` are decayed counts.
    embedded: the number of classes that have an embedding.
    bases: the number of the rate's basis functions, of which the first `hats` are hats. It is 0 in a ratio model.
    groups: each class's column in the `first` softmax, which is its type, or the class itself in a joint fit.
    """

    width: int
    hidden: int
    depth: int
    inputs: int
    counts: int
    embedded: int
    bases: int
    hats: int
    groups: tuple[int, ...]
    first: ReadoutSpec
    marks: tuple[ReadoutSpec, ...]
    layers: int = 1


@dataclass(frozen=True)
class MemberSpec:
    """The base models that a member corrects, for the rate and for the classes.

    If the linear models have the wrong form, a network learns faster from scratch than by undoing them.
    """

    rate: BaseModelName
    classes: BaseModelName
    seed: int


class Readout(nn.Sequential):
    """A feed-forward network on the summary of the past, `waits` features of the wait, and the covariates of `spec`.

    At first it gives 0. Half of its units start with a bend somewhere along the covariates, since a few events would
    not pull them there from a straight line.
    """

    def __init__(self, shape: Architecture, spec: ReadoutSpec, waits: int, outputs: int) -> None:
        known, covariates = 2 * shape.width + waits, len(spec.covariates)
        first, last = nn.Linear(known + covariates, shape.hidden), nn.Linear(shape.hidden, outputs)
        super().__init__(first, nn.SiLU())
        for _ in range(shape.depth - 1):
            self.extend(nn.Sequential(nn.Linear(shape.hidden, shape.hidden), nn.SiLU()))
        self.append(last)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        for weights in (first.weight[::2, known:], first.bias[::2]) if covariates else ():
            nn.init.normal_(weights, std=_BEND / covariates)


class Member(nn.Module):
    """One network of the ensemble: an encoder, with readouts for the rate and for the classes.

    start: the base model's weights of the basis functions, which the rate's readout multiplies.
    frequencies: the log frequencies of the classes, which are their plain base model.
    """

    start: Tensor
    frequencies: Tensor
    groups: Tensor

    def __init__(self, architecture: Architecture, spec: MemberSpec, encoder: Encoder) -> None:
        super().__init__()
        self.architecture, self.spec, shape = architecture, spec, architecture
        counted = "linear" in (spec.rate, spec.classes)
        self.read = nn.Linear(shape.inputs if counted else shape.inputs - shape.counts, shape.width)
        self.embedding = nn.Embedding(shape.embedded + 1, shape.width) if shape.embedded else None
        if self.embedding is not None:
            nn.init.normal_(self.embedding.weight, std=0.1)
        self.encoder = encoder(shape.width, shape.width)

        bases, columns = {"linear": shape.bases, "plain": shape.hats, None: 0}[spec.rate], max(shape.groups) + 1
        marks = shape.marks if spec.classes else ()
        self.rate = Readout(shape, shape.first, 0, bases) if spec.rate else None
        self.first = Readout(shape, shape.first, WAIT_FEATURES, columns) if spec.classes and columns > 1 else None
        self.marks = nn.ModuleList(Readout(shape, mark, WAIT_FEATURES, len(mark.classes)) for mark in marks)
        self.register_buffer("start", torch.zeros(bases))
        self.register_buffer("frequencies", torch.zeros(len(shape.groups)))
        self.register_buffer("groups", torch.tensor(shape.groups), persistent=False)

    def forward(self, inputs: Tensor, codes: Tensor, state: State) -> tuple[Tensor, State]:
        """Turn (steps, sequences, inputs) into a summary of the past after each step, of 2 * width values."""
        values = self.read(inputs[..., : self.read.in_features])
        if self.embedding is not None:
            values = values + self.embedding(codes + 1)
        outputs, state = self.encoder(values, state)
        return torch.cat([outputs, values.tanh()], 2), state

    def weights(self, summaries: Tensor, covariates: Tensor) -> Tensor:
        """Return the weights of the basis functions, as (rows, bases). A plain member has only the hats."""
        assert self.rate is not None
        logs = self.rate(_joined(self.architecture.first, covariates, summaries))
        return self.start * logs.clamp(max=LARGEST_LOG).exp()

    def log_probabilities(
        self, summaries: Tensor, waits: Tensor, covariates: Tensor, linear: Tensor, marks: bool = True
    ) -> Tensor:
        """Correct the `linear` log shares, as (rows, classes). Without `marks`, only each type's total is right."""
        shape = self.architecture
        logs = linear if self.spec.classes == "linear" else self.frequencies.expand_as(linear)
        shifts = 0 if self.first is None else self.first(_joined(shape.first, covariates, summaries, waits))
        if not self.marks:
            return (logs + shifts).log_softmax(1)
        totals = self._log_sums(logs)
        within = logs - totals.index_select(1, self.groups)
        for spec, readout in zip(shape.marks, self.marks, strict=True) if marks else ():
            within[:, _as_index(spec.classes)] += readout(_joined(spec, covariates, summaries, waits))
        return ((totals + shifts).log_softmax(1) - self._log_sums(within)).index_select(1, self.groups) + within

    def _log_sums(self, logs: Tensor) -> Tensor:
        """Add up the classes of each group, on the log scale."""
        sums = logs.new_zeros(len(logs), max(self.architecture.groups) + 1)
        return sums.index_add(1, self.groups, logs.exp()).log()


class RecurrentNetwork(nn.Module):
    """A mixture of the members and the linear models, which have the weight that the members leave.

    linear: the linear rate's weights of the basis functions.
    """

    linear: Tensor
    trust: Tensor

    def __init__(self, architecture: Architecture, members: list[Member]) -> None:
        super().__init__()
        self.architecture, self.members = architecture, nn.ModuleList(members)
        self.register_buffer("linear", torch.zeros(architecture.bases))
        self.register_buffer("trust", torch.zeros(len(members), 2))

    @property
    def mixture_weights(self) -> Tensor:
        """Each member's weight in the rate and in the classes, as (members, 2). Runs save it as `trust`."""
        return self.trust

    def weights(self, summaries: Tensor, covariates: Tensor) -> Tensor:
        """Mix the weights of the basis functions, as (rows, bases). `summaries` is (rows, members, 2 * width)."""
        weights = (self._linear_share(RATE) * self.linear).expand(len(summaries), -1)
        for member, summary, share in self._members_in(RATE, summaries):
            lacking = len(self.linear) - len(member.start)
            weights = weights + share * pad(member.weights(summary, covariates), (0, lacking))
        return weights

    def log_probabilities(
        self, summaries: Tensor, waits: Tensor, covariates: Tensor, linear: Tensor, marks: bool = True
    ) -> Tensor:
        """Mix the probabilities of the classes, and return their logs as (rows, classes)."""
        probabilities = self._linear_share(CLASSES) * linear.exp()
        for member, summary, share in self._members_in(CLASSES, summaries):
            logs = member.log_probabilities(summary, waits, covariates, linear, marks)
            probabilities = probabilities + share * logs.exp()
        return probabilities.log()

    def _linear_share(self, factor: int) -> Tensor:
        return 1 - self.mixture_weights[:, factor].sum()

    def _members_in(self, factor: int, summaries: Tensor) -> list[tuple[Any, Tensor, float]]:
        """List the members that have weight in this factor, each with its summaries and that weight."""
        each = zip(self.members, summaries.unbind(1), self.mixture_weights[:, factor].tolist(), strict=True)
        return [(member, summary, share) for member, summary, share in each if share]


def _joined(spec: ReadoutSpec, covariates: Tensor, *others: Tensor) -> Tensor:
    columns = [*others, covariates[:, _as_index(spec.covariates)]] if spec.covariates else others
    return torch.cat(columns, 1) if len(columns) > 1 else columns[0]


@cache
def _as_index(positions: tuple[int, ...]) -> slice | tuple[int, ...]:
    """A slice if they are consecutive, as that copies nothing."""
    first, stop = positions[0], positions[-1] + 1
    return slice(first, stop) if positions == tuple(range(first, stop)) else positions
