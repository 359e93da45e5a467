"""The level's filter and smoother over whole tables.

An event whose rate is, at level 1, a `share` background has the likelihood  1 + (level - 1) * share.
A stretch in which an `exposure` of background events is expected at level 1 has  exp(-level * exposure).
"""

import numpy as np

from hawkesdl.compiled import compiled_in_place, small_part
from hawkesdl.models.level.chain import FLOOR, LEAST_LOG, LEVELS, NEGLIGIBLE, OCTAVE
from hawkesdl.models.level.states import MOST_LEAVING

_SIZE = len(LEVELS)
_UNLIKELY = 1e-14  # of a level, whose moves are then skipped
_LONG_SILENCE = 10  # in expected events. The chances of high levels then vanish, unless they are kept as logarithms.
_FACTORS = 64  # that are multiplied before a logarithm is taken: 32^64 still fits a float


@compiled_in_place
def follow(
    chances: np.ndarray,
    states: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    chain: tuple[np.ndarray, float, float],
    opens: np.ndarray,
    gaps: np.ndarray,
    exposures: np.ndarray,
    shares: np.ndarray,
    moments: np.ndarray,
    workspace: np.ndarray,
) -> None:
    """Carry one chain's `chances` through these rows, as `FilteredLevelStep` does, and note their mean and variance.

    A row is a gap and then an event, whose share is 0 if it is another chain's. Or it `opens` a subject.
    workspace: (3, states).
    """
    (points, landing, opening, jumps, drifts), (transitions, moves, dispersion) = states, chain
    size, in_logs = len(points), False
    levels, logs, scratch = workspace[0], workspace[1], workspace[2]
    for state in range(size):
        levels[state] = LEVELS[points[state]]
    for row in range(len(gaps)):
        gap, exposure, share = gaps[row], exposures[row] / dispersion, shares[row]
        if opens[row]:
            in_logs = False
            for state in range(size):
                chances[state] = opening[state]
        elif gap:
            if moves:
                _move(chances, transitions, -np.expm1(-moves * gap), scratch)
            _drift_and_jump(chances, drifts, jumps, landing, gap, scratch)
            in_logs = exposure > _LONG_SILENCE
            if in_logs:  # many tied events may yet make up for it
                for state in range(size):
                    logs[state] = np.log(chances[state]) - levels[state] * exposure
            else:
                _survivals(exposure, scratch)
                for state in range(size):
                    chances[state] *= scratch[points[state]]
        if in_logs:
            for state in range(size):
                logs[state] += np.log(1 + (levels[state] - 1) * share) / dispersion
            _from_logs(logs, chances)
        elif dispersion == 1:
            for state in range(size):
                chances[state] *= 1 + (levels[state] - 1) * share
        elif share:
            for state in range(size):
                chances[state] *= np.exp(np.log(1 + (levels[state] - 1) * share) / dispersion)
        _normalise(chances)
        moments[row, 0], moments[row, 1] = _plausible_moments(chances, levels)


@small_part
def _drift_and_jump(
    chances: np.ndarray, drifts: np.ndarray, jumps: np.ndarray, landing: np.ndarray, gap: float, leaving: np.ndarray
) -> None:
    for state in range(len(chances)):
        leaving[state] = chances[state] * min(drifts[state] * gap, MOST_LEAVING)
    for state in range(1, len(chances) - 1):
        chances[state] += leaving[state - 1] - 2 * leaving[state] + leaving[state + 1]
    chances[0], chances[-1] = chances[0] + leaving[1], chances[-1] + leaving[-2]
    jumped = 0.0
    for state in range(len(chances)):
        jumping = chances[state] * min(jumps[state] * gap, 1.0)
        chances[state], jumped = chances[state] - jumping, jumped + jumping
    for state in range(len(chances)):
        chances[state] = max(chances[state] + jumped * landing[state], FLOOR)


@small_part
def _from_logs(logs: np.ndarray, chances: np.ndarray) -> None:
    top = -np.inf
    for state in range(len(logs)):
        top = max(top, logs[state])
    for state in range(len(logs)):
        chances[state] = np.exp(max(logs[state] - top, LEAST_LOG))


