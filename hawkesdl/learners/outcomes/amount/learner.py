"""Fit an amount: a constant mixture, then a linear fit and networks of the present, then those of the past too.

Each is kept only if it clearly beats the best before it. Networks are judged on events that they did not see.
"""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from hawkesdl.errors import DataError
from hawkesdl.events.clock import positive_gaps
from hawkesdl.events.history import plan_history
from hawkesdl.events.settings import HistorySettings
from hawkesdl.events.table import EventTable
from hawkesdl.learners.outcomes.amount.features import RECENT, AmountEncoder, FeatureRecipe, commonest
from hawkesdl.learners.outcomes.amount.head import SAVED, WEIGHTS, AmountHead, SavedAmount
from hawkesdl.learners.outcomes.amount.linear import fit_linear, with_linear_part
from hawkesdl.learners.outcomes.amount.mixture import LOGISTIC, NORMAL, Mixture
from hawkesdl.learners.outcomes.amount.rounding import atoms_of, resolution_of, round_lots, stands_out
from hawkesdl.learners.outcomes.amount.scale import choose_scale
from hawkesdl.learners.specification import Specification
from hawkesdl.learners.training.density import FOLDS, fit_densities
from hawkesdl.learners.training.recipe import DescentRecipe
from hawkesdl.learners.training.scaling import learn_scaling
from hawkesdl.learners.training.workers import seeded, workers
from hawkesdl.models.forward.columns import as_floats
from hawkesdl.models.forward.interface import Reads
from hawkesdl.models.forward.replay import replayed
from hawkesdl.models.rows import folds_at
from hawkesdl.models.step import Event, Past
from hawkesdl.progress import Advance
from hawkesdl.seeds import derive


@dataclass(frozen=True)
class _Recipe:
    least_events: int = 10
    least_for_network: int = 500
    most_values: int = 2**25  # of the inputs, so a long table gives only its latest events
    components: tuple[int, ...] = (300, 3000)  # events from which there are two more
    spike_width: float = 1e-3  # of the quartiles' distance, where values are not rounded
    least_label_spread: float = 0.3  # so that a rare class has no huge input
    width: int = 32
    many_events: int = 20_000  # from which three members validate well enough
    hidden_share: float = 0.15  # of the events, which are learned again with the class unknown, and with the mark
    needed_gain: float = 2  # in standard errors


RECIPE = _Recipe()
DESCENT = DescentRecipe(0.01, 512, 40, decay=10, most_steps=1200, steps_per_root_row=4)


@dataclass(frozen=True, eq=False)
class _Candidate:
    """log_densities: of each event, by the member that was not trained on it, or NaN."""

    saved: SavedAmount
    members: nn.ModuleList
    log_densities: np.ndarray


@dataclass(frozen=True, eq=False)
class _Stage:
    """Features, with each event's inputs and moving spikes."""

    features: FeatureRecipe
    inputs: np.ndarray
    moving: np.ndarray

    @classmethod
    def of(cls, encoder: AmountEncoder, frame: pd.DataFrame, rows: np.ndarray) -> "_Stage":
        def both(past: Past, event: Event) -> np.ndarray:
            return np.concatenate([encoder.moving_spikes(past, event), encoder.inputs(past, event)])

        table, features = replayed(encoder, frame, rows, both), encoder.recipe
        spikes = len(features.copied) + RECENT * features.repeats
        return cls(features, table[:, spikes:], table[:, :spikes])


