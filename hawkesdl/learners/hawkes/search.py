"""The search for the maximum likelihood, decays included.

The likelihood is concave at fixed decays but has several peaks across them. So starts are compared on the first
events, over the whole range of time scales, and only the best is refined on all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np

from hawkesdl.errors import DataError
from hawkesdl.learners.hawkes import shares
from hawkesdl.learners.hawkes.likelihood import Likelihood
from hawkesdl.learners.hawkes.newton import Objective, Optimum, maximise
from hawkesdl.learners.hawkes.sample import Sample
from hawkesdl.learners.hawkes.ticks import TickLikelihood

Decay = Literal["auto", "shared", "pair"] | float
Structure = Literal["fixed", "shared", "pair"]

SLOWEST, FASTEST = 1e-11, 9e8  # decays that a history recipe can hold

_PILOT_EVENTS = 20_000
_ROUGH = 0.3  # nats of log-likelihood left to gain, when starts are compared
_NOISE = 5.0  # nats that a search over the decays may gain on noise, beyond one for each branching


@dataclass(frozen=True, eq=False)
class Estimate:
    """points: each target's parameters, as in `Likelihood`. errors: theirs, or NaN. value: the log-likelihood."""

    points: np.ndarray
    errors: np.ndarray
    structure: Structure
    value: float
    converged: bool

    @cached_property
    def branchings(self) -> np.ndarray:
        return self.points[:, 1 : 1 + len(self.points)]

    @cached_property
    def decays(self) -> np.ndarray:
        return np.exp(self.points[:, 1 + len(self.points) :])


@dataclass(frozen=True)
class Layout:
    """All parameters in one vector: each target's share and branchings, then one log decay or, if `pairs`, all."""

    size: int
    pairs: bool

    def packed(self, points: np.ndarray, tie: Callable[[np.ndarray], object] = np.max) -> np.ndarray:
        decays = points[:, 1 + self.size :]
        return np.append(points[:, : 1 + self.size], decays if self.pairs else np.array(tie(decays)))

    def unpacked(self, vector: np.ndarray) -> np.ndarray:
        own, decays = np.split(vector, [self.size * (1 + self.size)])
        return np.column_stack([own.reshape(self.size, -1), np.resize(decays, (self.size, self.size))])

    def scales(self, of_shares: np.ndarray) -> np.ndarray:
        return np.column_stack([of_shares, np.ones((self.size, 2 * self.size))])


