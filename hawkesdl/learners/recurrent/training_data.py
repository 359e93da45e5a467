"""What the networks train on: the steps in segments, and the rows of the loss that follow each step.

Large columns are kept in half precision, whose rounding is far below the noise of any fit.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hawkesdl.learners.recurrent.arrays import row_blocks
from hawkesdl.learners.recurrent.exposure import Exposure
from hawkesdl.learners.recurrent.fit_setup import FitSetup
from hawkesdl.learners.recurrent.history import LinearModels
from hawkesdl.learners.recurrent.kernels import Kernels
from hawkesdl.learners.recurrent.linear_rate import LinearRate
from hawkesdl.learners.recurrent.model import covariate_inputs
from hawkesdl.learners.recurrent.network import Member
from hawkesdl.learners.recurrent.sequence import EventSequence, Spans
from hawkesdl.learners.training.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Segments:
    """Runs of at most `length` steps of one window. The gradient is cut off between them, but the state goes on.

    follows: the segment whose last state each starts from, or -1 at the start of a window.
    """

    length: int
    starts: np.ndarray
    stops: np.ndarray
    follows: np.ndarray

    @classmethod
    def of(cls, edges: np.ndarray, longest: int) -> "Segments":
        sizes = np.diff(edges)
        longest = int(np.clip(edges[-1] // 100, 8, longest))
        # Padding wastes time, and a short segment cuts the gradient off, which counts as a few steps more.
        length = min(range(2, longest + 1), key=lambda length: np.ceil(sizes / length).sum() * (length + 8))
        counts = -(-sizes // length)
        numbers = np.arange(counts.sum())
        within = numbers - (counts.cumsum() - counts).repeat(counts)
        starts = edges[:-1].repeat(counts) + length * within
        stops = np.minimum(starts + length, edges[1:].repeat(counts))
        return cls(length, starts, stops, np.where(within > 0, numbers - 1, -1))

    def __len__(self) -> int:
        return len(self.starts)


@dataclass(frozen=True, eq=False)
class LossRows:
    """The terms of a loss. `steps` holds the step that each row follows, in rising order."""

    steps: np.ndarray
    columns: dict[str, Tensor]

    def narrowed(self, bases: int) -> "LossRows":
        """Keep only the first `bases` of the basis functions."""
        narrow = {name: self.columns[name][:, :bases] for name in ("values", "integrals")}
        return LossRows(self.steps, self.columns | narrow)

    def within(self, starts: np.ndarray, stops: np.ndarray, summaries: Tensor) -> dict[str, Tensor]:
        """Return the rows in some segments, each with its past out of `summaries`: (steps, segments, values)."""
        lows, highs = np.searchsorted(self.steps, starts), np.searchsorted(self.steps, stops)
        sizes = highs - lows
        segments = np.arange(len(starts)).repeat(sizes)
        rows = np.arange(len(segments)) + (highs - sizes.cumsum())[segments]
        places = (self.steps[rows] - starts[segments]) * len(starts) + segments
        index, place = torch.from_numpy(rows).to(summaries.device), torch.from_numpy(places).to(summaries.device)
        columns = {name: column.index_select(0, index) for name, column in self.columns.items()}
        columns = {name: column.float() if column.is_floating_point() else column for name, column in columns.items()}
        return columns | {"summaries": summaries.flatten(0, 1).index_select(0, place)}


@dataclass(frozen=True, eq=False)
class StartingWeights:
    """What the networks correct.

    frequencies: the log frequencies of the classes.
    linear_rate: the linear rate's weights of the basis functions.
    by_base_model: the weights of those functions that a member starts from, by the name of its base model.
    """

    frequencies: np.ndarray
    linear_rate: np.ndarray
    by_base_model: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Everything that a member trains on.

    inputs, codes: what the encoder reads at each step.
    pieces, events: the terms of the loss of the rate and of the classes, where the model has them.
    """

    segments: Segments
    inputs: Tensor
    codes: Tensor
    pieces: LossRows | None
    events: LossRows | None
    starts: StartingWeights

    @classmethod
    def of(
        cls,
        setup: FitSetup,
        sequence: EventSequence,
        linear: LinearModels,
        pieces: LossRows | None,
        events: LossRows | None,
    ) -> "TrainingData":
        features, steps, device = linear.features, np.arange(len(sequence)), setup.device
        segments = Segments.of(sequence.edges, setup.recipe.ensemble.longest_segment)
        inputs = _tabulated(
            len(steps), lambda block: features.inputs(sequence.rows(steps[block])), torch.float16, device
        )
        codes = torch.from_numpy(sequence.codes).long().to(device)
        counts = np.full(len(setup.classes), 0.5)
        if events:
            np.add.at(counts, *(events.columns[name].cpu().numpy() for name in ("codes", "weights")))
        weights, by_base_model = np.zeros(0), {}
        if pieces and linear.rate:
            weights = linear.rate.weights
            by_base_model = _base_rates(pieces, weights, len(features.kernels.knots), setup.recipe.linear.floor)
        starts = StartingWeights(np.log(counts / counts.sum()), weights, by_base_model)
        return cls(segments, inputs, codes, pieces, events, starts)

    def started(self, member: Member) -> Member:
        """Give a new member the weights of its base models."""
        member.frequencies.copy_(torch.from_numpy(self.starts.frequencies))
        if member.spec.rate:
            member.start.copy_(torch.from_numpy(self.starts.by_base_model[member.spec.rate]))
        return member


