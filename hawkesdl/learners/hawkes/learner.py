"""Fit a Hawkes model: allow for the clock, choose the baseline and the level, and search for the best kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hawkesdl.errors import ConfigError
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.classes import Classes
from hawkesdl.events.settings import Weighting
from hawkesdl.events.table import EventTable
from hawkesdl.learners.hawkes.background import with_best_baseline
from hawkesdl.learners.hawkes.bias import without_bias
from hawkesdl.learners.hawkes.estimate import Estimate
from hawkesdl.learners.hawkes.kernels import Kernel
from hawkesdl.learners.hawkes.levels import CLOSE, Levelled, fits_with_level, refitted
from hawkesdl.learners.hawkes.marginal import Marginal
from hawkesdl.learners.hawkes.model import HawkesModel
from hawkesdl.learners.hawkes.parameters import FASTEST, SLOWEST
from hawkesdl.learners.hawkes.process import DecayStructure
from hawkesdl.learners.hawkes.sample import Sample
from hawkesdl.learners.hawkes.search import Decay, Search
from hawkesdl.learners.hawkes.uncertainty import observed_information
from hawkesdl.learners.hawkes.weights import Power, Weights
from hawkesdl.learners.specification import Specification, all_events
from hawkesdl.learners.training.blocks import Blocks
from hawkesdl.learners.training.newton import solver
from hawkesdl.models.baseline.choice import propose_baseline
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.level.chain import Chain, LevelLaw
from hawkesdl.models.settings import ModelSettings
from hawkesdl.notices import notify
from hawkesdl.progress import progress
from hawkesdl.seeds import stream

_COARSE = 0.005  # per tick: events at this rate, or children at this decay, begin to share ticks
_MANY_TIES = 1.02  # a dispersion that chance cannot give on a finer clock
_TYPICAL_WEIGHTS = 256
_FEW_TYPES = 4  # up to which each is watched for a change of its own, though training showed none


def fit(source: Source[Any], specification: Specification) -> HawkesModel:
    events, model = all_events(source, specification), specification.model
    fitted = fit_hawkes(events, specification.classes, model.decay, model, specification.seed, specification.weights)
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
    weights: Mapping[str, Weighting] | None = None,
) -> HawkesModel:
    """`decay` is one for each `pair` of classes, or `shared` by all, or given. `auto` also tries sums of exponentials.

    model: its `baseline`, `period` and `level` are read. weights: as `history.weights`.
    """
    classes, model = classes or Classes.of(events.frame), model or ModelSettings()
    if decay not in ("auto", "shared", "pair") and (isinstance(decay, str) or not SLOWEST <= decay <= FASTEST):
        raise ConfigError(f"The decay {decay!r} must be auto, shared, pair, or a rate from {SLOWEST} to {FASTEST:g}.")
    powers = [Power.of(events.frame, *weight) for weight in (weights or {}).items()]
    sample, proposal = Sample.of(events, classes, powers), propose_baseline(events, model, False, classes)

    optional, types = model.baseline == "auto", classes.type_index

    def searched(within_ticks: bool) -> tuple[Search, Baseline, Estimate]:
        searched_sample = replace(sample, within_ticks=within_ticks)
        search = Search(searched_sample, decay)
        baseline, estimate = with_best_baseline(search, searched_sample, proposal, optional, types)
        return search, baseline, search.with_lower_decay_limit(search.bounded_if_weak(estimate))

    with progress("Fitting a Hawkes process", 3) as advance:
        search, baseline, estimate = searched(len(sample) * sample.events.tick > _COARSE * sample.duration)
        advance(1)
        if _clock_hides_excitation(estimate):
            search, baseline, estimate = searched(True)
        advance(1)
        fits = [Levelled(Marginal(estimate.sample, baseline, _blocks(sample, events), types), (), estimate)]
        if model.level == "auto":
            fits += fits_with_level(search, fits[0], proposal, optional)
        fit = max(fits, key=lambda fit: fit.score)
        fit = refitted(search, fit.marginal, fit.chains, fit.estimate) if fit.varies else fit
        estimate = fit.estimate
        if estimate.sample.within_ticks:
            estimate = without_bias(estimate, stream(seed, "training", "bias"))
        if fit.varies:
            estimate = replace(estimate, information=observed_information(fit))
    baseline = fit.marginal.baseline.pruned() if optional else fit.marginal.baseline
    fitted = _model(classes, replace(estimate, value=estimate.value + fit.lacking), baseline, powers, decay)
    return _with_level(fitted, fit, fits) if model.level == "auto" else fitted


def _blocks(sample: Sample, events: EventTable) -> Blocks:
    times, _, edges, starts, ends, tick = sample.events
    return Blocks.of(times, edges, starts, ends, np.diff(events.subjects, prepend=-1) != 0, tick)


def _with_level(model: HawkesModel, fit: Levelled, fits: list[Levelled]) -> HawkesModel:
    """If a rival that reads the level otherwise comes close, the kernels' intervals reach to its values too."""
    backgrounds, types = np.array(model.backgrounds), model.classes.type_index
    rates = np.bincount(types * (len(model.types) <= _FEW_TYPES), backgrounds)
    chains = fit.chains or tuple(Chain(rate=rate) for rate in rates)
    in_tick = backgrounds @ model.cascade.sum(0) / backgrounds.sum() if model.tick else 1
    law = LevelLaw(chains=chains, dispersion=max(fit.estimate.sample.dispersion, in_tick**2))
    model = model.model_copy(update={"level": law if law.dispersion > _MANY_TIES else LevelLaw(chains=chains)})
    rivals = [other for other in fits if other.varies != fit.varies and other.score > fit.score - CLOSE]
    return _reaching(model, max(rivals, key=lambda other: other.score).estimate.branching_matrix) if rivals else model


