"""Fit a Hawkes model: allow for the clock, choose the baseline and the level, and search for the best kernels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hawkesdl.errors import ConfigError, suggestion
from hawkesdl.events.between.features import check_known_between
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.classes import Classes, Label
from hawkesdl.events.settings import Weighting
from hawkesdl.events.table import EventTable
from hawkesdl.learners.hawkes.background import with_best_baseline
from hawkesdl.learners.hawkes.bias import without_bias
from hawkesdl.learners.hawkes.design import Design
from hawkesdl.learners.hawkes.drivers import Inhibition
from hawkesdl.learners.hawkes.effects import fitted_drivers
from hawkesdl.learners.hawkes.estimate import Estimate
from hawkesdl.learners.hawkes.inhibition import candidates, clear_ones, with_best_shapes
from hawkesdl.learners.hawkes.kernels import Z_95, Kernel
from hawkesdl.learners.hawkes.levels import CLOSE, Levelled, best_of, fits_with_level, refitted
from hawkesdl.learners.hawkes.marginal import Marginal
from hawkesdl.learners.hawkes.model import HawkesModel
from hawkesdl.learners.hawkes.parameters import FASTEST, SLOWEST
from hawkesdl.learners.hawkes.process import DecayStructure
from hawkesdl.learners.hawkes.sample import Sample
from hawkesdl.learners.hawkes.search import Decay, Search
from hawkesdl.learners.hawkes.uncertainty import errors_at_zero, observed_information
from hawkesdl.learners.hawkes.weights import Power, Weights
from hawkesdl.learners.specification import Specification, all_events
from hawkesdl.learners.training.blocks import Blocks
from hawkesdl.learners.training.newton import solver
from hawkesdl.models.baseline.choice import Proposal, propose_baseline
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.level.chain import FEW_TYPES, Chain, LevelLaw
from hawkesdl.models.settings import ModelSettings
from hawkesdl.notices import notify
from hawkesdl.progress import progress
from hawkesdl.seeds import stream

_COARSE = 0.005  # per tick: events at this rate, or children at this decay, begin to share ticks
_MANY_TIES = 1.02  # a dispersion that chance cannot give on a finer clock
_TYPICAL_WEIGHTS = 256
_INHIBITION_PRICE = 1.5  # times log(events), in nats: BIC's for its depth and its decay, and for the choice of its pair
_LEEWAY = 3  # times slower than without inhibition, that a kernel may be beside it


def fit(source: Source[Any], specification: Specification) -> HawkesModel:
    events, model, classes = all_events(source, specification), specification.model, specification.classes
    fitted = fit_hawkes(
        events,
        classes,
        model.decay,
        model,
        specification.seed,
        specification.weights,
        covariates=model.type_covariates or (),
        pairs=model.pairs,
        inhibition=True,
    )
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
    *,
    covariates: Sequence[str] = (),
    pairs: Sequence[tuple[Label, Label]] | None = None,
    inhibition: bool = False,
) -> HawkesModel:
    """`decay` is one for each `pair` of classes, or `shared` by all, or given. `auto` also tries sums of exponentials.

    model: its `baseline`, `period` and `level` are read. weights: as `history.weights`. pairs: as `model.pairs`.
    inhibition: whether to look for it.
    """
    classes, model = classes or Classes.of(events.frame), model or ModelSettings()
    if decay not in ("auto", "shared", "pair") and (isinstance(decay, str) or not SLOWEST <= decay <= FASTEST):
        raise ConfigError(f"The decay {decay!r} must be auto, shared, pair, or a rate from {SLOWEST} to {FASTEST:g}.")
    powers = [Power.of(events.frame, *weight) for weight in (weights or {}).items()]
    check_known_between(events, covariates, None)
    sample = Sample.of(events, classes, powers, bool(covariates))
    proposal, blocks = propose_baseline(events, model, bool(covariates), classes), _blocks(sample, events)
    named = _allowed(pairs, classes)
    design_of = partial(Design.of, events, classes, blocks, covariates)

    def fits_with(inhibitions: Sequence[Inhibition], slowest: float = 0) -> _Fits:
        allowed = named.copy()
        allowed[[pair.target * sample.size + pair.source for pair in inhibitions]] = False
        design = design_of(inhibitions) if covariates or inhibitions else None
        unfitted = Marginal(replace(sample, design=design), Baseline(), blocks, classes.type_index)
        return _fits(unfitted, partial(Search, decay=decay, allowed=allowed, slowest=slowest), proposal, model)

    with progress("Fitting a Hawkes process", 3) as advance:
        found = fits_with(())
        advance(1)
        if inhibition and (inhibitions := candidates(found.search, sample)):
            inhibitions = with_best_shapes(inhibitions, design_of, sample.timed)
            # A new slow kernel would only stand for a part of the rate that escapes the inhibition.
            slowest = _slowest_shown(found.best.estimate) / _LEEWAY
            trial = fits_with(inhibitions, slowest)
            if (clear := clear_ones(inhibitions, trial.best.estimate)) != inhibitions:
                inhibitions, trial = clear, fits_with(clear, slowest) if clear else found
            price = _INHIBITION_PRICE * np.log(len(sample)) * len(inhibitions)
            found = trial if trial.best.score - price > found.best.score else found
        advance(1)
        fit = found.best
        fit = refitted(found.search, fit.marginal, fit.chains, fit.estimate) if fit.varies else fit
        estimate = _allowing_for_level(fit)
        if estimate.sample.within_ticks:
            unbiased = without_bias(fit.estimate, stream(seed, "training", "bias"))
            estimate = replace(unbiased, information=estimate.information) if fit.varies else unbiased
    baseline = fit.marginal.baseline.pruned() if model.baseline == "auto" else fit.marginal.baseline
    fitted = _model(classes, replace(estimate, value=estimate.value + fit.lacking), baseline, powers, decay)
    if design := estimate.sample.design:
        fitted = fitted.model_copy(update={"drivers": fitted_drivers(fit, estimate, design)})
    if not found.search.allowed.all():
        fitted = fitted.model_copy(update={"allowed_pairs": int(found.search.allowed.sum())})
    if model.level == "constant":
        return fitted
    rivals = [other for other in found.fits if other.varies != fit.varies and other.score > fit.score - CLOSE]
    if rivals:
        rival = max(rivals, key=lambda other: other.score)
        fitted = _reaching(fitted, _model(classes, _allowing_for_level(rival), baseline, powers, decay))
    return _with_level(fitted, fit)


class _Fits(NamedTuple):
    """The first has no level."""

    search: Search
    fits: list[Levelled]

    @property
    def best(self) -> Levelled:
        return best_of(self.fits)


def _fits(
    unfitted: Marginal, search_for: Callable[[Sample], Search], proposal: Proposal | None, model: ModelSettings
) -> _Fits:
    sample, optional = unfitted.sample, model.baseline == "auto"

    def searched(within_ticks: bool) -> tuple[Search, Baseline, Estimate]:
        searched_sample = replace(sample, within_ticks=within_ticks)
        search = search_for(searched_sample)
        baseline, estimate = with_best_baseline(search, searched_sample, proposal, optional, unfitted.types)
        return search, baseline, search.with_lower_decay_limit(search.bounded_if_weak(estimate))

    search, baseline, estimate = searched(len(sample) * sample.events.tick > _COARSE * sample.duration)
    if _clock_hides_excitation(estimate):
        search, baseline, estimate = searched(True)
    plain = Levelled(replace(unfitted, sample=estimate.sample, baseline=baseline), (), estimate)
    levelled = fits_with_level(search, plain, proposal, optional) if model.level == "auto" else []
    return _Fits(search, [plain, *levelled])


def _slowest_shown(estimate: Estimate) -> float:
    """The slowest decay in use, or the mean rate of events if that is less."""
    shown = estimate.at.log_decays[estimate.used & estimate.shows_excitation]
    return float(np.exp(shown).min(initial=estimate.sample.mean_rates.sum()))


def _allowed(pairs: Sequence[tuple[Label, Label]] | None, classes: Classes) -> np.ndarray:
    """For each pair of classes, in the order of a `ParameterLayout`. The name of a type stands for all of its marks."""
    names, types = np.array(classes.names), np.array(classes.without_marks().names)[classes.type_index]

    def named(label: Label) -> np.ndarray:
        if not (chosen := (names == str(label)) | (types == str(label))).any():
            known = suggestion(str(label), dict.fromkeys([*types.tolist(), *names.tolist()]))
            raise ConfigError(f"model.pairs names {label!r}, which is no type or class. {known}")
        return chosen

    allowed = np.full((len(classes),) * 2, pairs is None)
    for source, target in pairs or ():
        allowed |= np.outer(named(target), named(source))
    return allowed.ravel()


def _blocks(sample: Sample, events: EventTable) -> Blocks:
    times, _, edges, starts, ends, tick = sample.events
    return Blocks.of(times, edges, starts, ends, np.diff(events.subjects, prepend=-1) != 0, tick)


def _allowing_for_level(fit: Levelled) -> Estimate:
    return replace(fit.estimate, information=observed_information(fit)) if fit.varies else fit.estimate


def _with_level(model: HawkesModel, fit: Levelled) -> HawkesModel:
    backgrounds = np.array(model.backgrounds)
    by_type = len(model.types) <= FEW_TYPES and not model.drivers
    rates = np.bincount(model.classes.type_index, backgrounds) if by_type else [backgrounds.sum()]
    chains = fit.chains or tuple(Chain(rate=rate) for rate in rates)
    in_tick = backgrounds @ model.cascade.sum(0) / backgrounds.sum() if model.tick else 1
    law = LevelLaw(chains=chains, dispersion=max(fit.estimate.sample.dispersion, in_tick**2))
    return model.model_copy(update={"level": law if law.dispersion > _MANY_TIES else LevelLaw(chains=chains)})


def _reaching(model: HawkesModel, rival: HawkesModel) -> HawkesModel:
    """With the branching ratios' 95% intervals widened to hold those of a rival, which reads the level otherwise."""
    reach = np.abs(rival.branchings - model.branchings) / Z_95 + np.nan_to_num(rival.branching_errors)
    errors = np.fmax(model.branching_errors, reach)
    kernels = tuple(kernel.widened(errors[kernel.target, kernel.source]) for kernel in model.kernels)
    zeros = np.argwhere((model.branchings == 0) & (errors > 0)).tolist()
    at_zero = tuple((target, source, float(errors[target, source])) for target, source in zeros)
    return model.model_copy(
        update={"kernels": kernels, "errors_at_zero": at_zero, "rival_spectral_radius": rival.spectral_radius}
    )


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
        errors_at_zero=errors_at_zero(estimate),
        weights=_weights(estimate, powers, errors(places.exponents)) if powers else None,
        decay_structure=_structure(estimate, decay),
        training_log_likelihood=estimate.value,
        converged=estimate.converged,
        tick=sample.events.tick,
        tells_background=True,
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
