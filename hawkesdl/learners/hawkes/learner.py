"""Maximum likelihood, decays included.

The likelihood is concave at fixed decays but has several peaks across them. So starts are compared on the first
events, over the whole range of time scales, and only the best is refined on all.
"""

from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from hawkesdl.errors import ConfigError, DataError
from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable
from hawkesdl.learners.hawkes.likelihood import Likelihood
from hawkesdl.learners.hawkes.model import HawkesModel
from hawkesdl.learners.hawkes.newton import Optimum, maximise
from hawkesdl.learners.specification import Specification
from hawkesdl.models.settings import ModelSettings
from hawkesdl.progress import progress

MAX_CLASSES = 50

_PILOT_EVENTS = 20_000
_ROUGH = 0.3  # nats of log-likelihood left to gain, when starts are compared
_SLOWEST, _FASTEST = 1e-11, 9e8  # decays that a history recipe can hold


def fit(events: EventTable, specification: Specification) -> HawkesModel:
    if specification.model.baseline != "constant":
        raise ConfigError("The classical Hawkes process has a constant baseline. Use --method mixed to learn one.")
    return fit_hawkes(events, specification.classes, specification.model.decay)


def load(folder: Path, model: ModelSettings, device: str) -> HawkesModel:
    return HawkesModel.load(folder)


def fit_hawkes(
    events: EventTable, classes: Classes | None = None, decay: Literal["auto", "shared", "pair"] | float = "auto"
) -> HawkesModel:
    """`decay` is fitted for each `pair` of classes, or `shared` by all, or given. `auto` picks between them by BIC."""
    classes = classes or Classes.of(events.frame)
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"There are {len(classes):,} (type, mark) classes; a Hawkes fit has parameters for every pair of them, and "
            f"takes at most {MAX_CLASSES}. Group the types or marks, or use the network learner."
        )
    if decay not in ("auto", "shared", "pair") and (isinstance(decay, str) or not _SLOWEST <= decay <= _FASTEST):
        raise ConfigError(f"The decay {decay!r} must be auto, shared, pair, or a rate from {_SLOWEST} to {_FASTEST:g}.")
    search = _Search(Likelihood.of(events, classes), None if isinstance(decay, str) else decay)
    with progress("Fitting a Hawkes process", 1 + len(classes)) as advance:
        shared = search.shared()
        advance(1)
        points = search.untied(shared.point)
        pairs = []
        if decay == "pair" or (decay == "auto" and len(classes) > 1):
            for target, point in enumerate(points):
                pairs.append(search.pair(target, point))
                advance(1)
    gain = sum(optimum.value for optimum in pairs) - shared.value
    penalty = (len(classes) ** 2 - 1) * np.log(len(search.likelihood.times)) / 2
    if pairs and (decay == "pair" or gain > penalty):
        points = np.stack([optimum.point for optimum in pairs])
        errors = np.stack([o.standard_errors(free) for o, free in zip(pairs, search.free(points), strict=True)])
        return _model(classes, search.likelihood, points, errors, "pair", pairs)
    free = search.free(points)
    errors = search.untied(shared.standard_errors(np.append(free[:, : search.own], free[:, search.own :].any())))
    structure: Literal["shared", "fixed"] = "shared" if isinstance(decay, str) else "fixed"
    return _model(classes, search.likelihood, points, np.where(free, errors, np.nan), structure, [shared])


