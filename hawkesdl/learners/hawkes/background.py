"""The baseline of a Hawkes process. It multiplies the background alone, so a branching ratio keeps its meaning.

The counts follow the background late and smoothed, as children come after their parents. So the baseline is refitted
to the background's own events, each counted by its chance of being one: the EM algorithm.
"""

from dataclasses import replace

import numpy as np

from hawkesdl.events.decay import Past, decayed_counts
from hawkesdl.learners.hawkes.likelihood import heights
from hawkesdl.learners.hawkes.sample import Sample
from hawkesdl.learners.hawkes.search import Estimate, Search
from hawkesdl.models.baseline.choice import Proposal, refit
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.baseline.tally import Points, Tally

_MOST_ROUNDS = 30
_WORTH_A_ROUND = 0.1  # nats


def fit_with_baseline(search: Search, proposal: Proposal) -> tuple[Baseline, Sample, Estimate]:
    baseline, tally = proposal.baseline, proposal.tally
    sample = _under(baseline, search.sample, tally)
    estimate = search.afresh(sample)
    for _ in range(_MOST_ROUNDS):
        backgrounds, rates = _rates(sample, estimate)
        chances = Points(sample.times[sample.timed], backgrounds / rates, tally.events.middle)
        refitted = refit(baseline, replace(tally, events=chances))
        trial = _under(refitted, sample, tally)
        better = search.again(trial, estimate)
        gain = better.value - estimate.value - _price(refitted.terms - baseline.terms, sample)
        if gain > 0:
            baseline, sample, estimate = refitted, trial, better
        if gain < _WORTH_A_ROUND:
            break
    return baseline, sample, estimate


def beats_constant(search: Search, baseline: Baseline, sample: Sample, estimate: Estimate, constant: Estimate) -> bool:
    """By BIC against the process with a constant background, which may give the same pattern by excitation alone."""
    scale, terms = dispersion(sample, estimate), baseline.terms
    if not search.shows_excitation(sample, estimate, scale):
        terms -= sample.size**2 + 1  # only its rival needs kernels
    return (estimate.value - constant.value) / scale > _price(terms, sample)


def dispersion(sample: Sample, estimate: Estimate) -> float:
    """About how many times a Poisson law's variance the count in a tick has, given the earlier ticks."""
    if not sample.tick:
        return 1.0
    own = _rates(sample, estimate)[1] * sample.tick
    return max(1.0, float(np.mean(sample.tick_counts()[sample.timed] - own)))


def _under(baseline: Baseline, sample: Sample, tally: Tally) -> Sample:
    return replace(sample, baseline=baseline.at(sample.times), mean_baseline=tally.mean_of(baseline))


def _price(terms: int, sample: Sample) -> float:
    return float(terms * np.log(len(sample)) / 2)


def _rates(sample: Sample, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """At each timed event, the background rate of its class, and the whole rate."""
    backgrounds = (estimate.points[:, 0] * sample.mean_rates)[sample.codes]
    if len(sample.baseline):
        backgrounds *= sample.baseline
    rates, past = backgrounds.copy(), Past.at_events(sample.times, sample.edges, strict=True)
    weights = estimate.branchings * heights(estimate.decays, sample.tick)[0]
    for source in range(sample.size):
        decays, which = np.unique(estimate.decays[:, source], return_inverse=True)
        counts = decayed_counts(past, sample.codes - source, 1, (1 / decays).tolist())[:, 0]
        rates += weights[sample.codes, source] * counts[np.arange(len(sample)), which[sample.codes]]
    return backgrounds[sample.timed], rates[sample.timed]