@small_part
def _plausible_moments(chances: np.ndarray, levels: np.ndarray) -> tuple[float, float]:
    least, total, first, second = 0.0, 0.0, 0.0, 0.0
    for state in range(len(chances)):
        least = max(least, NEGLIGIBLE * chances[state])
    for state in range(len(chances)):
        kept = max(chances[state] - least, 0.0)
        total, first, second = total + kept, first + kept * levels[state], second + kept * levels[state] ** 2
    return first / total, max(second / total - (first / total) ** 2, 0.0)


@small_part
def _survivals(exposure: float, survivals: np.ndarray) -> None:
    """exp(-level * exposure), for the grid. That of a level is the square of that of its half."""
    for level in range(OCTAVE):
        survivals[level] = np.exp(-LEVELS[level] * exposure)
    for level in range(OCTAVE, _SIZE):
        survivals[level] = survivals[level - OCTAVE] ** 2


@small_part
def _move(chances: np.ndarray, transitions: np.ndarray, chance: float, moved: np.ndarray) -> None:
    for level in range(_SIZE):
        moved[level] = 0
    for origin in range(_SIZE):
        weight = chances[origin]
        if weight > _UNLIKELY:
            for level in range(_SIZE):
                moved[level] += weight * transitions[origin, level]
    for level in range(_SIZE):
        chances[level] += chance * (moved[level] - chances[level])


@small_part
def _normalise(chances: np.ndarray) -> float:
    total = 0.0
    for level in range(len(chances)):
        total += chances[level]
    for level in range(len(chances)):
        chances[level] /= total
    return total


@compiled_in_place
def add_events(logs: np.ndarray, blocks: np.ndarray, shares: np.ndarray, product: np.ndarray) -> None:
    """Add the events' log-likelihoods to those of their blocks, which are (blocks, levels). product: a 1 per level."""
    factors = 0
    for row in range(len(shares)):
        for level in range(_SIZE):
            product[level] *= 1 + (LEVELS[level] - 1) * shares[row]
        factors += 1
        if factors == _FACTORS or row + 1 == len(shares) or blocks[row + 1] != blocks[row]:
            for level in range(_SIZE):
                logs[blocks[row], level] += np.log(product[level])
                product[level], factors = 1.0, 0


@compiled_in_place
def mean_inverses(posteriors: np.ndarray, blocks: np.ndarray, shares: np.ndarray, means: np.ndarray) -> None:
    """Into the (2, events) `means`: for each event, those of 1 / its likelihood and of level / its likelihood."""
    for row in range(len(shares)):
        posterior, plain, weighted = posteriors[blocks[row]], 0.0, 0.0
        for level in range(_SIZE):
            term = posterior[level] / (1 + (LEVELS[level] - 1) * shares[row])
            plain, weighted = plain + term, weighted + term * LEVELS[level]
        means[0, row], means[1, row] = plain, weighted


@compiled_in_place
def smooth(
    likelihoods: np.ndarray,
    opens: np.ndarray,
    move_chances: np.ndarray,
    stationary: np.ndarray,
    transitions: np.ndarray,
    posteriors: np.ndarray,
    workspace: np.ndarray,
) -> float:
    """The log-likelihood of all blocks. Unless it is empty, `posteriors` gets each one's level, given them all.

    workspace: (2, levels).
    """
    chances, moved, value = workspace[0], workspace[1], 0.0
    for block in range(len(likelihoods)):
        if not opens[block] and move_chances[block]:
            _move(chances, transitions, move_chances[block], moved)
        for level in range(_SIZE):
            prior = stationary[level] if opens[block] else chances[level]
            chances[level] = max(prior, FLOOR) * likelihoods[block, level]
        value += np.log(_normalise(chances))
        for level in range(_SIZE if len(posteriors) else 0):
            posteriors[block, level] = chances[level]
    for block in range(len(posteriors) - 1, -1, -1):  # `chances` now holds the likelihood of the later blocks
        last = block + 1 == len(posteriors) or opens[block + 1]
        for level in range(_SIZE):
            moved[level] = 1.0 if last else chances[level] * likelihoods[block + 1, level]
        for origin in range(_SIZE):
            ahead, chance = 0.0, 0.0 if last else move_chances[block + 1]
            for level in range(_SIZE if chance else 0):
                ahead += transitions[origin, level] * moved[level]
            chances[origin] = max(moved[origin] + chance * (ahead - moved[origin]), FLOOR**3)
            posteriors[block, origin] *= chances[origin]
        _normalise(chances)
        _normalise(posteriors[block])
    return value