def rows_of_pieces(
    setup: FitSetup,
    sequence: EventSequence,
    exposure: Exposure,
    factors: np.ndarray,
    rate: LinearRate,
    kernels: Kernels,
    scalings: list[Scaling],
) -> LossRows:
    """Tabulate the basis functions on each piece of time: their `values` at its end, and their `integrals` over it."""
    pieces, ends, device = exposure.pieces, exposure.ends(kernels.tick), setup.device
    seconds = (exposure.weights * factors * pieces.lengths).astype(np.float32)[:, None]
    covariates = covariate_inputs(scalings, exposure.covariates, setup.heads[:1])
    weights = torch.tensor(rate.weights, dtype=torch.float32, device=device)

    def linear_model(bases: Tensor) -> Tensor:
        return torch.cat([bases[block].float() @ weights for block in row_blocks(len(bases))])

    def integrate(block: slice) -> np.ndarray:
        return rate.bases(sequence, pieces[block], kernels) * seconds[block]

    values = _tabulated(len(pieces), lambda block: rate.bases(sequence, ends[block], kernels), torch.bfloat16, device)
    integrals = _tabulated(len(pieces), integrate, torch.bfloat16, device)
    columns = {
        "values": values,
        "integrals": integrals,
        "linear_rates": linear_model(values),
        "linear_expected": linear_model(integrals),
        "covariates": torch.tensor(covariates, dtype=torch.float16, device=device).contiguous(),
        "arrivals": torch.tensor(exposure.arrivals * exposure.event_weights, dtype=torch.float32, device=device),
    }
    return LossRows(pieces.steps, columns)


def rows_of_events(
    sequence: EventSequence,
    spans: Spans,
    codes: np.ndarray,
    weights: np.ndarray | None,
    linear: LinearModels,
    covariates: np.ndarray,
    device: torch.device,
) -> LossRows:
    """Tabulate each event's class, what a readout gets to predict it, and the `linear` model's log shares."""
    kernels, offsets = linear.features.kernels, linear.shares.offsets(sequence, codes)

    def logs(block: slice) -> np.ndarray:
        return linear.shares.logs(offsets[spans.steps[block]], sequence.counts_at(spans[block], kernels))

    columns = {
        "linear": _tabulated(len(codes), logs, torch.float16, device),
        "waits": torch.from_numpy(kernels.describe(spans.ages)).to(device),
        "covariates": torch.tensor(covariates, dtype=torch.float16, device=device).contiguous(),
        "codes": torch.from_numpy(codes).long().to(device),
        "weights": torch.ones(len(codes), device=device) if weights is None else torch.from_numpy(weights).to(device),
    }
    return LossRows(spans.steps, columns)


def _base_rates(pieces: LossRows, linear: np.ndarray, hats: int, floor: float) -> dict[str, np.ndarray]:
    """Return each base model's weights of the basis functions.

    The plain ones are the hazard of the wait. The `linear` ones get a `floor`, since a multiple of 0 could not grow.
    """
    arrivals, values, integrals = (pieces.columns[name] for name in ("arrivals", "values", "integrals"))
    blocks = list(row_blocks(len(values)))
    observed = np.sum([(arrivals[block] @ values[block].float()).tolist() for block in blocks], axis=0)
    exposed = np.sum([integrals[block].double().sum(0).tolist() for block in blocks], axis=0)
    # The hats explain all events once, and the other functions explain them again, in equal parts.
    others = len(observed) - hats
    explained = np.append(observed[:hats] + 1, np.full(others, observed[:hats].sum() / others))
    even = np.divide(explained, exposed, out=np.zeros(len(observed)), where=exposed > 0)
    plain = np.where(even[:hats] > 0, even[:hats], even[:hats].max())
    return {"plain": plain, "linear": (1 - floor) * linear + floor * even / 2}


def _tabulated(rows: int, function: Callable[[slice], np.ndarray], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Fill a tensor with the rows that `function` gives, a block at a time."""
    table = torch.empty(rows, function(slice(0, 1)).shape[1], dtype=dtype, device=device)
    for block in row_blocks(rows):
        table[block] = torch.from_numpy(function(block))
    return table
