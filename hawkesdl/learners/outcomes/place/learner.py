"""Fit a place: by the background alone, then given the class and the covariates, and then given earlier events too.

Each is kept only if it clearly beats the best before it. An event never meets the kernels of its own period.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from hawkesdl.errors import DataError
from hawkesdl.events.clock import positive_gaps
from hawkesdl.events.table import EventTable
from hawkesdl.learners.outcomes.amount.features import commonest
from hawkesdl.learners.outcomes.kinds import latest
from hawkesdl.learners.outcomes.place.background import SMOOTHINGS, Background, background_of
from hawkesdl.learners.outcomes.place.features import PlaceEncoder, PlaceFeatures
from hawkesdl.learners.outcomes.place.head import NormalLaw, PlaceHead, SavedPlace, even_terms, with_sizes
from hawkesdl.learners.outcomes.place.network import WIDE, first_weights, layer_logits, slot_logits, smoothings_of
from hawkesdl.learners.outcomes.place.surface import Surface, bounded, surface_of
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

load = PlaceHead.load

_ROWS_IN_CACHE = 128


@dataclass(frozen=True)
class _Recipe:
    least_events: int = 20
    most_events: int = 20_000  # the latest
    many_events: int = 1000  # from which one member validates well enough
    tiers: tuple[tuple[int, int], ...] = ((64, 1), (64, 2), (64, 8), (32, 32))
    copy_correlation: float = 0.999
    needed_gain: tuple[float, float] = (1, 2)  # in nats, plus standard errors
    periods: int = 5
    passes: int = 1000
    prior_events: float = 0.2
    widths: int = 7  # of the kernels at an earlier event
    most_labels: int = 8  # classes that each have a background of their own
    least_label_spread: float = 0.3  # so that a rare class has no huge input
    wider: float = 3  # than the events' spread, is the widest law
    beyond_map: float = 0.001  # of the training events, at each side


RECIPE = _Recipe()
DESCENT = DescentRecipe(0.03, 256, 30, decay=3, most_steps=200, steps_per_root_row=5, most_patiences=0)


@dataclass(frozen=True, eq=False)
class _Candidate:
    """tables: a row for each event, of what `_Member` reads."""

    saved: SavedPlace
    weights: dict[str, np.ndarray]
    tables: dict[str, Tensor]


class _Member(nn.Module):
    """From the numbers of some events to their log densities."""

    def __init__(self, candidate: _Candidate, background: Background) -> None:
        super().__init__()
        self.tables, self.background, self.surface = candidate.tables, background, candidate.saved.surface
        self.weights = nn.ParameterDict({name: _single(value) for name, value in candidate.weights.items()})
        self.unit = candidate.saved.features.length

    def forward(self, numbers: Tensor) -> Tensor:
        return torch.cat([self._log_densities(piece) for piece in numbers.split(_ROWS_IN_CACHE)])

    def _log_densities(self, numbers: Tensor) -> Tensor:
        rows = {name: table[numbers[:, 0].long()] for name, table in self.tables.items()}
        weights: Any = self.weights
        logits = rows["log_shares"] + layer_logits(weights, self.background, rows["present"], torch.tanh)
        total, joint = _log_sum(logits), _log_sum(logits + rows["log_densities"])
        if "earlier" in rows:
            context = torch.cat([rows["present"], rows["pace"]], 1)
            logits = slot_logits(weights, context, rows["earlier"], torch.tanh) + rows["log_priors"][..., None]
            total = torch.logaddexp(total, _log_sum(logits.flatten(1)))
            joint = torch.logaddexp(joint, _log_sum((logits + self._log_kernels(rows)).flatten(1)))
        return (joint - total)[:, None]

    def log_lengths(self) -> Tensor:
        """Of the kernels that are not repeats. None is narrower than half a cell, lest it be a spike."""
        least = 0.5 * (self.surface.cells * [self.surface.aspect, 1]).max() / self.unit
        return torch.logaddexp(2 * self.weights["log_lengths"], torch.tensor(2 * math.log(least))) / 2

    def _log_kernels(self, rows: dict[str, Tensor]) -> Tensor:
        """Rounding adds about a twelfth of a cell's area to a kernel's variance."""
        blur = self.surface.cells.prod() * self.surface.aspect / self.unit**2 / 12
        variances = (2 * self.log_lengths()).exp() + blur
        logs = (
            rows["log_units"][..., None]
            - (2 * math.pi * variances).log()
            - rows["squares"][..., None] / (2 * variances)
        )
        return torch.cat([rows["log_repeats"][..., None], logs[..., 1:]], 2) if self.surface.repeats else logs


def fit(events: EventTable, reads: Reads, strict: bool, specification: Specification) -> PlaceHead:
    values, rows = _training_places(events, reads)
    _check_no_copy(events, reads, values, rows)
    surface, seed = surface_of(reads.outcomes, values), derive(specification.seed, "training", "place")
    places, table = surface.offsets(values), _Table(events.frame, rows, surface, reads, strict)
    features, present = table.present(_plan_features(events, reads, specification, surface.points(places)))
    labels = reads.classes.codes(events.frame)[rows] * (len(reads.classes) <= RECIPE.most_labels)
    by_region = bool(features.scalings) or len(reads.classes) > RECIPE.most_labels
    background, sources = background_of(surface, places, labels, by_region, seed)
    layers = _of_layers(background, surface, places, sources)

    def candidate(features: PlaceFeatures) -> _Candidate:
        inputs = present[:, : len(features.centers)]
        laws = _wide_laws(surface, places, inputs)
        tables = _with_wide_laws(layers, surface, places, laws, inputs, features.length) | {"present": inputs}
        tables |= table.past(features) if features.tiers else {}
        earlier, pace = (tables[name].shape[-1] if name in tables else 0 for name in ("earlier", "pace"))
        lengths = _first_lengths(tables["squares"]) if earlier else np.empty(0)
        weights = first_weights(background, inputs.shape[1], earlier, pace, lengths, np.random.default_rng(seed))
        weights["smoothings"] = _smoothing_logits(background, tables["log_shares"], tables["log_densities"])
        saved = SavedPlace(surface=surface, features=features, laws=laws, extent=_extent(surface, places))
        return _Candidate(saved, weights, {name: _single(part) for name, part in tables.items()})

    stages = [PlaceFeatures(length=features.length)]
    if features.centers:
        stages.append(features.model_copy(update={"tiers": (), "sizes": ()}))
    if features.tiers:
        stages.append(features)
    candidates = list(map(candidate, stages))
    with workers(1) as team:
        costs = [10 if candidate.saved.features.tiers else 1 for candidate in candidates]
        trained = team.map_with_progress(partial(_trained, background, seed), candidates, costs)
    best = 0
    for position, (_, log_densities) in enumerate(trained):
        if gains_enough(log_densities, trained[best][1], *RECIPE.needed_gain):
            best = position
    reads = reads if candidates[best].saved.features.scalings else replace(reads, covariates=())
    return PlaceHead(candidates[best].saved, background, trained[best][0], reads, strict)


@dataclass(frozen=True, eq=False)
class _Table:
    """The encoder's inputs at these rows of the events."""

    frame: pd.DataFrame
    rows: np.ndarray
    surface: Surface
    reads: Reads
    strict: bool

    def present(self, features: PlaceFeatures) -> tuple[PlaceFeatures, np.ndarray]:
        """And the features, with the centers and spreads of these inputs."""
        if not (features.types or features.classes or any(scaling.inputs for scaling in features.scalings)):
            return features, np.empty((len(self.rows), 0))
        encoder = self._encoder(features.model_copy(update={"tiers": ()}))
        inputs = replayed(encoder, self.frame, self.rows, lambda past, event: encoder.present(event))
        known, is_label = pd.DataFrame(inputs), np.arange(inputs.shape[1]) < len(features.types + features.classes)
        spreads = np.maximum(known.std().fillna(0).replace(0, 1), RECIPE.least_label_spread * is_label)
        features = features.model_copy(update={"centers": tuple(known.mean().fillna(0)), "spreads": tuple(spreads)})
        return features, self._encoder(features).standardised(inputs)

    def past(self, features: PlaceFeatures) -> dict[str, np.ndarray]:
        """Lengths are in units of `features.length`, which keeps them within the range of float32."""
        encoder, surface, shapes = self._encoder(features), self.surface, dict[str, tuple[int, ...]]()

        def described(kept: Past, event: Event) -> np.ndarray:
            place = surface.offsets(event.outcomes[:2])
            steps = zip(surface.axes, place, kept.places, strict=True)
            is_repeat = np.minimum(*(abs(axis.nearest(new - old)) < axis.cell / 2 for axis, new, old in steps))
            parts = {
                "pace": encoder.pace(kept, event),
                "earlier": encoder.earlier(kept, event),
                "log_priors": encoder.log_priors(kept),
                "squares": (surface.squared_distances(place, kept.places) / features.length**2).clip(0, 1e12),
                "log_units": np.log(math.prod(surface.units(kept.places)) + 0 * kept.times),
                "log_repeats": np.where(is_repeat, -np.log(surface.cells / features.length).sum(), -200),
            }
            shapes.update({name: part.shape for name, part in parts.items()})
            return np.concatenate([part.reshape(-1) for part in parts.values()])

        table = replayed(encoder, self.frame, self.rows, described)
        parts = np.hsplit(table, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
        return {name: part.reshape(-1, *shapes[name]) for name, part in zip(shapes, parts, strict=True)}

    def _encoder(self, features: PlaceFeatures) -> PlaceEncoder:
        return PlaceEncoder(features, self.surface, with_sizes(self.reads, features), self.strict)


def _training_places(events: EventTable, reads: Reads) -> tuple[np.ndarray, np.ndarray]:
    """As (2, events) in the order of time, and their rows."""
    values = as_floats(bounded(reads.outcomes), events.frame)
    rows = np.arange(len(values)) if events.chronology is None else events.chronology
    rows = rows[~np.isnan(values[rows]).any(1)]
    rows = rows[-latest(len(rows), RECIPE.most_events, "the place") :]
    if len(rows) < RECIPE.least_events or not np.ptp(values[rows], axis=0).all():
        names = " and ".join(column.name for column in reads.outcomes)
        raise DataError(
            f"{len(rows):,} training events have both {names}. A place needs at least {RECIPE.least_events}, which "
            "differ in both. Add events, or model a single coordinate with --amount."
        )
    return values[rows].T, rows


def _check_no_copy(events: EventTable, reads: Reads, values: np.ndarray, rows: np.ndarray) -> None:
    """Catalogues often give the place twice, in degrees and in km. What a simulation or an ingest lists is sound."""
    names = [c.name for c in reads.covariates if not c.levels and c.name not in (events.type_covariates or ())]
    numbers = events.frame[names].iloc[rows].astype(float).reset_index(drop=True)
    for column, coordinate in zip(reads.outcomes, values, strict=True):
        with np.errstate(divide="ignore", invalid="ignore"):
            likeness = numbers.corrwith(pd.Series(coordinate)).abs()
        if copies := list(likeness.index[likeness > RECIPE.copy_correlation]):
            raise DataError(
                f"The covariate {copies[0]!r} all but equals {column.name}, so it would give the place away. "
                "List it, and any other copy of the place, in model.ignored_columns."
            )


def _plan_features(events: EventTable, reads: Reads, specification: Specification, points: np.ndarray) -> PlaceFeatures:
    frame, classes, model = events.frame, reads.classes, specification.model
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
    features = PlaceFeatures(
        types=commonest(classes.without_marks().counts(frame)),
        classes=commonest(classes.counts(frame)) if classes.marks else (),
        scalings=tuple(learn_scaling(frame[column.name]) for column in reads.covariates),
        length=np.quantile(steps[steps > 0], 0.25),
    )
    waits = positive_gaps(frame["time"].to_numpy(), events.window_edges())
    if not len(waits) or any(column.late for column in reads.outcomes):
        return features
    at_once = filter(model.is_known_at_once, model.amounts)
    names = dict.fromkeys([*(model.outcomes or ()), *specification.weights, *at_once])
    sizes = [
        learn_scaling(frame[name])
        for name in names
        if frame[name].dtype.kind in "iuf" and name not in (model.place or ())
    ]
    tiers = _tiers(int(np.diff(events.window_edges()).max()))
    return features.model_copy(update={"tiers": tiers, "sizes": tuple(sizes), "wait": float(np.median(waits))})


def _tiers(longest: int) -> tuple[tuple[int, int], ...]:
    """Those that the longest window fills for most of its length."""
    reaches = np.cumsum([slots * stride for slots, stride in RECIPE.tiers])
    return RECIPE.tiers[: 1 + np.count_nonzero(2 * reaches[1:] < longest)]


def _of_layers(
    background: Background, surface: Surface, places: np.ndarray, sources: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each layer's share, and its chance of each event's cell, both without the kernels of the event's period.

    Periods are long, since later events will not have their near past in the background either.
    """
    count, total = len(places[0]), background.shares().sum()
    shares, chances = np.zeros((2, count, len(background.groups)))
    for rows in np.array_split(np.arange(count), RECIPE.periods):
        kept = (sources < rows[0]) | (sources > rows[-1])
        shares[rows] = background.shares(kept) * total / background.shares(kept).sum()
        chances[rows] = background.terms(surface, places[:, rows], kept)[-1]
    return shares, chances


def _wide_laws(surface: Surface, places: np.ndarray, inputs: np.ndarray) -> tuple[NormalLaw, NormalLaw]:
    """The first keeps its slopes only if they pay for their number, by the Bayesian information criterion."""
    center, least, count = places.mean(1), surface.cells / 2, len(inputs)
    slopes, _, rank, _ = np.linalg.lstsq(inputs, places.T - center, rcond=1e-6)
    spreads, left = (np.maximum(part.std(0), least) for part in (places.T, places.T - inputs @ slopes))
    first = NormalLaw(center=tuple(center), widths=tuple(surface.capped(spreads)))
    if 0 < 2 * rank < count and count * np.log(spreads / left).sum() > rank * np.log(count):
        widths = surface.capped(left * np.sqrt((count + rank) / (count - rank)))
        first = NormalLaw(center=tuple(center), widths=tuple(widths), slopes=tuple(map(tuple, slopes)))
    return first, NormalLaw(center=tuple(center), widths=tuple(surface.capped(RECIPE.wider * spreads)))


def _with_wide_laws(
    layers: tuple[np.ndarray, np.ndarray],
    surface: Surface,
    places: np.ndarray,
    laws: tuple[NormalLaw, NormalLaw],
    inputs: np.ndarray,
    length: float,
) -> dict[str, np.ndarray]:
    normal = [surface.terms(places, law.centers(inputs).T, law.widths)[-1] for law in laws]
    chances = np.column_stack([layers[1], *normal, even_terms(surface, places)[-1]])
    shares = np.hstack([layers[0], np.ones((len(inputs), WIDE))])
    logs = np.log(chances.clip(1e-300)) - np.log(surface.cells / length).sum()
    return {"log_shares": np.log(shares.clip(1e-80)), "log_densities": logs.clip(-40)}


def _smoothing_logits(background: Background, log_shares: np.ndarray, log_densities: np.ndarray) -> np.ndarray:
    """By expectation and maximisation, with a little of an event for each so that none is ruled out."""
    members = np.eye(SMOOTHINGS + WIDE)[smoothings_of(background)]
    shares, densities = np.exp(log_shares) @ members, np.exp(log_shares + log_densities) @ members
    weights, is_used = np.ones(SMOOTHINGS + WIDE), members.any(0)
    for _ in range(RECIPE.passes):
        events, expected = ((1 / (part @ weights)) @ part for part in (densities, shares))
        weights = np.where(is_used, (weights * events + RECIPE.prior_events) / expected.clip(1e-9), 0)
        weights /= (shares @ weights).mean()
    return np.log(weights.clip(1e-9))


def _first_lengths(squares: np.ndarray) -> np.ndarray:
    """From the nearest that earlier events come to their typical distance."""
    nearest = np.where(squares > 0, squares, np.inf).min(1)
    least = np.quantile(nearest[nearest < np.inf], 0.05) if (nearest < np.inf).any() else 0.01
    return np.sqrt(np.geomspace(least, max(np.median(squares) / 4, 4 * least), RECIPE.widths))


def _extent(surface: Surface, places: np.ndarray) -> Any:
    ends = np.quantile(places, [RECIPE.beyond_map, 1 - RECIPE.beyond_map], axis=1, method="nearest").T
    return tuple(
        (low - axis.cell / 2, high + axis.cell / 2) for axis, (low, high) in zip(surface.axes, ends, strict=True)
    )


def _trained(
    background: Background, seed: int, candidate: _Candidate, advance: Advance
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The weights, and each event's log density by the member that did not see it, or NaN.

    Members start alike and stay close, so the mean of their weights serves as one network.
    """
    count = len(candidate.tables["present"])
    folds = folds_at(np.arange(count) / count) % FOLDS
    numbers, log_densities = np.arange(len(folds), dtype=np.float32)[:, None], np.full(len(folds), np.nan)
    with seeded(seed, torch.device("cpu")), torch.no_grad():
        members = [_Member(candidate, background) for _ in range(FOLDS if len(folds) < RECIPE.many_events else 1)]
        recipe = replace(DESCENT, batch_rows=DESCENT.batch_rows // (4 if len(members) > 1 else 1))
        if len(candidate.weights) > 1:  # more than the smoothings, which are fitted already
            fit_densities(list(members), _first_output, numbers, numbers[:, :0], folds, recipe, seed, advance)
        for fold, member in enumerate(members):
            log_densities[folds == fold] = member(torch.tensor(numbers[folds == fold]))[:, 0]
        weights = {name: torch.stack([m.weights[name] for m in members]).mean(0).numpy() for name in candidate.weights}
        if "log_lengths" in weights:
            surface, unit = candidate.saved.surface, candidate.saved.features.length
            logs = torch.stack([member.log_lengths() for member in members]).mean(0).numpy() + math.log(unit)
            weights["log_lengths"] = np.append(math.log(surface.point), logs[1:]) if surface.repeats else logs
    return weights, log_densities


def _log_sum(logs: Tensor) -> Tensor:
    """Of each row. Most kernels are far away, and torch's `logsumexp` is slow on terms that underflow."""
    largest = logs.detach().amax(1, keepdim=True).clamp(min=-1e30)
    return (logs - largest).clamp(min=-60).exp().sum(1).log() + largest[:, 0]


def _first_output(outputs: Tensor, targets: Tensor) -> Tensor:
    return outputs[..., 0]


def _single(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
