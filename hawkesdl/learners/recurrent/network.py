"""The networks, as plain modules. A model is a mixture of its members and of the linear models.

An encoder is any module that is built and called as `torch.nn.LSTM` is: `encoder(inputs, width)`, and then
`outputs, state = module(values, state)` on values of (steps, sequences, inputs).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from hawkesdl.learners.recurrent.kernels import WAIT_FEATURES

Encoder = Callable[..., nn.Module]
State = Any  # a tensor or a tuple of them, each with the sequences on its second axis
# What a readout corrects: the linear model, or one that ignores all events but the latest. None: there is no readout.
BaseModelName = Literal["linear", "plain"] | None

LARGEST_LOG = 15  # of a multiplier, which keeps a wild step of training finite
_BEND = 2  # the size of the first weights on a lone covariate


@dataclass(frozen=True)
class ReadoutSpec:
    """A softmax's inputs, as positions among the covariates, and the classes whose marks it tells apart."""

    covariates: tuple[int, ...]
    classes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Architecture:
    """The sizes that all members share.

    inputs: the number of inputs per step, of which the last `counts` are decayed counts.
    embedded: the number of classes that have an embedding.
    bases: the number of the rate's basis functions, of which the first `hats` are hats. It is 0 in a ratio model.
    groups: each class's column in the `first` softmax, which is its type, or the class itself in a joint fit.
    layers: those of the encoder. `depth` counts those of each readout.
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
    """What a member corrects, for the rate and for the classes.

    If the linear models have the wrong form, a network learns faster from scratch than by undoing them.
    """

    rate: BaseModelName
    classes: BaseModelName
    seed: int


class Readout(nn.Sequential):
    """It reads the encoder's output, the latest step, `waits` features of the wait, and the covariates of `choice`.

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
    """An encoder, and what is read from its state.

    start: the weights of the bases that it multiplies. frequencies: the log shares that a plain member shifts.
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
        self.marks = nn.ModuleList(Readout(shape, spec, WAIT_FEATURES, len(spec.classes)) for spec in marks)
        self.register_buffer("start", torch.zeros(bases))
        self.register_buffer("frequencies", torch.zeros(len(shape.groups)))
        self.register_buffer("groups", torch.tensor(shape.groups), persistent=False)

    def forward(self, inputs: Tensor, codes: Tensor, state: State) -> tuple[Tensor, State]:
        """From (steps, sequences, inputs) to the summary of the past after each: (steps, sequences, 2 * width)."""
        values = self.read(inputs[..., : self.read.in_features])
        if self.embedding is not None:
            values = values + self.embedding(codes + 1)
        outputs, state = self.encoder(values, state)
        return torch.cat([outputs, values.tanh()], 2), state

    def weights(self, summaries: Tensor, covariates: Tensor) -> Tensor:
        """The weights of this member's bases, which are the model's first ones, as (rows, bases)."""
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
        within = logs - totals[:, self.groups]
        for spec, readout in zip(shape.marks, self.marks, strict=True) if marks else ():
            within[:, spec.classes] += readout(_joined(spec, covariates, summaries, waits))
        return ((totals + shifts).log_softmax(1) - self._log_sums(within))[:, self.groups] + within

    def _log_sums(self, logs: Tensor) -> Tensor:
        sums = logs.new_zeros(len(logs), max(self.architecture.groups) + 1)
        return sums.index_add(1, self.groups, logs.exp()).log()


class RecurrentNetwork(nn.Module):
    """A mixture of the members and the linear models.

    linear: the linear rate's weights.
    trust: (members, 2), each member's share in the rate and in the classes. The linear models have the rest.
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
        """The mixture's weights of the bases, as (rows, bases). `summaries` is (rows, members, 2 * width)."""
        weights = (self._rest(0) * self.linear).expand(len(summaries), -1)
        for member, own, trust in self._trusted(summaries, 0):
            weights = weights + trust * pad(member.weights(own, covariates), (0, len(self.linear) - len(member.start)))
        return weights

    def log_probabilities(
        self, summaries: Tensor, waits: Tensor, covariates: Tensor, linear: Tensor, marks: bool = True
    ) -> Tensor:
        probabilities = self._rest(1) * linear.exp()
        for member, own, trust in self._trusted(summaries, 1):
            probabilities = (
                probabilities + trust * member.log_probabilities(own, waits, covariates, linear, marks).exp()
            )
        return probabilities.log()

    def _rest(self, part: int) -> Tensor:
        return 1 - self.trust[:, part].sum()

    def _trusted(self, summaries: Tensor, part: int) -> list[tuple[Any, Tensor, float]]:
        each = zip(self.members, summaries.unbind(1), self.trust[:, part].tolist(), strict=True)
        return [(member, own, trust) for member, own, trust in each if trust]


def _joined(spec: ReadoutSpec, covariates: Tensor, *others: Tensor) -> Tensor:
    columns = [*others, covariates[:, spec.covariates]] if spec.covariates else others
    return torch.cat(columns, 1) if len(columns) > 1 else columns[0]
