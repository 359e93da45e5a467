"""Events to a Hawkes model: choose the baseline, search for the maximum likelihood, and allow for the clock."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable
from hawkesdl.learners.hawkes import background, shares
from hawkesdl.learners.hawkes.bias import without_bias
from hawkesdl.learners.hawkes.model import HawkesModel
from hawkesdl.learners.hawkes.sample import Sample
from hawkesdl.learners.hawkes.search import FASTEST, SLOWEST, Decay, Estimate, Search
from hawkesdl.learners.specification import Specification
from hawkesdl.models.baseline.choice import propose_baseline
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.settings import ModelSettings
from hawkesdl.notices import notify
from hawkesdl.progress import progress
from hawkesdl.seeds import stream

MAX_CLASSES = 50

_FINE = 0.02  # decay per tick, up to which under 1% of an event's children share its tick
_SIGNIFICANT = 4  # standard errors


def fit(events: EventTable, specification: Specification) -> HawkesModel:
    model = specification.model
    fitted = fit_hawkes(events, specification.classes, model.decay, model, specification.seed)
    for message in fitted.notices:
        notify(message)
    return fitted


def load(folder: Path, model: ModelSettings, device: str) -> HawkesModel:
    return HawkesModel.load(folder)


def fit_hawkes(
    events: EventTable,
    classes: Classes | None = None,
    decay: Decay = "auto",
    model: ModelSettings | None = None,
    seed: int = 0,
) -> HawkesModel:
    """`decay` is fitted for each `pair` of classes, or `shared` by all, or given. `auto` picks between them by BIC.

    model: its `baseline` and `period` are read.
    """
    classes, model = classes or Classes.of(events.frame), model or ModelSettings()
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"There are {len(classes):,} (type, mark) classes; a Hawkes fit has parameters for every pair of them, and "
            f"takes at most {MAX_CLASSES}. Group the types or marks, or use the network learner."
        )
    if decay not in ("auto", "shared", "pair") and (isinstance(decay, str) or not SLOWEST <= decay <= FASTEST):
        raise ConfigError(f"The decay {decay!r} must be auto, shared, pair, or a rate from {SLOWEST} to {FASTEST:g}.")
    search = Search(Sample.of(events, classes), decay)
    with progress("Fitting a Hawkes process", 2) as advance:
        baseline, sample, estimate = _with_best_baseline(events, search, model)
        advance(1)
        if _clock_matters(search, sample, estimate):
            estimate = search.tamed(sample, search.within_ticks(sample, estimate), True)
            estimate = without_bias(sample, estimate, stream(seed, "training", "bias"))
        else:
            estimate = _unfolded(sample, search.tamed(sample, estimate, False))
    return _model(classes, sample, estimate, baseline)


def _with_best_baseline(events: EventTable, search: Search, model: ModelSettings) -> tuple[Baseline, Sample, Estimate]:
    proposal = propose_baseline(events, model, False)
    if proposal is None:
        return Baseline(), search.sample, search.afresh(search.sample)
    baseline, sample, estimate = background.fit_with_baseline(search, proposal)
    if model.baseline != "auto":
        return baseline, sample, estimate
    constant = search.afresh(search.sample)
    if baseline.terms and background.beats_constant(search, baseline, sample, estimate, constant):
        return baseline.pruned(), sample, estimate
    return Baseline(), search.sample, constant


def _clock_matters(search: Search, sample: Sample, estimate: Estimate) -> bool:
    """Whether events excite others within their tick, given the `estimate` that only earlier ticks bear on.

    Beside excitation that is far slower than the clock, ties are taken for events that came together.
    """
    if not sample.tick:
        return False
    if (estimate.decays * sample.tick)[estimate.branchings > 0].max(initial=0) > _FINE:
        return True
    counted = sample.counts.sum()
    by_chance = counted + sample.duration / sample.tick * np.expm1(-counted * sample.tick / sample.duration)
    if search.ties < by_chance + _SIGNIFICANT * np.sqrt(1 + by_chance):
        return False
    return not search.shows_excitation(sample, estimate, background.dispersion(sample, estimate))


def _unfolded(sample: Sample, estimate: Estimate) -> Estimate:
    """On a fine clock, the effects of the background and of earlier ticks include the few children within a tick."""
    if not sample.tick:
        return estimate
    within, points = shares.within_tick(estimate.branchings, estimate.decays * sample.tick), estimate.points.copy()
    direct = np.eye(sample.size) - within
    points[:, 0] = np.maximum(direct @ (points[:, 0] * sample.mean_rates) / sample.mean_rates, points[:, 0] / 2)
    points[:, 1 : 1 + sample.size] = (within + direct @ estimate.branchings).clip(0) * (estimate.branchings > 0)
    return replace(estimate, points=points)


def _model(classes: Classes, sample: Sample, estimate: Estimate, baseline: Baseline) -> HawkesModel:
    own, decays = 1 + len(classes), estimate.decays
    errors = estimate.errors * np.column_stack([sample.mean_rates, np.ones_like(decays), decays])
    too_fast = (decays * sample.tick > shares.RESOLVED) & (estimate.structure != "fixed")
    errors[:, own:][too_fast] = np.nan
    return HawkesModel(  # type: ignore[call-arg]
        types=classes.types,
        marks=classes.marks,
        backgrounds=(estimate.points[:, 0] * sample.mean_rates).tolist(),
        branchings=estimate.branchings.tolist(),
        decays=decays.tolist(),
        decay_structure=estimate.structure,
        standard_errors=[[error if np.isfinite(error) else None for error in row] for row in errors.tolist()],
        training_log_likelihood=estimate.value,
        converged=estimate.converged,
        tick=sample.tick,
        background_baseline=baseline,
    )
