"""Which networks a model has, and the share of each in its mixture.

Two pilot networks train first, with different footings: one corrects the linear model, and the other starts from the
wait alone. For the rate and for the classes, later members take the footing that did better on held-out events. If
neither pilot beats the linear model, that model is used alone, unless the user set something of the networks.
"""

from copy import deepcopy
from typing import cast

import numpy as np
import torch

from hawkesdl.learners.recurrent.encoders import build_member
from hawkesdl.learners.recurrent.network import (
    Architecture,
    BaseModelName,
    Encoder,
    Member,
    MemberSpec,
    RecurrentNetwork,
)
from hawkesdl.learners.recurrent.recipe import DescentRecipe, EnsembleRecipe
from hawkesdl.learners.recurrent.training import MIXTURE_WEIGHTS, Split, Trained, train_member
from hawkesdl.learners.recurrent.training_data import TrainingData
from hawkesdl.learners.training.workers import Workers
from hawkesdl.models.rows import FOLDS, folds_at
from hawkesdl.notices import notify
from hawkesdl.progress import Advance
from hawkesdl.seeds import derive

_BASE_MODELS: tuple[BaseModelName, ...] = ("linear", "plain")
_CLASSES = 1  # among the two parts of a gain, after the rate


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
        specs = [MemberSpec(*job[:2], derive(seed, "training", "member", *map(str, job))) for job in jobs]
        members = [data.started(build_member(architecture, spec, encoder, device)) for spec in specs]
        return _train(members, [splits[job[2] % len(splits)] for job in jobs], data, effort, recipe.descent, team)

    trained, trust = [], np.zeros((0, 2))
    if splits:
        pilots = [(own if data.pieces else None, own if data.events else None, 0) for own in _BASE_MODELS]
        trained = train(pilots, recipe.pilot_effort)
        varied = steps < recipe.many_steps
        base_models = [_promising(trained, part, varied, recipe) for part in range(2)]
        if recipe.required and base_models == [[None], [None]]:
            base_models = [[base_model] for base_model in pilots[0][:2]]
        of_rate, of_classes = base_models
        if base_models != [[None], [None]]:
            count, effort = (4, 1.0) if varied else (2, recipe.long_effort)
            numbers = range(1, 1 + (further or count))
            trained += train([(of_rate[n % len(of_rate)], of_classes[n % len(of_classes)], n) for n in numbers], effort)
        trust = np.column_stack([_trust(trained, part, own, recipe) for part, own in enumerate(base_models)])
        if recipe.required and not trust.any():
            trust = MIXTURE_WEIGHTS[1] * np.column_stack(
                [_shares(trained, part, kept) for part, kept in enumerate(base_models)]
            )
    elif recipe.required:
        notify(f"Under {recipe.least_steps} events no network is trained, so the settings of the networks do nothing.")
    kept = np.flatnonzero(trust.any(1))
    network = RecurrentNetwork(architecture, [trained[number].member for number in kept])
    network.mixture_weights.copy_(torch.from_numpy(trust[kept]))
    network.linear.copy_(torch.from_numpy(data.starts["weights"]))
    return network.to(device), trained


def resume_ensemble(
    earlier: RecurrentNetwork, data: TrainingData, seen: float, recipe: EnsembleRecipe, team: Workers
) -> tuple[RecurrentNetwork, list[Trained]]:
    """Train a copy of `earlier` further, leaving out the share of the steps that it has already `seen`."""
    network, splits = deepcopy(earlier).to(data.codes.device), _splits(data, seen, recipe)
    members = [cast(Member, own) for own in network.members] if splits else []
    splits = [splits[number % len(splits)] for number in range(len(members))]
    return network, _train(members, splits, data, recipe.resumed_effort, recipe.resumed, team)


def _splits(data: TrainingData, seen: float, recipe: EnsembleRecipe) -> list[Split]:
    """One split per fold of the steps after the share `seen`, or no splits if those steps are too few."""
    starts, first = data.segments.starts, seen * len(data.codes)
    steps, new = len(data.codes) - first, np.flatnonzero(starts >= first)
    folds = folds_at((starts[new] - first) / max(steps, 1)) % (FOLDS // 2 if steps < recipe.few_steps else FOLDS)
    if steps < recipe.least_steps or len(np.unique(folds)) < 2:
        return []
    return [(new[folds != fold], new[folds == fold]) for fold in np.unique(folds)]


def _train(
    members: list[Member], splits: list[Split], data: TrainingData, effort: float, recipe: DescentRecipe, team: Workers
) -> list[Trained]:
    def run(number: int, advance: Advance) -> Trained:
        return train_member(members[number], data, splits[number], effort, recipe, advance)

    return team.map_with_progress(run, range(len(members)), [1] * len(members))


def _promising(pilots: list[Trained], part: int, varied: bool, recipe: EnsembleRecipe) -> list[BaseModelName]:
    """The footing whose pilot gained more, if either gained. If `varied`, a close runner-up is kept too."""
    gains = np.array([own.gains[part].max() for own in pilots])
    head_start = recipe.head_start * pilots[0].held_steps
    ranks = np.where(gains > recipe.promise, gains - [head_start, 0], -np.inf)
    near = recipe.near * pilots[0].held_steps if varied else 0
    kept = np.isfinite(ranks) & (ranks >= ranks.max() - near)
    if varied and part == _CLASSES:
        kept[1] |= gains[1] > max(recipe.promise, recipe.slow_start * gains[0])
    return [base_model for base_model, own in zip(_BASE_MODELS, kept, strict=True) if own] or [None]


def _shares(trained: list[Trained], part: int, base_models: list[BaseModelName]) -> np.ndarray:
    """Among the members on these footings, in proportion to their training effort."""
    specs = [(own.member.spec.rate, own.member.spec.classes)[part] for own in trained]
    efforts = np.array(
        [own.effort * (spec in base_models and bool(spec)) for own, spec in zip(trained, specs, strict=True)]
    )
    return efforts / (efforts.sum() or 1)


def _trust(trained: list[Trained], part: int, base_models: list[BaseModelName], recipe: EnsembleRecipe) -> np.ndarray:
    """Each member's share of the mixture. All are 0 if the gain could be chance."""
    shares = _shares(trained, part, base_models)
    gains = sum(
        (own.gains[part] for own, share in zip(trained, shares, strict=True) if share), np.zeros(len(MIXTURE_WEIGHTS))
    )
    if gains.max() <= recipe.worth * np.count_nonzero(shares):
        return np.zeros(len(trained))
    return MIXTURE_WEIGHTS[gains.argmax()] * shares
