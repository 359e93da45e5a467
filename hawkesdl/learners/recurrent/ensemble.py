"""Train the networks of a model, and choose the weight of each in its mixture.

Two pilot networks train first. One corrects the linear models, and the other a plain base model that knows only the
wait. For the rate and for the classes, later members take the base model whose pilot did better on held-out events.
None follow if the pilots add little to the linear models, unless the user set something of the networks.
"""

from copy import deepcopy
from itertools import compress
from typing import cast

import numpy as np
import torch

from hawkesdl.learners.recurrent.descent import MIXTURE_WEIGHTS, Split, Trained, train_member
from hawkesdl.learners.recurrent.encoders import build_member
from hawkesdl.learners.recurrent.network import (
    CLASSES,
    RATE,
    Architecture,
    BaseModelName,
    Encoder,
    Member,
    MemberSpec,
    RecurrentNetwork,
)
from hawkesdl.learners.recurrent.recipe import DescentRecipe, EnsembleRecipe
from hawkesdl.learners.recurrent.training_data import TrainingData
from hawkesdl.learners.training.workers import Workers
from hawkesdl.models.rows import FOLDS, folds_at
from hawkesdl.notices import notify
from hawkesdl.progress import Advance
from hawkesdl.seeds import derive

_BASE_MODELS: tuple[BaseModelName, ...] = ("linear", "plain")
_FACTORS = RATE, CLASSES
_NO_GAIN = [[None], [None]]  # the choice of base models when no pilot gained in either factor


def train_ensemble(
    architecture: Architecture,
    encoder: Encoder,
    data: TrainingData,
    further: int | None,
    seed: int,
    recipe: EnsembleRecipe,
    team: Workers,
) -> tuple[RecurrentNetwork, list[Trained]]:
    """Return the mixture and every member trained. `further` overrides how many members follow the pilots."""
    steps, device = len(data.codes), data.codes.device
    splits = _splits(data, 0, recipe)

    def train(jobs: list[tuple[BaseModelName, BaseModelName, int]], effort: float) -> list[Trained]:
        """Each job has the base models of the rate and of the classes, and a number that picks the split."""
        specs = [MemberSpec(*job[:2], derive(seed, "training", "member", *map(str, job))) for job in jobs]
        members = team.map(lambda spec: data.started(build_member(architecture, spec, encoder, device)), specs)
        return _train(members, [splits[job[2] % len(splits)] for job in jobs], data, effort, recipe.descent, team)

    trained, mixture = [], np.zeros((0, 2))
    if splits:
        pilots = [(name if data.pieces else None, name if data.events else None, 0) for name in _BASE_MODELS]
        trained = train(pilots, recipe.pilot_effort)
        varied = steps < recipe.many_steps
        chosen = [_choose_base_models(trained, factor, varied, recipe) for factor in _FACTORS]
        if recipe.required and chosen == _NO_GAIN:
            chosen = [[name] for name in pilots[0][:2]]
        gain = np.max([pilot.gains for pilot in trained], (0, 2)).sum() / trained[0].held_steps
        if chosen != _NO_GAIN and (gain > recipe.least_gain or recipe.required):
            of_rate, of_classes = chosen
            numbers = range(1, 1 + (further or (4 if varied else 2)))
            trained += train([(of_rate[n % len(of_rate)], of_classes[n % len(of_classes)], n) for n in numbers], 1)
        mixture = np.column_stack([_mixture_weights(trained, factor, chosen[factor], recipe) for factor in _FACTORS])
        if recipe.required and not mixture.any():
            shares = [_shares_by_effort(trained, factor, chosen[factor]) for factor in _FACTORS]
            mixture = MIXTURE_WEIGHTS[1] * np.column_stack(shares)
    elif recipe.required:
        notify(f"Under {recipe.least_steps} events no network is trained, so the settings of the networks do nothing.")
    kept = np.flatnonzero(mixture.any(1))
    network = RecurrentNetwork(architecture, [trained[number].member for number in kept])
    network.mixture_weights.copy_(torch.from_numpy(mixture[kept]))
    network.linear.copy_(torch.from_numpy(data.starts.linear_rate))
    return network.to(device), trained


