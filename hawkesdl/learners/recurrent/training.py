"""Descent for one member, with a fold held out to stop on, and then how far the members can be trusted."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hawkesdl.errors import TrainingError
from hawkesdl.learners.network.training.soap import Soap
from hawkesdl.learners.recurrent.encoders import like, tensors_of, zero_state
from hawkesdl.learners.recurrent.network import Member, RecurrentNetwork
from hawkesdl.learners.recurrent.recipe import NetworkRecipe
from hawkesdl.learners.recurrent.tables import Tables
from hawkesdl.progress import Advance

TRUSTS = np.linspace(0, 1, 11)
_VALIDATED = 8192  # steps at a time


@dataclass(frozen=True)
class Trained:
    """losses: (2, trusts), held out, of the rate and of the classes. curve: step, training and validation loss."""

    losses: np.ndarray
    curve: list[tuple[int, float, float]]


class Trainee:
    """A member, and the state in which it last left each chunk."""

    def __init__(self, member: Member, network: RecurrentNetwork, tables: Tables) -> None:
        self._member, self._network, self._tables = member, network, tables
        self._states = zero_state(member, len(tables.chunks) + 1)  # the last stays zero, for the start of a window

    def losses(self, chosen: np.ndarray, trusts: tuple[float, ...] = (1,)) -> Tensor:
        """Minus the log-likelihood of the times and of the classes in the `chosen` chunks, as (2, trusts)."""
        member, network, tables = self._member, self._network, self._tables
        starts, stops = tables.chunks.starts[chosen], tables.chunks.stops[chosen]
        summaries = self._summaries(chosen)
        of_times = of_classes = [summaries.new_zeros(())] * len(trusts)
        if tables.pieces is not None:
            rows = tables.pieces.within(starts, stops, summaries)
            weights = network.start * member.multipliers(rows["summaries"], rows["covariates"])
            blends = (weights if trust == 1 else torch.lerp(network.linear, weights, trust) for trust in trusts)
            of_times = [_time_loss(blend, rows) for blend in blends]
        if tables.events is not None:
            rows = tables.events.within(starts, stops, summaries)
            shifts = member.shifts(rows["summaries"], rows["waits"], rows["covariates"])
            logs = (network.shifted(rows["linear"], [trust * own for own in shifts]) for trust in trusts)
            of_classes = [torch.nn.functional.nll_loss(own, rows["codes"], reduction="sum") for own in logs]
        return torch.stack([*of_times, *of_classes]).view(2, -1)

    @torch.no_grad()
    def held_out(self, chosen: np.ndarray, trusts: tuple[float, ...] = (1,)) -> np.ndarray:
        self._member.eval()
        groups = np.array_split(chosen, 1 + len(chosen) * self._tables.chunks.length // _VALIDATED)
        losses = np.sum([self.losses(group, trusts).double().cpu().numpy() for group in groups], axis=0)
        self._member.train()
        return losses

    def _summaries(self, chosen: np.ndarray) -> Tensor:
        tables, chunks = self._tables, self._tables.chunks
        steps = np.minimum(chunks.starts[chosen] + np.arange(chunks.length)[:, None], chunks.stops[chosen] - 1)
        index, before, after = (
            torch.from_numpy(own).to(tables.inputs.device)
            for own in (steps.ravel(), chunks.follows[chosen] % (len(chunks) + 1), chosen)
        )
        inputs, codes = (own.index_select(0, index).unflatten(0, steps.shape) for own in (tables.inputs, tables.codes))
        state = like(self._states, [own.index_select(1, before) for own in tensors_of(self._states)])
        summaries, state = self._member(inputs.float(), codes, state)
        for stored, own in zip(tensors_of(self._states), tensors_of(state), strict=True):
            stored.index_copy_(1, after, own.detach())
        return summaries


def _time_loss(weights: Tensor, rows: dict[str, Tensor]) -> Tensor:
    return (weights * rows["integrals"]).sum() - rows["arrivals"] @ (weights * rows["values"]).sum(1).log()


@torch.inference_mode(False)
@torch.enable_grad()
def train_member(
    member: Member,
    network: RecurrentNetwork,
    tables: Tables,
    held: np.ndarray,
    recipe: NetworkRecipe,
    rng: np.random.Generator,
    advance: Advance,
) -> Trained:
    """Leave `member` at the running average of its weights that did best on the chunks of the mask `held`."""
    chunks, trainee = tables.chunks, Trainee(member.train(), network, tables)
    training, validation, sizes = np.flatnonzero(~held), np.flatnonzero(held), chunks.stops - chunks.starts
    batch = np.clip(sizes.sum() / recipe.batches, *recipe.batch)
    lanes = int(np.clip(round(batch / sizes.mean()), 1, len(training)))
    most = int(recipe.updates * max(1, sizes.sum() / 100_000) ** 0.5)
    interval = int(np.clip(len(training) / lanes / recipe.checks, 10, most / 20))
    weights, optimiser = _optimiser(member, recipe)
    best, best_loss, best_step = weights.clone(), np.inf, 0
    curve, recent = [], weights.new_zeros(())
    for step, chosen in zip(range(1, most + 1), _batches(training, lanes, recipe.run, rng), strict=False):
        loss = trainee.losses(chosen).sum() / (lanes * sizes.mean())
        optimiser.gradient.zero_()
        loss.backward()
        pace = min(1, step / recipe.warmup)
        optimiser.step(pace)
        weights.mul_(1 - pace * recipe.rate * recipe.decay)
        recent += loss.detach()
        if step % interval:
            continue
        latest = weights.clone()
        weights.copy_(optimiser.average)
        held_loss = float(trainee.held_out(validation).sum())
        weights.copy_(latest)
        curve.append((step, float(recent) / interval, held_loss / sizes[held].sum()))
        recent.zero_()
        advance(interval / most)
        if held_loss < best_loss:
            best, best_loss, best_step = optimiser.average.clone(), held_loss, step
        if step - best_step >= recipe.patience * interval:
            break
    if not np.isfinite(best_loss):
        raise TrainingError(
            "The recurrent network's loss is not a number. Check the encoder, or use --learner network."
        )
    advance(1 - len(curve) * interval / most)
    weights.copy_(best)
    trainee.held_out(validation)  # so that the chunks start from the states of these weights
    losses = trainee.held_out(validation, tuple(TRUSTS.tolist()))
    for parameter in member.eval().parameters():
        parameter.data, parameter.grad = parameter.data.clone(), None
    return Trained(losses, curve)


def trust_in(trained: list[Trained], recipe: NetworkRecipe) -> np.ndarray:
    """For the rate and for the classes: the best share of the members' correction, or 0 if it gains only by chance."""
    losses = np.sum([own.losses for own in trained], axis=0)
    gains = losses[:, 0] - losses.min(1)
    return TRUSTS[losses.argmin(1)] * (gains > recipe.worth * len(trained))


