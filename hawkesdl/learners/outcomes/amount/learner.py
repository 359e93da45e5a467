"""Fit an amount: a constant mixture, then a linear fit and networks of the present, then those of the past too.

It reads more only where that clearly gains. Networks are judged on events that they did not see.
"""

from dataclasses import dataclass, replace
from functools import partial, reduce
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
from hawkesdl.learners.outcomes.amount.calendar import Calendar
from hawkesdl.learners.outcomes.amount.features import RECENT, AmountEncoder, FeatureRecipe, commonest, unlogged
from hawkesdl.learners.outcomes.amount.head import SAVED, WEIGHTS, AmountHead, Member, SavedAmount
from hawkesdl.learners.outcomes.amount.linear import fit_linear
from hawkesdl.learners.outcomes.amount.mixture import LOGISTIC, NORMAL, Mixture
from hawkesdl.learners.outcomes.amount.overlap import design_effects
from hawkesdl.learners.outcomes.amount.rounding import atoms_of, resolution_of, round_lots, stands_out
from hawkesdl.learners.outcomes.amount.scale import likely_scales
from hawkesdl.learners.outcomes.amount.tail import with_fitted_tail
from hawkesdl.learners.outcomes.kinds import latest
from hawkesdl.learners.specification import Specification
from hawkesdl.learners.training.density import FOLDS, fit_densities, gains_enough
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
    most_earlier_amounts: int = 100  # about as many inputs tell of those
    components: tuple[int, ...] = (300, 3000, 8000)  # events from which there are two more
    spike_width: float = 1e-3  # of the quartiles' distance, where values are not rounded
    least_label_spread: float = 0.3  # so that a rare class has no huge input
    width: int = 32
    pruning: float = 12  # nats that an input pays for each factor e in the squares of its weights...
    pruned_size: float = 0.05  # ...beyond these
    many_events: int = 20_000  # from which three members validate well enough
    hidden_share: float = 0.15  # of the events, which are learned again with the class unknown, and with the mark
    scale_sample: int = 4000
    scale_cost: float = 3  # in nats, of each step away from the plainest scale
    ensemble_gain: float = 1  # in standard errors: networks are judged one by one, and do better together
    least_gain: float = 1  # in nats
    needed_gain: float = 2  # in standard errors, for reading more


RECIPE = _Recipe()
DESCENT = DescentRecipe(0.02, 512, 40, decay=8, most_steps=1200, steps_per_root_row=4)


@dataclass(frozen=True, eq=False)
class _Candidate:
    """parameters, log_densities: of each event, by the member that was not trained on it, or NaN."""

    saved: SavedAmount
    members: nn.ModuleList
    spikes: np.ndarray
    parameters: np.ndarray
    log_densities: np.ndarray


