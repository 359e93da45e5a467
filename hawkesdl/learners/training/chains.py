"""Which chains a level has: one for all types or one for each, and whether each is steady, differs or moves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hawkesdl.learners.training.blocks import Blocks
from hawkesdl.learners.training.level_evidence import Evidence
from hawkesdl.models.level.chain import Chain, LevelLaw
from hawkesdl.models.level.filtered import FilteredLevel

UNEVEN = 2.5  # standard deviations, from which a level is worth a trial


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
    events, shares = filtered.events, filtered.shares
    times, ends = events.frame["time"].to_numpy(float), events.windows["end"].to_numpy(float)
    opens = np.diff(events.subjects, prepend=-1) != 0
    blocks = Blocks.of(times, events.window_edges(), filtered.origins, ends, opens, events.observed.tick)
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