def _optimiser(member: Member, recipe: NetworkRecipe) -> tuple[Tensor, Soap]:
    """The parameters become views of one tensor. All the vectors count as one layer, which saves many small steps."""
    parameters = sorted((own for own in member.parameters() if own.requires_grad), key=lambda own: own.ndim < 2)
    weights = torch.cat([own.detach().flatten() for own in parameters])[None]
    shapes = [(len(own), own[0].numel()) for own in parameters if own.ndim > 1]
    shapes.append((1, sum(own.numel() for own in parameters if own.ndim < 2)))
    optimiser = Soap(weights, shapes, [recipe.rate] * len(shapes), torch.zeros_like(weights), recipe.soap)
    sizes = [own.numel() for own in parameters]
    for own, values, slopes in zip(
        parameters, weights[0].split(sizes), optimiser.gradient[0].split(sizes), strict=True
    ):
        own.data, own.grad = values.view_as(own), slopes.view_as(own)
    return weights, optimiser


def _batches(chunks: np.ndarray, lanes: int, run: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Without end. Each lane goes through shuffled runs of consecutive chunks, so that it starts from fresh states."""
    while True:
        runs = (np.arange(len(chunks)) + rng.integers(run)) // run
        order = np.argsort(rng.permutation(runs[-1] + 1)[runs], kind="stable")
        yield from chunks[order][: len(chunks) // lanes * lanes].reshape(lanes, -1).T.copy()