def resume_ensemble(
    earlier: RecurrentNetwork, data: TrainingData, seen: float, recipe: EnsembleRecipe, team: Workers
) -> tuple[RecurrentNetwork, list[Trained]]:
    """Train a copy of `earlier` further, leaving out the share of the steps that it has already `seen`."""
    network, splits = deepcopy(earlier).to(data.codes.device), _splits(data, seen, recipe)
    members = [cast(Member, member) for member in network.members] if splits else []
    splits = [splits[number % len(splits)] for number in range(len(members))]
    return network, _train(members, splits, data, recipe.resumed_effort, recipe.resumed, team)


def _splits(data: TrainingData, seen: float, recipe: EnsembleRecipe) -> list[Split]:
    """Make one split per fold of the steps after the share `seen`, or none if those steps are too few."""
    starts, first = data.segments.starts, seen * len(data.codes)
    steps, new = len(data.codes) - first, np.flatnonzero(starts >= first)
    folds = folds_at((starts[new] - first) / max(steps, 1)) % (FOLDS // 2 if steps < recipe.few_steps else FOLDS)
    if steps < (recipe.least_new_steps if seen else recipe.least_steps) or len(np.unique(folds)) < 2:
        return []
    return [(new[folds != fold], new[folds == fold]) for fold in np.unique(folds)]


def _train(
    members: list[Member], splits: list[Split], data: TrainingData, effort: float, recipe: DescentRecipe, team: Workers
) -> list[Trained]:
    def run(number: int, advance: Advance) -> Trained:
        return train_member(members[number], data, splits[number], effort, recipe, advance)

    return team.map_with_progress(run, range(len(members)), [1] * len(members))


def _choose_base_models(
    pilots: list[Trained], factor: int, varied: bool, recipe: EnsembleRecipe
) -> list[BaseModelName]:
    """Choose the base model whose pilot gained more on held-out events, or None if neither beat the linear model.

    If the ensemble is to be `varied`, a close runner-up is kept too.
    """
    gains = np.array([pilot.gains[factor].max() for pilot in pilots])
    head_start = recipe.head_start * pilots[0].held_steps
    scores = np.where(gains > recipe.promise, gains - [head_start, 0], -np.inf)
    near = recipe.near * pilots[0].held_steps if varied else 0
    kept = np.isfinite(scores) & (scores >= scores.max() - near)
    if varied and factor == CLASSES:
        kept[1] |= gains[1] > max(recipe.promise, recipe.slow_start * gains[0])
    return list(compress(_BASE_MODELS, kept)) or [None]


def _shares_by_effort(trained: list[Trained], factor: int, chosen: list[BaseModelName]) -> np.ndarray:
    """Divide a weight of 1 among the members on the `chosen` base models, in proportion to their training effort."""
    efforts = np.zeros(len(trained))
    for number, result in enumerate(trained):
        base_model = result.member.spec.rate if factor == RATE else result.member.spec.classes
        if base_model and base_model in chosen:
            efforts[number] = result.effort
    return efforts / (efforts.sum() or 1)


def _mixture_weights(
    trained: list[Trained], factor: int, chosen: list[BaseModelName], recipe: EnsembleRecipe
) -> np.ndarray:
    """Return each member's weight in the mixture. All are 0 if their gain on held-out events could be chance."""
    shares = _shares_by_effort(trained, factor, chosen)
    gains = sum((result.gains[factor] for result in compress(trained, shares)), np.zeros(len(MIXTURE_WEIGHTS)))
    if gains.max() <= recipe.worth * np.count_nonzero(shares):
        return np.zeros(len(trained))
    return MIXTURE_WEIGHTS[gains.argmax()] * shares