@dataclass(frozen=True, eq=False)
class _Stage:
    """Features, with each event's inputs and moving spikes. overlapping: the values span a horizon."""

    features: FeatureRecipe
    inputs: np.ndarray
    moving: np.ndarray
    overlapping: bool = False

    @classmethod
    def of(cls, encoder: AmountEncoder, frame: pd.DataFrame, rows: np.ndarray, overlapping: bool) -> "_Stage":
        def both(past: Past, event: Event) -> np.ndarray:
            return np.concatenate([encoder.moving_spikes(past, event), encoder.inputs(past, event)])

        table, features = replayed(encoder, frame, rows, both), encoder.recipe
        spikes = features.moving_spikes
        return cls(features, table[:, spikes:], table[:, :spikes], overlapping)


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
    of_present = features.labels + sum(len(scaling.inputs) for scaling in features.scalings)
    of_past = RECIPE.most_earlier_amounts + (len(features.history.names) if features.history else 0)
    rows = rows[-latest(len(rows), RECIPE.most_values // (of_present + of_past), column.name) :]
    recipes = [features.without_past(), *([features] if features.history else [])]
    encoders = [AmountEncoder(recipe, reads, strict) for recipe in recipes]
    overlapping = bool(specification.model.known_after.get(column.name))
    stages = [_Stage.of(encoder, events.frame, rows, overlapping) for encoder in encoders]
    values, seed = values[rows], derive(specification.seed, "training", column.name)
    nothing = _Stage(FeatureRecipe(), *np.empty((2, len(values), 0)))
    with workers(specification.training.threads) as team:
        mixture = team.run(partial(_plan_mixture, values, resolution, stages[-1]))
        best = constant = team.run(partial(_linear, mixture, values, nothing))
        fitted = team.map_with_progress(partial(_candidates, mixture, values, seed), stages, [1] * len(stages))
    better = partial(_better, overlapping=overlapping)
    for candidates in fitted:
        of_stage = reduce(partial(better, standard_errors=-RECIPE.ensemble_gain), candidates)
        best = better(best, of_stage, RECIPE.needed_gain)
    large_sizes = np.unique(np.quantile(values, [0.9, 0.99, 1], method="inverted_cdf")).tolist()
    constant_mixture = with_fitted_tail(mixture, values, constant.parameters, constant.spikes)
    facts = {
        "mixture": with_fitted_tail(mixture, values, best.parameters, best.spikes),
        "constant": (constant_mixture, constant.saved.linear.intercepts),
        "large_sizes": tuple(large_sizes),
    }
    reads = reads if best.saved.centers else replace(reads, covariates=())
    return AmountHead(best.saved.model_copy(update=facts), best.members, reads, strict)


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
    numbers = {c.name: frame[c.name].to_numpy(float, na_value=np.nan) for c in reads.covariates if not c.levels}
    often_equal = partial(_often_equal, resolution)
    recipe = FeatureRecipe(
        types=commonest(classes.without_marks().counts(frame)),
        classes=commonest(classes.counts(frame)) if classes.marks else (),
        scalings=tuple(learn_scaling(frame[column.name]) for column in reads.covariates),
        copied=tuple(name for name in numbers if often_equal(values, numbers[name])),
        logged=tuple(name for name in numbers if often_equal(values, unlogged(numbers[name]))),
    )
    if not len(positive_gaps(frame["time"].to_numpy(), events.window_edges())):
        return recipe
    settings = HistorySettings(by="type" if events.observed.late_marks else None)
    past: dict[str, object] = {"history": plan_history(events, settings, classes, 1), "calendar": Calendar.of(events)}
    if not reads.outcomes[0].late:
        levels = np.array([NormalDist().cdf(score) for score in np.linspace(-3, 3, 25)])
        knots, ordered = np.unique([known.min(), *np.quantile(known, levels), known.max()]), np.sort(known)
        ranks = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / (2 * len(known))
        past |= {"knots": tuple(knots.tolist()), "scores": tuple(map(NormalDist().inv_cdf, ranks.tolist()))}
        past["repeats"] = any(often_equal(known[lag:], known[:-lag]) for lag in range(1, RECENT + 1))
    return recipe.model_copy(update=past)


def _often_equal(resolution: float, values: np.ndarray, others: np.ndarray) -> bool:
    """Beyond what their own frequencies explain."""
    shuffled = np.random.default_rng(0).permutation(others)
    hits, by_chance = (np.isclose(values, some, 1e-6, resolution / 100).sum() for some in (others, shuffled))
    return stands_out(int(hits), len(values), (by_chance + 1) / (len(values) + 2))


def _plan_mixture(values: np.ndarray, resolution: float, stage: _Stage) -> Mixture:
    """Of the likely scales, it has the one on which a linear fit does best."""
    lots = round_lots(values, resolution)
    atoms = atoms_of(values, resolution, lots)
    cell = resolution or RECIPE.spike_width * float(np.ptp(np.quantile(np.unique(values), [0.25, 0.75])))
    smooth = ~np.isin(values, atoms)
    if not resolution:
        smooth &= ~(values[:, None] == stage.moving).any(1)
    if len(np.unique(values[smooth])) < RECIPE.least_events:
        smooth = (values != 0) | bool(resolution)
    pairs = 1 + int(np.searchsorted(RECIPE.components, smooth.sum()))
    mixtures = [
        Mixture(
            scale=scale,
            resolution=resolution,
            cell=cell,
            lots=(*[resolution] * 2 * pairs, *np.repeat(lots, 2).tolist()),
            tails=(NORMAL, LOGISTIC) * (pairs + len(lots)),
            atoms=tuple(atoms),
            outside=0.5 / (len(values) + 1),
        )
        for scale in likely_scales(values[smooth], np.nan_to_num(stage.inputs[smooth]), resolution, values)
    ]
    if len(mixtures) == 1:
        return mixtures[0]
    step = 1 + len(values) // RECIPE.scale_sample
    sample = replace(stage, inputs=stage.inputs[::step], moving=stage.moving[::step])
    totals = [_linear(mixture, values[::step], sample).log_densities.sum() for mixture in mixtures]
    return mixtures[int(np.argmax(totals - RECIPE.scale_cost * np.arange(len(totals))))]


def _linear(mixture: Mixture, values: np.ndarray, stage: _Stage) -> _Candidate:
    known = pd.DataFrame(stage.inputs)
    centers, spreads = known.mean().fillna(0), known.std().fillna(0).replace(0, 1)
    spreads = np.maximum(spreads, RECIPE.least_label_spread * (known.columns < stage.features.labels))
    saved = SavedAmount(mixture=mixture, features=stage.features, centers=tuple(centers), spreads=tuple(spreads))
    inputs, spikes = saved.standardised(stage.inputs), saved.spikes(stage.moving)
    targets = mixture.targets(values, spikes)
    linear = fit_linear(mixture, values, inputs, stage.features.labels, targets, stage.overlapping)
    parameters = torch.tensor(linear.parameters(inputs)).float()
    log_densities = mixture.log_densities(parameters, torch.tensor(targets).float()).numpy()
    log_densities = log_densities - linear.optimism / len(values)
    return _Candidate(
        saved.model_copy(update={"linear": linear}), nn.ModuleList(), spikes, parameters.numpy(), log_densities
    )


def _with_fits_without_labels(saved: SavedAmount, values: np.ndarray, stage: _Stage) -> SavedAmount:
    """Where the class is not known, the other inputs must also tell which it is likely to be."""
    inputs, targets = saved.standardised(stage.inputs), saved.mixture.targets(values, saved.spikes(stage.moving))
    linear, fits = saved.linear, []
    for hidden in stage.features.hidden_labels:
        inputs[:, hidden] = 0
        if linear.reads_any(hidden):
            linear = fit_linear(saved.mixture, values, inputs, hidden.start, targets, stage.overlapping, hidden=True)
        fits.append(linear)
    return saved.model_copy(update={"without_labels": tuple(fits)})


def _candidates(mixture: Mixture, values: np.ndarray, seed: int, stage: _Stage, advance: Advance) -> list[_Candidate]:
    """The linear fit of the stage's inputs, and then networks that add to it."""
    base = _linear(mixture, values, stage)
    base = replace(base, saved=_with_fits_without_labels(base.saved, values, stage))
    if len(values) < RECIPE.least_for_network or not stage.inputs.shape[1]:
        return [base]
    saved = base.saved.model_copy(
        update={"members": FOLDS if len(values) < RECIPE.many_events else 3, "width": RECIPE.width}
    )
    size = len(saved.linear.intercepts)

    def log_density(outputs: Tensor, given: Tensor) -> Tensor:
        """given: the linear fit's parameters, and then the targets."""
        return mixture.log_densities(outputs + given[..., :size], given[..., size:])

    rows, inputs, parameters = _with_hidden_labels(saved.standardised(stage.inputs), saved, seed)
    targets = mixture.targets(values, base.spikes).astype(np.float32)
    given = np.hstack([parameters, targets[rows]], dtype=np.float32)
    folds = folds_at(np.arange(len(values)) / len(values)) % FOLDS
    with seeded(seed, torch.device("cpu")):
        members = saved.network()
        fit_densities(list(members), log_density, inputs, given, folds[rows], DESCENT, seed, advance, _pruning)
    fitted, log_densities = np.full_like(base.parameters, np.nan), np.full(len(values), np.nan)
    for fold, member in enumerate(members):
        unseen = np.flatnonzero(folds == fold)
        outputs = member(torch.tensor(inputs[unseen]))
        fitted[unseen] = base.parameters[unseen] + outputs.numpy()
        log_densities[unseen] = log_density(outputs, torch.tensor(given[unseen]))
    return [base, _Candidate(saved, members, base.spikes, fitted, log_densities - saved.linear.optimism / len(values))]


def _pruning(member: Member) -> Tensor:
    """A useless input pays much for its small weights, and a useful one little more for large ones."""
    return RECIPE.pruning * (member.input_sizes() / RECIPE.pruned_size).log1p().sum()


def _with_hidden_labels(inputs: np.ndarray, saved: SavedAmount, seed: int) -> tuple[np.ndarray, ...]:
    """The rows to train on, their inputs and their linear parameters.

    Some come again with no mark, or no class, as a stream may ask.
    """
    rng = np.random.default_rng(seed)
    rows, parts, parameters = [np.arange(len(inputs))], [inputs], [saved.linear.parameters(inputs)]
    for hidden, linear in zip(saved.features.hidden_labels, saved.without_labels, strict=True):
        rows.append(np.flatnonzero(rng.random(len(inputs)) < RECIPE.hidden_share))
        parts.append(inputs[rows[-1]])
        parts[-1][:, hidden] = 0
        parameters.append(linear.parameters(parts[-1]))
    return np.concatenate(rows), np.concatenate(parts), np.concatenate(parameters)


def _better(simpler: _Candidate, other: _Candidate, standard_errors: float, overlapping: bool) -> _Candidate:
    if overlapping:
        differences = other.log_densities - simpler.log_densities
        standard_errors *= float(np.sqrt(design_effects(differences[~np.isnan(differences)])))
    gains = gains_enough(other.log_densities, simpler.log_densities, RECIPE.least_gain, standard_errors)
    return other if gains else simpler
