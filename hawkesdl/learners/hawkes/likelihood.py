"""The exact log-likelihood. It is a sum over target classes, each with parameters of its own.

On a clock it is that of Poisson counts whose means follow the earlier ticks. That leaves out excitation within a tick,
which `ticks` adds.
"""

from dataclasses import dataclass

import numpy as np

from hawkesdl.learners.hawkes.newton import Terms
from hawkesdl.learners.hawkes.recursion import target_terms
from hawkesdl.learners.hawkes.sample import Sample


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A target's parameters are (share, branchings, log decays), where background = share * `mean_rates[target]`.

    So none has a unit, and the fit is the same in any unit of time.
    """

    sample: Sample

    def of_target(self, target: int, parameters: np.ndarray) -> Terms:
        own = 1 + self.sample.size
        value, gradients, hessians = self._terms([target], self.sample.rows[target], parameters[:own], parameters[own:])
        return value, gradients[0], hessians[0]

    def of_shared(self, parameters: np.ndarray) -> Terms:
        """Of all targets at once. The parameters are each target's share and branchings, then one log decay."""
        own, targets = 1 + self.sample.size, list(range(self.sample.size))
        value, gradients, hessians = self._terms(targets, self.sample.timed_rows, parameters[:-1], parameters[-1:])
        gradient, hessian = np.zeros(len(parameters)), np.zeros((len(parameters),) * 2)
        for target in targets:
            places = np.append(np.arange(own * target, own * (target + 1)), -1)
            gradient[places] += gradients[target]
            hessian[np.ix_(places, places)] += hessians[target]
        return value, gradient, hessian

    def _terms(self, targets: list[int], rows: np.ndarray, own: np.ndarray, log_decays: np.ndarray) -> Terms:
        sample, decays = self.sample, np.exp(log_decays)
        own, rates = own.reshape(len(targets), -1), sample.mean_rates[targets, None]
        backgrounds, branchings = own[:, 0] * rates[:, 0], own[:, 1:].copy()
        parameters = sample.baseline, backgrounds, branchings, decays, heights(decays, sample.tick)
        value, gradients, hessians = target_terms(
            sample.times, sample.codes, sample.edges, sample.ends, rows, *parameters
        )
        if len(past := sample.past):  # it is not counted in N, so only what it leaves for after the start counts
            early = target_terms(past.times, past.codes, past.edges, past.ends, rows[:0], *parameters)
            value, gradients, hessians = value - early[0], gradients - early[1], hessians - early[2]
        exposure = sample.duration * sample.mean_baseline
        gradients[:, : 1 + sample.size] -= [exposure, *sample.counts]
        gradients[:, :1] *= rates
        hessians[:, 0] *= rates
        hessians[:, :, 0] *= rates
        return value - backgrounds.sum() * exposure - (branchings @ sample.counts).sum(), gradients, hessians


def heights(decays: np.ndarray, tick: float) -> np.ndarray:
    """The height at which exp(-decay * age) sums to 1 over the later ticks, and two derivatives in log decay."""
    if not tick:
        return np.array([decays] * 3)
    slopes = decays * np.exp(decays * tick)
    return np.array([np.expm1(decays * tick) / tick, slopes, slopes * (1 + decays * tick)])
