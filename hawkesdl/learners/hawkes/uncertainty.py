"""The errors that the plain information does not give: beside a hidden level, and at a branching ratio of 0."""

from dataclasses import replace

import numpy as np

from hawkesdl.learners.hawkes.estimate import Estimate
from hawkesdl.learners.hawkes.kernels import Z_95
from hawkesdl.learners.hawkes.levels import Levelled
from hawkesdl.learners.hawkes.likelihood import log_likelihood
from hawkesdl.learners.training.newton import Matrix, by_differences, solver
from hawkesdl.models.level.chain import Chain

_MOST_DIRECTIONS = 40  # each costs a pass
_MOST_PARAMETERS = 3000  # whose information can be held whole
_STEP = 0.05  # standard errors, or a change in the logarithm of a chain's parameter
_MOST_LOST = 0.999  # of the information in any direction


def errors_at_zero(estimate: Estimate) -> list[tuple[int, int, float]]:
    """The target, the source and the error of each pair that was free to have a kernel, and has none.

    The error ends a 95% interval where a quadratic profile likelihood does. It is that of the slowest decay in use. If
    the pair has none, it is that of a kernel that lasts one mean wait.
    """
    assert estimate.box is not None
    layout, at, sample = estimate.layout, estimate.at, estimate.sample
    lows, highs = layout.unpacked(estimate.box.low), layout.unpacked(estimate.box.high)
    zeros = np.flatnonzero(highs.branchings.any(1) & ~at.branchings.any(1))
    if not len(zeros) or layout.pair_penalty:
        return []
    typical = np.log(sample.mean_rates.sum()).clip(lows.log_decays, highs.log_decays)
    at = at._replace(log_decays=np.where(estimate.used, at.log_decays, typical))
    here = log_likelihood(sample, layout, at.packed())
    if (solve := solver(here.information, estimate.free)) is None:
        return []
    slowest = 0 if layout.per_pair else np.lexsort((at.log_decays, ~estimate.used))[0]
    places = layout.unpacked(np.arange(len(layout))).branchings[zeros, slowest]
    columns = here.information[:, places]
    columns = columns if isinstance(columns, np.ndarray) else columns.toarray()
    curvatures = (columns[places].diagonal() - (columns * solve(columns)).sum(0)).clip(0) / estimate.noise
    falls = (-here.gradient[places]).clip(0)
    inverse_errors = (falls + np.sqrt(falls**2 + curvatures * Z_95**2)) / Z_95
    pairs = zip(layout.pairs[zeros].tolist(), inverse_errors.tolist(), strict=True)
    return [(*divmod(pair, layout.size), 1 / inverse) for pair, inverse in pairs if inverse > 0]


def observed_information(fit: Levelled) -> Matrix:
    """Given that the level is hidden and its chains were fitted too, from differences of the marginal gradient.

    Of many parameters, only those sums are tried that a level can mimic: backgrounds, and each decay's branchings.
    So are the effects.
    """
    estimate, layout, vector = fit.estimate, fit.estimate.layout, fit.estimate.at.packed()
    if len(layout) > _MOST_PARAMETERS:
        return estimate.information
    here = fit.marginal.expansion(fit.chains, layout, vector)
    known = here.information if isinstance(here.information, np.ndarray) else here.information.toarray()
    if solver(known, estimate.free) is None:
        return known
    directions = _directions(estimate)
    sizes, axes = np.linalg.eigh(directions.T @ known @ directions)
    directions = directions @ (axes / np.sqrt(sizes.clip(1e-300)))[:, sizes > 1e-9 * sizes.max()]
    room = np.minimum(vector - estimate.box.low, 1)[:, None]  # type: ignore[union-attr]
    steps = np.minimum(
        _STEP, 0.5 * np.divide(room, -directions, np.ones(directions.shape), where=directions < 0).min(0)
    )
    moved = [fit.marginal.expansion(fit.chains, layout, vector + move).gradient for move in (directions * steps).T]
    lost = known @ directions + (np.array(moved) - here.gradient).T / steps
    lost += (through := _through_chains(fit, here.gradient)) @ (through.T @ directions)

    shares, axes = np.linalg.eigh((directions.T @ lost + lost.T @ directions) / 2)
    roots = (known @ directions @ axes) * np.sqrt(shares.clip(0, _MOST_LOST))
    return known - roots @ roots.T


def _directions(estimate: Estimate) -> np.ndarray:
    """As (parameters, directions)."""
    layout, free, vector = estimate.layout, estimate.free, estimate.at.packed()
    if free.sum() <= _MOST_DIRECTIONS:
        return np.eye(len(layout))[:, free]
    kinds = layout.unpacked(np.full(len(layout), -1))
    on_itself = (layout.pairs % (layout.size + 1) == 0)[:, None]
    kinds.levels[:] = np.arange(layout.size) % _MOST_DIRECTIONS
    kinds.branchings[:] = _MOST_DIRECTIONS + 2 * np.arange(layout.exponentials) + on_itself
    labels = kinds.packed()
    sums = (labels[:, None] == np.unique(labels[free & (labels >= 0)])) * (free * vector)[:, None]
    effects = layout.unpacked(np.arange(len(layout))).effects.ravel()
    return np.hstack([sums, np.equal.outer(np.arange(len(layout)), effects[free[effects]])])


def _through_chains(fit: Levelled, gradient: np.ndarray) -> np.ndarray:
    """R, as (parameters, any), where R R' is the information that fitting the chains' own parameters takes away."""
    marginal, layout, vector = fit.marginal, fit.estimate.layout, fit.estimate.at.packed()
    evidence = marginal.evidence(fit.estimate.at, marginal.shares(layout, vector), len(fit.chains))

    def root(index: int, chain: Chain) -> np.ndarray:
        size, crossed = 1 + bool(chain.moves), []
        for logs in _STEP * np.eye(size):
            chains = (*fit.chains[:index], _scaled(chain, logs), *fit.chains[index + 1 :])
            crossed.append((marginal.expansion(chains, layout, vector).gradient - gradient) / _STEP)
        curvature = by_differences(lambda logs: evidence[index].gain(_scaled(chain, logs)))(np.zeros(size)).information
        return np.linalg.solve(np.linalg.cholesky(marginal.sample.dispersion * curvature + np.eye(size)), crossed).T

    return np.hstack([root(index, chain) for index, chain in enumerate(fit.chains) if chain.deviation])


def _scaled(chain: Chain, logs: np.ndarray) -> Chain:
    """With its deviation, and its moves if it has any, multiplied by exp(logs)."""
    return replace(chain, deviation=chain.deviation * np.exp(logs[0]), moves=chain.moves * np.exp(logs[-1]))
