"""The bias that is left in `ticks`, measured on draws from the fitted process: a parametric bootstrap.

An event with no children in its tick is more likely to have come late in it, which `ticks` leaves out. That biases the
decay by some 5% where it is as fast as the clock, however many events there are.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import LinAlgError, solve

from hawkesdl.learners.hawkes.sample import Sample
from hawkesdl.learners.hawkes.search import Estimate, Layout
from hawkesdl.learners.hawkes.ticks import TickLikelihood

_HARMLESS = 0.15  # per tick. Slower decays have a bias of about 0.1% or less.
_DRAWS = (2, 8)  # in each round. The bias depends on the truth, which the first round finds roughly.
_EXPLOSION = 20  # times as many events as came
_LARGEST = 0.5  # bias in any parameter. Beyond it, the data say too little of that one for a correction to hold.


def without_bias(sample: Sample, estimate: Estimate, rng: np.random.Generator) -> Estimate:
    """`estimate`, less its bias. Its standard errors allow for the noise of the draws."""
    if (estimate.decays * sample.tick)[estimate.branchings > 0].max(initial=0) < _HARMLESS:
        return estimate
    layout, corrected = Layout(sample.size, estimate.structure == "pair"), estimate
    fitted, free = layout.packed(estimate.points), layout.packed(np.isfinite(estimate.errors), np.any)
    for draws in _DRAWS:
        point, gradient, hessian = layout.packed(corrected.points), 0.0, 0.0
        for _ in range(draws):
            if (drawn := _draw(sample, corrected, rng)) is None:
                return estimate
            scale = layout.packed(layout.scales(sample.mean_rates / drawn.mean_rates))
            terms = TickLikelihood(drawn).of(point * scale)
            gradient, hessian = gradient + terms[1] * scale, hessian + terms[2] * np.outer(scale, scale)
        bias = np.zeros(len(point))
        try:
            bias[free] = solve(-np.asarray(hessian)[np.ix_(free, free)], np.asarray(gradient)[free], assume_a="pos")
        except LinAlgError:
            return estimate
        points = layout.unpacked(fitted - bias.clip(-_LARGEST, _LARGEST))
        points[:, : 1 + sample.size] = points[:, : 1 + sample.size].clip(estimate.points[:, : 1 + sample.size] / 2)
        corrected = replace(estimate, points=points)
    return replace(corrected, errors=estimate.errors * np.sqrt(1 + 1 / _DRAWS[-1]))


def _draw(like: Sample, estimate: Estimate, rng: np.random.Generator) -> Sample | None:
    """Windows as long as those of `like`, laid end to end in ticks, with a constant background. None if it explodes."""
    size, tick = like.size, like.tick
    borders = np.append(0, np.rint((like.ends - like.starts) / tick).cumsum())
    backgrounds = estimate.points[:, 0] * like.mean_rates * like.mean_baseline * tick
    codes = np.repeat(np.arange(size), rng.poisson(backgrounds * borders[-1]))
    times = rng.uniform(0, borders[-1], len(codes))
    ends = borders[np.searchsorted(borders, times, side="right")]
    keys, total = [], 0
    while len(times):
        keys.append((1 + times.astype(np.int64)) * size + codes)
        if (total := total + len(times)) > _EXPLOSION * len(like):
            return None
        parents, targets = np.divmod(
            np.repeat(np.arange(len(codes) * size), rng.poisson(estimate.branchings.T[codes]).ravel()), size
        )
        times = times[parents] + rng.exponential(size=len(parents)) / (tick * estimate.decays[targets, codes[parents]])
        inside = times < ends[parents]
        times, codes, ends = times[inside], targets[inside], ends[parents][inside]
    stamps, codes = np.divmod(np.sort(np.concatenate([np.empty(0, np.int64), *keys])), size)
    edges = np.searchsorted(stamps, borders, side="right")
    borders *= tick
    return Sample(size, stamps * tick, codes.astype(like.codes.dtype), edges, borders[:-1], borders[1:], tick)
