"""The log-linear terms of the background while it is fitted: their values at the events, and over the time between.

Each class's factor exp(terms @ effects) is divided by its mean under the baseline. So a background stays the mean rate
without excitation, whatever the effects are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from hawkesdl.events.between.features import at_events, at_nodes
from hawkesdl.events.between.quadrature import Rule, place_nodes
from hawkesdl.events.classes import Classes
from hawkesdl.events.table import EventTable
from hawkesdl.learners.hawkes.counts import KernelCounts
from hawkesdl.learners.hawkes.drivers import Inhibition
from hawkesdl.learners.training.blocks import Blocks
from hawkesdl.learners.training.newton import Box, Expansion, maximise
from hawkesdl.learners.training.scaling import Scaling, learn_scaling
from hawkesdl.models.baseline.factors import Baseline

RIDGE = 1e-3  # on the effects. It only holds those that the events would send to infinity, or leave open.
_STRATA = 0.5  # for each event, where decayed counts are integrated
_DEEPEST = -12.0  # inhibition, which leaves a few millionths of the background
_TOLERANCE = 1e-3  # nats


class Factors(NamedTuple):
    """offsets: the logarithm of each class's mean factor, before it is made 1. centres: its mean terms.

    portions: (classes, pieces), each piece's part of the background at a level of 1.
    """

    at_events: np.ndarray
    offsets: np.ndarray
    centres: np.ndarray
    portions: np.ndarray


@dataclass(frozen=True, eq=False)
class Design:
    """The terms are the inputs of the `scalings`, and then a count for each of the `inhibitions`.

    The observed time is in pieces from `starts` to `ends`, each within one of the level's `blocks`.
    at_events, at_pieces: (rows, terms). codes: the class of each event.
    areas: (classes, pieces), the baseline's integrals. levels: the smoothed level on each piece.
    """

    scalings: tuple[Scaling, ...]
    inhibitions: tuple[Inhibition, ...]
    codes: np.ndarray
    at_events: np.ndarray
    at_pieces: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    blocks: np.ndarray
    areas: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(
        cls,
        events: EventTable,
        classes: Classes,
        blocks: Blocks,
        covariates: Sequence[str],
        inhibitions: Sequence[Inhibition],
    ) -> "Design":
        tick, codes = events.observed.tick, classes.codes(events.frame)
        counted = [(inhibition.source, inhibition.decay) for inhibition in inhibitions]
        history = KernelCounts.of(classes, counted, tick) if counted else None
        rule = Rule(_STRATA if history else 0, np.iinfo(np.intp).max, paired=bool(history))
        nodes = place_nodes(events, rule, np.random.default_rng(0), history, bool(covariates))
        of_nodes, of_blocks, starts, ends = _pieces(nodes.weights, blocks)
        tables = at_events(events, covariates, history)[codes >= 0], at_nodes(events, nodes, covariates, history)

        def column(name: str) -> pd.Series:
            return pd.concat([table[name] for table in tables], ignore_index=True)

        scalings, known = tuple(learn_scaling(column(name), linear=True) for name in covariates), len(tables[0])
        rows = [row for scaling in scalings for row in scaling.encode(column(scaling.name))]
        if history:
            rows += [pair.term(column(history.name_of(pair.source, pair.decay)).to_numpy()) for pair in inhibitions]
        terms = np.array(rows, float).reshape(len(rows), known + len(nodes)).T
        return cls(
            scalings=scalings,
            inhibitions=tuple(inhibitions),
            codes=codes[codes >= 0],
            at_events=np.ascontiguousarray(terms[:known]),
            at_pieces=terms[known:][of_nodes],
            starts=starts + tick / 2,  # a stamp stands for the half tick on either side
            ends=ends + tick / 2,
            blocks=of_blocks,
            areas=np.broadcast_to(ends - starts, (len(classes), len(starts))),
            levels=np.ones(len(starts)),
        )

    @property
    def terms(self) -> int:
        return self.at_events.shape[1]

    @property
    def inputs(self) -> int:
        return self.terms - len(self.inhibitions)

    @property
    def bounds(self) -> np.ndarray:
        """(2, classes, terms). An inhibiting count acts on its target alone."""
        bounds = np.zeros((2, len(self.areas), self.terms))
        bounds[0, :, : self.inputs], bounds[1, :, : self.inputs] = -np.inf, np.inf
        for term, inhibition in enumerate(self.inhibitions, self.inputs):
            bounds[0, inhibition.target, term] = _DEEPEST
        return bounds

    def under(self, baseline: Baseline, types: np.ndarray) -> "Design":
        areas = baseline.mean_between(self.starts, self.ends).T * (self.ends - self.starts)
        return replace(self, areas=areas[types] if len(areas) > 1 else np.broadcast_to(areas, self.areas.shape))

    def of_inhibition(self, place: int) -> "Design":
        """With that count as its only term."""
        term = [self.inputs + place]
        alone = replace(self, scalings=(), inhibitions=(self.inhibitions[place],))
        return replace(alone, at_events=self.at_events[:, term], at_pieces=self.at_pieces[:, term])

    def factors(self, effects: np.ndarray) -> Factors:
        logs = effects @ self.at_pieces.T
        tops = logs.max(1, keepdims=True)
        portions = np.exp(logs - tops, out=logs)
        portions *= self.areas
        totals = portions.sum(1)
        portions /= totals[:, None]
        offsets = tops[:, 0] + np.log(totals / self.areas.sum(1))
        at_events = np.einsum("et,et->e", self.at_events, effects[self.codes]) - offsets[self.codes]
        return Factors(np.exp(at_events.clip(-200, 200)), offsets, portions @ self.at_pieces, portions)

    def mean_factors_at(self, times: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """Over the windows that are observed at each time, as (times, classes)."""
        factors = np.exp((self.at_pieces @ effects.T - self.factors(effects).offsets).clip(-30, 30))
        values = np.column_stack([factors, np.ones(len(factors))])

        def before(borders: np.ndarray) -> np.ndarray:
            order = np.argsort(borders)
            sums = np.vstack([np.zeros(values.shape[1]), values[order].cumsum(0)])
            return sums[np.searchsorted(borders[order], times)]

        sums = before(self.starts) - before(self.ends)
        return np.where(sums[:, -1:] > 0, sums[:, :-1].clip(1e-9) / sums[:, -1:].clip(1), 1)

    def regression(self, timed: np.ndarray) -> tuple[np.ndarray, float]:
        """The best effects with no excitation, and their gain in log-likelihood. timed: the events that count."""
        effects, gain = np.zeros((len(self.areas), self.terms)), 0.0
        for code, (low, high) in enumerate(self.bounds.swapaxes(0, 1)):
            terms, shares = self.at_events[timed & (self.codes == code)], self.areas[code] / self.areas[code].sum()
            objective = partial(_profile, self.at_pieces, shares * self.levels, len(terms), terms.sum(0))
            effects[code], top, _ = maximise(objective, effects[code], Box(low, high, 0), _TOLERANCE)
            gain += top.value
        return effects, gain


def _profile(terms: np.ndarray, weights: np.ndarray, count: int, sums: np.ndarray, effects: np.ndarray) -> Expansion:
    """Of a Poisson regression, at its best intercept. count, sums: the number of events, and their summed terms."""
    logs = terms @ effects
    weights = weights * np.exp(logs - logs.max())
    total = weights.sum()
    mean = weights @ terms / total
    covariance = (terms.T * weights) @ terms / total - np.outer(mean, mean)
    return Expansion(
        float(sums @ effects - count * (logs.max() + np.log(total)) - RIDGE * effects @ effects / 2),
        sums - count * mean - RIDGE * effects,
        count * covariance + RIDGE * np.eye(len(effects)),
    )


def _pieces(lengths: np.ndarray, blocks: Blocks) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Nodes of these lengths and the blocks both tile the observed time. Each overlap's node, block, start and end."""
    node_ends, block_ends = lengths.cumsum(), blocks.lengths.cumsum()
    borders = np.union1d(np.append(0, node_ends[node_ends < block_ends[-1]]), block_ends)
    kept = np.diff(borders) > 1e-11 * borders[-1]  # the two sums round differently
    lows, highs = borders[:-1][kept], borders[1:][kept]
    of_nodes, of_blocks = (np.searchsorted(ends[:-1], (lows + highs) / 2) for ends in (node_ends, block_ends))
    shifts = (blocks.ends - block_ends)[of_blocks]
    return of_nodes, of_blocks, lows + shifts, highs + shifts