def _reaching(model: HawkesModel, branchings: np.ndarray) -> HawkesModel:
    """With the kernels' intervals widened to hold these other branching ratios."""
    kernels = {(kernel.target, kernel.source): kernel for kernel in model.kernels}
    decay = float(model.terms.decays.max(initial=0)) or sum(model.backgrounds)
    for target, source in np.argwhere(branchings).tolist():
        none = Kernel(target=target, source=source, branchings=(0,), decays=(decay,), covariance=((0, 0), (0, 0)))
        kernels.setdefault((target, source), none)
    widened = tuple(kernels[pair].reaching(branchings[pair]) for pair in sorted(kernels))
    radius = float(np.abs(np.linalg.eigvals(branchings)).max())
    return model.model_copy(update={"kernels": widened, "rival_spectral_radius": radius})


def _clock_hides_excitation(estimate: Estimate) -> bool:
    """On a fine clock, beside excitation that is far slower, ties are taken for events that came together."""
    sample = estimate.sample
    if sample.within_ticks or not sample.events.tick:
        return False
    return estimate.fastest > _COARSE if estimate.shows_excitation else sample.dispersion > _MANY_TIES


def _model(classes: Classes, estimate: Estimate, baseline: Baseline, powers: list[Power], decay: Decay) -> HawkesModel:
    sample, layout, at = estimate.sample, estimate.layout, estimate.at
    solve, places = solver(estimate.information, estimate.free), layout.unpacked(np.arange(len(layout)))
    units = at._replace(levels=sample.mean_rates, branchings=np.ones_like(at.branchings))
    units = units._replace(log_decays=np.exp(at.log_decays), exponents=1 / sample.spreads)

    def covariance(chosen: np.ndarray) -> np.ndarray:
        columns = np.equal.outer(np.arange(len(layout)), chosen) * units.packed()[chosen] * estimate.noise
        return solve(columns)[chosen] * units.packed()[chosen, None] if solve else 0 * columns[chosen]

    def errors(chosen: np.ndarray) -> list[float | None]:
        return [float(np.sqrt(variance)) or None for variance in covariance(chosen).diagonal()] if len(chosen) else []

    kernels = []
    for place in np.flatnonzero(at.branchings.any(1)):
        decays = np.array([place]) if layout.per_pair else np.arange(layout.decays)
        terms = [k for k in np.argsort(-at.log_decays[decays]) if at.branchings[place, k]]
        kernel = Kernel(
            target=layout.pairs[place] // layout.size,
            source=layout.pairs[place] % layout.size,
            branchings=at.branchings[place, terms].tolist(),
            decays=units.log_decays[decays[terms]].tolist(),
            covariance=covariance(np.r_[places.branchings[place, terms], places.log_decays[decays[terms]]]).tolist(),
        )
        kernels.append(kernel)
    return HawkesModel(
        types=classes.types,
        marks=classes.marks,
        backgrounds=(at.levels * sample.mean_rates).tolist(),
        background_errors=errors(places.levels),
        background_baseline=baseline,
        kernels=kernels,
        weights=_weights(estimate, powers, errors(places.exponents)) if powers else None,
        decay_structure=_structure(estimate, decay),
        training_log_likelihood=estimate.value,
        converged=estimate.converged,
        tick=sample.events.tick,
        slowest_resolved=estimate.slowest if isinstance(decay, str) and estimate.shows_excitation else 0,
    )


def _weights(estimate: Estimate, powers: Sequence[Power], errors: Sequence[float | None]) -> Weights:
    sample, exponents = estimate.sample, estimate.at.exponents
    fitted = zip(powers, (exponents / sample.spreads).tolist(), errors, strict=True)
    totals = np.append(0, np.sort(sample.jumps(exponents)[:, 0]).cumsum()) / len(sample)
    quantiles = np.interp(np.linspace(0, len(sample), _TYPICAL_WEIGHTS + 1), np.arange(len(totals)), totals)
    return Weights(
        powers=[power.model_copy(update={"exponent": exponent, "error": error}) for power, exponent, error in fitted],
        offsets=sample.offsets(exponents).tolist(),
        typical=(np.diff(quantiles) * _TYPICAL_WEIGHTS).tolist(),
    )


def _structure(estimate: Estimate, decay: Decay) -> DecayStructure:
    if estimate.layout.per_pair:
        return "pair"
    if estimate.used.sum() > 1:
        return "sum"
    return "shared" if isinstance(decay, str) else "fixed"