def fit(events: EventTable, reads: Reads, strict: bool, specification: Specification) -> AmountHead:
    (column,) = reads.outcomes
    values = as_floats(reads.outcomes, events.frame)[:, 0]
    rows = np.arange(len(values)) if events.chronology is None else events.chronology
    rows = rows[~np.isnan(values[rows]) & _known_in_time(events, specification, column.name)[rows]]
    if len(rows) < RECIPE.least_events or not np.ptp(values[rows]):
        raise DataError(
            f"{column.name} has {len(rows):,} values in the training events, and {len(np.unique(values[rows]))} that "
            f"differ. An amount needs at least {RECIPE.least_events}, not all alike. Add events, or leave it out."
        )
    resolution = resolution_of(values[rows])
    features = _plan_features(events, reads, values, resolution)
    most_inputs = len(features.types + features.classes) + sum(len(scaling.inputs) for scaling in features.scalings)
    rows = rows[-RECIPE.most_values // (most_inputs + 100 + len(features.history.names if features.history else ())) :]
    recipes = [features.without_past(), *([features] if features.history else [])]
    encoders = [AmountEncoder(recipe, reads, strict) for recipe in recipes]
    stages = [_Stage.of(encoder, events.frame, rows) for encoder in encoders]
    values, seed = values[rows], derive(specification.seed, "training", column.name)
    mixture = _plan_mixture(values, resolution, stages[0].inputs, stages[-1].moving)
    with workers(1) as team:
        constant = team.run(partial(_constant, mixture, values))
        fit_stage = partial(_candidates, constant.saved, values, seed)
        fitted = team.map_with_progress(fit_stage, stages, [1] * len(stages))
    best = constant
    for candidate in chain(*fitted):
        best = candidate if _beats(candidate, best) else best
    return AmountHead(best.saved, best.members, reads, strict)


def load(folder: Path, reads: Reads, strict: bool) -> AmountHead:
    saved = SavedAmount.model_validate_json((folder / SAVED).read_bytes())
    with seeded(0, torch.device("cpu")):
        members = saved.network().eval()
    members.load_state_dict(load_file(folder / WEIGHTS))
    return AmountHead(saved, members, reads, strict)


def _known_in_time(events: EventTable, specification: Specification, name: str) -> np.ndarray:
    """A value that is known only after the end of its window may tell of the held-out events."""
    delay = specification.model.known_after.get(name, 0)
    ends = events.windows["end"].to_numpy(float)[events.window_positions()]
    return events.frame["time"].to_numpy() + delay <= ends if delay else np.ones(len(events), bool)


def _plan_features(events: EventTable, reads: Reads, values: np.ndarray, resolution: float) -> FeatureRecipe:
    frame, classes, known = events.frame, reads.classes, values[~np.isnan(values)]
    numbers = [column.name for column in reads.covariates if not column.levels]
    recipe = FeatureRecipe(
        types=commonest(classes.without_marks().counts(frame)),
        classes=commonest(classes.counts(frame)) if classes.marks else (),
        scalings=tuple(learn_scaling(frame[column.name]) for column in reads.covariates),
        copied=tuple(name for name in numbers if _often_equal(values, frame[name].to_numpy(float, na_value=np.nan))),
    )
    if not len(positive_gaps(frame["time"].to_numpy(), events.window_edges())):
        return recipe
    settings = HistorySettings(by="type" if events.observed.late_marks else None)
    past: dict[str, object] = {"history": plan_history(events, settings, classes, 1)}
    if not reads.outcomes[0].late:
        levels = np.array([NormalDist().cdf(score) for score in np.linspace(-3, 3, 25)])
        knots, ordered = np.unique([known.min(), *np.quantile(known, levels), known.max()]), np.sort(known)
        ranks = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / (2 * len(known))
        past |= {"knots": tuple(knots.tolist()), "scores": tuple(map(NormalDist().inv_cdf, ranks.tolist()))}
        past["repeats"] = any(_often_equal(known[lag:], known[:-lag]) for lag in range(1, RECENT + 1))
    return recipe.model_copy(update=past)


def _often_equal(values: np.ndarray, others: np.ndarray) -> bool:
    """Beyond what their own frequencies explain."""
    by_chance = np.count_nonzero(values == np.random.default_rng(0).permutation(others)) + 1
    return stands_out(int(np.count_nonzero(values == others)), len(values), by_chance / (len(values) + 2))


def _plan_mixture(values: np.ndarray, resolution: float, inputs: np.ndarray, moving: np.ndarray) -> Mixture:
    lots = round_lots(values, resolution)
    atoms = atoms_of(values, resolution, lots)
    cell = resolution or RECIPE.spike_width * float(np.ptp(np.quantile(np.unique(values), [0.25, 0.75])))
    smooth = ~np.isin(values, atoms)
    if not resolution:
        smooth &= ~(values[:, None] == moving).any(1)
    if len(np.unique(values[smooth])) < RECIPE.least_events:
        smooth = (values != 0) | bool(resolution)
    scale = choose_scale(values[smooth], np.nan_to_num(inputs[smooth]), resolution, values)
    pairs = 1 + int(np.searchsorted(RECIPE.components, smooth.sum()))
    return Mixture(
        scale=scale,
        resolution=resolution,
        cell=cell,
        lots=(*[resolution] * 2 * pairs, *np.repeat(lots, 2).tolist()),
        tails=(NORMAL, LOGISTIC) * (pairs + len(lots)),
        atoms=tuple(atoms),
        outside=0.5 / (len(values) + 1),
    )


def _constant(mixture: Mixture, values: np.ndarray) -> _Candidate:
    nothing, large_sizes = np.empty((len(values), 0)), np.quantile(values, [0.9, 0.99, 1], method="inverted_cdf")
    spikes = np.broadcast_to(mixture.atoms, (len(values), len(mixture.atoms)))
    with torch.inference_mode(False):
        targets = torch.tensor(mixture.targets(values, spikes), dtype=torch.float32)
        parameters, _ = fit_linear(mixture, values, nothing, targets)
    saved = SavedAmount(
        mixture=mixture,
        constant=parameters.tolist(),
        intercepts=parameters.tolist(),
        large_sizes=np.unique(large_sizes).tolist(),
    )
    return _Candidate(saved, nn.ModuleList(), mixture.log_densities(parameters, targets).numpy())


def _candidates(
    constant: SavedAmount, values: np.ndarray, seed: int, stage: _Stage, advance: Advance
) -> list[_Candidate]:
    """The linear fit of the stage's inputs, and then networks that add to it."""
    if not stage.inputs.shape[1]:
        return []
    features, mixture, known = stage.features, constant.mixture, pd.DataFrame(stage.inputs)
    is_label = np.arange(known.shape[1]) < len(features.types + features.classes)
    spreads = np.maximum(known.std().fillna(0).replace(0, 1), RECIPE.least_label_spread * is_label)
    saved = constant.model_copy(
        update={"features": features, "centers": tuple(known.mean().fillna(0)), "spreads": tuple(spreads)}
    )
    inputs, targets = (
        saved.standardised(stage.inputs),
        mixture.targets(values, saved.spikes(stage.moving)).astype(np.float32),
    )
    with seeded(seed, torch.device("cpu")), torch.no_grad():
        intercepts, slopes = fit_linear(mixture, values, inputs, torch.tensor(targets))
        saved = saved.model_copy(
            update={"intercepts": tuple(intercepts.tolist()), "slopes": tuple(map(tuple, slopes.tolist()))}
        )

        def log_density(outputs: Tensor, given: Tensor) -> Tensor:
            """given: the linear fit's shift and stretch, and then the targets."""
            return mixture.log_densities(with_linear_part(outputs + intercepts, given[..., :2]), given[..., 2:])

        def given(rows: np.ndarray, read: np.ndarray) -> np.ndarray:
            return np.hstack([read @ slopes.numpy(), targets[rows]])

        every = torch.tensor(given(np.arange(len(values)), inputs))
        optimism = np.count_nonzero(slopes) / len(values)  # of a score on the events that chose the slopes
        linear = _Candidate(saved, nn.ModuleList(), log_density(torch.zeros(1), every).numpy() - optimism)
        if len(values) < RECIPE.least_for_network:
            return [linear]
        saved = saved.model_copy(
            update={"members": FOLDS if len(values) < RECIPE.many_events else 3, "width": RECIPE.width}
        )
        members, folds = saved.network(), folds_at(np.arange(len(values)) / len(values)) % FOLDS
        rows, read = _with_hidden_labels(inputs, features, seed)
        fit_densities(list(members), log_density, read, given(rows, read), folds[rows], DESCENT, seed, advance)
        log_densities = np.full(len(values), np.nan)
        for fold, member in enumerate(members):
            log_densities[folds == fold] = log_density(
                member(torch.tensor(inputs[folds == fold])), every[folds == fold]
            )
    return [linear, _Candidate(saved, members, log_densities - optimism)]


def _with_hidden_labels(inputs: np.ndarray, features: FeatureRecipe, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on, and their inputs. Some come again with no class, or no mark, as a stream may ask."""
    types, labels, rng = len(features.types), len(features.types + features.classes), np.random.default_rng(seed)
    rows, parts = [np.arange(len(inputs))], [inputs]
    for first in {0, types} - {labels}:
        rows.append(np.flatnonzero(rng.random(len(inputs)) < RECIPE.hidden_share))
        parts.append(inputs[rows[-1]])
        parts[-1][:, first:labels] = 0
    return np.concatenate(rows), np.concatenate(parts)


def _beats(candidate: _Candidate, best: _Candidate) -> bool:
    gains = candidate.log_densities - best.log_densities
    gains = gains[~np.isnan(gains)]
    return bool(gains.sum() > max(1, RECIPE.needed_gain * gains.std() * np.sqrt(len(gains))))
