"""Which chains a level has: one for all types or one for each, and whether each is steady, differs or moves."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from hawkesdl.learners.training.blocks import Blocks
from hawkesdl.learners.training.level_evidence import Evidence
from hawkesdl.models.level.chain import Chain, LevelLaw, shares_at
from hawkesdl.models.level.filtered import FilteredLevel

UNEVEN = 2.5  # standard deviations, from which a level is worth a trial
_CENTRE_SHARES, _LEAST_SHARE = (0.5, 0.7, 0.9), 0.6  # of a level's deviation: its centre's, and the least that is left
_MANY_SUBJECTS = 10  # which may each have a centre that never moves
_SLOWER, _CENTRE_STEP = (8, 30), 0.35  # a centre's time scales, in those of its level


def best_chains(
    evidence: Sequence[Evidence], moving: bool, earlier: Sequence[Chain] = ()
) -> tuple[tuple[Chain, ...], float]:
    """A chain for each, which is steady unless one that varies pays its price. Also their gain, less those prices.

    earlier: where the search starts, if they vary.
    """
    chains, total = [], 0.0
    for index, shown in enumerate(evidence):
        chain = shown.best([earlier[index]] if earlier and earlier[index].deviation else shown.starts(moving))
        gain = shown.gain(chain) - shown.blocks.price(chain)
        chains.append(chain if gain > 0 else Chain(rate=chain.rate))
        total += max(gain, 0)
    return tuple(chains), total


def chain_given_rates(filtered: FilteredLevel) -> tuple[LevelLaw, float]:
    """One chain for what a fitted model leaves unexplained, and the factor that corrects its exposure.

    Whatever makes neighbouring blocks differ, such as bursts that the model lacks, is not taken for a level.
    """
    blocks, shares = _blocks_of(filtered), filtered.shares
    exposures = filtered.exposures(blocks.windows, blocks.starts, blocks.ends)[:, 0]
    if not (shares.any() and exposures.any()):
        return filtered.level.law, 1.0
    scale = float(shares.sum() / exposures.sum())
    counts, exposures = blocks.sums(shares), scale * exposures
    dispersion = blocks.roughness(counts, exposures, blocks.sums(shares**2))
    chain = Chain(rate=exposures.sum() / blocks.lengths.sum())
    if blocks.unevenness(counts, exposures, dispersion * shares @ shares) > UNEVEN and blocks.kinds():
        evidence = [Evidence.of(blocks, np.arange(len(shares)), shares, exposures, dispersion)]
        (chain,), _ = max((best_chains(evidence, moving) for moving in blocks.kinds()), key=lambda option: option[1])
    if chain.deviation:  # its mean need not be 1, as the model's rates stay as they are
        chain, scale = replace(chain, rate=chain.rate / scale, mean=chain.mean * scale), 1.0
    return LevelLaw(chains=(chain,), dispersion=dispersion), scale


def with_centres(filtered: FilteredLevel) -> LevelLaw:
    """The law, with each chain that moves split into a slower centre and what moves about it.

    A single chain finds the strongest time scale, and would soon take any forecast back to the training mean. A rate
    that moves at one scale also does at longer ones, of which the data show few, so a centre is never left out.
    """
    law, blocks, shares = filtered.level.law, _blocks_of(filtered), filtered.shares
    exposures = filtered.exposures(blocks.windows, blocks.starts, blocks.ends).T
    # To a centre, the faster moves are noise in the counts.
    noise = max(chain.variance * chain.seconds * chain.rate * chain.mean for chain in law.chains if chain.moves)
    dispersion, centres, chains = law.dispersion + noise, [], []
    for index, chain in enumerate(law.chains):
        rows, centre = np.flatnonzero(filtered.groups == index), Chain(rate=chain.rate * chain.mean / dispersion)
        if chain.moves:
            chain = Evidence.of(blocks, rows, shares[rows], exposures[index], law.dispersion).at_observed_mean(chain)
            at_mean = shares_at(chain.mean, shares[rows]), chain.mean * exposures[index]
            centre = max(_centres(chain, centre, blocks), key=Evidence.of(blocks, rows, *at_mean, dispersion).gain)
            left = max(chain.deviation**2 - centre.deviation**2, (_LEAST_SHARE * chain.deviation) ** 2)
            chain = replace(chain, deviation=left**0.5)
        centres.append(centre)
        chains.append(chain)
    return LevelLaw(
        chains=tuple(chains), dispersion=law.dispersion, centre=LevelLaw(chains=tuple(centres), dispersion=dispersion)
    )


def _centres(chain: Chain, steady: Chain, blocks: Blocks) -> list[Chain]:
    moves = [2 / (_CENTRE_STEP**2 * slower * chain.seconds) for slower in _SLOWER]
    moves += [0.0] if blocks.opens.sum() >= _MANY_SUBJECTS else []
    return [
        replace(steady, deviation=share * chain.deviation, moves=rate, step=_CENTRE_STEP)
        for share, rate in product(_CENTRE_SHARES, moves)
    ]


def _blocks_of(filtered: FilteredLevel) -> Blocks:
    events = filtered.events
    times, ends = events.frame["time"].to_numpy(float), events.windows["end"].to_numpy(float)
    opens = np.diff(events.subjects, prepend=-1) != 0
    return Blocks.of(times, events.window_edges(), filtered.origins, ends, opens, events.observed.tick)