class Search:
    """`low` and `high` bound each target's parameters (see `Likelihood`), of which the first `own` are no decays."""

    def __init__(self, sample: Sample, decay: Decay) -> None:
        gaps = sample.gaps()
        self.ties, gaps = np.count_nonzero(gaps == 0), gaps[gaps > 0]
        if not len(gaps):
            raise DataError("No two events of one window differ in time, so no decay can be fitted. Check 'time'.")
        self.sample, self.decay, self.size, self.own = sample, decay, sample.size, 1 + sample.size
        self.tolerance = 1e-3 + 1e-8 * len(sample)  # far inside the 0.5 nats of one standard error
        # No faster than the times can show, and no slower than a window can.
        limits = [1 / (sample.ends - sample.starts).max(), 1 / gaps.min()] if isinstance(decay, str) else [decay] * 2
        slowest, fastest = np.log(np.clip(limits, SLOWEST, min(FASTEST, 1 / sample.tick) if sample.tick else FASTEST))
        self.low = np.tile([0] * self.own + [slowest] * self.size, (self.size, 1))
        self.low[:, 0] = 0.5 / np.maximum(sample.counts, 1)  # half an event, so that no class is impossible
        self.high = np.tile([np.inf] * self.own + [fastest] * self.size, (self.size, 1))
        short, mean = np.quantile(gaps[:: 1 + len(gaps) // _PILOT_EVENTS], 0.01), gaps.mean()
        slow, fast = np.clip(-np.log([1000 * mean, short]), slowest, fastest)
        self.log_decays = np.linspace(slow, fast, 1 + int(np.ceil((fast - slow) / np.log(10))))
        self.log_typical = np.clip(-np.log(mean), slowest, fastest)

    def afresh(self, sample: Sample) -> Estimate:
        """From the best of one start a decade. sample: the one searched, perhaps with a baseline."""
        pilot, layout = Likelihood(sample.head(_PILOT_EVENTS)), Layout(self.size, False)
        scans = [[self._at_decay(pilot, target, value) for target in range(self.size)] for value in self.log_decays]
        starts = np.array([[optimum.point for optimum in scan] for scan in scans])  # (decays, targets, parameters)
        best = starts[np.argmax([sum(optimum.value for optimum in scan) for scan in scans])]
        if pilot.sample is not sample:
            best = layout.unpacked(
                maximise(pilot.of_shared, *map(layout.packed, (best, self.low, self.high)), _ROUGH).point
            )
        shared = self._jointly(Likelihood(sample).of_shared, best, False, self.low, self.high)
        if not self._wants_pairs:
            return shared
        optima = [self._pair(sample, pilot, i, shared.points[i], starts[:, i]) for i in range(self.size)]
        return self._better(shared, self._apart(optima))

    def again(self, sample: Sample, start: Estimate) -> Estimate:
        """From an estimate on much the same sample, and with its structure."""
        likelihood = Likelihood(sample)
        if start.structure != "pair":
            return self._jointly(likelihood.of_shared, start.points, False, self.low, self.high)
        boxes = enumerate(zip(start.points, self.low, self.high, strict=True))
        return self._apart([maximise(partial(likelihood.of_target, i), *box, self.tolerance) for i, box in boxes])

    def within_ticks(self, sample: Sample, start: Estimate) -> Estimate:
        """By the likelihood of `ticks`: from `start` or, if that is better, from a decay of one per tick."""
        low, high, objective = self.low.copy(), self.high.copy(), TickLikelihood(sample).of
        if isinstance(self.decay, str):
            high[:, self.own :] = np.log(min(shares.INSTANT / sample.tick, FASTEST))
        else:
            low[:, self.own :] = high[:, self.own :] = np.log(self.decay)
        fast = np.column_stack([self._even_start(sample), np.full((self.size, self.size), -np.log(sample.tick))])
        layout, pilot = Layout(self.size, False), TickLikelihood(sample.head(_PILOT_EVENTS))
        box = layout.packed(low), layout.packed(high)
        trials = [
            maximise(pilot.of, layout.packed(points, np.median), *box, _ROUGH).point for points in (start.points, fast)
        ]
        best = layout.unpacked(max(trials, key=lambda point: objective(point)[0]))
        shared = self._jointly(objective, best, False, low, high)
        if not self._wants_pairs:
            return shared
        starts = [shared.points, start.points] if start.structure == "pair" else [shared.points]
        pairs = [self._jointly(objective, points, True, low, high) for points in starts]
        return self._better(shared, max(pairs, key=lambda estimate: estimate.value))

    def shows_excitation(self, sample: Sample, estimate: Estimate, dispersion: float = 1) -> bool:
        constant = sample.counts @ (np.log(sample.mean_rates / sample.mean_baseline) - 1)
        if len(sample.baseline):
            constant += np.log(sample.baseline[sample.timed]).sum()
        return bool((estimate.value - constant) / dispersion > _NOISE + self.size**2)

    def tamed(self, sample: Sample, estimate: Estimate, within_ticks: bool) -> Estimate:
        """On noise, a very slow kernel can have any branching for nothing. So its decay is held at the mean rate."""
        slow = (estimate.points[:, self.own :] < self.log_typical).all()
        if estimate.structure != "shared" or not slow or self.shows_excitation(sample, estimate):
            return estimate
        low, high = self.low.copy(), self.high.copy()
        low[:, self.own :] = high[:, self.own :] = self.log_typical
        objective = TickLikelihood(sample).of if within_ticks else Likelihood(sample).of_shared
        return self._jointly(objective, estimate.points, False, low, high)

    @property
    def _wants_pairs(self) -> bool:
        return self.decay == "pair" or (self.decay == "auto" and self.size > 1)

    def _better(self, shared: Estimate, pairs: Estimate) -> Estimate:
        """By BIC, unless pairs were asked for."""
        penalty = (self.size**2 - 1) * np.log(len(self.sample)) / 2
        return pairs if self.decay == "pair" or pairs.value - shared.value > penalty else shared

    def _jointly(
        self, objective: Objective, start: np.ndarray, pairs: bool, low: np.ndarray, high: np.ndarray
    ) -> Estimate:
        layout = Layout(self.size, pairs)
        optimum = maximise(objective, *map(layout.packed, (start, low, high)), self.tolerance)
        points = layout.unpacked(optimum.point)
        free = self._free(points, low, high)
        errors = np.where(free, layout.unpacked(optimum.standard_errors(layout.packed(free, np.any))), np.nan)
        structure: Structure = "pair" if pairs else "shared" if isinstance(self.decay, str) else "fixed"
        return Estimate(points, errors, structure, optimum.value, optimum.converged)

    def _apart(self, optima: list[Optimum]) -> Estimate:
        points = np.stack([optimum.point for optimum in optima])
        free = self._free(points, self.low, self.high)
        errors = np.stack([optimum.standard_errors(own) for optimum, own in zip(optima, free, strict=True)])
        return Estimate(points, errors, "pair", sum(o.value for o in optima), all(o.converged for o in optima))

    def _pair(self, sample: Sample, pilot: Likelihood, target: int, shared: np.ndarray, others: np.ndarray) -> Optimum:
        """One target with a decay for each source: from the shared fit, unless another start is clearly better."""
        box = self.low[target], self.high[target]
        on_pilot, on_all = partial(pilot.of_target, target), partial(Likelihood(sample).of_target, target)
        trials = [maximise(on_pilot, start, *box, _ROUGH) for start in (shared, *others)]
        best = max(trials, key=lambda trial: trial.value)
        if pilot.sample is sample:
            return maximise(on_all, best.point, *box, self.tolerance)
        starts = [shared, best.point] if best.value > trials[0].value + self.size else [shared]
        return max((maximise(on_all, start, *box, self.tolerance) for start in starts), key=lambda trial: trial.value)

    def _free(self, points: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Which parameters the data settle: those inside their bounds, less the decays of kernels with no effect."""
        free = (points > low) & (points < high)
        free[:, self.own :] &= free[:, 1 : self.own]
        return free

    def _even_start(self, sample: Sample) -> np.ndarray:
        """Shares and branchings under which half of each class's events are excited."""
        counts = np.maximum(sample.counts, 1)
        return np.column_stack([np.full(self.size, 0.5), np.tile(0.5 * counts[:, None] / counts.sum(), self.size)])

    def _at_decay(self, pilot: Likelihood, target: int, log_decay: float) -> Optimum:
        start = np.append(self._even_start(pilot.sample)[target], [log_decay] * self.size)
        low, high = self.low[target].copy(), self.high[target].copy()
        low[0] = 0.5 / max(pilot.sample.counts[target], 1)
        low[self.own :] = high[self.own :] = log_decay
        return maximise(partial(pilot.of_target, target), start, low, high, _ROUGH)
