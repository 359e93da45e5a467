"""The search for the best kernels. From none, it adds one exponential at a time while the gain exceeds a penalty.

The likelihood is concave at fixed decays, but has several peaks across them. So a screen over the whole range of time
scales says where the next exponential should start and, among many classes, which pairs should have a kernel.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from hawkesdl.errors import DataError
from hawkesdl.learners.hawkes import shares
from hawkesdl.learners.hawkes.estimate import Estimate
from hawkesdl.learners.hawkes.likelihood import log_likelihood
from hawkesdl.learners.hawkes.parameters import FASTEST, SLOWEST, ParameterLayout, Parameters
from hawkesdl.learners.hawkes.sample import Sample
from hawkesdl.learners.hawkes.screen import Screen
from hawkesdl.learners.training.newton import Box, Expansion, maximise

Decay = Literal["auto", "shared", "pair"] | float

_PILOT_EVENTS, _PILOT_EVENTS_PER_CLASS = 20_000, 1000  # on which the starts of the first exponential are compared
_HEAD = 8  # times fewer events
_ROUGH = 0.3  # nats of log-likelihood left to gain, while fits are only compared
_STARTS = 2  # peaks of the screen that are tried
_WORTH_A_TRIAL = 0.5  # nats in the screen, which sees a tenth or more of what a further exponential gains
_MOST_EXPONENTIALS = 12
_NEW_SOURCES, _SELECTIONS = 8, 6  # that a target may gain in one round of choosing pairs, and the most rounds
_STAYING = 0.7  # of a pair's penalty. With all of it, pairs at the margin would come and go.
_MANY_WINDOWS, _SLOWER = 10, 30  # so many windows can show the start of a decay that outlasts each by this factor
_LARGEST_EXPONENT = 4.0  # per standard deviation. In ETAS it is about 1.


class Search:
    """Searches the decays that `sample` can resolve. Its methods take that sample with any baseline.

    allowed: for each pair, whether it may have a kernel. slowest: a further limit on the decays.
    """

    def __init__(self, sample: Sample, decay: Decay, allowed: np.ndarray, slowest: float = 0) -> None:
        self.allowed = allowed
        gaps, tick = sample.gaps[sample.gaps > 0], sample.events.tick
        if not len(gaps):
            raise DataError("No two events of one window differ in time, so no decay can be fitted. Check 'time'.")
        self.decay, self.pilot_events = decay, max(_PILOT_EVENTS, _PILOT_EVENTS_PER_CLASS * sample.size)
        self.tolerance = min(1e-3 + 5e-8 * len(sample), 0.05)  # far inside the 0.5 nats of one standard error
        fastest = shares.INSTANT / tick if sample.within_ticks else 1 / gaps.min()
        lengths = sample.events.ends - sample.events.starts
        slowest = max(1 / np.average(lengths, weights=lengths), min(slowest, fastest))
        limits = [slowest, fastest]  # what a typical window and the times can show
        self.limits = np.log(np.clip(limits if isinstance(decay, str) else [decay] * 2, SLOWEST, FASTEST))
        short, mean = np.quantile(gaps[:: 1 + len(gaps) // _PILOT_EVENTS], 0.01), gaps.mean()
        slow, fast, self.log_typical = np.clip(-np.log([1000 * mean, short, mean]), *self.limits)
        self.log_decays = np.linspace(slow, fast, 1 + int(np.ceil((fast - slow) / np.log(10))))

    def first(self, sample: Sample) -> Estimate:
        """The best fit with one exponential."""
        for pilot in dict.fromkeys([sample.head(self.pilot_events), sample]):
            fits = [self.fitted(start, _ROUGH) for start in self._extended(Estimate.poisson(pilot))]
            best = max(fits, key=lambda estimate: estimate.score)
            if best.shows_excitation:
                break
        if len(sample) > _HEAD * len(pilot):  # a closer start spares a pass over the whole
            best = self.fitted(replace(best, sample=sample.head(len(sample) // _HEAD)), _ROUGH)
        return self._selected(self.fitted(replace(best, sample=sample)))

    def best(self, first: Estimate) -> Estimate:
        """Improve on `first` by a sum of exponentials or a decay per pair, if `decay` allows and the score rises."""
        if self.decay == "pair":
            pilot = self.fitted(replace(first, sample=first.sample.head(self.pilot_events)), _ROUGH)
            summed = self._summed(pilot)
            return self.fitted(self._per_pair(first if summed is pilot else replace(summed, sample=first.sample)))
        if self.decay != "auto" or not first.shows_excitation:
            return first
        best = self._summed(first)
        if len(best.layout.pairs) > 1:
            best = self._if_better(self._per_pair(best), best) or best
        return best if best is first else self.fitted(best)

    def bounded_if_weak(self, estimate: Estimate) -> Estimate:
        """Without clear excitation, keep decays above the mean event rate: a slower kernel could take any branching."""
        if estimate.shows_excitation or estimate.box is None:
            return estimate
        low, high = (estimate.layout.unpacked(bound.copy()) for bound in estimate.box[:2])
        slow = estimate.at.log_decays < self.log_typical
        low.log_decays[slow] = high.log_decays[slow] = self.log_typical
        low.exponents[:] = high.exponents[:] = 0
        return self.fitted(estimate, box=Box(low.packed(), high.packed(), estimate.layout.size))

    def with_lower_decay_limit(self, estimate: Estimate) -> Estimate:
        """Refit with decays slower than one per window, if one stopped at that limit and the windows can resolve it."""
        if len(estimate.sample.events.starts) < _MANY_WINDOWS or self.decay not in ("auto", "shared", "pair"):
            return estimate
        if estimate.box is None or not estimate.slowest or not estimate.shows_excitation:
            return estimate
        low = estimate.box.low.copy()
        estimate.layout.unpacked(low).log_decays[:] -= np.log(_SLOWER)
        trial = self.fitted(estimate, box=estimate.box._replace(low=low))
        settled = trial.converged and not trial.slowest and trial.branching_z > 1
        return trial if settled else estimate

    def fitted(
        self,
        start: Estimate,
        tolerance: float = 0,
        needed: float = -np.inf,
        box: Box | None = None,
        objective: Callable[[np.ndarray], Expansion] | None = None,
    ) -> Estimate:
        """Maximise the likelihood, or another `objective`, from `start`, keeping its layout."""
        sample, layout, box = start.sample, start.layout, box or self._box(start)
        objective = objective or partial(log_likelihood, sample, layout)
        point, top, converged = maximise(objective, start.at.packed(), box, max(tolerance, self.tolerance), needed)
        return Estimate(sample, layout, layout.unpacked(point), top.value, top.information, box, converged)

    def _box(self, start: Estimate) -> Box:
        def bound(*values: np.ndarray | float) -> np.ndarray:
            return Parameters(*map(np.full, map(np.shape, start.at), values)).packed()

        least = 0.5 / np.maximum(start.sample.counts, 1)  # half an event, so that no class is impossible
        most = np.where(self.allowed[start.layout.pairs, None], np.inf, 0)
        lowest, highest = start.sample.design.bounds if start.sample.design else (0, 0)
        low = bound(least, 0.0, self.limits[0], lowest, -_LARGEST_EXPONENT)
        return Box(low, bound(np.inf, most, self.limits[1], highest, _LARGEST_EXPONENT), start.layout.size)

    def _screen(self, estimate: Estimate, log_decays: np.ndarray) -> Screen:
        screen = Screen.of(estimate, log_decays)
        screen.gains[~self.allowed] = 0
        return screen

    def _if_better(self, start: Estimate, rival: Estimate) -> Estimate | None:
        trial = self.fitted(start, _ROUGH, (rival.score + start.penalty) * start.sample.dispersion)
        return trial if trial.score > rival.score + 2 * _ROUGH else None

    def _summed(self, best: Estimate) -> Estimate:
        """Add exponentials while the score rises. To save passes, a long sample starts from its first events' fit."""
        if len(best.sample) > _HEAD * self.pilot_events:
            on_head = self.fitted(replace(best, sample=best.sample.head(len(best.sample) // _HEAD)), _ROUGH)
            if on_head.sample is not best.sample and (summed := self._summed(on_head)) is not on_head:
                best = self._selected(self._if_better(replace(summed, sample=best.sample), best) or best, _ROUGH)
        while best.layout.exponentials < _MOST_EXPONENTIALS:
            trials = (self._if_better(start, best) for start in self._extended(best))
            if (better := next(filter(None, trials), None)) is None:
                break
            best = self._selected(better, _ROUGH)
        return best

    def _extended(self, estimate: Estimate) -> list[Estimate]:
        """Starting points with one more exponential, the most promising first."""
        layout, size = estimate.layout, estimate.layout.size
        screen, starts = self._screen(estimate, self.log_decays), []
        penalties = np.full((size**2, 1), layout.pair_penalty)
        penalties[layout.pairs] = 0
        worth = np.r_[-1, (screen.gains - penalties).clip(0).sum(0), -1]
        peaks = np.flatnonzero((worth[1:-1] >= worth[:-2]) & (worth[1:-1] >= worth[2:]))
        if layout.exponentials:
            peaks = peaks[worth[1 + peaks] > _WORTH_A_TRIAL]
        for k in sorted(peaks, key=lambda k: -worth[1 + k])[:_STARTS]:
            start = _with_pairs(estimate, np.union1d(layout.pairs, _entering(screen.gains[:, k], layout)))
            gains = screen.gains[:, k].reshape(size, size)  # a target's sources may explain the same events
            new = screen.branchings[:, k] * (gains / gains.sum(1, keepdims=True).clip(1e-9)).ravel()
            starts.append(_with_exponential(start, new[start.layout.pairs].clip(max=1), self.log_decays[k]))
        if estimate.sample.within_ticks and estimate.fastest < shares.RESOLVED and isinstance(self.decay, str):
            start = _with_pairs(estimate, np.union1d(layout.pairs, _entering(screen.gains[:, -1], layout)))
            # The screen cannot see children in their parent's tick, so each class starts by exciting itself a little.
            diagonal = 0.01 * (start.layout.pairs % (size + 1) == 0)
            starts.append(_with_exponential(start, diagonal, np.log(shares.RESOLVED / estimate.sample.events.tick)))
        return starts

    def _selected(self, estimate: Estimate, tolerance: float = 0) -> Estimate:
        """Among many classes, add the pairs whose gain exceeds their penalty, and drop those that fall well short."""
        for _ in range(_SELECTIONS if estimate.layout.pair_penalty else 0):
            screen, layout = self._screen(estimate, estimate.at.log_decays), estimate.layout
            staying = layout.pairs[screen.losses(layout.pairs, estimate.at.branchings) > _STAYING * layout.pair_penalty]
            chosen = np.union1d(staying, _entering(screen.gains.max(1), layout))
            if np.array_equal(chosen, layout.pairs):
                break
            estimate = self.fitted(_with_pairs(estimate, chosen), tolerance)
        return estimate

    def _per_pair(self, summed: Estimate) -> Estimate:
        """A starting point with one exponential per pair, which approximates that pair's sum."""
        weights = summed.at.branchings + 1e-9
        log_decays = weights @ summed.at.log_decays / weights.sum(1)
        at = summed.at._replace(branchings=summed.at.branchings.sum(1, keepdims=True), log_decays=log_decays)
        return Estimate(summed.sample, replace(summed.layout, exponentials=1, per_pair=True), at)


def _entering(gains: np.ndarray, layout: ParameterLayout) -> np.ndarray:
    """The pairs that should have a kernel, given what each would gain."""
    size = layout.size
    if not layout.pair_penalty:
        return np.arange(size**2)
    best = np.argsort(-gains.reshape(size, size))[:, :_NEW_SOURCES] + size * np.arange(size)[:, None]
    return best[gains[best] > layout.pair_penalty]


def _with_pairs(estimate: Estimate, pairs: np.ndarray) -> Estimate:
    branchings = np.zeros((estimate.layout.size**2, estimate.layout.exponentials))
    branchings[estimate.layout.pairs] = estimate.at.branchings
    at = estimate.at._replace(branchings=branchings[pairs])
    return Estimate(estimate.sample, replace(estimate.layout, pairs=pairs), at)


def _with_exponential(start: Estimate, branchings: np.ndarray, log_decay: float) -> Estimate:
    at, layout = start.at, start.layout
    at = at._replace(branchings=np.c_[at.branchings, branchings], log_decays=np.append(at.log_decays, log_decay))
    return Estimate(start.sample, replace(layout, exponentials=layout.exponentials + 1), at)
