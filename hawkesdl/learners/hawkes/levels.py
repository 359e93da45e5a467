"""Whether a Hawkes process has a hidden level. Excitation is what remains beside it.

A slow kernel can pass for a level, so the search with one starts from the fast kernels alone. It then takes turns
between the level's chains and the kernels. The better penalised likelihood decides.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from hawkesdl.learners.hawkes.background import background_tally, under
from hawkesdl.learners.hawkes.estimate import Estimate
from hawkesdl.learners.hawkes.likelihood import log_likelihood
from hawkesdl.learners.hawkes.marginal import Chains, Marginal
from hawkesdl.learners.hawkes.sample import Sample
from hawkesdl.learners.hawkes.search import Search
from hawkesdl.learners.training.backfit import backfit
from hawkesdl.learners.training.chains import UNEVEN, best_chains
from hawkesdl.learners.training.newton import with_secants
from hawkesdl.models.baseline.choice import Proposal
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.baseline.tally import BaselineTally

_MOST_TYPES = 50  # that may each have a chain
_SLOW_WAITS, _SLOW_SHARE = 6, 0.1  # a kernel is slow if it lasts so many mean waits, or this share of a window
_LEAST_BRANCHING = 0.02
_ROUNDS, _LEAST_GAIN, _HOPE = 12, 0.15, 5  # all further rounds are expected to gain at most _HOPE times the latest
_BASELINE_ROUNDS = 10
_ROUGH = 0.02  # nats
_FEW_SUBJECTS, _TREND_SHARE, _TREND_PRICE = 10, 0.1, 60  # see `Levelled.trend_price`
_LEVEL_SHARE, _LEVEL_PRICE, _CLEAR_Z = 0.9, 3, 4
CLOSE = 6.0  # nats, within which chance often puts the wrong one of two fits ahead


@dataclass(frozen=True, eq=False)
class Levelled:
    """estimate: its sample has the smoothed level. lacking: what its value lacks of the marginal log-likelihood.

    price: of the chains, in nats.
    """

    marginal: Marginal
    chains: Chains
    estimate: Estimate
    lacking: float = 0
    price: float = 0

    @property
    def varies(self) -> bool:
        return any(chain.deviation for chain in self.chains)

    @property
    def score(self) -> float:
        sample = self.estimate.sample
        kernels = max(self.estimate.score, sample.poisson_value / sample.dispersion)
        prices = self.price + self.trend_price + self.marginal.baseline.price(len(sample))
        return kernels + self.lacking / sample.dispersion - prices

    @property
    def trend_price(self) -> float:
        """In a few windows, a kernel that lasts a good share of each is only a trend by another name.

        In many, a doubtful one that outlasts them is a subject's level by another name.
        """
        estimate, subjects = self.estimate, self.marginal.blocks.opens.sum()
        length = estimate.sample.duration / subjects
        if subjects < _FEW_SUBJECTS:
            return _TREND_PRICE if _terms_longer_than(_TREND_SHARE * length, estimate).any() else 0
        lasting = _terms_longer_than(_LEVEL_SHARE * length, estimate)
        return _LEVEL_PRICE if lasting.any() and estimate.branching_z < _CLEAR_Z else 0


def fits_with_level(search: Search, plain: Levelled, proposal: Proposal | None, optional: bool) -> list[Levelled]:
    """Those that were worth a trial, if any. optional: the baseline may be dropped."""
    estimate, blocks = plain.estimate, plain.marginal.blocks
    slow = _slow_terms(estimate, blocks.opens.sum())
    if not (slow.any() or _is_uneven(plain.marginal, estimate)):
        return []
    start, needed, fits = _without(slow, estimate), plain.score, []
    for marginal, moving in product(_under_each_baseline(plain.marginal, proposal, optional, slow), blocks.kinds()):
        if (fit := _alternated(search, marginal, start, moving, needed - CLOSE)) is not None:
            if proposal is not None and marginal.baseline and fit.score > needed - CLOSE:
                backfit(rates := _LevelledRates(search, fit, proposal.tally), marginal.baseline, _BASELINE_ROUNDS)
                fit = rates.fit
            fits.append(fit)
            if fit.score > needed:  # later trials start near it, as it is the best so far
                start, needed = _without(_slow_terms(fit.estimate, blocks.opens.sum()), fit.estimate), fit.score
    return fits


def best_of(fits: list[Levelled]) -> Levelled:
    """The first has no level. Counts in crowded ticks say little of which is right, so it keeps a close contest."""
    best = max(fits, key=lambda fit: fit.score)
    return fits[0] if _ticks_are_crowded(best.estimate.sample) and best.score < fits[0].score + CLOSE else best


def _ticks_are_crowded(sample: Sample) -> bool:
    return len(sample) * sample.events.tick > _SLOW_WAITS * sample.duration


def _slow_terms(estimate: Estimate, subjects: int) -> np.ndarray:
    """Those that could pass for a level. In crowded ticks, any could."""
    sample = estimate.sample
    longest = sample.duration * min(_SLOW_WAITS / len(sample), _SLOW_SHARE / subjects)
    return _terms_longer_than(0 if _ticks_are_crowded(sample) else max(longest, sample.events.tick), estimate)


def _under_each_baseline(
    marginal: Marginal, proposal: Proposal | None, optional: bool, slow: np.ndarray
) -> list[Marginal]:
    """A slow kernel may have hidden or bent the baseline, and a level that moves may have passed for a trend."""
    if proposal is None:
        return [marginal]
    if proposal.baseline.has_response:  # it repeats in every window, as no level would
        return [_under(proposal.baseline, marginal, proposal.tally)]
    baselines = [marginal.baseline if marginal.baseline and not slow.any() else proposal.baseline]
    cycles = baselines[0].flat_where(lambda factor: factor.period is None).pruned()
    if optional and (cycles != baselines[0] or not marginal.baseline):
        baselines.insert(0, cycles if marginal.baseline else marginal.baseline)  # the quicker, so it sets the bar
    return [_under(baseline, marginal, proposal.tally) for baseline in baselines]


def _under(baseline: Baseline, marginal: Marginal, tally: BaselineTally) -> Marginal:
    return replace(marginal, baseline=baseline, sample=under(baseline, marginal.sample, tally, marginal.types))


@dataclass
class _LevelledRates:
    """The level has a mean of 1 at every time, so the baseline is fitted as without it."""

    search: Search
    fit: Levelled
    all_events: BaselineTally

    def tally(self) -> BaselineTally:
        return background_tally(self.fit.estimate, self.all_events, self.fit.marginal.types)

    def fit_under(self, baseline: Baseline) -> float:
        marginal = _under(baseline, self.fit.marginal, self.all_events)
        trial = refitted(self.search, marginal, self.fit.chains, self.fit.estimate, _ROUGH)
        if (gain := trial.score - self.fit.score) > 0:
            self.fit = trial
        return gain


def _terms_longer_than(seconds: float, estimate: Estimate) -> np.ndarray:
    """As (pairs, exponentials). None are, unless together they matter."""
    at = estimate.at
    slow = (np.exp(-at.log_decays).reshape(-1, estimate.layout.exponentials) > seconds) & (at.branchings > 0)
    return slow & (estimate.shows_excitation and at.branchings[slow].sum() > _LEAST_BRANCHING)


def _is_uneven(marginal: Marginal, estimate: Estimate) -> bool:
    sample, blocks = marginal.sample, marginal.blocks
    shares = sample.background_shares(estimate.at, estimate.inverses)
    counts = _chain_counts(marginal)
    most = max(counts)
    groups = marginal.groups(most).take(sample.events.codes)
    variances = sample.dispersion * np.bincount(groups, shares**2, most)
    sums = np.bincount(groups * len(blocks) + blocks.of_events, shares, most * len(blocks)).reshape(most, -1)
    for count in counts:
        of_chains = (sums, variances) if count == most else ([sums.sum(0)], [variances.sum()])
        for came, variance, exposures in zip(*of_chains, marginal.exposures(estimate.at, count), strict=True):
            if blocks.unevenness(came, exposures, variance) > UNEVEN + count**0.5:
                return True
    return False


def _chain_counts(marginal: Marginal) -> list[int]:
    types = int(marginal.types.max()) + 1
    return [1, types] if 1 < types <= _MOST_TYPES and not marginal.sample.design else [1]


def _without(slow: np.ndarray, estimate: Estimate) -> Estimate:
    """The events that these terms explained go to the background. The fast ones stay as they are."""
    sample, layout, at = estimate.sample, estimate.layout, estimate.at
    children = (at.branchings * slow).sum(1) * sample.counts[layout.pairs % layout.size]
    children = np.bincount(layout.pairs // layout.size, children, layout.size)
    levels = np.minimum(at.levels + children / sample.counts.clip(1), np.maximum(at.levels, 1 / sample.mean_baseline))
    return replace(estimate, at=at._replace(levels=levels, branchings=at.branchings * ~slow))


def _alternated(search: Search, marginal: Marginal, start: Estimate, moving: bool, needed: float) -> Levelled | None:
    chains = _chosen_chains(marginal, start, moving)
    if not any(chain.deviation for chain in chains):
        return None
    fit = _converged(search, _with_new_kernels(search, _at(marginal, chains, start)), moving, needed)
    if fit is None or fit.score < needed - CLOSE:
        return fit
    # The first choices were made beside rough values of the other part.
    rechosen = _at(marginal, _chosen_chains(marginal, fit.estimate, moving, fit.chains), fit.estimate)
    again = _converged(search, _with_new_kernels(search, rechosen), moving, fit.score)
    return again if again is not None and again.score > fit.score else fit


def _chosen_chains(marginal: Marginal, estimate: Estimate, moving: bool, earlier: Chains = ()) -> Chains:
    shares, options = marginal.shares(estimate.layout, estimate.at.packed()), []
    for count in _chain_counts(marginal):
        evidence = marginal.evidence(estimate.at, shares, count)
        options.append(best_chains(evidence, moving, earlier if len(earlier) == count else ()))
    return max(options, key=lambda option: option[1])[0]


def _with_new_kernels(search: Search, fit: Levelled) -> Levelled:
    """Chosen as if the smoothed level were known."""
    found = search.bounded_if_weak(search.best(search.first(fit.estimate.sample)))
    return replace(fit, estimate=found)


def _converged(search: Search, fit: Levelled, moving: bool, needed: float) -> Levelled | None:
    """None once no chain pays its price."""
    marginal, chains, estimate, best = fit.marginal, fit.chains, fit.estimate, None
    for _ in range(_ROUNDS):
        shares = marginal.shares(estimate.layout, estimate.at.packed())
        chains = best_chains(marginal.evidence(estimate.at, shares, len(chains)), moving, chains)[0]
        if not any(chain.deviation for chain in chains):
            return None
        fit = refitted(search, marginal, chains, estimate, _ROUGH)
        gain = fit.score - best.score if best else np.inf
        best = fit if best is None or gain > 0 else best
        if gain < _LEAST_GAIN or fit.score + _HOPE * gain < needed:
            break
        chains, estimate = fit.chains, fit.estimate
    return best


def refitted(search: Search, marginal: Marginal, chains: Chains, start: Estimate, tolerance: float = 0) -> Levelled:
    """The chains' means go into the backgrounds, and then the marginal likelihood is maximised."""
    means = np.array([chain.mean for chain in chains])[marginal.groups(len(chains))]
    chains = tuple(chain.normalised() for chain in chains)
    start = replace(start, at=start.at._replace(levels=start.at.levels * means))
    objective = with_secants(partial(marginal.expansion, chains, start.layout))
    return _at(marginal, chains, search.fitted(start, tolerance, box=start.box, objective=objective))


def _at(marginal: Marginal, chains: Chains, estimate: Estimate) -> Levelled:
    vector = estimate.at.packed()
    sample, lacking = marginal.smoothed(chains, estimate.layout, vector)
    value, _, information = log_likelihood(sample, estimate.layout, vector)
    price = sum(marginal.blocks.price(chain) for chain in chains)
    estimate = replace(estimate, sample=sample, value=value, information=information)
    return Levelled(marginal, chains, estimate, lacking, price)
