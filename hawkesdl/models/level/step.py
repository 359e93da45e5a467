"""A model with its level, one event at a time: filtered from the events, or as a sampler has drawn it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hawkesdl.models.level.chain import LEAST_LOG, after_silence, plausible, shares_at
from hawkesdl.models.level.level import Level
from hawkesdl.models.level.reference import POOLED, integrated
from hawkesdl.models.level.states import States
from hawkesdl.models.step import LONG_AGO, Answer, DrawnLevels, Event, Past, Step
from hawkesdl.models.tracing.traced import lookup


class _Past(NamedTuple):
    model: Past  # empty if the model is its own reference
    reference: Past
    level: Any


class _Posterior(NamedTuple):
    """At the `time` of the latest event. The first came when the stream `opened`, and tells nothing.

    chances: of each layer. logs: theirs, which never vanish, so that tied events can make up for the gap before them.
    centres: the slower layers' level. means, variances: of the fastest.
    """

    opened: np.ndarray
    time: np.ndarray
    chances: list[np.ndarray]
    logs: list[np.ndarray]
    centres: np.ndarray
    means: np.ndarray
    variances: np.ndarray


class DrawnLevelStep(Step):
    """Its past holds a level for each class, which is 1 until a sampler writes another."""

    def __init__(self, step: Step, level: Level) -> None:
        self.step, self.level, self.shared = step, level, level.reference is level.model
        self.reference = level.reference.step(step.reads.covariates)
        self.reads, self.strict, self.baseline, self.blurred = step.reads, step.strict, step.baseline, step.blurred
        self.may_probe, self.shortest_scale = step.may_probe, step.shortest_scale
        classes = level.reference.classes
        self._codes = self.reads.codes_among(classes) * (classes != POOLED)

    def start(self) -> _Past:
        levels = np.ones(len(self.level.in_reference)).view(DrawnLevels)
        return _Past(() if self.shared else self.step.start(), self.reference.start(), levels)

    def update(self, seen: _Past, whole: _Past, event: Event) -> _Past:
        if self.shared:
            return whole._replace(reference=self.step.update(seen.reference, whole.reference, event))
        plain = event._replace(code=lookup(self._codes, event.code))
        reference = self.reference.update(seen.reference, whole.reference, plain)
        return _Past(self.step.update(seen.model, whole.model, event), reference, whole.level)

    def read(self, past: _Past, time: np.ndarray, covariates: np.ndarray) -> Answer:
        return self._at(past.level, past, time, covariates)

    def _at(self, levels: np.ndarray, past: _Past, time: np.ndarray, covariates: np.ndarray) -> Answer:
        codes, reference = self.level.in_reference, self.reference.read(past.reference, time, covariates)
        background = self.reference.background(past.reference, time, covariates)
        added = (levels - 1) * background[codes]
        answer = reference if self.shared else self.step.read(past.model, time, covariates)
        total = (1 + (added * self.level.weights).sum(keepdims=True) / reference.rate).clip(0)
        return answer._replace(rate=answer.rate * total, sizes=answer.sizes * (1 + added / reference.sizes[codes]))


class FilteredLevelStep(DrawnLevelStep):
    """Its past holds the level's posterior. `loops.follow` does the same for a whole table."""

    def __init__(self, step: Step, level: Level) -> None:
        super().__init__(step, level)
        self._layers = [States.of(law) for law in level.law.layers]
        if self.reference.reads.covariates and level.facts.needs_states:
            self.reads = replace(self.reads, remembers_covariates=True)

    def start(self) -> _Past:
        never, logs = np.array([LONG_AGO]), [np.log(states.opening) for states in self._layers]
        return super().start()._replace(level=self._posterior(never, never, logs))

    def update(self, seen: _Past, whole: _Past, event: Event) -> _Past:
        level, before = self.level, whole.level
        opened = np.where(before.time > LONG_AGO / 2, before.opened, event.time)
        since = np.maximum(before.time, opened)
        seconds, exposures = event.time - since, self._exposures(whole, since, event.time, event.covariates)

        rates = self.reference.read(seen.reference, event.time, event.covariates).sizes
        of_class = (lookup(self._codes, event.code) == np.arange(len(level.groups))) & (event.time > opened)
        shares = of_class * self.reference.background(seen.reference, event.time, event.covariates) / rates
        shares = shares @ np.eye(len(level.law.chains))[level.groups]

        logs = []
        for states, chances, earlier in zip(self._layers, before.chances, before.logs, strict=True):
            centres = 1 if states.law.centre is None else before.centres
            waited = np.log(states.moved(chances, seconds)) + states.log_silence(exposures * centres)
            of_event = np.log(1 + (states.levels - 1) * shares_at(centres, shares)[:, None]) / states.law.dispersion
            logs.append(np.where(seconds > 0, waited, earlier) + of_event)
        return super().update(seen, whole, event)._replace(level=self._posterior(opened, event.time, logs))

    def read(self, past: _Past, time: np.ndarray, covariates: np.ndarray) -> Answer:
        level, posterior = self.level, past.level
        since = np.where(posterior.time > LONG_AGO / 2, posterior.time, time)
        silent_until = np.maximum(since, time - level.facts.tick)  # a tick's own events are not seen yet
        exposures = self._exposures(past, since, silent_until, covariates) * posterior.centres / level.law.dispersion
        levels = posterior.centres * after_silence(posterior.means, posterior.variances, exposures)
        return self._at(levels[level.groups[level.in_reference]], past, time, covariates)

    def _exposures(self, past: _Past, start: np.ndarray, end: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        level = self.level
        if not level.facts.needs_states:
            return level.reference.expected_backgrounds(start, end, level.groups)[0]

        def backgrounds(time: np.ndarray) -> np.ndarray:
            return self.reference.background(past.reference, time, covariates)[None]

        return integrated(backgrounds, start, end, level.facts.tick)[0] @ np.eye(len(level.law.chains))[level.groups]

    def _posterior(self, opened: np.ndarray, time: np.ndarray, logs: list[np.ndarray]) -> _Posterior:
        logs = [layer - layer.max(1, keepdims=True) for layer in logs]
        weights = [np.exp(layer.clip(LEAST_LOG)) for layer in logs]
        *slower, fastest = chances = [layer / layer.sum(1, keepdims=True) for layer in weights]
        centres = plausible(slower[0]) @ self._layers[0].levels if slower else np.ones(len(fastest))
        levels = self._layers[-1].levels
        means, squares = (plausible(fastest) @ np.column_stack([levels, levels**2])).swapaxes(0, 1)
        return _Posterior(opened, time, chances, logs, centres, means, (squares - means * means).clip(0))
