"""The bias that is left in `ties`, measured on draws from the fitted process: a parametric bootstrap.

An event with no children in its tick is more likely to have come late in it, which `ties` leaves out. That biases the
decay by some 5% where it is as fast as the clock, however many events there are.
"""

from dataclasses import replace

import numpy as np

from hawkesdl.learners.hawkes import shares
from hawkesdl.learners.hawkes.estimate import Estimate
from hawkesdl.learners.hawkes.likelihood import log_likelihood
from hawkesdl.learners.hawkes.sample import EventArrays, Sample
from hawkesdl.learners.training.newton import solver

_HARMLESS = 0.15  # per tick. Slower decays have a bias of about 0.1% or less.
_DRAWS = (2, 8)  # in each round. The bias depends on the truth, which the first round finds roughly.
_EXPLOSION = 5  # times as many events as came
_LARGEST = 0.5  # bias in any parameter. Beyond it, the data say too little of that one for a correction to hold.


def without_bias(estimate: Estimate, rng: np.random.Generator) -> Estimate:
    """`estimate`, less its bias. Its standard errors allow for the noise of the draws."""
    if estimate.fastest < _HARMLESS or not estimate.shows_excitation:
        return estimate
    sample, layout, corrected = estimate.sample, estimate.layout, estimate
    fitted, free, rates = estimate.at.packed(), estimate.free, layout.size + estimate.at.branchings.size
    layout.unpacked(free).log_decays[np.exp(estimate.at.log_decays) * sample.events.tick > 2 * shares.RESOLVED] = False
    if (solve := solver(estimate.information, free)) is None:
        return estimate
    plain, shown = replace(layout, effects=0), np.ones(len(layout), bool)  # the draws have no covariates
    layout.unpacked(shown).effects[:] = False
    for draws in _DRAWS:
        gradient = np.zeros(len(layout))
        for _ in range(draws):
            if (drawn := _draw(corrected, rng)) is None:
                return estimate
            of_levels = sample.mean_rates * sample.mean_baseline / drawn.mean_rates
            units = np.append(of_levels, np.ones(len(plain) - layout.size))
            gradient[shown] += units * log_likelihood(drawn, plain, corrected.at.packed()[shown] * units).gradient
        bias = solve(gradient / draws)
        vector = fitted - bias * _LARGEST / max(np.abs(bias).max(), _LARGEST)
        vector[:rates] = vector[:rates].clip(fitted[:rates] / 2)
        corrected = replace(estimate, at=layout.unpacked(vector))
    return replace(corrected, noise=1 + 1 / _DRAWS[-1])


def _draw(estimate: Estimate, rng: np.random.Generator) -> Sample | None:
    """Windows as long as the sample's, laid end to end in ticks, with a constant background. None if it explodes."""
    sample, arrays, at, tick = estimate.sample, estimate.layout.arrays, estimate.at, estimate.sample.events.tick
    order = np.argsort(arrays.term_sources, kind="stable")  # a child picks its term among those of its parent's class
    targets, delays = estimate.layout.term_targets[order], np.exp(-at.log_decays[arrays.term_decays[order]]) / tick
    reach = np.append(0, at.branchings.ravel()[order].cumsum())
    firsts = reach[np.searchsorted(arrays.term_sources[order], np.arange(sample.size + 1))]
    weights = np.broadcast_to(sample.jumps(at.exponents)[:, 0], len(sample))

    borders = np.append(0, np.rint((sample.events.ends - sample.events.starts) / tick).cumsum())
    codes = np.repeat(np.arange(sample.size), rng.poisson(sample.expected_backgrounds(at.levels)))
    times = rng.uniform(0, borders[-1], len(codes))
    ends, generations = borders[np.searchsorted(borders, times, side="right")], []
    while len(times):
        rows = rng.integers(len(sample), size=len(times))  # whose outcomes they take
        generations.append((np.floor(times) + 1, codes, rows))
        children = rng.poisson(np.diff(firsts)[codes] * weights[rows])
        if sum(len(born) for born, _, _ in generations) + children.sum() > _EXPLOSION * len(sample):
            return None
        codes, ends = codes.repeat(children), ends.repeat(children)
        terms = np.searchsorted(reach[1:-1], rng.uniform(firsts[codes], firsts[codes + 1]), side="right")
        times = times.repeat(children) + rng.exponential(delays[terms])
        times, codes, ends = (values[times < ends] for values in (times, targets[terms], ends))
    if not generations:
        return None
    stamps, codes, rows = map(np.concatenate, zip(*generations, strict=True))
    order = np.argsort(stamps)
    edges, borders = np.searchsorted(stamps[order], borders, side="right"), borders * tick
    events = EventArrays(stamps[order] * tick, codes[order].astype(np.int32), edges, borders[:-1], borders[1:], tick)
    return Sample(sample.size, events, sample.outcomes[rows[order]], sample.spreads, within_ticks=True)
