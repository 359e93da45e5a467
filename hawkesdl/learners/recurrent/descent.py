"""Descent for one member, with some segments held out to stop on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import nll_loss

from hawkesdl.errors import TrainingError
from hawkesdl.learners.recurrent.encoders import like, tensors_of, zero_state
from hawkesdl.learners.recurrent.network import Member
from hawkesdl.learners.recurrent.optimiser import Optimiser
from hawkesdl.learners.recurrent.recipe import DescentRecipe
from hawkesdl.learners.recurrent.training_data import TrainingData
from hawkesdl.progress import Advance

# The member's share in a mixture with the linear model. Never all, so that no event can be impossible.
MIXTURE_WEIGHTS = np.array([0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.999])
Split = tuple[np.ndarray, np.ndarray]  # the segments to train on, and those held out
_VALIDATED = 4096  # steps at a time


@dataclass(frozen=True, eq=False)
class Trained:
    """A trained member and its scores.

    gains: (2, weights), its held-out gains over the linear rate and the linear shares at each of `MIXTURE_WEIGHTS`.
    curve: the step, the training loss and the validation loss at each check.
    """

    member: Member
    effort: float
    held_steps: int
    gains: np.ndarray
    curve: list[tuple[int, float, float]]


class Objective:
    """The loss of a member. It keeps the state in which that member last left each segment."""

    def __init__(self, member: Member, data: TrainingData) -> None:
        self._member, self._data = member, data
        self._states = zero_state(member, len(data.segments) + 1)  # the last stays zero, for the start of a window
        self._inputs = data.inputs[:, : member.read.in_features]
        self._pieces = data.pieces.narrowed(len(member.start)) if data.pieces and member.spec.rate else None
        self._events = data.events if member.spec.classes else None

    def loss(self, chosen: np.ndarray) -> Tensor:
        """Minus the log-likelihood in the `chosen` segments."""
        times, classes = self._answers(chosen)
        loss = torch.zeros((), device=self._inputs.device)
        if times:
            loss = loss + times["expected"] - times["arrivals"] @ times["rates"].log()
        if classes:
            loss = loss + classes["weights"] @ nll_loss(classes["logs"], classes["codes"], reduction="none")
        return loss

    @torch.no_grad()
    def likelihoods(self, chosen: np.ndarray) -> np.ndarray:
        """The log-likelihoods of the times and of the classes at each of `MIXTURE_WEIGHTS`, as (2, weights)."""
        candidates = torch.tensor(MIXTURE_WEIGHTS, device=self._inputs.device)
        sums = candidates.new_zeros(2, len(candidates))

        def mixed(linear: Tensor, network: Tensor) -> Tensor:
            return linear.double()[..., None] * (1 - candidates) + network.double()[..., None] * candidates

        self._member.eval()
        for group in np.array_split(chosen, 1 + len(chosen) * self._data.segments.length // _VALIDATED):
            times, classes = self._answers(group)
            if times:
                sums[0] += times["arrivals"].double() @ mixed(times["linear_rates"], times["rates"]).log()
                sums[0] -= mixed(times["linear_expected"].double().sum(), times["expected"])
            if classes:
                came = (classes[name].gather(1, classes["codes"][:, None])[:, 0].exp() for name in ("linear", "logs"))
                sums[1] += classes["weights"].double() @ mixed(*came).log()
        self._member.train()
        return sums.cpu().numpy()

    def _answers(self, chosen: np.ndarray) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The rows of the pieces and of the events, with the member's outputs for those that it models."""
        member, segments, summaries = self._member, self._data.segments, self._summaries(chosen)
        times, classes = (
            rows.within(segments.starts[chosen], segments.stops[chosen], summaries) if rows else {}
            for rows in (self._pieces, self._events)
        )
        if times:
            weights = member.weights(times["summaries"], times["covariates"])
            times |= {"rates": (weights * times["values"]).sum(1), "expected": (weights * times["integrals"]).sum()}
        if classes:
            pasts, waits, covariates = classes["summaries"], classes["waits"], classes["covariates"]
            classes["logs"] = member.log_probabilities(pasts, waits, covariates, classes["linear"])
        return times, classes

    def _summaries(self, chosen: np.ndarray) -> Tensor:
        segments = self._data.segments
        steps = np.minimum(segments.starts[chosen] + np.arange(segments.length)[:, None], segments.stops[chosen] - 1)
        index, before, after = (
            torch.from_numpy(positions).to(self._inputs.device)
            for positions in (steps.ravel(), segments.follows[chosen] % (len(segments) + 1), chosen)
        )
        columns = self._inputs, self._data.codes
        inputs, codes = (column.index_select(0, index).unflatten(0, steps.shape) for column in columns)
        state = like(self._states, [stored.index_select(1, before) for stored in tensors_of(self._states)])
        summaries, state = self._member(inputs.float(), codes, state)
        for stored, latest in zip(tensors_of(self._states), tensors_of(state), strict=True):
            stored.index_copy_(1, after, latest.detach())
        return summaries


