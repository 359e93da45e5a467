"""The level's filter and smoother, against sums over all of its paths."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import nbinom

from hawkesdl.learners.training.blocks import Blocks
from hawkesdl.learners.training.level_evidence import Evidence
from hawkesdl.models.level.chain import LEVELS, LOG_LEVELS, Chain, LevelLaw, plausible
from hawkesdl.models.level.loops import follow
from hawkesdl.models.level.states import States

MOVING = Chain(rate=1, deviation=0.6, moves=0.3, step=0.5)


def blocks_of(counts, opens):
    starts = np.arange(len(counts), dtype=float)
    return Blocks(starts, starts + 1, np.cumsum(opens) - 1, np.array(opens), np.arange(len(counts)).repeat(counts))


def test_the_smoother_matches_a_sum_over_all_paths():
    blocks, exposures = blocks_of([4, 0, 2], [True, False, False]), np.array([1.5, 2, 1])
    shares = np.random.default_rng(0).uniform(0.2, 1, 6)
    evidence = Evidence.of(blocks, np.arange(6), shares, exposures, 1)
    at_events = 1 + np.outer(shares, LEVELS - 1)
    first, second, third = (
        at_events[blocks.of_events == block].prod(0) * np.exp(exposures[block] * (1 - LEVELS)) for block in range(3)
    )
    step = np.exp(-0.3) * np.eye(len(LEVELS)) - np.expm1(-0.3) * MOVING.transitions
    paths = np.einsum("i,i,ij,j,jk,k->ijk", MOVING.stationary, first, step, second, step, third)
    posteriors = np.array([paths.sum(axes) for axes in ((1, 2), (0, 2), (0, 1))]) / paths.sum()

    gain, of_blocks, of_events = evidence.smoothed(MOVING)
    assert gain == pytest.approx(np.log(paths.sum()))
    np.testing.assert_allclose(of_blocks, posteriors @ LEVELS)
    np.testing.assert_allclose(1 / (1 + shares * (of_events - 1)), (posteriors[blocks.of_events] / at_events).sum(1))


def test_a_gamma_level_gives_negative_binomial_counts():
    counts, chain = np.array([0, 3, 11]), Chain(rate=1, deviation=0.5, gamma=True)
    evidence = Evidence.of(blocks_of(counts, [True] * 3), np.arange(14), np.ones(14), np.full(3, 4.0), 1)
    expected = nbinom.logpmf(counts, 4, 0.5) - nbinom.logpmf(counts, 1e7, 1e7 / (1e7 + 4))
    assert evidence.gain(chain) == pytest.approx(expected.sum(), abs=0.005)
    assert evidence.gain(replace(chain, gamma=False)) != pytest.approx(expected.sum(), abs=0.005)


@pytest.mark.parametrize("step", [0.3, 0.99])
def test_moves_keep_the_law_of_a_window_s_opening(step):
    chain = replace(MOVING, step=step)
    np.testing.assert_allclose(chain.stationary @ chain.transitions, chain.stationary, atol=1e-6)
    assert chain.stationary @ LEVELS == pytest.approx(1, abs=1e-4)
    assert chain.stationary @ (LEVELS - 1) ** 2 == pytest.approx(chain.variance, rel=1e-3)
    centred = LOG_LEVELS - chain.stationary @ LOG_LEVELS
    correlation = chain.stationary * centred @ chain.transitions @ centred / chain.deviation**2
    assert chain.seconds == pytest.approx(1 / (chain.moves * (1 - correlation)), rel=1e-3)


ROWS = st.tuples(st.just(0) | st.floats(0, 1e6), st.floats(0, 3), st.floats(0, 1))


@given(st.lists(ROWS, min_size=1, max_size=12))
def test_the_compiled_filter_agrees_with_the_plain_one_however_long_the_gaps(rows):
    gaps, rates, shares = np.array([(0, 0, 0), *rows]).T.copy()
    for chain, dispersion in product([MOVING, Chain(rate=1)], [1.0, 2.5]):
        states = States.of(LevelLaw(chains=(chain,), dispersion=dispersion))
        plain = states.opening
        for gap, rate, share in rows:
            plain = states.moved(plain, gap) * np.exp(states.log_silence(np.array([gap * rate])))
            plain *= (1 + (states.levels - 1) * share) ** (1 / dispersion)
            plain /= plain.sum()
        compiled, moments = np.empty(len(states.points)), np.empty((len(gaps), 2))
        of_states = states.points, states.landing, states.opening[0], states.jumps[0], states.drifts[0]
        of_chain = chain.transitions, float(chain.moves), dispersion
        columns = np.arange(len(gaps)) == 0, gaps, gaps * rates, shares
        follow(compiled, of_states, of_chain, *columns, moments, np.empty((3, len(compiled))))
        np.testing.assert_allclose(compiled, plain[0], atol=1e-5)
        assert moments[-1, 0] == pytest.approx(plausible(plain[0]) @ states.levels, rel=1e-4)
        assert states.on_grid(plain).sum() == pytest.approx(1)
