"""The likelihood of a Hawkes process whose background has a hidden level, summed over that level's paths.

Its gradient is that of the plain likelihood at the smoothed level (Fisher's identity). Its information is less, by
what the level could explain as well.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hawkesdl.learners.hawkes.likelihood import inverse_rates, log_likelihood
from hawkesdl.learners.hawkes.parameters import ParameterLayout, Parameters
from hawkesdl.learners.hawkes.sample import Sample
from hawkesdl.learners.training.blocks import Blocks
from hawkesdl.learners.training.level_evidence import Evidence
from hawkesdl.learners.training.newton import Expansion
from hawkesdl.models.baseline.factors import Baseline
from hawkesdl.models.level.chain import Chain

Chains = tuple[Chain, ...]


@dataclass(frozen=True, eq=False)
class Marginal:
    """sample: under the `baseline`, at a level of 1. With a design, all classes share one chain.

    types: the code of each class's type.
    """

    sample: Sample
    baseline: Baseline
    blocks: Blocks
    types: np.ndarray

    def groups(self, count: int) -> np.ndarray:
        """The chain of each class, among `count` chains."""
        return self.types * (count > 1)

    def shares(self, layout: ParameterLayout, vector: np.ndarray) -> np.ndarray:
        """The background's share of the rate at each event."""
        return self.sample.background_shares(layout.unpacked(vector), inverse_rates(self.sample, layout, vector))

    def exposures(self, at: Parameters, count: int) -> np.ndarray:
        """The background events that each chain expects in each block, as (chains, blocks)."""
        totals = self.sample.expected_backgrounds(at.levels)
        if design := self.sample.design:
            return np.bincount(design.blocks, totals @ design.factors(at.effects).portions, len(self.blocks))[None]
        expected = np.zeros((count, len(self._portions)))
        np.add.at(expected, (self.groups(count), self._columns), totals)
        return expected @ self._portions

    def evidence(self, at: Parameters, shares: np.ndarray, count: int) -> list[Evidence]:
        pairs = zip(self._rows(count), self.exposures(at, count), strict=True)
        return [Evidence.of(self.blocks, rows, shares[rows], due, self.sample.dispersion) for rows, due in pairs]

    def smoothed(self, chains: Chains, layout: ParameterLayout, vector: np.ndarray) -> tuple[Sample, float]:
        """The sample at the smoothed level, and what its log-likelihood lacks of the marginal one."""
        sample, design, groups = self.sample, self.sample.design, self.groups(len(chains))
        evidence = self.evidence(layout.unpacked(vector), self.shares(layout, vector), len(chains))
        at_events, means, lacking = np.ones(len(sample)), np.ones(sample.size), 0.0
        for index, (chain, shown, rows) in enumerate(zip(chains, evidence, self._rows(len(chains)), strict=True)):
            if chain.deviation:
                gain, of_blocks, at_events[rows] = shown.smoothed(chain)
                if design:
                    design = replace(design, levels=of_blocks[design.blocks])
                else:
                    means[groups == index] = (self._portions @ of_blocks)[self._columns[groups == index]]
                lacking += gain * sample.dispersion + (of_blocks - 1) @ shown.exposures
                lacking -= np.log1p((at_events[rows] - 1) * shown.shares).sum()
        baseline, mean_baseline = sample.baseline * at_events, sample.mean_baseline * means
        return replace(sample, baseline=baseline, mean_baseline=mean_baseline, design=design), lacking

    def expansion(self, chains: Chains, layout: ParameterLayout, vector: np.ndarray) -> Expansion:
        """With the information that there would be if the level were known."""
        sample, lacking = self.smoothed(chains, layout, vector)
        known = log_likelihood(sample, layout, vector)
        return known._replace(value=known.value + lacking)

    def _rows(self, count: int) -> list[np.ndarray]:
        """The events of each chain."""
        groups = self.groups(count)[self.sample.events.codes]
        return [np.flatnonzero(groups == index) for index in range(count)]

    @cached_property
    def _portions(self) -> np.ndarray:
        """Each block's part of the baseline's integral, as (types or 1, blocks)."""
        areas = self.baseline.mean_between(self.blocks.starts, self.blocks.ends).T * self.blocks.lengths
        return areas / areas.sum(1, keepdims=True)

    @cached_property
    def _columns(self) -> np.ndarray:
        return self.types * (len(self._portions) > 1)
