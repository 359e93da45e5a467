"""The baseline of a Hawkes process. It multiplies the background alone, so a branching ratio keeps its meaning.

The counts follow the background late and smoothed, as children come after their parents. So the baseline is refitted
to the background's own events, each counted by its chance of being one: the EM algorithm.
"""

from dataclasses import dataclass, replace

import numpy as np

from hawkesdl.learners.hawkes.estimate import Estimate
from hawkesdl.learners.hawkes.sample import Sample
from hawkesdl.learners.hawkes.search import Search
from hawkesdl.learners.training.backfit import backfit
from hawkesdl.models.baseline.choice import Proposal
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.baseline.tally import BaselineTally, Points

_MOST_ROUNDS = 30


def with_best_baseline(
    search: Search, sample: Sample, proposal: Proposal | None, optional: bool, types: np.ndarray
) -> tuple[Baseline, Estimate]:
    """Fit a baseline with the kernels. An `optional` one is kept only if it beats a constant background.

    types: the code of each class's type.
    """
    fits = [(Baseline(), search.best(search.first(sample)))] if proposal is None or optional else []
    if proposal is not None:
        tally = proposal.tally
        first = search.first(under(proposal.baseline, sample, tally, types))
        baseline, first = _refitted(search, proposal.baseline, first, tally, types)
        best = search.best(first)
        fits.append((baseline, best) if best is first else _refitted(search, baseline, best, tally, types))
    baseline, estimate = max(fits, key=lambda fit: _score(*fit))
    return baseline.pruned() if optional else baseline, estimate


def _refitted(
    search: Search, baseline: Baseline, estimate: Estimate, tally: BaselineTally, types: np.ndarray
) -> tuple[Baseline, Estimate]:
    rates = _BackgroundRates(search, baseline, estimate, tally, types)
    backfit(rates, baseline, _MOST_ROUNDS)
    return rates.baseline, rates.estimate


@dataclass
class _BackgroundRates:
    """all_events: the tally in which every event counts in full."""

    search: Search
    baseline: Baseline
    estimate: Estimate
    all_events: BaselineTally
    types: np.ndarray

    def tally(self) -> BaselineTally:
        return background_tally(self.estimate, self.all_events, self.types)

    def fit_under(self, baseline: Baseline) -> float:
        sample = self.estimate.sample
        trial = self.search.fitted(replace(self.estimate, sample=under(baseline, sample, self.all_events, self.types)))
        gain = trial.value - self.estimate.value - baseline.price(len(sample)) + self.baseline.price(len(sample))
        if gain > 0:
            self.baseline, self.estimate = baseline, trial
        return gain


def background_tally(estimate: Estimate, all_events: BaselineTally, types: np.ndarray) -> BaselineTally:
    sample = estimate.sample
    chances = sample.background_shares(estimate.at, estimate.inverses)
    background = Points(sample.events.times[sample.timed], chances[sample.timed], all_events.events.middle)
    if sample.design:
        nodes, totals = all_events.nodes, sample.expected_backgrounds(estimate.at.levels)
        factors = sample.design.mean_factors_at(nodes.times, estimate.at.effects)
        rates = (factors * totals / sample.duration) @ np.eye(types.max() + 1)[types]
        expected = rates if nodes.weights is None else rates * nodes.weights[:, None]
        all_events = all_events.expecting(nodes.times, expected, nodes.middle)
    return replace(all_events, events=background, types=types[sample.events.codes[sample.timed]])


def under(baseline: Baseline, sample: Sample, tally: BaselineTally, types: np.ndarray) -> Sample:
    means = np.array([tally.mean_of(part) for part in baseline.parts])[baseline.part_of(types)]
    at_events = baseline.at_events(sample.events.times, types[sample.events.codes])
    design = sample.design and sample.design.under(baseline, types)
    return replace(sample, baseline=at_events, mean_baseline=means, design=design)


def _score(baseline: Baseline, estimate: Estimate) -> float:
    """The penalised log-likelihood, or that of no excitation if the kernels do not pay their penalty."""
    sample = estimate.sample
    return max(estimate.score, sample.poisson_value / sample.dispersion) - baseline.price(len(sample))