class _Search:
    """`low` and `high` bound each target's parameters (see `Likelihood`), of which the first `own` are no decays."""

    def __init__(self, likelihood: Likelihood, fixed: float | None) -> None:
        gaps = likelihood.gaps()
        if not len(gaps):
            raise DataError("No two events of one window differ in time, so no decay can be fitted. Check 'time'.")
        self.likelihood, self.size, self.own = likelihood, likelihood.size, 1 + likelihood.size
        self.pilot = likelihood.head(_PILOT_EVENTS)
        self.tolerance = 1e-3 + 1e-8 * len(likelihood.times)  # far inside the 0.5 nats of one standard error
        # No faster than the clock can show, and no slower than a window can.
        limits = [1 / (likelihood.ends - likelihood.starts).max(), 1 / gaps.min()] if fixed is None else [fixed] * 2
        slowest, fastest = np.log(np.clip(limits, _SLOWEST, _FASTEST))
        self.low = np.tile([0] * self.own + [slowest] * self.size, (self.size, 1))
        self.low[:, 0] = 0.5 / np.maximum(likelihood.counts, 1)  # half an event, so that no class is impossible
        self.high = np.array([np.inf] * self.own + [fastest] * self.size)
        short = np.quantile(gaps[:: 1 + len(gaps) // _PILOT_EVENTS], 0.01)
        slow, fast = np.clip(-np.log([1000 * gaps.mean(), short]), slowest, fastest)
        self.log_decays = np.linspace(slow, fast, 1 + int(np.ceil((fast - slow) / np.log(10))))

    def shared(self) -> Optimum:
        """One decay for all, from the best of one start a decade."""
        scans = [[self._at_decay(target, value) for target in range(self.size)] for value in self.log_decays]
        self.starts = np.array([[optimum.point for optimum in scan] for scan in scans])  # (decays, targets, parameters)
        point = self._tied(self.starts[np.argmax([sum(optimum.value for optimum in scan) for scan in scans])])
        box = self._tied(self.low), self._tied(np.tile(self.high, (self.size, 1)))
        if self.pilot is not self.likelihood:
            point = maximise(self.pilot.of_shared, point, *box, _ROUGH).point
        return maximise(self.likelihood.of_shared, point, *box, self.tolerance)

    def pair(self, target: int, shared: np.ndarray) -> Optimum:
        """One target with a decay for each source: from the shared fit, unless another start is clearly better."""
        box = self.low[target], self.high
        on_pilot, on_all = partial(self.pilot.of_target, target), partial(self.likelihood.of_target, target)
        trials = [maximise(on_pilot, start, *box, _ROUGH) for start in (shared, *self.starts[:, target])]
        best = max(trials, key=lambda trial: trial.value)
        if self.pilot is self.likelihood:
            return maximise(on_all, best.point, *box, self.tolerance)
        starts = [shared, best.point] if best.value > trials[0].value + self.size else [shared]
        return max((maximise(on_all, start, *box, self.tolerance) for start in starts), key=lambda trial: trial.value)

    def untied(self, shared: np.ndarray) -> np.ndarray:
        return np.column_stack([shared[:-1].reshape(self.size, -1), np.full((self.size, self.size), shared[-1])])

    def free(self, points: np.ndarray) -> np.ndarray:
        """Which parameters the data settle: those inside their bounds, less the decays of kernels with no effect."""
        free = (points > self.low) & (points < self.high)
        free[:, self.own :] &= free[:, 1 : self.own]
        return free

    def _tied(self, points: np.ndarray) -> np.ndarray:
        return np.append(points[:, : self.own], points[0, -1])

    def _at_decay(self, target: int, log_decay: float) -> Optimum:
        counts = np.maximum(self.pilot.counts, 1)
        start = np.array([0.5, *[0.5 * counts[target] / counts.sum()] * self.size, *[log_decay] * self.size])
        low, high = self.low[target].copy(), self.high.copy()
        low[0] = 0.5 / counts[target]
        low[self.own :] = high[self.own :] = log_decay
        return maximise(partial(self.pilot.of_target, target), start, low, high, _ROUGH)


def _model(
    classes: Classes,
    likelihood: Likelihood,
    points: np.ndarray,
    errors: np.ndarray,
    structure: Literal["fixed", "shared", "pair"],
    optima: list[Optimum],
) -> HawkesModel:
    own = 1 + len(classes)
    decays = np.exp(points[:, own:])
    errors = errors * np.column_stack([likelihood.mean_rates, np.ones_like(decays), decays])
    return HawkesModel(
        types=classes.types,
        marks=classes.marks,
        backgrounds=(points[:, 0] * likelihood.mean_rates).tolist(),
        branchings=points[:, 1:own].tolist(),
        decays=decays.tolist(),
        decay_structure=structure,
        standard_errors=[[error if np.isfinite(error) else None for error in row] for row in errors.tolist()],
        training_log_likelihood=sum(optimum.value for optimum in optima),
        converged=all(optimum.converged for optimum in optima),
    )