@torch.inference_mode(False)
@torch.enable_grad()
def train_member(
    member: Member, data: TrainingData, split: Split, effort: float, recipe: DescentRecipe, advance: Advance
) -> Trained:
    """Leave `member` at the running average of its weights that did best on the held-out segments.

    effort: the share of the usual number of updates.
    """
    segments, objective = data.segments, Objective(member.train(), data)
    (training, validation), sizes = split, segments.stops - segments.starts
    steps = int(sizes[training].sum())
    batch, updates = recipe.batch_for(steps), recipe.updates_for(steps, effort)
    lanes = int(np.clip(round(batch / sizes.mean()), 1, len(training)))
    batches = _batches(training, lanes, recipe.run, np.random.default_rng(member.spec.seed))
    optimiser = Optimiser(member, steps, updates, recipe)
    weights = optimiser.weights

    def held_out() -> float:
        return float(objective.likelihoods(validation)[:, -1].sum())

    best, best_score, curve, misses = weights.clone(), held_out(), [], 0
    interval = min(-(-updates // recipe.checks), recipe.patient_updates or updates)
    for done in range(0, updates, interval):
        recent = weights.new_zeros(())
        step = min(done + interval, updates)
        for update in range(done, step):
            loss = objective.loss(next(batches)) / (lanes * sizes.mean())
            optimiser.update(loss, update)
            recent += loss.detach()
        with optimiser.averaged():
            score = held_out()
        curve.append((step, float(recent) / (step - done), -score / sizes[validation].sum()))
        advance((step - done) / updates)
        misses = 0 if score > best_score else misses + 1
        if score > best_score - recipe.slack:  # between near equals, later weights are the more settled
            best, best_score = optimiser.average.clone(), max(score, best_score)
        if recipe.is_spent(misses, interval, best_score - score):
            advance(1 - step / updates)
            break
    if not np.isfinite([point[2] for point in curve]).any():
        raise TrainingError("The recurrent network's loss is not finite. Check its encoder, or use --learner network.")
    weights.copy_(best)
    held_out()  # so that the segments start from the states of these weights
    likelihoods = objective.likelihoods(validation)
    optimiser.release()
    return Trained(member.eval(), effort, int(sizes[validation].sum()), likelihoods - likelihoods[:, :1], curve)


def _batches(segments: np.ndarray, lanes: int, run: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield batches for ever. Each lane follows shuffled runs of consecutive segments, so its states are up to date."""
    while True:
        runs = (np.arange(len(segments)) + rng.integers(run)) // run
        order = np.argsort(rng.permutation(runs[-1] + 1)[runs], kind="stable")
        yield from segments[order][: len(segments) // lanes * lanes].reshape(lanes, -1).T.copy()
